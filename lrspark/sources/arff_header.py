"""The words of Weka's ARFF format, and the attributes that its header declares."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from lrspark.sources.skipped import shown
from lrspark.sources.text import BadRow

# As in Weka, commas and spaces both divide words. The last choice is a quote that is left open.
_TOKEN = re.compile(r"""[^\x00- ,{}%'"]+|'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+"|[{}]|%.*|['"]""")
_LINE = re.compile(rb"[^\r\n]+(?:\r\n?|\n)?")
_ESCAPE = re.compile(r"\\([0-3][0-7]{2}|[0-7]{1,2}|u001E|.)")
_ESCAPED = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "u001E": "\x1e"}
_DATE_FIELD = re.compile(r"''|'(?:[^']|'')*'|([A-Za-z])\1*|%")
_ISO_DATE = "yyyy-MM-dd'T'HH:mm:ss"
_DIRECTIVES = {
    "yy": "%y", "y": "%Y", "M": "%m", "MMM": "%b", "MMMM": "%B", "d": "%d", "D": "%j", "E": "%a",
    "EEEE": "%A", "H": "%H", "h": "%I", "a": "%p", "m": "%M", "s": "%S", "S": "%f", "z": "%Z", "Z": "%z",
    "X": "%z",
}  # fmt: skip
NOMINAL = pa.dictionary(pa.int32(), pa.string())


def tokens(line: bytes) -> list[str]:
    """The words of a line, still in their quotes, so that '?' and '{' differ from ? and {."""
    found = _TOKEN.findall(line.decode())
    if found and found[-1][0] == "%":
        found.pop()
    if "'" in found or '"' in found:
        raise ValueError("has a quote that is never closed")
    return found


def unquoted(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return _ESCAPE.sub(_unescape, token[1:-1]) if "\\" in token else token[1:-1]


def _unescape(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 8)) if escape[1][0] in "01234567" else _ESCAPED.get(escape[1], escape[1])


@dataclass(frozen=True)
class Attribute:
    name: str
    type: pa.DataType
    levels: tuple[str, ...] = ()
    date_format: str = ""  # for strptime

    @cached_property
    def zero(self) -> str | datetime:
        """The value that a sparse row leaves out."""
        if self.date_format:
            return datetime(1970, 1, 1, tzinfo=UTC)
        return "0" if self.type == pa.float64() else "".join(self.levels[:1])

    def convert(self, cells: pa.Array) -> pa.Array:
        """Raises ValueError if a cell does not fit."""
        if self.type == NOMINAL:
            levels = pa.array(self.levels, pa.string())
            codes = pc.index_in(cells, levels)
            if codes.null_count > cells.null_count:
                raise ValueError("is not among the declared values")
            return pa.DictionaryArray.from_arrays(codes, levels)
        if self.date_format:
            return self.dates(cells.to_pylist())
        return cells.cast(self.type)

    def dates(self, cells: list[str | datetime | None]) -> pa.Array:
        parsed = {cell: self._date(cell) if isinstance(cell, str) else cell for cell in set(cells)}
        return pa.array([parsed[cell] for cell in cells], self.type)

    def _date(self, cell: str) -> datetime:
        # strptime would accept the machine's own zone by name, and then ignore it.
        return datetime.strptime(cell, self.date_format.replace("%Z", "GMT" if "GMT" in cell else "UTC"))

    @property
    def expectation(self) -> str:
        if self.date_format:
            return "a date in the declared pattern" + ", with UTC or GMT for its zone" * (
                "%Z" in self.date_format
            )
        return "one of the declared values" if self.type == NOMINAL else "a number"


def read_declarations(chunk: bytes, attributes: list[Attribute]) -> int | None:
    """Add the chunk's attributes. Returns where the rows begin, if @data is in it."""
    for found in _LINE.finditer(chunk):  # lazily, since the rows follow in the same chunk
        offset, line = found.start(), found[0]
        try:
            words = [] if line.lstrip()[:1] == b"%" else tokens(line)
            keyword = words[0].lower() if words else "@relation"
            if keyword == "@data":
                return found.end()
            if keyword == "@attribute" and len(words) > 2:
                attributes.append(_attribute(unquoted(words[1]), words[2].lower(), words[3:]))
            elif keyword != "@relation":
                raise ValueError("is not @relation, @attribute with a name and a type, or @data")
        except UnicodeDecodeError:
            raise BadRow("is not UTF-8 text. Name the file's encoding with --encoding.", offset) from None
        except ValueError as error:
            raise BadRow(f"{error}: {shown(line)}. Correct or remove that line.", offset) from None
    return None


def _attribute(name: str, kind: str, rest: list[str]) -> Attribute:
    if kind in ("numeric", "real", "integer"):
        return Attribute(name, pa.float64())
    if kind == "string":
        return Attribute(name, pa.string())
    if kind == "date":
        pattern = unquoted(rest[0]) if rest and rest[0] != "{" else _ISO_DATE
        date_format = _DATE_FIELD.sub(_directive, pattern or _ISO_DATE)
        directives = re.findall("%[^%]", date_format.replace("%%", ""))
        if len(set(directives)) < len(directives):
            raise ValueError("has a date pattern that repeats a field")
        return Attribute(name, pa.timestamp("ms"), date_format=date_format)
    if kind == "{" and "}" in rest:
        return Attribute(name, NOMINAL, tuple(dict.fromkeys(map(unquoted, rest[: rest.index("}")]))))
    if kind == "relational":
        raise ValueError("declares a relational attribute, which must be flattened to one row a case")
    raise ValueError("has a type that is not numeric, string, date or a {list} of values")


def _directive(field: re.Match[str]) -> str:
    """One field of a Java date pattern, as strptime writes it."""
    text, letter = field[0], field[1]
    if not letter:
        literal = text if text == "%" else text[1:-1].replace("''", "'") or "'"
        return literal.replace("%", "%%")
    if directive := _DIRECTIVES.get(text[:4]) or _DIRECTIVES.get(letter):
        return directive
    raise ValueError(f"has the date field {text!r}, which is not supported")
