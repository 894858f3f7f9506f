"""Random models, and rows full of awkward cells, for holding SQL equal to the scorer."""

import datetime as dt
import math
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lrcore.columns.column import Column
from lrcore.families import Classes, Gaussian
from lrcore.model.fit import BestLine, Fit
from lrcore.model.model import Model
from lrcore.terms.encoding import Encoding
from lrcore.terms.levels import Categorical
from lrcore.terms.numbers import Line

ODD = "a.b `c` \"d\" 'e' \\ ${spark.app.name} <script>年"
LEVELS = ("", "3", "-7", "true", "K", "it's", "a\\b", "${env:HOME}", "<script>", 'q"; --', "3.50", "a\nb")
SPELLINGS = [
    *LEVELS,
    None,
    " ",
    "3.0",
    "-7.00",
    "03.0",
    "TRUE",
    " True\t",
    "tRUE",
    "\u212a",
    "\xa0K\u3000",
    "new",
    "ref",
]
MOMENTS = [dt.datetime(2024, 3, 10, 2, 30), dt.datetime(1969, 7, 20, 20, 17, 40, 123456), None]
TYPED = {
    ODD: ("numeric", pa.array([0.5, -3.25, None, math.nan, math.inf, -math.inf, 40.0])),
    "single": ("numeric", pa.array([0.1, None, math.nan, 7.5], pa.float32())),
    "whole": ("numeric", pa.array([1, -4, None])),
    "money": ("numeric", pa.array([Decimal("1.10"), Decimal("-2.35"), None])),
    "flag": ("boolean", pa.array([True, False, None])),
    "day": ("datetime", pa.array([dt.date(2024, 2, 29), dt.date(1950, 1, 1), None])),
    "instant": ("datetime", pa.array(MOMENTS, pa.timestamp("us", "UTC"))),
    "vector": ("vector", pa.array([[1.0, 2.0], [None, math.nan], None, [math.inf, -1.0]])),
    "level": (LEVELS, pa.array(SPELLINGS)),
    "code": (("3", "-7", ""), pa.array([3, -7, 5, None])),
    "switch": (("true", "false"), pa.array([True, False, None])),
}
# Only the export reads these. A DataFrame that has them goes through the Arrow map.
LOOSE = {
    "written": (
        "numeric",
        pa.array(["1.5", " 2 ", "-1e-2", "NA", "", "?", None, "TRUE", "false", "inf", "1,204.5"]),
    ),
    "local": ("datetime", pa.array(MOMENTS, pa.timestamp("us"))),
    "iso": (
        "datetime",
        pa.array(["2024-01-31", "2024-01-31T10:20", "2024-01-31 10:20:30.5+05:30", "n/a", None]),
    ),
    "accented": (
        ("\xe9t\xe9", "年齢", "한"),
        pa.array(["\xe9t\xe9", "e\u0301te\u0301", "年齢", "\u1112\u1161\u11ab", "e"]),
    ),
    "real": (
        ("3", "0.25", "1e-05", "20000000", "0", ""),
        pa.array([3.0, 0.25, 1e-5, 2e7, -0.0, math.nan, None, 9.5]),
    ),
    "hour": (
        ("2024-03-10 02:30:00", "1969-07-20 20:17:41"),
        pa.array([MOMENTS[0], None], pa.timestamp("us")),
    ),
}
CLASSES = {
    "text": ("no", "it's ${x}"),
    "boolean": (False, True),
    "whole": (-1, 1, 7),
    "real": (0.5, 2.0),
    "several": ("a'b", "${spark.app.name}", "c.`d`", "\\"),
}
SHAPES = ("linear", "simple", "linear by", "simple by", *CLASSES)


def rows(seed, columns, count=300):
    random = np.random.default_rng(seed)
    cells = {
        name: values.take(random.integers(len(values), size=count)) for name, (_, values) in columns.items()
    }
    # Offsets of this size overflow a naive softmax.
    shift = pa.array([0.0, 0.3, -1.0, 900.0, -900.0, None, math.inf]).take(random.integers(7, size=count))
    return pa.table({"id": np.arange(count), **cells, "shift": shift})


