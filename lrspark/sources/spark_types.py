"""The types that Spark records in a Parquet footer, since Parquet has none for vectors or intervals.

A column's record travels in its Arrow field's metadata, from the footer that is read to the one written.
"""

import json
from typing import Any

import pyarrow as pa

SCHEMA_KEY = b"org.apache.spark.sql.parquet.row.metadata"
_FIELD_KEY = b"lrspark.spark_field"
_PLAIN = {
    "bool": "boolean", "int8": "byte", "int16": "short", "int32": "integer", "int64": "long",
    "uint8": "short", "uint16": "integer", "uint32": "long", "uint64": "decimal(20,0)",
    "float": "float", "double": "double", "date32[day]": "date",
    "string": "string", "large_string": "string", "string_view": "string",
    "binary": "binary", "large_binary": "binary", "binary_view": "binary",
}  # fmt: skip

Json = dict[str, Any]


def _implied(kind: pa.DataType) -> Any:
    """The type that Spark gives a column with no record. A KeyError if it has none."""
    if pa.types.is_dictionary(kind):
        return _implied(kind.value_type)
    if pa.types.is_timestamp(kind) and kind.unit != "ns":
        return "timestamp" if kind.tz else "timestamp_ntz"
    if pa.types.is_decimal128(kind):
        return f"decimal({kind.precision},{kind.scale})"
    if pa.types.is_struct(kind):
        return {"type": "struct", "fields": [_implied_field(member) for member in kind]}
    if pa.types.is_map(kind):
        key, value = _implied(kind.key_type), _implied(kind.item_type)
        return {"type": "map", "keyType": key, "valueType": value, "valueContainsNull": True}
    if kind.num_fields == 1:
        return {"type": "array", "elementType": _implied(kind.field(0).type), "containsNull": True}
    return _PLAIN[str(kind)]


def _implied_field(field: pa.Field) -> Json:
    return {"name": field.name, "type": _implied(field.type), "nullable": True, "metadata": {}}


def is_same_in_spark(left: pa.DataType, right: pa.DataType) -> bool:
    try:
        return _implied(left) == _implied(right)
    except KeyError:
        return False


def with_record(field: pa.Field, record: Json) -> pa.Field:
    """The field, carrying Spark's record of it if that says more than its Arrow type does."""
    try:
        if record["type"] == _implied(field.type) and not record.get("metadata"):
            return field
    except KeyError:
        pass
    carried = json.dumps([str(field.type), record]).encode()
    return field.with_metadata((field.metadata or {}) | {_FIELD_KEY: carried})


def with_records(fields: list[pa.Field], footer: dict[bytes, bytes]) -> list[pa.Field]:
    try:
        records = {record["name"]: record for record in json.loads(footer[SCHEMA_KEY])["fields"]}
    except (KeyError, TypeError, ValueError):  # Spark too ignores a schema that it cannot parse
        return fields
    return [with_record(field, records[field.name]) if field.name in records else field for field in fields]


def record_of(field: pa.Field) -> Json | None:
    """None too if the column was widened to meet other files, since the record is then untrue."""
    if carried := (field.metadata or {}).get(_FIELD_KEY):
        stored, record = json.loads(carried)
        if stored == str(field.type):
            return record | {"name": field.name, "nullable": True}
    return None


def without_record(field: pa.Field) -> pa.Field:
    rest = {key: value for key, value in (field.metadata or {}).items() if key != _FIELD_KEY}
    return field.with_metadata(rest) if rest else field.remove_metadata()


def footer_entry(schema: pa.Schema) -> dict[bytes, bytes]:
    """Spark reads only the columns that the entry names, so it names all of them or is left out."""
    records = [record_of(field) for field in schema]
    if not any(records):
        return {}
    try:
        fields = [record or _implied_field(field) for record, field in zip(records, schema, strict=True)]
    except KeyError:
        return {}
    return {SCHEMA_KEY: json.dumps({"type": "struct", "fields": fields}).encode()}
