"""What the head of a CSV file tells of its columns, and of how they are written."""

import re
from dataclasses import replace
from itertools import islice, zip_longest

import pyarrow as pa

from lrcore.columns.names import folded
from lrcore.errors import DataError
from lrspark.sources import skipped
from lrspark.sources.decimals import decimal_mark, may_hold_decimal_commas
from lrspark.sources.delimited import HEAD_BYTES, SAMPLED_ROWS, DelimitedPart
from lrspark.sources.dialect import assumed_quoting, is_in_doubt, surveyed_quoting
from lrspark.sources.file import File
from lrspark.sources.grammar import Grammar
from lrspark.sources.header import Header, find_header
from lrspark.sources.lines import NUMBER, texts, units_row
from lrspark.sources.options import ReadOptions
from lrspark.sources.part import Part, check_names, untyped
from lrspark.sources.quoting import LONGEST_ROW, QuotedText
from lrspark.sources.skipped import Skipped
from lrspark.sources.text import Text, check_utf8, open_text

_LINE_END = re.compile(rb"\r*\n|\r|")
_DATE = re.compile(rb"\d[-\d/.: T]+")
_FEWEST_HEAD_LINES = 20  # the header is told from titles by the rows below it
_LEADING_ROWS, _LEADING_BYTES = 5, 4096  # enough to outvote one note, and cheap for a table of many files


def describe(file: File, options: ReadOptions, like: Part | None) -> Part | None:
    text = open_text(file, options)
    head, is_whole = text.head(HEAD_BYTES)
    if not is_whole and head.count(b"\n") < _FEWEST_HEAD_LINES:
        head, is_whole = text.head(2 * LONGEST_ROW)
    if not head and not is_whole:
        raise DataError(
            f"{file.name} has no line break in its first {2 * LONGEST_ROW >> 20} MB. Give --format."
        )
    twin = like if isinstance(like, DelimitedPart) and like.header.opens(head) else None
    quoting = options.quoting or assumed_quoting(file, head)
    is_alike = twin and twin.header.rules.quoting == quoting
    header = twin.header if twin and is_alike else find_header(head, options, quoting, file.name)
    if header is None:
        return None
    top = header.end - len(header.row)
    known = head[top:] if is_whole else header.row
    if not options.quoting and (options.surveys_quotes or is_in_doubt(header, known, False)):
        quoting = surveyed_quoting(_rows(text, header, top, is_settled=True), header)
        return describe(file, replace(options, quoting=quoting), like)
    with text.locating(text.start):
        check_utf8(head[: header.end])
        header.rules.check_quotes(head[: header.end])
    return _part(text, head, header, options, bool(options.quoting) or is_whole, twin)


def _rows(text: Text, header: Header, start: int, is_settled: bool) -> QuotedText:
    rules = header.rules
    return QuotedText(
        text.file,
        text.encoding,
        text.start + start,
        rules.separator,
        quoting=rules.quoting,
        gap=rules.gap,
        is_settled=is_settled,
    )


def _part(
    text: Text,
    head: bytes,
    header: Header,
    options: ReadOptions,
    is_settled: bool,
    twin: DelimitedPart | None,
) -> DelimitedPart:
    file, rules, start = text.file, header.rules, header.end
    above = [Skipped.of(skipped.TITLE, title, file) for title in header.titles]
    names = header.names
    if header.has_row_names:
        names = ("", *names)
        first = next(rules.rows(head[start:]))[1]
        above.append(Skipped.of(skipped.ROW_NAMES, rules.cells(first)[0], file))
    if units := units_row(rules, head[start:]):
        start += units[0] + len(units[1])
        above.append(Skipped.of(skipped.UNITS, units[1], file))
    line_end = b""
    if len(names) == 1:
        first_end = start + (0 if header.row else len(head[start:].partition(b"\n")[0].partition(b"\r")[0]))
        found = _LINE_END.match(head, first_end)
        line_end = found[0] if found and len(found[0]) < 3 else b""  # \r\r\n would double every row
        start += len(line_end) * bool(header.row)
    body = head[start:]
    if not all(header.names):
        used = {index for index, cells in enumerate(_sample(rules, body)) if b"".join(cells).strip()}
        names = tuple(name or (f"_c{index}" if index in used else "") for index, name in enumerate(names))
    mark = options.decimal or _mark(rules, body, names, options, file.name)
    if twin and (twin.names, twin.mark) == (names, mark):
        schema = twin.schema
    else:
        check_names([name for name in names if name], file.name, " If it has no header, give --names.")
        schema = pa.schema([untyped(name, mark or ".") for name in names if name])
    rows = _rows(text, header, start, is_settled)
    return DelimitedPart(
        file,
        schema,
        rows,
        header,
        names,
        mark,
        options.trained_decimal,
        _starts_with_number(rules, body),
        line_end,
        tuple(above),
    )


def _starts_with_number(rules: Grammar, body: bytes) -> bool:
    """Whether most of the first rows do, or with a date."""
    firsts = [rules.cells(row)[0] for _, row in islice(rules.rows(body[:_LEADING_BYTES]), _LEADING_ROWS)]
    return 2 * sum(bool(NUMBER.fullmatch(cell) or _DATE.fullmatch(cell)) for cell in firsts) > len(firsts)


def _sample(rules: Grammar, body: bytes) -> list[tuple[bytes, ...]]:
    """The columns of the first rows."""
    rows = [rules.cells(row) for _, row in islice(rules.rows(body), SAMPLED_ROWS)]
    return list(zip_longest(*rows, fillvalue=b""))


def _mark(
    rules: Grammar, body: bytes, names: tuple[str, ...], options: ReadOptions, where: str
) -> str | None:
    separator, trained = rules.separator, options.trained_decimal
    if trained != "," and separator != b";" and not may_hold_decimal_commas(body, separator):
        return "." if separator == b"," or b"." in body else None
    columns = list(map(texts, _sample(rules, body)))
    if trained:
        needed = set(map(folded, options.needed))
        own = [cells for name, cells in zip(names, columns, strict=False) if folded(name) in needed]
        return decimal_mark(own, separator, where, trained, columns)
    return decimal_mark(columns, separator, where) or ("." if separator == b"," else None)
