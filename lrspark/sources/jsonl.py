"""JSON Lines. Every record is seen before the columns are fixed, so a late key or type is no surprise."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.json

from lrspark.sources.file import File
from lrspark.sources.options import ReadOptions
from lrspark.sources.part import Part, Piece, refuse_too_wide, untyped
from lrspark.sources.scans import Scan, Scanner
from lrspark.sources.skipped import NOTE, Skipped, shown
from lrspark.sources.stores import retrying_short_reads
from lrspark.sources.text import FENCE, BadRow, Text, TextPart, check_utf8, is_blank, last_line_end, open_text

Path = tuple[str, ...]
Seen = dict[Path, frozenset[str]]  # the kinds of value met at each key

_SCANNED_PIECE = 16 << 20
_FIRST_LOOK = 1 << 12  # Python reads this much for each new key, at a tenth of Arrow's speed
_BYTES_A_KEY = 64  # that Python reads while Arrow's parser prepares for one key
_TYPES = (
    (set[str](), pa.null()),
    ({"bool"}, pa.bool_()),
    ({"int"}, pa.int64()),
    ({"int", "float"}, pa.float64()),
    ({"str"}, pa.string()),
    ({"[]", "[int]"}, pa.list_(pa.int64())),
    ({"[]", "[int]", "[float]"}, pa.list_(pa.float64())),
    ({"[]", "[str]"}, pa.list_(pa.string())),
)


@dataclass(frozen=True)
class JsonPart(TextPart):
    seen: Seen

    sparse = True

    def read(
        self, piece: Piece, columns: Sequence[str], levels: Collection[str], rows: int
    ) -> Iterator[pa.Table | Skipped]:
        schema = pa.schema([self.schema.field(name) for name in columns])
        path_of = {".".join(path): path for path in self.seen}
        paths = [path_of[name] for name in columns]
        nested = _nested({path: self.seen[path] for path in paths})
        for offset, chunk in self.text.chunks(piece):
            table = _parse(chunk, nested, "ignore")
            if table is None:
                with self.text.locating(offset):
                    records = list(_records(chunk))
                yield from Skipped.all(NOTE, list(filter(FENCE.fullmatch, chunk.splitlines())), self.file)
                arrays = [
                    _array([record.get(path) for record in records], kind)
                    for path, kind in zip(paths, schema.types, strict=True)
                ]
            else:
                arrays = [_leaf(table, path) for path in paths]
            yield pa.Table.from_arrays(arrays, schema=schema)


def _type(kinds: frozenset[str]) -> pa.DataType | None:
    """None for a mixture, which is kept as text."""
    return next((kind for allowed, kind in _TYPES if kinds <= allowed), None)


def _nested(seen: Seen) -> list[pa.Field] | None:
    """The fields for Arrow's parser, or None if it cannot read such records."""
    groups: dict[str, Seen] = {}
    for path, kinds in seen.items():
        groups.setdefault(path[0], {})[path[1:]] = kinds
    fields = []
    for key, group in groups.items():
        own = group.pop((), frozenset())
        inner = None if own or not group else _nested(group)
        kind = (inner and pa.struct(inner)) if group else _type(own)
        if kind is None:
            return None
        fields.append(pa.field(key, kind))
    return fields


def _parse(chunk: bytes, fields: list[pa.Field] | None, other_keys: str) -> pa.Table | None:
    """Arrow's fast reading, or None if the chunk does not fit the fields."""
    if not fields or not chunk[:256].lstrip().startswith(b"{"):
        return None
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(chunk),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(chunk) + 1),
            pyarrow.json.ParseOptions(pa.schema(fields), unexpected_field_behavior=other_keys),
        )
        table.validate(full=True)
    except pa.ArrowException:
        return None
    return table


def _leaf(table: pa.Table, path: Path) -> pa.ChunkedArray:
    column = table[path[0]]
    for key in path[1:]:
        column = column.flatten()[column.type.get_field_index(key)]
    return column


def _records(chunk: bytes) -> Iterator[dict[Path, Any]]:
    offset = 0
    for line in chunk.splitlines(keepends=True):
        if not (is_blank(line) or FENCE.fullmatch(line)):
            try:
                record = json.loads(line.decode().lstrip("\ufeff"))
                flat = dict(_flatten(record, ())) if isinstance(record, dict) else None
            except (ValueError, RecursionError):
                flat = None
            if flat is None:
                advice = "Save the array's items one to a line" if line.lstrip()[:1] == b"[" else "Correct it"
                raise BadRow(
                    f"is not one whole JSON object: {shown(line)}. {advice}: JSON Lines has an object on "
                    "each line, with no commas between them.",
                    offset,
                )
            yield flat
        offset += len(line)


