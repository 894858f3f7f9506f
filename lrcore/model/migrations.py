"""Model files of earlier formats. Each step turns a document into one of the next format."""

from collections.abc import Callable
from typing import Any

from lrcore.columns.column import CATEGORICAL, DENSE_KINDS
from lrcore.terms.levels import Categorical

Document = dict[str, Any]


def _term_of_feature(feature: Document) -> Document:
    column = {key: feature[key] for key in ("name", "kind", "date_format", "zone") if key in feature}
    term = {key: value for key, value in feature.items() if key not in column}
    if feature["kind"] not in DENSE_KINDS:
        return term | {"kind": feature["kind"], "column": column}
    return term | {"kind": "line", "column": column | {"width": len(feature["fill"])}}


def _from_version_1(document: Document) -> Document:
    """It had one feature for each column, no family, and one name for a missing level and for `(missing)`."""
    terms = sorted(map(_term_of_feature, document["features"]), key=lambda term: term["kind"] != "line")
    if len({term["column"]["name"] for term in terms}) < len(terms):
        raise ValueError("a column is there twice")
    renamed: dict[str, str] = {}
    for term in (
        Categorical.from_json(entry) for entry in terms if entry["kind"] == CATEGORICAL and document["by"]
    ):
        old = [f"{term.name}={level or '(missing)'}" for level in term.levels] + [
            f"{term.name}=(other)"
        ] * term.pooled
        if len(set(old)) < len(old):
            raise ValueError(f"its groups lost a level of {term.name!r}")
        renamed |= {before: now for before, now in zip(old, term.names(), strict=True) if before != now}
    for group in document["groups"] if renamed else ():
        for key in {"coefficients", "inference"} & group.keys():
            group[key] = {renamed.get(name, name): value for name, value in group[key].items()}
    family = {0: "gaussian", 2: "binomial"}.get(len(document["classes"]), "multinomial")
    return document | {"terms": terms, "family": family}


MIGRATIONS: dict[int, Callable[[Document], Document]] = {1: _from_version_1}
