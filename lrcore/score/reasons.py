"""The columns that moved each row's margin most, measured from a row that is average in every column."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from lrcore.model.model import Model
from lrcore.score.margins import Margins


def reason_columns(model: Model) -> list[str]:
    return [*model.encoding.spans, *([model.offset] if model.offset else [])]


def reason_fields(count: int) -> Iterator[tuple[str, pa.DataType]]:
    yield "reason_baseline", pa.float64()
    for rank in range(1, count + 1):
        yield f"reason_{rank}", pa.string()
        yield f"reason_{rank}_amount", pa.float64()


def _amounts(model: Model, table: pa.Table, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's baseline, and (columns, rows) of amounts, for the margin that `outputs` picks there."""
    parts, encoding, rows = Margins(model, table), model.encoding, np.arange(table.num_rows)
    is_single = len(model.intercepts) == 1
    baseline = np.zeros(table.num_rows) + (
        parts.intercepts()[:, 0] if is_single else model.intercepts[outputs]
    )
    amounts = np.zeros((len(reason_columns(model)), table.num_rows))
    for span, tile, correction in parts.dense_tiles():
        slopes = parts.slopes(span) if is_single else model.slopes[span][:, outputs]
        average = parts.fills(span)
        baseline += (average * slopes).sum(axis=0)
        tile -= average
        tile *= slopes
        for owner, amount in zip(
            encoding.owners[span], tile if correction is None else tile + correction, strict=True
        ):
            amounts[owner] += amount
    for position, (name, effect) in enumerate(parts.other_effects(), len(encoding.dense)):
        typical = model.typical[name][outputs] if name in model.typical else 0
        amounts[position] = (effect[:, 0] if is_single else effect[rows, outputs]) - typical
        baseline += typical
    return baseline, amounts


def reasons(model: Model, table: pa.Table, margins: np.ndarray, count: int) -> list[pa.Array]:
    """The columns of `reason_fields`. With three or more classes, they explain the predicted one."""
    with np.errstate(over="ignore", invalid="ignore"):
        baseline, amounts = _amounts(model, table, margins.argmax(axis=1))
    amounts = np.nan_to_num(np.ascontiguousarray(amounts.T), copy=False)
    sizes, rows = np.abs(amounts), np.arange(table.num_rows)
    names = pa.array(reason_columns(model), pa.string())
    columns = [pa.array(baseline)]
    for _ in range(count):
        largest = sizes.argmax(axis=1)
        sizes[rows, largest] = -1
        columns += [names.take(largest), pa.array(amounts[rows, largest])]
    return columns
