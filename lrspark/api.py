"""The Python interface.

Data is a path or a list of paths, a Spark DataFrame, or a pandas, Polars or Arrow table.
Keywords are the command's flags. With `spark=`, paths are read by that session's executors.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any
from urllib.parse import unquote

from lrcore.errors import UsageError
from lrcore.model.document import from_json, json_pieces
from lrcore.model.model import GLM, LINEAR, LOGISTIC, SIMPLE, Model
from lrcore.score import gates
from lrcore.settings import Settings, as_tuple
from lrspark import scoring
from lrspark.documents import Destination, Path, read_text
from lrspark.engines.source import Source
from lrspark.exporting import format_named
from lrspark.hosting import hosting
from lrspark.opening import (
    READING_KEYWORDS,
    is_spark_frame,
    name_of,
    open_data,
    paths_in,
    refuse_unknown,
    rows_where,
)
from lrspark.output import kinds
from lrspark.provenance import stamped, today
from lrspark.sources.delta.version import version_of
from lrspark.sources.part import has_decimal_commas
from lrspark.version import __version__

_SETTINGS = frozenset(field.name for field in fields(Settings))


def train(kind: str, data: Any, spark: Any = None, validation: Any = None, **keywords: Any) -> Model:
    if "no_polish" in keywords:
        keywords["polish"] = not keywords.pop("no_polish")
    refuse_unknown(keywords, _SETTINGS | READING_KEYWORDS)
    chosen = {name: value for name, value in keywords.items() if name in _SETTINGS and value is not None}
    if "target" not in chosen:
        raise UsageError("Give the name of the column to predict as target=.")
    settings = Settings(**chosen)
    settings.check_for(kind)
    if validation is not None and (kind == SIMPLE or settings.by):
        raise UsageError("--validation does not apply to simple regression, or with --by. Use `evaluate`.")
    reading = {name: value for name, value in keywords.items() if name in READING_KEYWORDS}
    needed = settings.named_columns
    opened = partial(open_data, spark=spark, reading=reading, date_format=settings.date_format)
    date = today()
    source = opened(data, needed=needed)
    decimal = "," if has_decimal_commas(source.schema) else reading.get("decimal")
    # A learner is imported before `hosting`, which can only limit the threads of libraries already loaded.
    if kind == SIMPLE:
        from lrcore.fit.simple import train_simple

        with hosting(source) as context:
            model = train_simple(source, settings, context)
    else:
        from lrcore.fit.train import train_glm, train_linear, train_logistic

        learner = {LINEAR: train_linear, LOGISTIC: train_logistic, GLM: train_glm}[kind]
        trained_on = [*needed, *source.schema.names]
        held_out = (
            None if validation is None else opened(validation, needed=trained_on, trained_decimal=decimal)
        )
        with hosting(source, held_out) as context:
            model = learner(source, settings, context, held_out)
    fit = replace(
        model.fit,
        decimal=decimal,
        data=name_of(data),
        validation_data=name_of(validation),
        where=reading.get("where"),
        delta_version=version_of(source.schema),
    )
    return stamped(replace(model, fit=fit), date)


def train_simple(data: Any, target: str, **keywords: Any) -> Model:
    """A least-squares line on the one numeric column that predicts the target best."""
    return train(SIMPLE, data, target=target, **keywords)


def train_linear(data: Any, target: str, **keywords: Any) -> Model:
    """Least squares on all columns, or ridge with `l2`."""
    return train(LINEAR, data, target=target, **keywords)


def train_logistic(data: Any, target: str, **keywords: Any) -> Model:
    """An ensemble of SGD members, the best of them kept and fitted to its optimum."""
    return train(LOGISTIC, data, target=target, **keywords)


def train_glm(data: Any, target: str, **keywords: Any) -> Model:
    """Counts or costs, with a log link. `family` is poisson, gamma or tweedie."""
    return train(GLM, data, target=target, **keywords)


def checked_model(model: Any, place: str = "first") -> Model:
    if not isinstance(model, Model):
        raise UsageError(
            f"The {place} argument must be a model, not {type(model).__name__}. Use lrspark.load(path), "
            "a scikit-learn estimator's model_, or a pyspark.ml stage's model."
        )
    return model


def _open_for(model: Model, data: Any, spark: Any, reading: dict[str, Any], others: Sequence[str]) -> Source:
    needed = model.needed_columns
    return open_data(
        data, spark, reading, [*needed, *others], needed, model.fit.decimal, trained=model.encoding.columns
    )


def score(
    model: Model, data: Any, *, output: Path | None = None, overwrite: bool = False, keep: Any = None,
    prefix: str = "", reasons: int = 0, max_unseen: float | None = None, max_missing: float | None = None,
    append: bool = False, adverse: bool = False, interval: float | None = None, spark: Any = None,
    **reading: Any,
) -> Any:  # fmt: skip
    """A table gives the same kind of table, a dictionary of one row gives another, and a path gives Arrow.

    With `output`, rows are written there, and the counts of rows, missing and unseen values are returned.
    """
    kept = None if keep is None else tuple(map(str, as_tuple(keep)))
    request = scoring.Request(
        checked_model(model), kept, prefix, reasons, max_unseen, max_missing, adverse, interval
    )
    refuse_unknown(reading, READING_KEYWORDS)
    is_on_spark = is_spark_frame(data) or (spark is not None and bool(paths_in(data)))
    scoring.check_output(None if output is None else os.fspath(output), overwrite, append, is_on_spark)
    if output is None and not paths_in(data) and reading.get("where") is not None:
        data = rows_where(data, reading["where"], model.encoding.columns)
    if isinstance(data, Mapping) and output is None:
        return scoring.score_record(request, data)
    if output is None and is_spark_frame(data):
        return scoring.score_spark_frame(
            request, data, open_data(data, None, {}, ()) if request.has_limits else None
        )
    if output is None and not paths_in(data):
        return scoring.score_table(request, data)
    if output is None and spark is not None:
        raise UsageError("To score files on Spark, give output=, or pass a DataFrame.")
    source = _open_for(model, data, spark, reading, kept or ())
    if output is None:
        return scoring.collect_scores(request, source, request.scorer(source.schema))
    return scoring.write_scores(request, source, os.fspath(output), overwrite, append)


def evaluate(
    model: Model, data: Any, *, weight: str | None = None, by: Any = (), max_drift: float | None = None,
    spark: Any = None, **reading: Any,
) -> dict[str, Any]:  # fmt: skip
    """Metrics, if the data has the target, and the drift of the score and each column since training.

    Past `max_drift` it raises `CheckFailed`, whose `figures` are the same dictionary.
    """
    from lrcore.score.evaluation import evaluate

    gates.check_drift_limit(max_drift)
    weight, segments = None if weight is None else str(weight), tuple(map(str, as_tuple(by)))
    named = [checked_model(model).target, *segments, *as_tuple(weight)]
    source = _open_for(model, data, spark, reading, named)
    with hosting(source) as context:
        figures = evaluate(model, source, context, weight, segments)
    if max_drift is not None:
        gates.require_little_drift(model, figures, max_drift)
    return figures


def compare(
    old: Model, new: Model, data: Any, *, weight: str | None = None, require_better: bool = False,
    spark: Any = None, **reading: Any,
) -> dict[str, Any]:  # fmt: skip
    """Each model's evaluation, and new less old in mean loss, with its paired 95% interval.

    With `require_better` it raises `CheckFailed`, which holds the `figures`, unless the interval is below 0.
    """
    from lrcore.score.comparison import check_comparable, compare

    check_comparable(checked_model(old), checked_model(new, "second"))
    needed = list(dict.fromkeys(old.needed_columns + new.needed_columns))
    decimal, trained = new.fit.decimal or old.fit.decimal, old.encoding.columns | new.encoding.columns
    weight = None if weight is None else str(weight)
    named = [*needed, new.target, *as_tuple(weight)]
    source = open_data(data, spark, reading, named, needed, decimal, trained=trained)
    with hosting(source) as context:
        figures = compare(old, new, source, context, weight)
    if require_better:
        gates.require_better(figures)
    return figures


def _files_of(data: Any) -> list[str]:
    return list(map(unquote, data.inputFiles())) if is_spark_frame(data) else paths_in(data) or []


def report(
    model: Model, data: Any = None, *, output: Path | None = None, overwrite: bool = False,
    spark: Any = None, **reading: Any,
) -> str:  # fmt: skip
    """One self-contained HTML page about the model and, if given, its results on the data."""
    from lrspark.reporting.page import render
    from lrspark.reporting.record import Measured

    refuse_unknown(reading, READING_KEYWORDS)
    destination = None
    if output is not None:
        destination = Destination(kinds.REPORT, output, overwrite, spark, _files_of(data))
        destination.check()
    checked_model(model)
    source = None if data is None else _open_for(model, data, spark, reading, [model.target])
    measured = (
        Measured(source, name_of(data), reading.get("where"), version_of(source.schema)) if source else None
    )
    with hosting(source) as context:
        page = render(model, measured, __version__, context)
    if destination:
        destination.write(page.encode())
    return page


def export(
    model: Model, *, format: str = "sql", dialect: str | None = None, table: str | None = None,
    prefix: str | None = None, output: Path | None = None, overwrite: bool = False, spark: Any = None,
) -> str | bytes:  # fmt: skip
    """As `sql`, a SELECT that adds the scores to a table; `onnx`, a graph's bytes; `csv`, a row a term."""
    options = {"dialect": dialect, "table": table, "prefix": prefix or None}
    given = {name: value for name, value in options.items() if value is not None}
    chosen = format_named(format, given)
    content = chosen.write(checked_model(model), **given)
    if output is not None:
        encoded = content.encode() if isinstance(content, str) else content
        Destination(chosen.kind, output, overwrite, spark).write(encoded)
    return content


def save(model: Model, path: Path, spark: Any = None, *, overwrite: bool = False) -> None:
    """Replaces an earlier model in one step, and any other file only with `overwrite`."""
    Destination(kinds.MODEL, path, overwrite, spark).write(map(str.encode, json_pieces(checked_model(model))))


def load(path: Path, spark: Any = None) -> Model:
    return from_json(read_text(path, spark), os.fspath(path))
