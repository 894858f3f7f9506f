"""Delta tables give exactly their live rows. What deltalake cannot write is written from the protocol."""

import json
import string
import struct
import uuid
import zlib
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lrspark
from lrspark import DataError, UsageError
from lrspark.opening import open_data
from lrspark.sources.commits import TableFolder
from support import shared

deltalake = pytest.importorskip("deltalake")


def live(folder, spark=None, columns=None, **reading):
    source = open_data(folder, spark, reading, ())
    records = source.rows(columns or source.schema.names).fold(lambda rows: rows.table.to_pylist())
    return sorted((tuple(record.values()) for record in records), key=str)


def column(name, kind, number):
    notes = {"delta.columnMapping.id": number, "delta.columnMapping.physicalName": f"col-{number}"}
    return {"name": name, "type": kind, "nullable": True, "metadata": notes}


def write_log(folder, fields, adds, features, mapping="name", partitions=()):
    protocol = {
        "minReaderVersion": 3,
        "minWriterVersion": 7,
        "readerFeatures": features,
        "writerFeatures": features,
    }
    description = {
        "id": "t",
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": fields}),
        "partitionColumns": list(partitions),
        "configuration": {"delta.columnMapping.mode": mapping, "delta.columnMapping.maxColumnId": "99"},
    }
    actions = [{"protocol": protocol}, {"metaData": description}]
    for add in adds:
        usual = {"size": (folder / add["path"]).stat().st_size, "modificationTime": 0, "dataChange": True}
        actions.append({"add": {"partitionValues": {}} | usual | add})
    (folder / "_delta_log").mkdir()
    (folder / f"_delta_log/{0:020}.json").write_text("\n".join(map(json.dumps, actions)))


def bitmap(rows, runs):
    """Roaring's portable format. `runs` names the containers, of 65,536 rows each, to be written as runs."""
    keys = np.unique(rows >> 16).tolist()
    lows, bodies = [rows[rows >> 16 == key] & 0xFFFF for key in keys], []
    for key, low in zip(keys, lows, strict=True):
        if key in runs:
            pairs = [(run[0], len(run) - 1) for run in np.split(low, np.flatnonzero(np.diff(low) > 1) + 1)]
            bodies.append(struct.pack("<H", len(pairs)) + np.array(pairs, "<u2").tobytes())
        elif len(low) <= 4096:
            bodies.append(low.astype("<u2").tobytes())
        else:
            bodies.append(np.packbits(np.isin(np.arange(1 << 16), low), bitorder="little").tobytes())
    head = struct.pack("<II", 12346, len(keys))
    if runs:
        head = (
            struct.pack("<HH", 12347, len(keys) - 1)
            + np.packbits(np.isin(keys, runs), bitorder="little").tobytes()
        )
    head += np.array([(key, len(low) - 1) for key, low in zip(keys, lows, strict=True)], "<u2").tobytes()
    if not runs or len(keys) >= 4:
        head += np.cumsum([len(head) + 4 * len(keys), *map(len, bodies[:-1])]).astype("<u4").tobytes()
    return struct.pack("<IQI", 1681511377, 1, 0) + head + b"".join(bodies)


