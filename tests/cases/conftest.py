"""The `engine` fixture: the public interface, once on the local engine and once on Spark."""

from itertools import count, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lrspark


class Engine:
    """Tables are given as dictionaries of columns, and reach the engine as files or as its own DataFrame."""

    def __init__(self, folder, spark):
        self.spark = spark
        self._paths = (folder / f"item{number}" for number in count())

    def path(self, suffix=""):
        return next(self._paths).with_suffix(suffix)

    def text(self, content, suffix=".csv"):
        path = self.path(suffix)
        path.write_text(content, encoding="utf-8")
        return path

    def files(self, columns, cuts=()):
        """A folder of Parquet files, cut at these rows."""
        table, folder = pa.table(columns), self.path()
        folder.mkdir()
        for number, (start, end) in enumerate(pairwise([0, *cuts, table.num_rows])):
            pq.write_table(table.slice(start, end - start), folder / f"part{number:02}.parquet")
        return folder

    def frame(self, columns, cuts=()):
        """On Spark, each piece is a partition of its own."""
        table = pa.table(columns)
        if self.spark is None:
            return table
        if not len(cuts):
            return self.spark.read.parquet(str(self.files(columns)))
        pieces = [table.slice(start, end - start) for start, end in pairwise([0, *cuts, table.num_rows])]
        rows = [[tuple(row.values()) for row in piece.to_pylist()] for piece in pieces]
        partitions = self.spark.sparkContext.parallelize(rows, len(rows)).flatMap(lambda piece: piece)
        return self.spark.createDataFrame(partitions, self.frame(columns).schema)

    def _opened(self, data):
        return self.files(data) if isinstance(data, dict) else data

    def logistic(self, data, target="y", **settings):
        return lrspark.train_logistic(self._opened(data), target, spark=self.spark, **settings)

    def simple(self, data, target="y", **settings):
        return lrspark.train_simple(self._opened(data), target, spark=self.spark, **settings)

    def linear(self, data, target="y", **settings):
        return lrspark.train_linear(self._opened(data), target, spark=self.spark, **settings)

    def evaluate(self, model, data, **options):
        return lrspark.evaluate(model, self._opened(data), spark=self.spark, **options)

    def write(self, model, data, output, **options):
        return lrspark.score(model, self._opened(data), output=output, spark=self.spark, **options)

    def score(self, model, data, **options):
        """An Arrow table of the scored rows, in input order when the input is one piece."""
        if isinstance(data, dict | Path):
            output = self.path(".parquet")
            self.write(model, data, output, **options)
            return pq.read_table(output)
        scored = lrspark.score(model, data, **options)
        if self.spark is None:
            return scored
        return pa.Table.from_pylist([row.asDict() for row in scored.collect()])

    def chances(self, model, data):
        return np.array(self.score(model, data)["probability"])

    def command(self, *arguments):
        """The exit status of the command, run on this engine."""
        from lrspark.cli.main import main

        master = ["--master", self.spark.sparkContext.master] if self.spark else []
        return main([*map(str, arguments), *master])


@pytest.fixture(params=["local", pytest.param("spark", marks=pytest.mark.spark)])
def engine(request, tmp_path):
    return Engine(tmp_path, request.getfixturevalue("spark") if request.param == "spark" else None)


@pytest.fixture
def noisy():
    """Makes columns a and b, and a label y that depends on both."""

    def make(rows=300, seed=0, intercept=0.0):
        random = np.random.default_rng(seed)
        a, b = random.normal(size=(2, rows))
        chances = 1 / (1 + np.exp(-(intercept + 1.5 * a - b)))
        return {"a": a, "b": b, "y": (random.random(rows) < chances).astype(int)}

    return make
