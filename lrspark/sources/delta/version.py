"""The version of a Delta table that was read, which travels in its schema."""

import pyarrow as pa

VERSION_KEY = b"lrspark.delta_version"  # schema metadata


def version_of(schema: pa.Schema) -> int | None:
    version = (schema.metadata or {}).get(VERSION_KEY)
    return None if version is None else int(version)
