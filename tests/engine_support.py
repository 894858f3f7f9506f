"""A scorer with no model in it, for tests of the engines alone."""

import sys

import pyarrow as pa
import pyarrow.compute as pc
from pyspark import cloudpickle

from lrcore.errors import DataError
from lrspark.engines.source import WriteRequest

# The executors cannot import the tests.
cloudpickle.register_pickle_by_value(sys.modules[__name__])


class Doubler:
    """Adds twice column `x`, tallies rows, and refuses a negative `x`."""

    def __init__(self, schema, keep=None):
        self.model = 2  # reaches the executors apart from the scorer
        self.needs, self.numbers = ["x"], frozenset()
        self.kept = schema.names if keep is None else keep
        self.columns = list(dict.fromkeys(self.kept + self.needs))
        self.added = pa.schema([("twice", pa.float64())])
        self.schema = pa.schema([*map(schema.field, self.kept), *self.added])

    def __call__(self, rows):
        x = rows.table["x"].cast(pa.float64())
        if pc.any(pc.less(x, 0)).as_py():
            raise DataError("Column 'x' is negative.")
        twice = pc.multiply(x, self.model)
        return rows.table.select(self.kept).append_column("twice", twice), rows.table.num_rows


def write(source, output, overwrite=False, keep=None, approve=lambda tally, replaces: None):
    return source.write(WriteRequest(Doubler(source.schema, keep), str(output), overwrite, approve))


def values(blocks, column="x"):
    return blocks.fold(lambda rows: rows.table[column].to_pylist())
