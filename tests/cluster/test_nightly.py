"""The manual's nightly job, as it is written, at a site with its own settings and a Hive metastore."""

import os
import re
import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import lrspark
from deployment import LOOPBACK, SPARK_HOME, environment, site_settings, succeeded
from support import ROOT

pytestmark = [pytest.mark.spark, pytest.mark.cluster]
DAY = date(2026, 3, 28)


def visits(rows=12_000):
    """100 of them a day, up to and including DAY."""
    random = np.random.default_rng(3)
    x, page = random.standard_normal(rows), random.choice(["home", "search"], rows)
    days = [DAY - timedelta(number // 100) for number in range(rows)]
    click = x + (page == "home") + random.logistic(size=rows) > 1
    return pa.table({"visit_id": np.arange(rows), "day": days, "x": x, "page": page, "click": click})


def test_the_nightly_job_replaces_its_day_in_a_scored_table(tmp_path):
    table, output = visits(), tmp_path / f"scores/day={DAY}"
    today = table.filter(pc.field("day") == DAY).drop_columns("click")
    statements = []
    for name, rows in ("events", table), ("visits", table.drop_columns("click")):
        (tmp_path / name).mkdir()
        pq.write_table(rows, tmp_path / name / "part-0.parquet")
        statements.append(f"CREATE TABLE {name} USING parquet LOCATION '{tmp_path / name}'")
    site = {
        "master": "local[2]",
        "driver.host": LOOPBACK,
        "ui.enabled": "false",
        "sql.warehouse.dir": tmp_path / "warehouse",
    }
    env = environment(
        SPARK_CONF_DIR=site_settings(tmp_path, site),
        PATH=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        PYSPARK_PYTHON=sys.executable,
        DAY=DAY,
        MODELS=tmp_path / "models",
        SCORES=output.parent,
    )
    earlier = lrspark.train_logistic(table, "click", features=["x"], l2=0)
    lrspark.score(earlier, today, keep=["visit_id"], output=output)
    succeeded([SPARK_HOME / "bin/spark-sql", "-e", ";".join(statements)], tmp_path, env)

    for block in re.findall(r"```sh\n(.*?)```", (ROOT / "docs/nightly.md").read_text(), re.DOTALL):
        succeeded(["sh", "-c", block], tmp_path, env)

    path = tmp_path / f"models/click-{DAY}.json"
    assert lrspark.load(path).describe()["rows"] == 90 * 100
    query = f"SELECT visit_id, probability FROM scores WHERE day = '{DAY}' ORDER BY visit_id"
    printed = succeeded([SPARK_HOME / "bin/spark-sql", "-S", "-e", query], tmp_path, env)
    ids, probabilities = np.loadtxt(printed.splitlines(), unpack=True)
    assert ids.tolist() == today["visit_id"].to_pylist()
    np.testing.assert_allclose(probabilities, lrspark.score(lrspark.load(path), today)["probability"])