def random_encoding(random, columns):
    dense, sparse, clips = [], [], random.random() < 0.5
    for name, (kind, _) in columns.items():
        if isinstance(kind, tuple):
            sparse.append(
                Categorical(
                    Column(name, "categorical"),
                    kind,
                    random.random() < 0.5,
                    "ref" if random.random() < 0.5 else None,
                )
            )
            continue
        width, scale = 2 if kind == "vector" else 1, 1e12 if kind == "datetime" else 1
        limits = (np.full(width, -2.0 * scale), np.full(width, 3.0 * scale)) if clips else ()
        dense.append(Line(Column(name, kind, width=width), random.normal(size=width) * scale, *limits))
    return Encoding(tuple(dense), tuple(sparse))


def random_model(seed, shape, columns):
    random = np.random.default_rng(seed)
    encoding, classes = random_encoding(random, columns), CLASSES.get(shape, ())
    kind = "logistic" if classes else shape.split()[0]
    encoding = Encoding(encoding.lines) if kind == "simple" else encoding
    terms, outputs = encoding.names(), len(classes) if len(classes) > 2 else 1
    scales = np.array(
        [1e-12 if encoding.terms[owner].column.kind == "datetime" else 0.5 for owner in encoding.owners]
    )

    def fit():
        slopes, chosen = (
            random.normal(size=(len(terms), outputs)) * scales[:, None],
            random.integers(len(terms)),
        )
        record = {"intercept": random.normal()}
        if kind == "simple":
            slopes[np.arange(len(terms)) != chosen] = 0
            record |= {"attribute": terms[chosen], "if_missing": random.normal()}
        return slopes, record | {"coefficients": dict(zip(terms, slopes[:, 0].tolist(), strict=True))}

    slopes, overall = fit()
    by = ("level", "code") if shape.endswith("by") else ()
    groups = [fit()[1] | {"key": [level, code]} for level in LEVELS[:8] for code in ("3", "") if by]
    return Model(
        kind,
        "y",
        encoding,
        random.normal(size=outputs),
        slopes,
        Classes.of(classes, 0.3) if classes else Gaussian(),
        offset="shift",
        if_missing=overall.get("if_missing"),
        by=by,
        groups=groups,
        fit=Fit(best_line=BestLine(overall["attribute"], 0.0) if kind == "simple" else None),
    )


def wide_case(width):
    random = np.random.default_rng(width)
    table = pa.table(
        {"id": np.arange(100)} | {f"x{place}": random.normal(size=100) for place in range(width)}
    )
    dense = tuple(Line(Column(name), np.zeros(1)) for name in table.column_names[1:])
    return Model(
        "logistic", "y", Encoding(dense), np.ones(1), random.normal(size=(width, 1)) / 50, Classes.of((0, 1))
    ), table


def to_frame(spark, table, folder):
    """The file has plain names, since Spark reads nulls from a Parquet column named like ODD."""
    plain = [f"c{place}" for place in range(table.num_columns)]
    pq.write_table(table.rename_columns(plain), folder / "rows.parquet")
    return spark.read.parquet(str(folder / "rows.parquet")).toDF(*table.column_names)


def from_frame(frame, added):
    """The id and the last columns, with the other names checked by the caller."""
    names = frame.columns
    places = [0, *range(len(names) - added, len(names))]
    found = frame.toDF(*(f"c{place}" for place in range(len(names)))).select(
        *(f"c{place}" for place in places)
    )
    return pa.table(list(map(list, zip(*found.collect(), strict=True))), [names[place] for place in places])


def assert_same_scores(found, expected, added):
    found = found.sort_by("id")
    assert found.num_rows == expected.num_rows
    for name in expected.column_names[-added:]:
        assert found[name].type == expected[name].type
        if pa.types.is_floating(expected[name].type):
            np.testing.assert_allclose(found[name], expected[name], rtol=1e-9, atol=1e-12)
        else:
            assert found[name].to_pylist() == expected[name].to_pylist()
