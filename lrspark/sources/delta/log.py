"""One snapshot of a Delta table, as `deltalake` reads it from the log. Only the driver does this."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from lrcore.columns.cells import Cells
from lrspark.sources.commits import TableFolder
from lrspark.sources.delta import deletions
from lrspark.sources.delta.parts import Columns, Entry
from lrspark.sources.delta.version import VERSION_KEY
from lrspark.sources.file import File, locate, respelt, s3_endpoint
from lrspark.sources.stores import StorageError, first_line
from lrspark.sources.where.condition import Condition, Groups, Range

_READER_VERSION = 3
_FEATURES = {
    "columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "typeWidening-preview",
    "v2Checkpoint", "vacuumProtocolCheck",
}  # fmt: skip
_VARIANT_FEATURES = {"variantType", "variantType-preview", "variantShredding", "variantShredding-preview"}


class Snapshot:
    def __init__(self, root: str) -> None:
        self._root = root
        try:
            import deltalake
        except ImportError:
            raise self._unread("reading it needs `pip install 'lrspark[delta]'` on the driver") from None
        with self._reading():
            table = deltalake.DeltaTable(root, storage_options=_storage_options(root))
            self._refuse_unknown(table.protocol(), table.schema().to_json())
            mapping = table.metadata().configuration.get("delta.columnMapping.mode", "none").lower()
            declared = pa.schema(table.schema().to_arrow(), {VERSION_KEY: str(table.version())})
            self.columns = Columns.of(declared, mapping)
            self._partitions = table.metadata().partition_columns
            self._files = pa.table(table.get_add_actions()).combine_chunks()
            may_delete = "deletionVectors" in (table.protocol().reader_features or ())
        if may_delete and self._files.num_rows and "deletion_vector" not in self._files.column_names:
            raise self._unread("this deltalake does not list its deleted rows: install 1.8 or later")

    def _unread(self, reason: str) -> TableFolder:
        return TableFolder("delta", self._root, reason)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (TableFolder, StorageError, MemoryError):
            raise
        except Exception as error:  # deltalake raises plain Exception and OSError as well as its own
            told = re.sub(r"\s*\n.*?↳\S*\s*", ": ", str(error))  # it gives each clause a line, in colour
            if gave_up := re.search(r"Error performing .* after \d+ retries.*", told):
                raise StorageError(
                    f"The log of {self._root} cannot be fetched from its storage: {gave_up[0][:400]}. "
                    "Check the storage, and run again."
                ) from error
            raise self._unread(f"deltalake cannot read its log: {first_line(error)}") from error

    def _refuse_unknown(self, protocol: Any, schema: str) -> None:
        if protocol.min_reader_version > _READER_VERSION:
            raise self._unread(f"it needs a reader of version {protocol.min_reader_version}")
        known = _FEATURES if '"variant"' in schema else _FEATURES | _VARIANT_FEATURES
        if unknown := sorted(set(protocol.reader_features or ()) - known):
            raise self._unread(f"it uses {', '.join(unknown)}, which lrspark does not read")

    def entries(self, where: Condition | None) -> dict[File, Entry]:
        """The live files in which the condition, bound to this table, may keep a row."""
        files = self._files
        if where is not None and files.num_rows:
            files = files.filter(pa.array(where.may_hold(self._groups(where.columns))))
        if not files.num_rows:
            return {}
        files = files.sort_by("path").combine_chunks()
        values: dict[str, Any] = {name: _member(files, "partition", name) for name in self._partitions}
        if any(value is None for value in values.values()):
            raise self._unread("its log lacks the values of a partition column")
        vectors = (
            files["deletion_vector"] if "deletion_vector" in files.column_names else pa.nulls(len(files))
        )
        listed = zip(
            *(each.to_pylist() for each in (files["path"], files["size_bytes"], vectors)), strict=True
        )
        return {
            File(_place(self._root, path), size): Entry(
                {name: column[row] for name, column in values.items()}, vector and self._vector(vector)
            )
            for row, (path, size, vector) in enumerate(listed)
        }

    def _vector(self, described: dict[str, Any]) -> deletions.DeletionVector:
        storage, text = described["storageType"], described["pathOrInlineDv"]
        place: str | bytes
        if storage == "u":
            place = f"{self._root}/{deletions.relative_path(text)}"
        else:
            place = deletions.decoded(text) if storage == "i" else _place(self._root, text)
        offset = described["offset"] or 1  # after the file's one byte of version
        return deletions.DeletionVector(place, offset, described["sizeInBytes"], described["cardinality"])

    def _groups(self, names: list[str]) -> Groups:
        files, values, ranges = self._files, {}, {}
        for name in names:
            if name in self._partitions:
                if (shared := _member(files, "partition", name)) is not None:
                    values[name] = Cells(name, shared)
                continue
            stored, kind = self.columns.stored_name(name), self.columns.schema.field(name).type
            low, high, nulls = (_member(files, figure, stored) for figure in ("min", "max", "null_count"))
            if not kind.num_fields and nulls is not None:
                ranges[name] = Range(
                    *_bounds(low, high, kind, len(files)), nulls, files["num_records"].chunk(0)
                )
        return Groups(files.num_rows, values, ranges)


def _member(files: pa.Table, column: str, name: str) -> pa.Array | None:
    kind = files.field(column).type if column in files.column_names else pa.null()
    if not pa.types.is_struct(kind) or (place := kind.get_field_index(name)) < 0:
        return None
    return files[column].chunk(0).flatten()[place]


def _bounds(low: Any, high: Any, kind: pa.DataType, count: int) -> tuple[pa.Array, pa.Array]:
    """The log cuts text short and times to the millisecond. Fractions may be rounded, so are not used."""
    if low is not None and high is not None and low.type == high.type == kind:
        if pa.types.is_integer(kind) or pa.types.is_date(kind):
            return low, high
        if pa.types.is_string(kind):
            return low, pc.binary_join_element_wise(high, "\U0010ffff", "")
        if pa.types.is_timestamp(kind):
            margin = pa.scalar(timedelta(milliseconds=1), pa.duration(kind.unit))
            return pc.subtract(low, margin), pc.add(high, margin)
    return pa.nulls(count, kind), pa.nulls(count, kind)


def _place(root: str, encoded: str) -> str:
    """A path in the log is a URI: relative to the table or, in a shallow clone, absolute."""
    is_absolute = re.match(r"[A-Za-z][A-Za-z0-9+.-]*:/|/", encoded)
    path = unquote(encoded) if is_absolute else f"{root}/{unquote(encoded)}"
    return respelt(path)


def _storage_options(root: str) -> dict[str, str] | None:
    """What makes deltalake reach the store that PyArrow reaches, as the same user."""
    if not root.startswith("s3"):
        return None
    # With an endpoint of its own, deltalake would otherwise pass over AWS's profiles.
    options = {"AWS_REGION": locate(root)[0].region or "us-east-1", "AWS_FORCE_CREDENTIAL_LOAD": "true"}
    if endpoint := s3_endpoint():
        url = endpoint if "://" in endpoint else f"https://{endpoint}"
        options |= {"AWS_ENDPOINT_URL": url, "AWS_ALLOW_HTTP": str(url.startswith("http:")).lower()}
    return options
