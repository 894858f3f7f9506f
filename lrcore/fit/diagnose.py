"""Columns that can mislead: collinear ones, levels with one class, and those that give the label away."""

import numpy as np

from lrcore.columns.column import Gap
from lrcore.columns.names import listed
from lrcore.context import RunContext
from lrcore.families import Family
from lrcore.fit.encode import Encoded
from lrcore.solvers.examples import Examples
from lrcore.solvers.linear_algebra import independent_terms
from lrcore.solvers.preconditioner.coarse_space import CoarseSpace
from lrcore.terms.encoding import Encoding
from lrcore.terms.levels import Categorical
from lrcore.terms.numbers import Missing

# Notices must cost little beside the fit.
_INSPECTED_ROWS, _MOST_COMPARED_TERMS = 2000, 300
_ROUNDING_VARIANCE = 1e-13  # of scaled terms in float32
_SURE_SCORE = 5  # standard errors
_GIVEAWAY = 0.98  # the share of the no-model errors that one column alone removes


def plain_gram(space: CoarseSpace, skipped_fold: int, block: Examples) -> np.ndarray:
    return space.project(block.design).gram(block.weights_where(block.folds != skipped_fold))


def aliased_coefficients(gram: np.ndarray, is_free: np.ndarray) -> np.ndarray:
    return np.flatnonzero(is_free & ~independent_terms((gram * np.outer(is_free, is_free))[None])[0])


def level_classes(skipped_fold: int, block: Examples) -> np.ndarray:
    """(sparse terms, 2): how much of each term lies in rows of either class."""
    is_training = block.folds != skipped_fold
    sides = np.array([is_training & (block.targets == label) for label in (0, 1)], block.design.dtype)
    return block.design.sparse_square_sums(sides).astype(float)


def _notice_pure_levels(context: RunContext, encoding: Encoding, counts: np.ndarray) -> None:
    first = len(encoding.fill)
    is_pure = np.r_[np.zeros(first, bool), (counts > 0).sum(axis=1) == 1]
    pure = [(term, flags) for term, span in encoding.categorical if (flags := is_pure[span]).any()]
    if pure:
        (term, flags), count = pure[0], sum(int(flags.sum()) for _, flags in pure)
        context.notice(
            f"In {listed(term.name for term, _ in pure)}, some levels have one class only ({count:,}, "
            f"such as {term.names()[flags.argmax()]!r}). The penalty keeps such separated levels finite."
        )
    if entities := [term.name for term, flags in pure if len(flags) >= 100 and flags.all()]:
        context.notice(
            f"Every level of {listed(entities)} has one class only. If the model is for new ones, such as "
            "new customers, name that column in --holdout-group."
        )


def _fewest_errors(values: np.ndarray, is_class: np.ndarray) -> np.ndarray:
    """For each row of values, the errors of the best single cut at telling the class from the rest."""
    order = np.argsort(values, axis=1)
    ordered = np.take_along_axis(values, order, axis=1)
    # Calling everything above the cut the class is wrong for its members below and the others above.
    errors = np.where(is_class, 1, -1).astype(np.int32)[order].cumsum(axis=1)[:, :-1] + (~is_class).sum()
    errors = np.minimum(errors, len(is_class) - errors)
    return np.where(ordered[:, 1:] > ordered[:, :-1], errors, len(is_class)).min(
        axis=1, initial=len(is_class)
    )


