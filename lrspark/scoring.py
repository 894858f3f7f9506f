"""Scoring each kind of input into the kind of output that suits it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any
from weakref import WeakKeyDictionary

import pyarrow as pa

from lrcore.dataset import Rows, block_rows
from lrcore.errors import DataError, UsageError
from lrcore.model.model import Model
from lrcore.score.margins import Tally
from lrcore.score.one_row import RowModel, RowScorer, suits_one_row
from lrcore.score.scorer import Scorer
from lrspark.engines.local import LocalSource, local_threads
from lrspark.engines.source import Source, WriteRequest
from lrspark.hosting import LOG
from lrspark.sources.memory import (
    cells_of_row,
    column_names,
    is_one_pandas_row,
    record_to_arrow,
    to_arrow,
    with_columns,
)
from lrspark.sources.options import TABLE
from lrspark.sources.part import check_names

_MOST_ROW_SCORERS = 64  # for one model, whose rows may come with ever new keys
_NAMED_COLUMNS = 8  # in a notice of gaps
# Kept beside the models, which are pickled.
_ROW_MODELS: WeakKeyDictionary[Model, RowModel] = WeakKeyDictionary()
_ROW_SCORERS: WeakKeyDictionary[Model, dict[Any, RowScorer | None]] = WeakKeyDictionary()
_REPORTED_GAPS: WeakKeyDictionary[Model, set[tuple[str, str]]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Request:
    model: Model
    keep: tuple[str, ...] | None = None
    prefix: str = ""
    reasons: int = 0
    max_unseen: float | None = None
    max_missing: float | None = None
    adverse: bool = False
    interval: float | None = None

    def __post_init__(self) -> None:
        for name, rate in (("--max-unseen", self.max_unseen), ("--max-missing", self.max_missing)):
            if rate is not None and not 0 <= rate <= 1:
                raise UsageError(f"{name} is a share of the rows, from 0 to 1, not {rate!r}.")
        if self.reasons < 0:
            raise UsageError(f"--reasons must be 0 or more, not {self.reasons!r}.")
        if self.adverse and not self.reasons:
            raise UsageError("--adverse chooses among the reasons. Give --reasons N too.")

    @property
    def has_limits(self) -> bool:
        return self.max_unseen is not None or self.max_missing is not None

    def scorer(self, schema: pa.Schema) -> Scorer:
        return Scorer(self.model, schema, self.keep, self.prefix, self.reasons, self.adverse, self.interval)

    def scorer_by_name(self, names: Sequence[str]) -> Scorer:
        return self.scorer(pa.schema([(name, pa.null()) for name in names]))

    def row_scorer(self, names: tuple[str, ...]) -> RowScorer | None:
        """Made once for each model, set of options and order of columns. None if a row needs Arrow."""
        known = _ROW_SCORERS.setdefault(self.model, {})
        key = names, self.keep, self.prefix, self.reasons, self.adverse, self.interval is None
        try:
            return known[key]
        except KeyError:
            if len(known) >= _MOST_ROW_SCORERS:
                known.clear()
        return known.setdefault(key, self._new_row_scorer(names))

    def _new_row_scorer(self, names: tuple[str, ...]) -> RowScorer | None:
        positions = {name: position for position, name in enumerate(names)}
        if self.interval is not None or len(positions) < len(names):
            return None
        scorer = self.scorer_by_name(names)
        if not suits_one_row(model := scorer.model):
            return None
        prepared = _ROW_MODELS.get(model) or _ROW_MODELS.setdefault(model, RowModel(model))
        return None if self.reasons and prepared.has_products else RowScorer(scorer, prepared, positions)

    def approve(self, tally: Tally) -> None:
        """Fail if a column has too many gaps, and otherwise say how many there were."""
        if tally.skipped:
            LOG.warning("%s", tally.skipped)
        for gap, counts, most in (
            ("unseen", tally.unseen, self.max_unseen),
            ("missing", tally.missing, self.max_missing),
            ("out-of-range", tally.outside, None),
        ):
            if not counts:
                continue
            worst = counts.most_common(_NAMED_COLUMNS)
            if most is not None and worst[0][1] > most * tally.rows:
                name, count = worst[0]
                raise DataError(
                    f"Column {name!r} has {gap} values in {count:,} of {tally.rows:,} rows "
                    f"({count / tally.rows:.2%}), above --max-{gap} {most:g}. "
                    "Nothing was written. Check the input, or train again."
                )
            if tally.rows > 1 or self._is_news(gap, counts):
                shown = ", ".join(f"{name!r} {count:,}" for name, count in worst)
                shown += ", ..." * (len(counts) > len(worst))
                LOG.warning("Rows with %s values, of %s scored: %s.", gap, f"{tally.rows:,}", shown)

    def _is_news(self, gap: str, columns: Iterable[str]) -> bool:
        """A service scores single rows without end, so it hears once of each column's gap."""
        reported = _REPORTED_GAPS.setdefault(self.model, set())
        news = {(gap, name) for name in columns} - reported
        reported |= news
        return bool(news)


