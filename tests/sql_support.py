"""Random models, and rows full of awkward cells, for holding SQL equal to the scorer."""

import datetime as dt
import math
from dataclasses import replace
from decimal import Decimal
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import lrspark
from lrcore.columns.column import Column, Gap
from lrcore.families import Classes, Gaussian, LogGaussian
from lrcore.model.fit import BestLine, Fit
from lrcore.model.model import Model
from lrcore.terms.axes import Choices, Cycle, Days, Knots
from lrcore.terms.encoding import Encoding
from lrcore.terms.levels import Categorical
from lrcore.terms.numbers import Line, Missing
from lrcore.terms.smooth import Smooth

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
# The first and last moments of an hour, a day, a week and a year.
MOMENTS += [dt.datetime(2024, 1, 1), dt.datetime(2023, 12, 31, 23, 59, 59, 999000), dt.datetime(1970, 1, 1)]
KNOTS = (-3.25, -1.0, 0.0, 0.1, 1.0, 1.0 + 1e-9, 7.5)  # cells lie on them, between them and beyond them
TYPED = {
    ODD: ("numeric", pa.array([0.5, -3.25, None, math.nan, math.inf, -math.inf, 40.0, -0.0, -9.0])),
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
SHAPES += tuple(f"{shape} bent" for shape in ("linear", "log", "text", "several"))
SHAPES += ("log gappy",)
TRAINED = "yes", "grade", "price"  # the targets of bent_table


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


def with_bends(random, encoding, is_smooth):
    """Gaps between times, missing indicators, a curve on every axis, and pairs of all kinds of axis."""
    columns = [column for column in encoding.line_columns if column.kind != "vector"]
    times = [column for column in columns if column.kind == "datetime"]
    gaps = list(map(Gap.of, times, times[1:]))
    knots = [Knots(column, KNOTS[: random.integers(2, 8)]) for column in columns if column not in times]
    knots += [Knots(gap, (-2e4, -1.0, 0.0, 0.5, 9e3)) for gap in gaps]
    parts = ("hour", 24), ("weekday", 7), ("season", 12)
    cycles = [Cycle(column, *part) for column in times for part in parts]
    cycles += [Days(column, -3, *spans) for column in times for spans in ((1, 9), (364, 60))]
    choices = [Choices(term.column, term.levels[:5]) for term in encoding.others]
    kinds = knots, cycles, choices
    pairs = [(random.choice(one), random.choice(other)) for one in kinds for other in kinds]
    smooth = map(Smooth, [*zip(knots + cycles), *pairs] if is_smooth else ())
    lines = (Line(gap, random.normal(size=1), np.full(1, -3.0), np.full(1, 4.0)) for gap in gaps)
    return Encoding((*encoding.lines, *lines), (*map(Missing, columns), *encoding.others, *smooth))


def random_model(seed, shape, columns):
    random, form = np.random.default_rng(seed), shape.split()[0]
    encoding, classes = random_encoding(random, columns), CLASSES.get(form, ())
    if shape.endswith(("bent", "gappy")):
        encoding = with_bends(random, encoding, shape.endswith("bent"))
    kind = "logistic" if classes else form.replace("log", "linear")
    encoding = Encoding(encoding.lines) if kind == "simple" else encoding
    terms, outputs = encoding.names(), len(classes) if len(classes) > 2 else 1
    is_trend = [isinstance(term, Line) and term.column.kind == "datetime" for term in encoding.terms]
    scales = np.where(is_trend, 1e-12, 0.5)[encoding.owners]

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
        Classes.of(classes, 0.3) if classes else LogGaussian() if form == "log" else Gaussian(),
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


def curved_case(curves, pairs):
    """With as many knots as training gives a large table."""
    (model, table), random = wide_case(20), np.random.default_rng(0)
    columns = model.encoding.line_columns
    fine, coarse = (
        [Knots(each, tuple(np.linspace(-2, 2, size).tolist())) for each in columns] for size in (65, 10)
    )
    axes = [*zip(fine[:curves]), *((coarse[place - 1], coarse[place]) for place in range(pairs))]
    encoding = Encoding(model.encoding.lines, tuple(map(Smooth, axes)))
    return replace(model, encoding=encoding, slopes=random.normal(size=(encoding.width, 1)) / 10), table


def bent_table(seed, count):
    """Twenty curves and twenty interactions, with gaps, levels, and two times."""
    random = np.random.default_rng(seed)
    x, level = random.uniform(-1.5, 1.5, (20, count)), random.integers(4, size=count)
    start = np.datetime64("2023-01-01", "us") + random.integers(700 * 24, size=count).astype("m8[h]")
    days, is_absent = random.integers(30, size=count), random.random(count) < 0.1
    effect = np.cos(2 * x).sum(axis=0) + (x * np.roll(x, 1, axis=0)).sum(axis=0) - 1
    effect += (
        2 * np.sin(start.astype("M8[h]").astype(int) % 24 / 4) + np.sin(days / 4) + is_absent + level / 2
    )
    effect += random.logistic(size=count) / 4
    columns = {"id": np.arange(count)} | {f"x{place}": values for place, values in enumerate(x)}
    columns |= {"x0": pa.array(x[0], mask=is_absent), "level": np.array(list("abcd"))[level]}
    for name, times in ("start", start), ("end", start + days.astype("m8[D]")):
        columns[name] = pa.array(times, pa.timestamp("us", "UTC"), mask=random.random(count) < 0.02)
    targets = effect > 0, np.digitize(effect, [-2, 2]), 100 * np.exp(effect / 20 + level / 2 + x[1])
    return pa.table(columns | dict(zip(TRAINED, targets, strict=True)))


@cache
def trained_case(target):
    train, table = lrspark.train_linear if target == "price" else lrspark.train_logistic, bent_table(0, 3000)
    model = train(table, target, exclude=["id", *(name for name in TRAINED if name != target)])
    assert model.describe()["shape"] == "pairs"
    assert isinstance(model.family, LogGaussian) == (target == "price")
    return model, bent_table(1, 300)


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
