"""A real PostgreSQL server on loopback, with a data folder of its own."""

import atexit
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import psycopg
import pyarrow as pa
from psycopg import sql

from cluster.programs import PROGRAMS, installed

LOOPBACK = "127.0.0.1"
OLDEST = 14
DEBIAN = Path("/usr/lib/postgresql")
_TYPES = {
    pa.float64(): "float8", pa.float32(): "float4", pa.int64(): "int8", pa.int32(): "int4",
    pa.string(): "text", pa.binary(): "bytea", pa.date32(): "date", pa.timestamp("us"): "timestamp",
    pa.timestamp("us", "UTC"): "timestamptz", pa.bool_(): "bool",
}  # fmt: skip
_ARROW_TYPES = {name: kind for kind, name in _TYPES.items()}


@cache
def programs():
    """Debian's newest, or else conda-forge's."""
    found = {float(path.parts[-3]): path.parent for path in DEBIAN.glob("*/bin/initdb")}
    if found and max(found) >= OLDEST:
        return found[max(found)]
    if os.geteuid() or all(folder.stat().st_mode & 0o001 for folder in PROGRAMS.parents):
        return installed("postgresql")
    # The user that root runs the server as could not reach into this checkout.
    elsewhere = Path(tempfile.mkdtemp(prefix="lrspark-programs-"))
    atexit.register(shutil.rmtree, elsewhere)
    elsewhere.chmod(0o755)
    return installed("postgresql", under=elsewhere)


def _owner(folder):
    """The options of a process that owns this folder. PostgreSQL refuses to run as root."""
    if os.geteuid():
        return {"cwd": folder}
    nobody = pwd.getpwnam("nobody")
    for path in (folder, *folder.iterdir()):
        os.chown(path, nobody.pw_uid, nobody.pw_gid)
    return {"cwd": folder, "user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


@contextmanager
def server():
    """Gives a connection string."""
    tools, password = programs(), secrets.token_hex()
    with tempfile.TemporaryDirectory(prefix="lrspark-postgres-") as name:
        folder = Path(name)
        (folder / "password").write_text(password)
        owner = _owner(folder)
        setup = ["-U", "tests", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run(
            [tools / "initdb", "-D", "data", *setup], check=True, stdout=subprocess.DEVNULL, **owner
        )
        with socket.create_server((LOOPBACK, 0)) as probe:
            port = probe.getsockname()[1]
        command = [tools / "postgres", "-D", "data", "-h", LOOPBACK, "-p", str(port), "-k", "", "-F"]
        with open(folder / "log", "w") as log, subprocess.Popen(command, stderr=log, **owner) as process:
            try:
                address = f"hostaddr={LOOPBACK} port={port} user=tests password={password} dbname=postgres"
                _await(address, process, folder / "log")
                yield address
            finally:
                process.send_signal(signal.SIGQUIT)


def _await(address, process, log):
    deadline = time.monotonic() + 60
    while process.poll() is None and time.monotonic() < deadline:
        try:
            return psycopg.connect(address).close()
        except psycopg.OperationalError:
            time.sleep(0.05)
    raise RuntimeError(f"PostgreSQL did not start:\n{log.read_text()}")


def _type_name(kind):
    if pa.types.is_list(kind):
        return _type_name(kind.value_type) + "[]"
    return "numeric" if pa.types.is_decimal(kind) else _TYPES[kind]


def load(database, name, table, types=None):
    """As a temporary table. `types` are the columns' own, where they are not those of Arrow."""
    kinds = {field.name: _type_name(field.type) for field in table.schema} | (types or {})
    columns = sql.SQL(", ").join(
        sql.Identifier(column) + sql.SQL(f" {kind}") for column, kind in kinds.items()
    )
    target = sql.Identifier("pg_temp", name)
    database.execute(sql.SQL("DROP TABLE IF EXISTS {0}; CREATE TABLE {0} ({1})").format(target, columns))
    with database.cursor().copy(sql.SQL("COPY {} FROM STDIN").format(target)) as copy:
        for row in zip(*table.to_pydict().values(), strict=True):
            # The driver would escape bytes by the session's rule for literals, which COPY does not follow.
            copy.write_row([rf"\x{cell.hex()}" if isinstance(cell, bytes) else cell for cell in row])


def scores_of(database, statement, added):
    """Every column's name, and a table of the first and the last ones. In binary, no setting rounds them."""
    cursor = database.execute(statement, binary=True)
    columns, rows = cursor.description, cursor.fetchall()
    kept = {
        columns[place].name: pa.array([row[place] for row in rows], _ARROW_TYPES[columns[place].type_display])
        for place in (0, *range(-added, 0))
    }
    return [column.name for column in columns], pa.table(kept)
