"""pandas, Polars and Arrow tables, recognised without importing their libraries."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from lrcore import dataset
from lrcore.errors import DataError, UsageError
from lrspark.sources.part import check_names, untyped
from lrspark.sources.splits import blocks

_SPLIT_BLOCKS = 2
_FEW_ROWS = 16
_PLAIN_TYPES: dict[np.dtype, pa.DataType] = {
    np.dtype(np.float64): pa.float64(),
    np.dtype(np.int64): pa.int64(),
    np.dtype(bool): pa.bool_(),
    np.dtype(object): pa.string(),
}
_PLAIN_VALUES = {float: pa.float64(), int: pa.int64(), bool: pa.bool_(), str: pa.string()}


def _library(table: Any) -> str:
    if isinstance(table, pa.Table | pa.RecordBatch):
        return "arrow"
    for kind in type(table).__mro__:
        library = kind.__module__.partition(".")[0]
        if kind.__name__ == "DataFrame" and library in ("pandas", "polars"):
            return library
    raise UsageError(
        f"Data must be a path, a Spark DataFrame, or a pandas, Polars or Arrow table, "
        f"not {type(table).__name__}. `score` also takes one row as a dictionary."
    )


@contextmanager
def unicode_checked(where: str) -> Iterator[None]:
    """Python's strings may hold a lone surrogate, which Arrow's may not."""
    try:
        yield
    except UnicodeEncodeError as error:
        around = error.object[max(error.start - 30, 0) : error.start + 30]
        raise DataError(
            f"{where} holds {around!r}, which is not valid Unicode. "
            "Read the data in its true encoding, or correct that text."
        ) from None


def column_names(table: Any) -> list[str]:
    library = _library(table)
    if library == "pandas":
        names = [str(label) for label in table.columns.tolist()]
        with unicode_checked("The table's header"):
            ",".join(names).encode()
        return names
    return table.schema.names if library == "arrow" else table.columns


def to_arrow(table: Any, columns: Sequence[str] | None = None) -> pa.Table:
    """The table, or just the columns with exactly these names, sharing memory where it can."""
    library, names = _library(table), column_names(table)
    check_names(names, "the table")
    wanted = names if columns is None else list(columns)
    if library == "arrow":
        return (table if isinstance(table, pa.Table) else pa.Table.from_batches([table])).select(wanted)
    if library == "polars":
        return _from_polars(table if columns is None else table[wanted])
    labels = dict(zip(names, table.columns.tolist(), strict=True))
    ready = _from_few_rows(table, names, set(wanted)) if 0 < len(table) <= _FEW_ROWS else {}
    converted = []
    for name in wanted:
        with unicode_checked(f"Column {name!r}"):
            converted.append(ready.get(name) or _from_pandas(name, table[labels[name]]))
    return pa.Table.from_arrays(
        [array for _, array in converted], schema=pa.schema([field for field, _ in converted])
    )


def record_to_arrow(record: Mapping[str, Any]) -> pa.Table:
    """One row, whose values are read as a frame's would be."""
    arrays = []
    for name, value in record.items():
        try:
            # Naming the type saves Arrow a search for it. NaN is how pandas leaves any column empty.
            kind = _PLAIN_VALUES.get(type(value))
            is_plain = kind is not None and value == value
            arrays.append(pa.array([value], kind) if is_plain else pa.array([value], from_pandas=True))
        except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
            arrays.append(_from_odd_value(name, value, error))
    return pa.table(arrays, list(record))


def is_one_pandas_row(table: Any) -> bool:
    return _library(table) == "pandas" and len(table) == 1


def cells_of_row(table: Any, positions: Sequence[int]) -> list[Any] | None:
    """Of such a frame, if those at these positions mean what they would in a dictionary."""
    cells, dtypes = table.to_numpy(object)[0].tolist(), table.dtypes.tolist()
    are_plain = (
        type(cells[place]) is str or dtypes[place].kind == "M" or dtypes[place] in _PLAIN_TYPES
        for place in positions
    )
    return cells if all(are_plain) else None


def _from_odd_value(name: str, value: Any, error: Exception) -> pa.Array:
    if type(value).__module__.startswith("pandas"):
        import pandas

        return _from_pandas(name, pandas.Series([value]))[1]
    if isinstance(value, int):
        return pa.array([str(value)])
    raise DataError(f"The value of {name!r} in the row cannot be read: {error}.") from None


