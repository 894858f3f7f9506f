"""Reference levels: which one a column has, and its term without it."""

import difflib
from collections.abc import Mapping
from dataclasses import replace

from lrcore.columns.levels import MISSING, spelt
from lrcore.columns.names import listed
from lrcore.errors import DataError
from lrcore.terms.encoding import Encoding
from lrcore.terms.levels import Categorical
from lrcore.terms.scaling import Scaling


def _level_named(term: Categorical, wanted: str) -> str:
    level = spelt(wanted)
    for spelling in (level, term.other_spellings.get(level), MISSING if level == "(missing)" else None):
        if spelling is not None and spelling in term.levels:
            return spelling
    shown = {term.shown(level).casefold(): term.shown(level) for level in term.levels}
    close = difflib.get_close_matches(level.casefold(), shown, n=1)
    hint = f"Did you mean {shown[close[0]]!r}? " if close else ""
    raise DataError(
        f"--reference: column {term.name!r} has no level {wanted!r} in the training rows. {hint}"
        f"Its levels are {listed(map(term.shown, term.levels), 20)}."
    )


def choose_references(
    encoding: Encoding, scaling: Scaling, given: Mapping[str, str], for_all: bool
) -> dict[str, str]:
    """Those that were given and, if all columns need one, the commonest level of the others."""
    terms = {term.name: (term, span) for term, span in encoding.categorical}
    for name in given:
        if name not in terms:
            remedy = (
                "To take its values as levels, give it to --categorical."
                if name in encoding.columns
                else "The model does not use it."
            )
            raise DataError(f"--reference needs a categorical term, and {name!r} is not one. {remedy}")
    return {
        name: _level_named(term, given[name])
        if name in given
        else term.levels[scaling.mean[span][: len(term.levels)].argmax()]
        for name, (term, span) in terms.items()
        if for_all or name in given
    }


def against(term: Categorical, reference: str) -> tuple[Categorical, int]:
    """With the place that the reference had."""
    place = term.levels.index(reference)
    return replace(term, levels=term.levels[:place] + term.levels[place + 1 :], reference=reference), place


def with_references(
    encoding: Encoding, scaling: Scaling, references: Mapping[str, str]
) -> tuple[Encoding, Scaling]:
    others, dropped = [], []
    for term, span in list(encoding)[len(encoding.lines) :]:
        if isinstance(term, Categorical) and term.name in references:
            term, place = against(term, references[term.name])
            dropped.append(span.start + place)
        others.append(term)
    return replace(encoding, others=tuple(others)), scaling.without(dropped)
