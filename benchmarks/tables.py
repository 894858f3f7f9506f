"""The benchmark's tables: seeded, written once with PyArrow's default settings, and kept in data/.

Features are x0, x1... (numbers), c0, c1... (levels) and `text`. The targets are `y`, a class, and `amount`.
Run this file to make them all, or the named ones, ahead of the benchmark.
"""

import gzip
import os
import re
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as csv
import pyarrow.feather as feather
import pyarrow.orc as orc
import pyarrow.parquet as pq

DATA = Path(__file__).parent / "data"
LEAST_ROWS = 1000
TEST_ROWS = 200_000
LEVELS = (50_000, 30_000, 20_000, 10_000, 6000, 4000, 2000, 1000, 800, 500)
LEVELS += (300, 150, 100, 60, 40, 24, 12, 7, 4, 3)
BENT_LEVELS = (3, 6, 12, 40, 200)


def named(prefix, columns):
    return {f"{prefix}{number}": column for number, column in enumerate(columns)}


def draw_class(rng, margins):
    """From the logistic model, or from softmax when there is a row of margins for each class."""
    if margins.ndim == 1:
        return (margins + rng.logistic(size=len(margins)) > 0).astype(np.int64)
    return (margins + rng.gumbel(size=margins.shape)).argmax(axis=0)


def zipf(levels, quantiles):
    shares = np.cumsum(1 / np.arange(1, levels + 1))
    return np.searchsorted(shares / shares[-1], quantiles)


# A maker draws the true model from `truth`, which every file shares, and its rows from `rng`.


