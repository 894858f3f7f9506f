"""The formats of `export`. A new one is a function and an entry in `_FORMATS`."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import islice
from typing import Any

import pyarrow as pa

from lrcore.columns.column import DATETIME
from lrcore.columns.levels import group_name
from lrcore.errors import UsageError
from lrcore.model.listing import TESTS, Listing, TermRow, ratio_name
from lrcore.model.model import Model
from lrspark.output import delimited, kinds

_ROWS_AT_ONCE = 50_000
# Stricter than for scores, whose ids must survive: a spreadsheet would also work out `-2+3`.
_NOT_TEXT = re.compile(r"(?!-[\d.]+\Z)\s*[-+=@]")


def _sql(model: Model, **options: str) -> str:
    from lrcore.export.statement import select_statement

    return select_statement(model, **options)


def _onnx(model: Model, **options: str) -> bytes:
    if not find_spec("onnx"):
        raise UsageError("An export as onnx needs the package onnx. Run `pip install 'lrspark[onnx]'`.")
    from lrcore.export.onnx.file import onnx_file

    return onnx_file(model, **options)


def _as_text(cell: str) -> str | None:
    return f"'{cell}" if _NOT_TEXT.match(cell) else cell or None


def _records(model: Model) -> Iterator[dict[str, Any]]:
    listing, ratio = Listing(model), (ratio_name(model) or "").replace(" ", "_")
    times = {line.name for line in model.encoding.lines if line.column.kind == DATETIME}
    classes = model.class_names if len(model.intercepts) > 1 else []

    def record(row: TermRow, group: str = "") -> dict[str, Any]:
        cells = {"term": _as_text(row.term), "coefficient": row.coefficient}
        cells |= {key: row.test.get(key) for key in TESTS}
        if ratio:
            cells |= zip((ratio, f"{ratio}_low", f"{ratio}_high"), row.ratios(), strict=True)
        if classes:
            cells["class"] = _as_text(classes[row.output])
        if model.by:
            cells["group"] = _as_text(group)
        return cells | {"note": row.remark or ("per millisecond" if row.term in times else None)}

    yield from map(record, listing.every_row())
    for group in model.groups:
        name = group_name(group["key"])
        yield from (record(row, name) for row in listing.of_group(group))


def _csv(model: Model) -> str:
    records, parts = _records(model), list[pa.Buffer]()
    while batch := list(islice(records, _ROWS_AT_ONCE)):
        table = pa.Table.from_pylist(batch)
        parts = parts or [delimited.header(table.column_names, ",")]
        parts.append(delimited.lines(table, ","))
    return b"".join(parts).decode()


@dataclass(frozen=True)
class Format:
    kind: kinds.DocumentKind
    write: Callable[..., str | bytes]  # given the model, and its options as keywords
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    is_binary: bool = False


_FORMATS = {
    "sql": Format(kinds.SQL, _sql, ("dialect", "table"), ("prefix",)),
    "csv": Format(kinds.TERMS, _csv),
    "onnx": Format(kinds.ONNX, _onnx, optional=("prefix",), is_binary=True),
}


def format_named(name: str, options: dict[str, Any]) -> Format:
    """If it takes exactly these options."""
    if name not in _FORMATS:
        raise UsageError(f"--format must be {' or '.join(_FORMATS)}, not {name!r}.")
    chosen = _FORMATS[name]
    if missing := [f"--{option}" for option in chosen.required if option not in options]:
        raise UsageError(
            f"An export as {name} needs {' and '.join(missing)}. The formats are {', '.join(_FORMATS)}."
        )
    for option in options:
        if option not in chosen.required + chosen.optional:
            raise UsageError(f"--{option} does not apply to --format {name}. Leave it out.")
    return chosen