def _flatten(record: dict[str, Any], above: Path) -> Iterator[tuple[Path, Any]]:
    for key, value in record.items():
        if type(value) is dict:
            yield from _flatten(value, (*above, key))
        else:
            yield (*above, key), value


def _kinds(value: Any) -> set[str]:
    if type(value) is list:
        inner = {"list" if type(item) is list else kind for item in value for kind in _kinds(item)}
        return {"[]", *(f"[{kind}]" for kind in inner)}
    if type(value) is int and not -(2**63) <= value < 2**63:
        return {"long id"}
    return set() if value is None else {type(value).__name__}


def _array(values: list[Any], kind: pa.DataType) -> pa.Array:
    if kind == pa.string():
        values = [v if v is None or type(v) is str else json.dumps(v, ensure_ascii=False) for v in values]
    elif kind == pa.float64():
        values = [value if value is None else float(value) for value in values]
    return pa.array(values, kind)


def _learn(seen: Seen, chunk: bytes, where: str) -> None:
    for record in _records(chunk):
        for path, value in record.items():
            kinds = _kinds(value)
            if path not in seen or not kinds <= seen[path]:
                seen[path] = seen.get(path, frozenset()) | kinds
        refuse_too_wide(len(seen), where)


def _look_through(seen: Seen, text: Text, offset: int, chunk: bytes) -> None:
    """Python reads only the stretches that hold something new, which halving finds."""
    is_long = len(chunk) > _BYTES_A_KEY * len(seen)
    if is_long and _parse(chunk, _nested(seen), "error") is not None:
        return
    if is_long and len(chunk) > _FIRST_LOOK and (middle := last_line_end(chunk, len(chunk) // 2)):
        _look_through(seen, text, offset, chunk[:middle])
        _look_through(seen, text, offset + middle, chunk[middle:])
    else:
        with text.locating(offset):
            _learn(seen, chunk, text.file.name)


def _scan(text: Text, known: Seen, piece: Piece) -> Seen:
    """What the piece adds to that which is known."""
    with text.file.reading():
        return _new_in(text, known, piece)


@retrying_short_reads
def _new_in(text: Text, known: Seen, piece: Piece) -> Seen:
    seen = dict(known)
    for offset, chunk in text.chunks(piece):
        with text.locating(offset):
            check_utf8(chunk)
        _look_through(seen, text, offset, chunk)
    return {path: kinds for path, kinds in seen.items() if kinds != known.get(path)}


def _schema(seen: Seen) -> pa.Schema:
    parents = {path[:depth] for path in seen for depth in range(1, len(path))}
    types = [(".".join(path), _type(kinds)) for path, kinds in seen.items() if kinds or path not in parents]
    # Exports often quote their numbers and dates, so a string's type is left open, as in CSV.
    return pa.schema(
        untyped(name) if kind is None or kind == pa.string() else pa.field(name, kind) for name, kind in types
    )


def describe(file: File, options: ReadOptions, like: Part | None) -> Part:
    """From the first records alone, of this file or of `like`. `with_all_keys` completes it."""
    text = open_text(file, options)
    if isinstance(like, JsonPart):
        return JsonPart(file, like.schema, text, like.seen)
    seen = _new_in(text, {}, Piece(text.start, text.start + _FIRST_LOOK, _FIRST_LOOK))
    return JsonPart(file, _schema(seen), text, seen)


def with_all_keys(parts: Sequence[Part], scanner: Scanner) -> list[Part]:
    """Each JSON file with what all its records hold, and the first file's. Those with no key are left out."""
    pieces = {
        place: (part, part.cut(_SCANNED_PIECE))
        for place, part in enumerate(parts)
        if isinstance(part, JsonPart)
    }
    scans = [
        Scan(partial(_scan, part.text, part.seen, piece), piece.size)
        for part, own in pieces.values()
        for piece in own
    ]
    found, completed = iter(scanner(scans)), list(parts)
    first: JsonPart | None = None
    for place, (part, own) in pieces.items():
        seen = first.seen if first else {}
        for more in part.seen, *islice(found, len(own)):
            if new := {path: kinds for path, kinds in more.items() if path not in seen or kinds - seen[path]}:
                seen = seen | {path: kinds | seen.get(path, kinds) for path, kinds in new.items()}
        schema = first.schema if first and seen is first.seen else _schema(seen)
        completed[place] = part = replace(part, schema=schema, seen=seen)
        first = first or (part if seen else None)
    return [part for place, part in enumerate(completed) if place not in pieces or part.schema]