def deletion_vector(folder, rows, runs=(), storage="u"):
    data, path = bitmap(np.array(rows), runs), folder / f"ab/deletion_vector_{uuid.UUID(int=0)}.bin"
    described = {"storageType": storage, "sizeInBytes": len(data), "cardinality": len(rows)}
    if storage == "i":
        letters = string.digits + string.ascii_letters + ".-:+=^!/*?&<>()[]{}@%$#"
        words = np.frombuffer(data + bytes(-len(data) % 4), ">u4").tolist()
        text = "".join(letters[word // 85**power % 85] for word in words for power in range(4, -1, -1))
        return described | {"pathOrInlineDv": text}
    path.parent.mkdir()
    path.write_bytes(b"\1" + struct.pack(">i", len(data)) + data + struct.pack(">I", zlib.crc32(data)))
    return described | {"pathOrInlineDv": "ab" + "0" * 20 if storage == "u" else path.as_uri(), "offset": 1}


@pytest.mark.parametrize(
    ("size", "runs", "storage"),
    [(300_000, (), "u"), (300_000, (2,), "p"), (140_000, (0, 2), "u"), (900, (), "i")],
)
def test_deletion_vectors_mean_what_deltalake_says(tmp_path, size, runs, storage):
    rows = np.arange(size)
    shares = np.array([0.01, 0.5, 0.99, 0.0625, 0.2])[rows >> 16]
    vector = deletion_vector(tmp_path, rows[np.random.default_rng(0).random(size) < shares], runs, storage)
    pq.write_table(pa.table({"col-1": rows}), tmp_path / "a.parquet", row_group_size=50_000)
    add = {"path": "a.parquet", "deletionVector": vector, "stats": json.dumps({"numRecords": size})}
    write_log(tmp_path, [column("x", "long", 1)], [add], ["columnMapping", "deletionVectors"])
    (mask,) = pa.table(deltalake.DeltaTable(tmp_path).deletion_vectors())["selection_vector"].to_pylist()
    blocks = open_data(tmp_path, None, {}, ()).rows(["x"])
    assert np.array_equal(np.concatenate(blocks.fold(lambda each: [each.table["x"].to_numpy()])), rows[mask])
    for path in tmp_path.glob("ab/*"):
        path.write_bytes(path.read_bytes()[:-5] + bytes(5))
        with pytest.raises(DataError, match=r"deletion vector of .*a\.parquet cannot be read"):
            live(tmp_path)


def test_tables_that_spark_wrote(engine):
    tables = shared("data/delta")
    assert live(tables / "table-with-dv-small", engine.spark) == [(value,) for value in range(1, 9)]
    assert live(tables / "delta-0.8.0-special-partition", engine.spark) == [("A/A", 1), ("B B", 2)]
    assert live(tables / "delta-0.8.0-null-partition", engine.spark) == [("A", 1), (None, 2)]
    mapped = live(tables / "table_with_column_mapping", engine.spark)
    assert (len(mapped), mapped[0], mapped[1]) == (5, ("BME", "Timothy Lamb"), ("BMS", "Anthony Johnson"))


def test_deletes_and_added_columns(engine):
    folder, day = engine.path() / "a b%20", date(2027, 1, 4)
    first = pa.table(
        {"x": [1, 2, 3, 4], "y": [2.0, 0, 6, 8], "k": ["a/b %", "a/b %", None, "c"], "d": [day] * 4}
    )
    deltalake.write_deltalake(folder, first, partition_by=["k", "d"])
    deltalake.DeltaTable(folder).delete("x = 2")
    deltalake.DeltaTable(folder).create_checkpoint()
    later = pa.table({"x": [5], "y": [10.0], "k": ["c"], "d": [day], "new": ["n"]})
    deltalake.write_deltalake(folder, later, mode="append", schema_mode="merge")
    assert live(folder, engine.spark, ["x", "k", "d", "new"]) == [
        (1, "a/b %", day, None), (3, None, day, None), (4, "c", day, None), (5, "c", day, "n"),
    ]  # fmt: skip
    model = engine.simple(folder, features=["x"], where="x < 5")
    assert (model.coefficients["x"], model.details["delta_version"]) == (pytest.approx(2), 2)
    for output in folder, folder / "k=c", folder / "_delta_log/scores.csv", folder.parent:
        with pytest.raises(UsageError, match="input"):
            engine.write(model, folder, output, overwrite=True)
    with pytest.raises(UsageError, match="within a table's log"):
        lrspark.save(model, folder / f"_delta_log/{0:020}.json", engine.spark, overwrite=True)


@pytest.mark.parametrize("mapping", ["name", "id"])
def test_renamed_dropped_and_widened_columns_with_deleted_rows(tmp_path, mapping):
    def field(number, kind):
        return pa.field(
            f"col-{number}" if mapping == "name" else f"old{number}",
            kind,
            metadata={"PARQUET:field_id": str(number)},
        )

    folder = tmp_path / "a b%20"
    folder.mkdir()
    member = field(5, pa.int32())
    schema = pa.schema([field(1, pa.int32()), field(2, pa.string()), field(4, pa.list_(pa.struct([member])))])
    cells = [range(30), ["dropped"] * 30, [[{member.name: n}, None] if n % 2 else None for n in range(30)]]
    pq.write_table(pa.table(cells, schema=schema), folder / "a.parquet", row_group_size=10)
    element = {"type": "struct", "fields": [column("renamed", "long", 5), column("added", "string", 7)]}
    fields = [
        column("x", "long", 1),
        column("col-2", "string", 6),
        column("part", "integer", 3),
        column("items", {"type": "array", "elementType": element, "containsNull": True}, 4),
    ]
    statistics = {
        "numRecords": 30,
        "minValues": {"col-1": 0},
        "maxValues": {"col-1": 29},
        "nullCount": {"col-1": 0},
    }
    add = {"path": "a.parquet", "partitionValues": {"col-3": "7"}, "stats": json.dumps(statistics)}
    add["deletionVector"] = deletion_vector(folder, [0, 9, 10, 21])
    write_log(folder, fields, [add], ["columnMapping", "deletionVectors", "typeWidening"], mapping, ["part"])
    rows = [
        (n, None, 7, [{"renamed": n, "added": None}, None] if n % 2 else None)
        for n in range(30)
        if n not in (0, 9, 10, 21)
    ]
    assert live(folder) == sorted(rows, key=str)
    assert live(folder, columns=["part"]) == [(7,)] * 26
    assert live(folder, columns=["x"], where="x BETWEEN 20 AND 23 AND part = 7") == [(20,), (22,), (23,)]


def test_the_log_rules_out_files_unopened(tmp_path):
    for start in 0, 10:
        table = pa.table({"x": [start, start + 1], "k": ["a", "b"]})
        deltalake.write_deltalake(tmp_path, table, mode="append", partition_by=["k"])
    for path in tmp_path.glob("k=*/*.parquet"):
        if pq.ParquetFile(path).read()["x"].to_pylist() != [11]:
            path.unlink()
    assert live(tmp_path, where="x > 5 AND k = 'b'") == [(11, "b")]
    with pytest.raises(DataError, match="keeps no rows"):
        lrspark.train_simple(tmp_path, "x", where="x > 50")


def test_what_cannot_be_read_is_refused(tmp_path):
    pq.write_table(pa.table({"col-1": [1]}), tmp_path / "a.parquet")
    write_log(tmp_path, [column("x", "long", 1)], [{"path": "a.parquet"}], ["columnMapping", "futureFeature"])
    with pytest.raises(TableFolder, match=r"futureFeature.*table:NAME"):
        live(tmp_path)
    for path in tmp_path / "a.parquet", tmp_path / "*.parquet", [tmp_path, tmp_path / "a.parquet"]:
        with pytest.raises(TableFolder, match="exactly that folder"):
            live(path)
