"""`export`: one SELECT that adds a model's score columns to a table."""

from collections.abc import Iterable

from lrcore.errors import UsageError
from lrcore.export.compiler import Program, compile_model
from lrcore.export.dialects import DUCKDB, SPARK
from lrcore.export.formula import check_size
from lrcore.export.inputs import Untyped
from lrcore.export.postgres import limits
from lrcore.export.postgres.arithmetic import Guarded
from lrcore.export.postgres.dialect import POSTGRES
from lrcore.export.postgres.inputs import PostgresInputs
from lrcore.expression import Inexpressible
from lrcore.model.model import Model
from lrcore.score.scorer import refuse_clashes, score_fields

MOST_LEVELS = 20_000
MOST_COEFFICIENTS = 100_000
MOST_NUMBERS_IN_SPARK = 1000  # at 3,000, planning exhausts a driver of 2 GB
_MOST_READ_AS_TEXT = 300  # columns; the rules for text are long, and Spark's parser is slow
_SOURCE = "_lrspark_rows"


def select_statement(model: Model, dialect: str, table: str, prefix: str = "") -> str:
    if dialect not in _DIALECTS:
        raise UsageError(f"There is no dialect {dialect!r}. Use 'spark', 'duckdb' or 'postgres'.")
    if not all(parts := table.split(".")):
        raise UsageError(f"{table!r} is not a table name. Give --table as NAME or SCHEMA.NAME.")
    check_size(model, MOST_LEVELS, MOST_COEFFICIENTS)
    sql, select = _DIALECTS[dialect]
    if sql is SPARK and len(model.encoding.fill) > MOST_NUMBERS_IN_SPARK:
        raise Inexpressible(
            f"The model has {len(model.encoding.fill):,} numeric terms, and Spark can plan "
            f"at most {MOST_NUMBERS_IN_SPARK:,}. Use `lrspark score`, or train on fewer columns."
        )
    names = [prefix + name for name, _ in score_fields(model)]
    refuse_clashes(model.needed_columns, names)
    if sql is POSTGRES:
        limits.check_names(parts, model.needed_columns, names)
        limits.check_labels(model.classes)
        program = compile_model(model, PostgresInputs(_SOURCE), kind=Guarded)
        limits.check_width(len(model.needed_columns), program)
    else:
        is_brief = sql is SPARK and len(model.encoding.lines) > _MOST_READ_AS_TEXT
        program = compile_model(model, Untyped(sql, _SOURCE, is_brief))
    return select(program, dict(zip(names, program.scores, strict=True)), sql.name(*parts))


def _lines(items: Iterable[str]) -> str:
    return "\n  " + ",\n  ".join(items) + "\n"


def _spark(program: Program, scores: dict[str, str], table: str) -> str:
    """Spark 3.5 has no `* EXCEPT`, so the steps are one-row lateral views, which stay out of the result."""
    if any("${" in name for name in scores):
        # An alias cannot be shielded from variable substitution, but the name of a struct's field can.
        fields = ", ".join(f"{SPARK.text(name)}, {score}" for name, score in scores.items())
        added = [f"inline(array(named_struct({fields})))"]
    else:
        added = [f"{score} AS {SPARK.name(name)}" for name, score in scores.items()]
    views = (
        f"LATERAL VIEW inline(array(struct({_lines(step.values())}))) "
        f"_lrspark_step{number} AS {', '.join(step)}\n"
        for number, step in enumerate(program.steps)
    )
    return f"SELECT{_lines([f'{_SOURCE}.*', *added])}FROM {table} AS {_SOURCE}\n{''.join(views)}"


def _duckdb(program: Program, scores: dict[str, str], table: str) -> str:
    source = f"{table} AS {_SOURCE}"
    for step in program.steps:
        columns = _lines(["*", *(f"{text} AS {name}" for name, text in step.items())])
        source = f"(\nSELECT{columns}FROM {source}\n) AS {_SOURCE}"
    hidden = ", ".join(name for step in program.steps for name in step)
    added = (f"{score} AS {DUCKDB.name(name)}" for name, score in scores.items())
    return f"SELECT{_lines([f'* EXCLUDE ({hidden})', *added])}FROM {source}\n"


def _postgres(program: Program, scores: dict[str, str], table: str) -> str:
    """OFFSET 0 keeps the planner from copying a step into each use, which would grow exponentially.

    Each step hands on a point. That leaves one order to plan, and as points have no hash, no step gets a
    cache, whose key could not hold all that the step reads.
    """
    joins: list[str] = []
    baton, most = "NULL::point", limits.MOST_IN_A_STEP
    for step in program.steps:
        columns = [f"{text} AS {name}" for name, text in step.items()]
        for start in range(0, len(columns), most):
            name, some = (
                f"_lrspark_step{len(joins)}",
                _lines([*columns[start : start + most], f"{baton} AS baton"]),
            )
            joins.append(f"CROSS JOIN LATERAL (SELECT{some}OFFSET 0) AS {name}\n")
            baton = f"{name}.baton"
    added = (f"{score} AS {POSTGRES.name(name)}" for name, score in scores.items())
    # The subquery hides the system's columns, which would stand in for an absent one named like `xmin`.
    source = f"(SELECT * FROM {table}) AS {_SOURCE}"
    return f"SELECT{_lines([f'{_SOURCE}.*', *added])}FROM {source}\n{''.join(joins)}"


_DIALECTS = {"spark": (SPARK, _spark), "duckdb": (DUCKDB, _duckdb), "postgres": (POSTGRES, _postgres)}
