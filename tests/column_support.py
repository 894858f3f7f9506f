"""The decision on a column, from its cells alone."""

import pyarrow as pa

from lrcore.columns.kinds import column_of_type
from lrcore.dataset import total_of
from lrcore.profile.decision import decide
from lrcore.profile.evidence import examine


def column_of(blocks, date_format=None):
    field = pa.field(blocks[0].name, blocks[0].array.type)
    return column_of_type(field, date_format) or decide(
        field, total_of(examine(cells, "categorical", date_format)[0] for cells in blocks), date_format
    )


def infer_column(cells, date_format=None):
    return column_of([cells], date_format)
