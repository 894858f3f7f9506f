"""Tables as CSV text, with quotes only around the cells that need them."""

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

_TEXT = pa.large_string()
# After a sign, only a call or a link to a program counts: numbers and ids must stay as they are.
_FORMULA = r"(?s)^\s*(=[^<=>]|[-+@].*(\pL[\w.]*\(|\|))"
_IN_EVERY_FORMULA = b"=", b"(", b"|"


def header(names: list[str], separator: str) -> pa.Buffer:
    return lines(pa.table([[name] for name in names], names=names), separator)


def lines(table: pa.Table, separator: str) -> pa.Buffer:
    """A cell that a spreadsheet would run gets an apostrophe before it."""
    written = _lines(table, separator)
    # One look at the bytes costs far less than a pattern on each cell.
    if any(map(written.to_pybytes().__contains__, _IN_EVERY_FORMULA)):
        safe = {number: text for number, column in enumerate(table.columns) if (text := _defused(column))}
        if safe:
            columns = [safe.get(number, column) for number, column in enumerate(table.columns)]
            return _lines(pa.table(columns, names=table.column_names), separator)
    return written


def _defused(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """None if it holds no formula."""
    if pa.types.is_primitive(column.type):
        return None
    text = column.cast(_TEXT)
    is_formula = pc.match_substring_regex(text, _FORMULA)
    return pc.if_else(is_formula, _join("'", text, ""), text) if pc.any(is_formula).as_py() else None


def _lines(table: pa.Table, separator: str) -> pa.Buffer:
    # Arrow's writer quotes every string or none. With none, it refuses a cell that needs quotes.
    sink = pa.BufferOutputStream()
    try:
        csv.write_csv(
            table, sink, csv.WriteOptions(include_header=False, delimiter=separator, quoting_style="none")
        )
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return _quoted_lines(table, separator)
    return sink.getvalue()


def with_decimal_commas(table: pa.Table) -> pa.Table:
    columns = [
        pc.replace_substring(column.cast(_TEXT), ".", ",") if pa.types.is_floating(column.type) else column
        for column in table.columns
    ]
    return pa.table(columns, names=table.column_names)


def _join(*parts: pa.ChunkedArray | str) -> pa.ChunkedArray:
    """The last part goes between the others."""
    cells = [pa.scalar(part, _TEXT) if isinstance(part, str) else part for part in parts]
    return pc.binary_join_element_wise(*cells, null_handling="replace")


def _quoted_lines(table: pa.Table, separator: str) -> pa.Buffer:
    columns = []
    for column in table.columns:
        text = column.cast(_TEXT)
        if not pa.types.is_primitive(column.type):
            needs_quotes = pc.match_substring_regex(text, f'["\r\n{separator}]')
            if pc.any(needs_quotes).as_py():
                text = pc.if_else(
                    needs_quotes, _join('"', pc.replace_substring(text, '"', '""'), '"', ""), text
                )
        columns.append(text)
    rows = _join(_join(*columns, separator), "\n", "").combine_chunks()
    return rows.buffers()[2][: pc.sum(pc.binary_length(rows)).as_py()]
