"""The columns that moved each row's margin most, measured from a row that is average in every column."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from lrcore.columns.names import Names
from lrcore.model.model import Model
from lrcore.score.margins import Margins
from lrcore.score.shares import own_parts, shares

_STRIP_CELLS = 1 << 16  # few enough to stay in the processor's cache while they are ranked


def reason_columns(model: Model) -> list[str]:
    return list(dict.fromkeys([*model.encoding.columns, *filter(None, [model.offset])]))


def reason_fields(count: int) -> Iterator[tuple[str, pa.DataType]]:
    yield "reason_baseline", pa.float64()
    for rank in range(1, count + 1):
        yield f"reason_{rank}", pa.string()
        yield f"reason_{rank}_amount", pa.float64()


def _amounts(model: Model, table: pa.Table, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's baseline, and (columns, rows) of amounts, for the margin that `outputs` picks there."""
    parts = Margins(model, table)
    coefficients, groups = parts.coefficients, np.atleast_1d(parts.groups)
    encoding, terms = coefficients.encoding, coefficients.encoding.terms
    outputs = outputs if len(model.intercepts) > 1 else outputs[:1]
    places = {name: place for place, name in enumerate(reason_columns(model))}
    amounts = np.zeros((len(places), table.num_rows))

    own_by_term = [
        own_parts(term, parts.block, coefficients.slopes[span], groups, outputs) for term, span in encoding
    ]

    def credit(number: int, amount: np.ndarray, rows: slice = slice(None)) -> None:
        for name, share in shares(terms[number], amount, own_by_term[number], rows):
            amounts[places[name], rows] += share

    baseline = np.zeros(table.num_rows) + coefficients.intercepts[groups, outputs]
    for span, tile in parts.line_tiles():
        slopes, average = coefficients.slopes[span, groups, outputs], coefficients.line_means[span, groups]
        baseline += (average * slopes).sum(axis=0)
        tile -= average
        tile *= slopes
        for owner, amount in zip(encoding.owners[span], tile, strict=True):
            credit(owner, amount)
    for number, rows, effect in parts.other_effects():
        own = outputs[rows] if len(outputs) > 1 else outputs
        typical = coefficients.typical[number, own]
        credit(len(encoding.lines) + number, effect[np.arange(len(effect)), own] - typical, rows)
        baseline[rows] += typical
    for name, offsets in zip(model.offset_columns, parts.offset_parts, strict=True):
        if name == model.offset:
            amounts[places[name]] += offsets
        else:  # an exposure is the size of a row, and no reason for its risk
            baseline += offsets
    return baseline, amounts


def _largest(amounts: np.ndarray, count: int, is_signed: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each row's largest amounts, and before them their columns: both (count, rows)."""
    width, rows = amounts.shape
    places, largest = np.empty((count, rows), np.intp), np.empty((count, rows))
    height = max(1, _STRIP_CELLS // max(width, 1))
    for start in range(0, rows, height):
        span = slice(start, start + height)
        strip = amounts[:, span].T.copy()
        if not np.isfinite(strip).all():
            np.nan_to_num(strip, copy=False)
        sizes, firsts = strip if is_signed else np.abs(strip), np.arange(len(strip)) * width
        for rank in range(count):
            cells = firsts + sizes.argmax(axis=1, out=places[rank, span])
            largest[rank, span] = strip.ravel()[cells]
            sizes.ravel()[cells] = -np.inf
    return places, largest


def ranked(
    model: Model, margins: np.ndarray, baseline: np.ndarray, amounts: np.ndarray, count: int, adverse: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From parts of the margins to the baseline and `_largest`, in the units that reasons are given in."""
    if adverse and (time := (model.fit.settings or {}).get("holdout_time")):
        # When a row is scored is no fault of the row.
        columns = reason_columns(model)
        if name := Names(columns).get(time):
            place = columns.index(name)
            baseline, amounts[place] = baseline + amounts[place], 0
    if model.family.link == "log":
        # Effects multiply, so each takes its share of the way from one prediction to the other.
        moved, baseline = margins[:, 0] - baseline, model.family.mean(baseline[:, None])[:, 0]
        amounts *= np.where(moved == 0, baseline, (model.family.mean(margins)[:, 0] - baseline) / moved)
    return baseline, *_largest(amounts, min(count, len(amounts)), adverse)


def reasons(model: Model, table: pa.Table, margins: np.ndarray, count: int, adverse: bool) -> list[pa.Array]:
    """The columns of `reason_fields`. With three or more classes, they explain the predicted one.

    Adverse reasons are only those that raise the score, and are null where a row has no more.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        parts = _amounts(model, table, margins.argmax(axis=1))
        baseline, *largest = ranked(model, margins, *parts, count, adverse)
    names = pa.array(reason_columns(model), pa.string())
    columns = [pa.array(baseline)]
    for places, own in zip(*largest, strict=True):
        is_spent = own <= 0 if adverse else None
        columns += [names.take(pa.array(places, mask=is_spent)), pa.array(own, mask=is_spent)]
    blank = [pa.nulls(table.num_rows, pa.string()), pa.nulls(table.num_rows, pa.float64())]
    return columns + blank * (count - len(names))