def numbers(truth, rng, rows, columns=50, classes=2, extras=False):
    """Five shared factors give each column half its variance. Half of the columns have no effect."""
    loadings = truth.normal(size=(columns, 5))
    loadings /= np.linalg.norm(loadings, axis=1, keepdims=True)
    z = (loadings @ rng.normal(size=(5, rows)) + rng.normal(size=(columns, rows))) * 0.5**0.5
    slopes = truth.normal(size=(classes, columns)) * (np.arange(columns) % 2) * 2 / columns**0.5
    margins = slopes @ z
    scales = truth.permutation(np.geomspace(0.01, 1000, columns))[:, None]
    made = named("x", (z + truth.normal(size=(columns, 1))) * scales)
    made["y"] = draw_class(rng, margins[0] - 0.5 if classes == 2 else margins)
    made["amount"] = 100 + 10 * (margins[0] + rng.normal(size=rows))
    if extras:
        made |= {"weight": rng.uniform(0.2, 3, rows), "offset": rng.normal(0, 0.3, rows)}
        made["group"] = rng.integers(max(rows // 5, 1), size=rows)  # of four files: 20 rows a group
    return made


def counts(truth, rng, rows, columns=50):
    """The columns of `numbers`, with a target for each family. Their noise makes the counts overdispersed."""
    made = numbers(truth, rng, rows, columns)
    del made["y"]
    means = np.exp((made.pop("amount") - 100) / 30 - 0.5)
    claims = rng.poisson(means)
    return made | {"poisson": claims, "gamma": rng.gamma(2, 50 * means), "tweedie": rng.gamma(claims, 100)}


def crossed(truth, rng, rows):
    """For formulas: a slope for each level, a logarithm and a root. It has a target of each kind."""
    a, b, c = rng.normal(size=rows), rng.lognormal(size=rows), rng.uniform(0, 4, rows)
    g, h = rng.integers(8, size=rows), rng.integers(3, size=rows)
    slopes, cells = truth.normal(0, 0.2, 8), truth.normal(0, 0.3, (8, 3))
    margins = a * slopes[g] + 0.3 * np.log(b) - 0.2 * np.sqrt(c) + cells[g, h]
    levels = {"g": np.array(list("klmnopqr"))[g], "h": np.array(list("uvw"))[h]}
    targets = {"amount": margins + rng.normal(size=rows), "count": rng.poisson(np.exp(margins))}
    return {"a": a, "b": b, "c": c, "y": (rng.logistic(size=rows) < margins).astype(int)} | levels | targets


def clicks(truth, rng, rows, correlation=0.0):
    """With correlation, that share of a column's cells follow from the row's level in the first column."""
    x = rng.normal(size=(10, rows))
    margins = truth.normal(0, 0.2, 10) @ x - 2
    made, first = named("x", x), None
    for number, levels in enumerate(LEVELS):
        codes = zipf(levels, rng.random(rows))
        implied = zipf(levels, truth.random(LEVELS[0]))
        if first is None:
            first = codes
        else:
            codes = np.where(rng.random(rows) < correlation, implied[first], codes)
        margins += truth.normal(0, 0.3, levels)[codes]
        names = pa.array([f"{name:08x}" for name in truth.choice(2**32, levels, replace=False)])
        made[f"c{number}"] = names.take(codes)
    return made | {"y": draw_class(rng, margins)}


def bent_rows(truth, rng, rows):
    """The columns of `bent`, and each row's true margin."""
    loadings = truth.normal(size=(20, 5))
    loadings /= np.linalg.norm(loadings, axis=1, keepdims=True)
    z = (loadings @ rng.normal(size=(5, rows)) + rng.normal(size=(20, rows))) * 0.5**0.5
    x = z.copy()
    x[::3] = np.exp(x[::3])
    x *= truth.permutation(np.geomspace(0.01, 1000, 20))[:, None]
    gaps = rng.random(rows) < 0.15
    made = named("x", x) | {"x7": pa.array(x[7], mask=gaps)}
    straight = truth.normal(0, 0.3, 8) @ z[[5, 8, 10, 11, 13, 14, 16, 17]] + np.where(gaps, 0.6, 0.3 * z[7])
    codes = [zipf(levels, rng.random(rows)) for levels in BENT_LEVELS]
    for number, levels in enumerate(BENT_LEVELS):
        straight += truth.normal(0, 0.35, levels)[codes[number]]
        made[f"c{number}"] = pa.array([f"k{level}" for level in range(levels)]).take(codes[number])
    curves = (
        0.5 * z[0]  # the logarithm of a skewed column
        + 0.3 * (z[1] ** 2 - 1)
        + 0.5 * np.sin(2 * z[2])
        + 0.8 * (z[3] > 0.5)
        + 0.7 * np.maximum(z[4] - 0.3, 0)
    )
    interactions = (
        0.4 * z[5] * z[8]
        + 0.9 * ((z[9] > 0) & (z[10] < 0.3))
        + truth.normal(0, 0.4, BENT_LEVELS[1])[codes[1]] * z[11]
    )
    return made, 1.6 * straight + curves + interactions - 0.9


def bent(truth, rng, rows):
    """Correlated numbers, every third one skewed, and gaps in x7 that bear on the class.

    Five effects are curves or steps and three are interactions.
    The true model's log loss is 0.47, and that of straight lines 0.53.
    """
    made, margins = bent_rows(truth, rng, rows)
    return made | {"y": draw_class(rng, margins)}


def embeddings(truth, rng, rows, columns, classes=2):
    """Variance falls with a direction's rank, and no column is one direction."""
    z = rng.normal(size=(columns, rows)) * np.arange(1, columns + 1)[:, None] ** -0.55
    margins = truth.normal(size=(classes, columns)) @ z
    rotation = np.linalg.qr(truth.normal(size=(columns, columns)))[0]
    return named("x", rotation @ z) | {"y": draw_class(rng, margins[0] if classes == 2 else margins)}


def many_levels(truth, rng, rows, columns=26, levels=200_000):
    names, margins, made = pa.array([f"k{level}" for level in range(levels)]), np.zeros(rows), {}
    for number in range(columns):
        codes = rng.integers(levels, size=rows)
        margins += truth.normal(0, 0.4, levels)[codes]
        made[f"c{number}"] = names.take(codes)
    return made | {"y": draw_class(rng, margins)}


def text(truth, rng, rows, vocabulary=30_000, length=20):
    words = np.array(["".join(word) for word in truth.choice(list("abcdefghijklmnop"), (vocabulary, 7))])
    codes = zipf(vocabulary, rng.random((rows, length)))
    margins = truth.normal(0, 0.4, vocabulary)[codes].sum(axis=1)
    return {"text": [" ".join(row) for row in words[codes].tolist()], "y": draw_class(rng, margins)}


def write_gzip(table, path):
    with gzip.open(path, "wb", compresslevel=1) as file:
        csv.write_csv(table, file)


def write_json(table, path):
    table.to_pandas().to_json(path, orient="records", lines=True)


def write_libsvm(table, path):
    from sklearn.datasets import dump_svmlight_file

    x = table.to_pandas().filter(regex="^x").to_numpy()
    dump_svmlight_file(x, table["y"].to_numpy(), str(path), zero_based=False)


def write_arff(table, path):
    header = "".join(f"@attribute {name} numeric\n" for name in table.column_names)
    with open(path, "wb") as file:
        file.write(f"@relation numbers\n{header}@data\n".encode())
        csv.write_csv(table, file, csv.WriteOptions(include_header=False))


WRITERS = {
    "parquet": pq.write_table,
    "orc": orc.write_table,
    "feather": feather.write_feather,
    "csv": csv.write_csv,
    "csv.gz": write_gzip,
    "jsonl": write_json,
    "libsvm": write_libsvm,
    "arff": write_arff,
}


@dataclass(frozen=True)
class Table:
    maker: Callable
    rows: int
    files: int = 4
    format: str = "parquet"


narrow = partial(numbers, columns=20)
TABLES = {
    "dense": Table(numbers, 4_000_000),
    "dense_counts": Table(counts, 4_000_000),
    "counts_large": Table(partial(counts, columns=20), 500_000),
    "counts_small": Table(partial(counts, columns=20), 1000, 1),
    "crossed_large": Table(crossed, 1_000_000),
    "crossed_small": Table(crossed, 1000, 1),
    "bent": Table(bent, 2_000_000),
    "bent_tenth": Table(bent, 200_000),
    "clicks": Table(clicks, 2_000_000),
    "clicks_correlated": Table(partial(clicks, correlation=0.8), 2_000_000),
    "clicks_small": Table(clicks, 20_000),
    "dense_tenth": Table(numbers, 400_000),
    "columns_500": Table(partial(numbers, columns=500), 400_000),
    "wide": Table(partial(numbers, columns=1000), 200_000),
    "medium": Table(partial(numbers, extras=True), 1_000_000),
    "groups": Table(partial(numbers, columns=5, extras=True), 2_000_000),
    "small_groups": Table(partial(narrow, extras=True), 1000, 1),
    "classes_5": Table(partial(narrow, classes=5), 500_000),
    "classes_100": Table(partial(narrow, classes=100), 50_000),
    "embeddings": Table(partial(embeddings, columns=1536), 100_000),
    "embeddings_10": Table(partial(embeddings, columns=768, classes=10), 100_000),
    "classes_1000": Table(partial(narrow, classes=1000), 100_000),
    "columns_10000": Table(partial(numbers, columns=10_000), 20_000),
    "levels_5000000": Table(many_levels, 1_000_000),
    "text": Table(text, 200_000),
    "one_file": Table(narrow, 4_000_000, 1),
    "small_files": Table(narrow, 1_000_000, 2000),
    "csv": Table(narrow, 1_000_000, 1, "csv"),
}
for _format in WRITERS:
    TABLES[f"small_{_format}"] = Table(narrow, 1000, 1, _format)
    TABLES[f"large_{_format}"] = Table(narrow, 200_000, 1, _format)


def row_count(name, scale):
    return max(round(TABLES[name].rows * scale), LEAST_ROWS)


def make(name, scale=1.0, for_testing=False):
    """The table's one file, or the folder of its files. Test rows are further draws from the same model."""
    table, rows = TABLES[name], row_count(name, scale)
    files, stream = min(table.files, rows // 250), 1
    if for_testing:
        name, rows, files, stream = f"{name}_test", min(rows, TEST_ROWS), 1, 2
    folder = DATA / f"{name}-{rows}"
    if not folder.exists():
        unfinished = DATA / f"{folder.name}.unfinished"
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        for number, ids in enumerate(np.array_split(np.arange(rows), files)):
            columns = table.maker(np.random.default_rng(0), np.random.default_rng([stream, number]), len(ids))
            path = unfinished / f"part-{number:04}.{table.format}"
            WRITERS[table.format](pa.table({"id": ids} | columns), path)
        unfinished.rename(folder)
        os.sync()  # or the writing would go on during a timing
    return str(folder if files > 1 else folder / f"part-0000.{table.format}")


@cache
def feature_names(name):
    random = np.random.default_rng(0)
    return [
        column for column in TABLES[name].maker(random, random, 1) if re.fullmatch(r"[xc]\d+|text", column)
    ]


def read(path, columns=None):
    """A Parquet or CSV table, by the library's fastest ordinary route."""
    if path.endswith(".csv"):
        return csv.read_csv(path, convert_options=csv.ConvertOptions(include_columns=columns))
    levels = [column for column in columns or () if column.startswith("c")]
    return pq.read_table(path, columns=columns, read_dictionary=levels)


if __name__ == "__main__":
    for _name in sys.argv[1:] or TABLES:
        print(make(_name), flush=True)