def _from_polars(frame: Any) -> pa.Table:
    """Arrow has no integers of 128 bits. Those that need them all keep their digits as text."""
    import polars

    as_text = set()
    for name, dtype in frame.schema.items():
        if str(getattr(dtype, "inner", dtype)) not in ("Int128", "UInt128"):
            continue
        if dtype.is_integer():
            narrow = frame[name].cast(polars.Int64, strict=False)
            if narrow.null_count() > frame[name].null_count():
                narrow = frame[name].cast(polars.String)
                as_text.add(name)
        else:
            narrow = frame[name].cast(polars.List(polars.Float64))
        frame = frame.with_columns(narrow)
    table = frame.to_arrow()
    fields = [untyped(field.name) if field.name in as_text else field for field in table.schema]
    return table.cast(pa.schema(fields)) if as_text else table


def _from_few_rows(frame: Any, names: list[str], wanted: set[str]) -> dict[str, tuple[pa.Field, pa.Array]]:
    """The columns of plain values. Taking each as a Series would cost far more than its few cells."""
    converted = {}
    for name, dtype, cells in zip(names, frame.dtypes.array, frame.to_numpy(object).T.tolist(), strict=True):
        kind = _PLAIN_TYPES.get(dtype) if name in wanted and isinstance(dtype, np.dtype) else None
        if kind is not None and (dtype.kind != "O" or all(type(cell) is str for cell in cells)):
            with suppress(UnicodeEncodeError):  # `to_arrow` meets it again, and names the column
                converted[name] = pa.field(name, kind), pa.array(cells, kind, from_pandas=dtype.kind == "f")
    return converted


def _from_pandas(name: str, series: Any) -> tuple[pa.Field, pa.Array]:
    values = series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array
    if hasattr(values, "to_dense"):
        values = values.to_dense()
    if hasattr(values, "categories") and hasattr(values.categories, "left"):
        values = values.rename_categories(str)  # the intervals of pandas.cut
    elif hasattr(values, "left"):
        return _from_objects(name, series)
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return _from_objects(name, series)
    if pa.types.is_list(array.type) and pa.types.is_primitive(array.type.value_type):
        array = array.cast(pa.list_(pa.float64()), safe=False)
    return pa.field(name, array.type), array


def _from_objects(name: str, series: Any) -> tuple[pa.Field, pa.Array]:
    cells = [None if absent else cell for cell, absent in zip(series, series.isna(), strict=True)]
    if not any(isinstance(cell, list | tuple | np.ndarray) for cell in cells):
        return untyped(name), pa.array([None if cell is None else str(cell) for cell in cells], pa.string())
    kind = pa.list_(pa.float64())
    try:
        return pa.field(name, kind), pa.array(
            [None if cell is None else np.asarray(cell, float) for cell in cells], kind
        )
    except (pa.ArrowException, ValueError, TypeError):
        raise DataError(
            f"Column {name!r} mixes lists of numbers with other values. Make every cell a flat list of "
            "numbers, or drop the column."
        ) from None


def with_columns(original: Any, added: pa.Table, keep: Sequence[str] | None = None) -> Any:
    """The same kind of table: the original's columns, or those in `keep`, then the added ones."""
    library = _library(original)
    if library == "arrow":
        kept = original if keep is None else original.select(list(keep))
        arrays = added.columns if isinstance(kept, pa.Table) else [c.combine_chunks() for c in added.columns]
        schema = pa.schema([*kept.schema, *added.schema], kept.schema.metadata)
        return type(kept).from_arrays([*kept.columns, *arrays], schema=schema)
    if library == "polars":
        import polars

        scores = polars.DataFrame(added)
        if keep is None:
            return original.hstack(scores)
        return original[list(keep)].hstack(scores) if keep else scores
    import pandas

    if keep is not None:
        position = {name: index for index, name in enumerate(column_names(original))}
        original = original.take([position[name] for name in keep], axis=1)
    arrays = dict(zip(added.column_names, map(np.asarray, added.columns), strict=True))
    result = pandas.concat([original, pandas.DataFrame(arrays, original.index)], axis=1)
    result.attrs, result.columns.name = original.attrs, original.columns.name
    return result


@dataclass(frozen=True)
class TableSplit:
    number: int
    table: pa.Table

    @property
    def size(self) -> int:
        return self.table.nbytes

    def read(
        self,
        columns: Sequence[str],
        levels: Collection[str] = (),
        tall: bool = False,
        numbers: Collection[str] = (),
    ) -> Iterator[dataset.Rows]:
        return blocks([("", self.table.select(list(columns)))], self.number, tall)


def table_splits(table: pa.Table, tall: bool = False) -> list[TableSplit]:
    step = (1 if tall else _SPLIT_BLOCKS) * dataset.block_rows(table.num_columns, tall)
    starts = range(0, table.num_rows, step)
    return [TableSplit(number, table.slice(start, step)) for number, start in enumerate(starts)]