def check_output(output: str | None, overwrite: bool, append: bool, is_on_spark: bool) -> None:
    is_table = output is not None and output.startswith(TABLE)
    if append and not is_table:
        raise UsageError("--append adds rows to a table only. Give --output table:NAME, or a new path.")
    if append and overwrite:
        raise UsageError("Give --append or --overwrite, not both.")
    if is_table and not is_on_spark:
        raise UsageError(
            f"The output {output} needs Spark's catalog. Give --master, or in Python, a Spark DataFrame or "
            f"paths with spark=. For a file of that name, give ./{output}."
        )


def _approve_output(request: Request, output: str, tally: Tally | None, replaces: bool) -> None:
    if tally is not None:
        request.approve(tally)
    if replaces and not (tally and tally.rows):
        raise DataError(
            f"The input has no rows, so {output} was left as it is. "
            "Check the input, or delete the output if it should be empty."
        )


def write_scores(
    request: Request, source: Source, output: str, overwrite: bool, append: bool
) -> dict[str, Any]:
    LOG.info("Data: %s", source.description, extra={"always": True})
    approve = partial(_approve_output, request, output)
    writing = WriteRequest(request.scorer(source.schema), output, overwrite, approve, append)
    tally = source.write(writing) or Tally()
    return {
        "rows": tally.rows,
        "output": output,
        "missing": dict(tally.missing),
        "unseen": dict(tally.unseen),
        "outside": dict(tally.outside),
    }


def _listed(scorer: Scorer, rows: Rows) -> tuple[list[pa.Table], Tally]:
    table, tally = scorer(rows)
    return [table], tally


def collect_scores(request: Request, source: Source, scorer: Scorer) -> pa.Table:
    with local_threads():
        blocks = source.rows(scorer.columns, numbers=scorer.numbers)
        tables, tally = blocks.fold(partial(_listed, scorer)) or ([], Tally())
    request.approve(tally)
    return pa.concat_tables(tables) if tables else scorer.schema.empty_table()


def score_table(request: Request, table: Any) -> Any:
    """A pandas, Polars or Arrow table. Only the columns that the model reads are converted."""
    names = column_names(table)
    check_names(names, "the table")
    quick = request.row_scorer(tuple(names)) if is_one_pandas_row(table) else None
    if quick and (cells := cells_of_row(table, quick.needs)) and (scored := quick(request.model, cells)):
        request.approve(scored[1])
        arrays = [pa.array([score], field.type) for score, field in zip(scored[0], quick.added, strict=True)]
        added = pa.Table.from_arrays(arrays, schema=quick.added)
        return with_columns(table, added, None if request.keep is None else list(quick.kept))
    scorer = request.scorer_by_name(names)
    kept, scorer = scorer.kept, scorer.only_scores()
    inputs = to_arrow(table, scorer.columns)
    if 0 < inputs.num_rows <= block_rows(inputs.num_columns):
        added, tally = scorer(Rows(inputs))
        request.approve(tally)
    else:
        added = collect_scores(request, LocalSource(inputs), scorer)
    return with_columns(table, added, None if request.keep is None else kept)


def score_record(request: Request, record: Mapping[Any, Any]) -> dict[Any, Any]:
    """One row, as a dictionary."""
    quick, cells = request.row_scorer(tuple(map(str, record))), list(record.values())
    if quick and (scored := quick(request.model, cells)):
        request.approve(scored[1])
        labels = list(record)
        result = {labels[position]: cells[position] for position in quick.kept.values()}
        result.update(zip(quick.names, scored[0], strict=True))
        return result
    keys = {str(key): key for key in record}
    if len(keys) < len(record):
        check_names(list(map(str, record)), "the row")
    scorer = request.scorer_by_name(list(keys))
    inputs = record_to_arrow({name: record[keys[name]] for name in scorer.needs or scorer.columns[:1]})
    columns, tally = scorer.scores(Rows(inputs))
    request.approve(tally)
    scores = {name: column[0].as_py() for name, column in zip(scorer.added.names, columns, strict=True)}
    return {keys[name]: record[keys[name]] for name in scorer.kept} | scores


def score_spark_frame(request: Request, frame: Any, source: Source | None) -> Any:
    """Lazy, unless limits on gaps make a pass over `source` necessary first."""
    from lrspark.engines.spark.expression import score_by_expression
    from lrspark.engines.spark.frames import frame_schema
    from lrspark.engines.spark.scoring import score_frame
    from lrspark.engines.spark.zones import with_session_zone

    scorer = request.scorer(with_session_zone(frame_schema(frame), frame.sparkSession))
    if source is not None:
        counting = scorer.only_scores()
        request.approve(source.rows(counting.columns).map(counting).fold(itemgetter(1)) or Tally())
    scored = score_by_expression(frame, scorer)
    return score_frame(frame, scorer) if scored is None else scored
