"""Real Spark deployments on loopback, whose executors have a Python without lrspark."""

import json
import os
import signal
import socket
import subprocess
import sys
import sysconfig
import time
import venv
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyspark

from support import ROOT

SPARK_HOME = Path(pyspark.__file__).parent
SCENARIOS = ROOT / "tests/cluster/scenarios.py"
LOOPBACK = "127.0.0.1"
TRAIN = ["--target", "y", "--exclude", "id", "--l2", "0.001", "--json"]


def environment(**extra):
    own = {"SPARK_HOME": SPARK_HOME, "SPARK_LOCAL_IP": LOOPBACK, "PYSPARK_DRIVER_PYTHON": sys.executable}
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYSPARK_")}
    return inherited | {name: str(value) for name, value in (own | extra).items()}


def bare_python(folder, without=()):
    """An interpreter with this one's libraries, less lrspark and any others named."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not any(name in entry.name for name in ("lrspark", "lrcore", *without)):
            (packages / entry.name).symlink_to(entry)
    python = folder / "bin/python"
    for package in "lrcore", "lrspark":
        assert subprocess.run([python, "-I", "-c", f"import {package}"], capture_output=True).returncode
    return python


def free_port():
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]


def wait_until(condition, process, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None, f"{process.args} ended early"
        assert time.monotonic() < deadline, f"{process.args} is stuck"
        time.sleep(0.01)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@contextmanager
def running(command, log, env):
    """A process with a group of its own, which ends with the block."""
    with log.open("w") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=output,
            stderr=output,
            env=env,
            cwd=log.parent,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def finished(command, folder, env=None):
    return subprocess.run(
        list(map(str, command)),
        cwd=folder,
        env=env or environment(),
        capture_output=True,
        text=True,
        timeout=900,
    )


def succeeded(command, folder, env=None):
    done = finished(command, folder, env)
    told = [line for line in done.stderr.splitlines() if not line.lstrip().startswith("at ")]
    assert done.returncode == 0, "\n".join(told[-50:])
    return done.stdout


def lrspark(*arguments):
    return [sys.executable, "-m", "lrspark", *arguments]


def settings(values):
    return [
        word
        for key, value in values.items()
        if value is not None
        for word in ("--conf", f"spark.{key}={value}")
    ]


def site_settings(folder, values):
    """A folder for SPARK_CONF_DIR, whose spark-defaults.conf has these."""
    (site := folder / "site").mkdir()
    (site / "spark-defaults.conf").write_text(
        "".join(f"spark.{key} {value}\n" for key, value in values.items())
    )
    return site


@contextmanager
def connect_server(folder, launcher=()):
    """Yields its URL."""
    port = free_port()
    values = {
        "connect.grpc.binding.address": LOOPBACK,
        "connect.grpc.binding.port": port,
        "driver.host": LOOPBACK,
        "ui.enabled": "false",
        "local.dir": folder,
    }
    server = ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"]
    command = [*launcher, SPARK_HOME / "bin/spark-submit", "--master", "local[2]", *settings(values), *server]
    python = bare_python(folder / "python")
    env = environment(PYTHONPATH="", PYSPARK_PYTHON=python, PYSPARK_DRIVER_PYTHON=python)
    with running(command, folder / "server.log", env) as process:
        wait_until(lambda: listens(port), process)
        yield f"sc://{LOOPBACK}:{port}"


class Standalone:
    """A master, and workers of one core each."""

    def __init__(self, folder, stack, workers=2):
        self.folder, self._stack, self.workers = folder, stack, []
        self.python = bare_python(folder / "python")
        port = free_port()
        self.url = f"spark://{LOOPBACK}:{port}"
        master = self._start("master", "master.Master", "--port", port)
        wait_until(lambda: listens(port), master)
        for _ in range(workers):
            self.add_worker()
        wait_until(lambda: (folder / "master.log").read_text().count("Registering worker") >= workers, master)

    def _start(self, name, role, *arguments):
        command = [SPARK_HOME / "bin/spark-class", f"org.apache.spark.deploy.{role}", "--host", LOOPBACK]
        env = environment(
            PYTHONPATH="",
            SPARK_MASTER_OPTS="-Dspark.master.rest.enabled=false",
            SPARK_LOCAL_DIRS=self.folder / name,
        )
        log = self.folder / f"{name}.log"
        return self._stack.enter_context(running([*command, "--webui-port", 0, *arguments], log, env))

    def add_worker(self, cores=1):
        n = len(self.workers)
        arguments = ["-c", cores, "-m", "4g", "-d", self.folder / f"work{n}", self.url]
        self.workers.append(self._start(f"worker{n}", "worker.Worker", *arguments))

    def submit(self, *arguments, **overrides):
        values = {
            "pyspark.python": self.python,
            "pyspark.driver.python": sys.executable,
            "driver.host": LOOPBACK,
            "driver.bindAddress": LOOPBACK,
            "ui.enabled": "false",
            "executor.cores": 1,
            "cores.max": 2,
            "scheduler.minRegisteredResourcesRatio": 1,
        } | overrides
        return [SPARK_HOME / "bin/spark-submit", "--master", self.url, *settings(values), *arguments]

    def kill_an_executor(self):
        """That of our first worker, which may also have its launcher's dead shell as a child."""
        threads = Path(f"/proc/{self.workers[0].pid}/task")
        children = [pid for file in threads.glob("*/children") for pid in file.read_text().split()]
        (executor,) = [
            pid for pid in children if "ExecutorBackend" in Path(f"/proc/{pid}/cmdline").read_text()
        ]
        os.kill(int(executor), signal.SIGKILL)


def write_table(folder, rows, files=4, width=6):
    random = np.random.default_rng(5)
    x = random.standard_normal((width, rows))
    level = random.integers(0, 5, rows)
    y = x[0] - 0.5 * x[1] + 0.3 * level + random.logistic(size=rows) > 1
    columns = {"id": np.arange(rows), "y": y, "level": pa.array(list("abcde")).take(level)}
    table = pa.table(columns | {f"x{n}": x[n] for n in range(width)})
    folder.mkdir()
    step = -(-rows // files)
    for n in range(files):
        pq.write_table(table.slice(n * step, step), folder / f"{n}.parquet")


def assert_same_model(printed, expected):
    found, expected = json.loads(printed), json.loads(expected)
    assert found["rows"] == expected["rows"]
    assert found["coefficients"].keys() == expected["coefficients"].keys()
    for term, value in expected["coefficients"].items():
        assert abs(found["coefficients"][term] - value) < 1e-4, term


def assert_same_scores(table, expected):
    table = table.sort_by("id")
    assert table["id"].equals(expected["id"])
    np.testing.assert_allclose(table["probability"], expected["probability"], atol=1e-4)