def _inspected(sample: Examples) -> Examples:
    """Some rows of the sample: up to half from the commonest class, so that rare classes are all there."""
    is_common = sample.targets == np.bincount(sample.targets).argmax()
    most = max(100, min(_INSPECTED_ROWS, (1 << 18) // sample.design.first_sparse)) // 2
    sides = [np.flatnonzero(side) for side in (is_common, ~is_common)]
    return sample.take(np.concatenate([rows[:: -(-len(rows) // most) or 1] for rows in sides]))


def giveaway_columns(encoding: Encoding, sample: Examples) -> list[str]:
    sample = _inspected(sample)
    sizes = np.bincount(sample.targets)
    is_common, allowed = sample.targets == sizes.argmax(), (1 - _GIVEAWAY) * (sample.rows - sizes.max())
    if is_common.all():
        return []
    errors = _fewest_errors(sample.design.dense, is_common)
    found = encoding.columns_of(np.flatnonzero(errors <= allowed)) if np.count_nonzero(sizes) == 2 else []
    indicators = [(term, span) for term, span in encoding if isinstance(term, Categorical | Missing)]
    if indicators and sample.design.sparse is not None:
        entries = sample.design.sparse.tocoo()
        pairs, counts = np.unique(
            entries.col.astype(int) * len(sizes) + sample.targets[entries.row], return_counts=True
        )
        columns, labels = np.divmod(pairs, len(sizes))
        terms = len(encoding.fill) + columns
        for term, span in indicators:
            own = slice(*np.searchsorted(terms, [span.start, span.stop]))
            starts = np.flatnonzero(np.diff(terms[own], prepend=-1))
            reference = sizes - np.bincount(labels[own], counts[own], len(sizes))
            right = reference.max() + (np.maximum.reduceat(counts[own], starts).sum() if len(starts) else 0)
            # A level seen once always fits its row, so only repeated levels are evidence.
            if sample.rows - right <= allowed and 2 * (len(starts) + bool(reference.any())) <= sample.rows:
                found.append(term.name)
    return list(dict.fromkeys(found))


def collinear_terms(encoding: Encoding, sample: Examples, is_whole: bool) -> list[str]:
    """Dense terms that the earlier ones explain, judged on the sample."""
    terms = len(encoding.fill)
    if not 1 < terms <= min(_MOST_COMPARED_TERMS, sample.rows // 3):
        return []
    stride = max(1, sample.rows // (5 * _INSPECTED_ROWS))
    values = sample.design.dense[:, ::stride].astype(float)
    values -= values.mean(axis=1, keepdims=True)
    if not is_whole:
        # Columns whose variation lies in a few rows can agree in a sample by chance.
        values[(values**2).max(axis=1) > 0.1 * (values**2).sum(axis=1)] = 0
    values[[isinstance(encoding.lines[owner].column, Gap) for owner in encoding.owners[:terms]]] = (
        0  # by design
    )
    gram = values @ values.T
    names = [name for line in encoding.lines for name in line.names()]
    return [names[term] for term in np.flatnonzero((gram.diagonal() > 0) & ~independent_terms(gram[None])[0])]


def hidden_variance(family: Family, sample: Examples, point: np.ndarray, below: float) -> float | None:
    """The least variance of a mix of dense terms that still predicts this model's errors, if it is so small.

    Such a mix, like an end time less a start time, needs a far weaker penalty than its columns do.
    """
    if not 2 < sample.design.first_sparse <= min(_MOST_COMPARED_TERMS, sample.rows // 10):
        return None
    values = sample.design.dense * sample.design.scale[:, None]
    values -= values.mean(axis=1, keepdims=True)
    variances, mixes = np.linalg.eigh(values @ values.T / sample.rows)
    is_small = (variances > _ROUNDING_VARIANCE) & (variances < below)
    if not is_small.any():
        return None
    errors = family.derivatives(sample.margins(point[None]), sample.targets).slope[0].astype(float)
    errors *= sample.row_weights
    mixed = mixes[:, is_small].T @ values
    is_telling = ((mixed @ errors.T) ** 2 > _SURE_SCORE**2 * (mixed**2 @ errors.T**2)).any(axis=1)
    return float(variances[is_small][is_telling].min()) if is_telling.any() else None


def notice_columns(
    context: RunContext, encoded: Encoded, sample: Examples, by_level: np.ndarray | None, is_penalised: bool
) -> None:
    encoding, family, is_whole = encoded.encoding, encoded.table.family, encoded.table.is_whole
    if by_level is not None:
        _notice_pure_levels(context, encoding, by_level)
    if family.classes and (leaking := giveaway_columns(encoding, sample)):
        context.notice(
            f"The classes are separated by {listed(leaking)} alone, or nearly. If that is known only after "
            "the outcome, it leaks the label: leave it out with --exclude."
        )
    if is_penalised and (collinear := collinear_terms(encoding, sample, is_whole)):
        context.notice(
            f"Collinear with earlier columns: {listed(collinear)}. The penalty shares out their effect, "
            "so read them together."
        )
