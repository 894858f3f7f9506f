"""One schema for files whose columns differ in order, spelling or type."""

from collections.abc import Iterable

import pyarrow as pa

from lrcore.columns.cells import is_number
from lrcore.columns.names import Names, folded, listed
from lrcore.errors import DataError
from lrspark.sources.part import check_names, refuse_too_wide, untyped


def own_names(unified: pa.Schema, schema: pa.Schema) -> dict[str, str]:
    """For each unified column that a file has, the file's name for it."""
    return _match(unified.names, schema.names)


def _match(known: Iterable[str], names: list[str]) -> dict[str, str]:
    present = set(names)
    matched = {name: name for name in known if name in present}
    if len(matched) < len(names):
        spare = {folded(name): name for name in names if name not in matched}
        for name in known:
            if name not in matched and folded(name) in spare:
                matched[name] = spare.pop(folded(name))
    return matched


def unify(schemas: Iterable[tuple[str, pa.Schema]]) -> pa.Schema:
    """Columns in order of first appearance. Each schema comes with its file's name."""
    fields: dict[str, pa.Field] = {}
    metadata: dict[bytes, bytes] = {}
    for where, schema in schemas:
        check_names(schema.names, where)
        unified_name = {own: name for name, own in _match(fields, schema.names).items()}
        for field in schema:
            name = unified_name.get(field.name, field.name)
            fields[name] = (
                promote(fields[name], field, where) if name in fields else field.with_nullable(True)
            )
        metadata |= schema.metadata or {}
        refuse_too_wide(len(fields), "the files")
    return pa.schema(fields.values(), metadata or None)


def with_absent(schema: pa.Schema, columns: Iterable[str]) -> pa.Schema:
    """Any of these columns that it lacks are added, as nulls."""
    names = Names(schema.names)
    absent = [pa.field(name, pa.null()) for name in dict.fromkeys(columns) if names.get(name) is None]
    return pa.schema([*schema, *absent], schema.metadata)


def lacks_columns(
    where: str, lacking: Iterable[str], present: Iterable[str],
    remedy: str = "Add the column, leave the file out, or use --exclude.",
) -> DataError:  # fmt: skip
    return DataError(
        f"{where} has no column {listed(lacking)}, which other files have. "
        f"Its columns are {listed(present)}. {remedy}"
    )


def promote(known: pa.Field, other: pa.Field, where: str) -> pa.Field:
    """A field that can hold the values of both. Types with nothing else in common meet as text."""
    if known.type == other.type:
        return known if known.metadata or not other.metadata else known.with_metadata(other.metadata)
    if pa.types.is_null(known.type) or pa.types.is_null(other.type):
        return known if pa.types.is_null(other.type) else other.with_name(known.name).with_nullable(True)
    kinds = [_plain(known.type), _plain(other.type)]
    for flag, number in (kinds, kinds[::-1]):
        if pa.types.is_boolean(flag) and (pa.types.is_integer(number) or pa.types.is_floating(number)):
            return pa.field(known.name, number)
    if any(map(pa.types.is_floating, kinds)) and all(map(is_number, kinds)):
        return pa.field(known.name, pa.float64())
    for date, stamp in (kinds, kinds[::-1]):
        if pa.types.is_date(date) and pa.types.is_timestamp(stamp):
            return pa.field(known.name, stamp)
    try:
        pair = [pa.schema([(known.name, kind)]) for kind in kinds]
        field = pa.unify_schemas(pair, promote_options="permissive").field(0)
    except pa.ArrowException:
        if any(kind.num_fields for kind in kinds):
            raise DataError(
                f"Column {known.name!r} is {other.type} in {where}, but {known.type} in earlier files. "
                "Write the files with one type for it."
            ) from None
        return untyped(known.name)
    return field.with_metadata(known.metadata or other.metadata or {})


def _plain(kind: pa.DataType) -> pa.DataType:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.string() if str(kind) == "string_view" else kind
