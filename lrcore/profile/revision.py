"""What the first rows got wrong about the columns, once the profile of all rows is known."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from lrcore.columns import kinds
from lrcore.columns.column import CATEGORICAL, TEXT, Column
from lrcore.columns.labels import boolean_spellings, tokens_that_mean_missing
from lrcore.columns.levels import MISSING
from lrcore.context import RunContext
from lrcore.profile.counts import Counts
from lrcore.profile.roles import LEFT_OUT, Roles, notice_left_out
from lrcore.profile.stage import Profile

_RARE_ROWS = 5
_MANY_PHRASES = 1000


def _is_text(counts: Counts, rows: int) -> bool:
    """Much of the column is rare phrases, as when it starts with a stock answer, or repeats in runs."""
    rare = np.flatnonzero(counts.rows <= _RARE_ROWS)
    if len(rare) < _MANY_PHRASES or rows - counts.rows[counts.rows > _RARE_ROWS].sum() < 0.3 * rows:
        return False
    return kinds.are_phrases(counts.names.take(rare[:: len(rare) // _MANY_PHRASES]))


def revised(roles: Roles, profile: Profile, context: RunContext) -> Roles:
    """If the columns or the missing labels change, the data must be staged again."""
    columns, levels = list(roles.columns), profile.sparse or {}
    for place, column in enumerate(columns):
        is_guess = column.kind == CATEGORICAL and column.name in levels and column.name not in roles.chosen
        if is_guess and _is_text(levels[column.name], profile.counts.used):
            columns[place] = replace(column, kind=TEXT)
    ids = []
    for name, values in roles.apparent_ids.items():
        # One that repeats is categorical after all, like the stores in a table sorted by day.
        if profile.id_sightings.get(name, 0) >= 1.5 * len(values):
            columns.append(Column(name, CATEGORICAL))
        else:
            ids.append(name)
    notice_left_out(context, ids, LEFT_OUT[kinds.IDENTIFIER])
    roles = replace(roles, columns=tuple(columns), apparent_ids={})
    return _with_labels(roles, profile.classes.names.to_pylist()) if profile.classes else roles


def _with_labels(roles: Roles, labels: list[str]) -> Roles:
    spellings = boolean_spellings(labels)
    missing = tokens_that_mean_missing({spellings.get(label, label) for label in labels})
    if not spellings:
        return replace(roles, missing_labels=frozenset(missing))
    # A balancing weight is the inverse of its label's share.
    shares: dict[str, float] = defaultdict(float)
    for label in spellings.keys() & roles.class_weights.keys():
        shares[spellings[label]] += 1 / roles.class_weights[label]
    weights = {label: sum(shares.values()) / len(shares) / share for label, share in shares.items()}
    # Naming a missing label, even the empty one, has the data staged again.
    return replace(
        roles, missing_labels=frozenset({MISSING, *missing}), label_spellings=spellings, class_weights=weights
    )
