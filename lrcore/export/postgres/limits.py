"""What no query in PostgreSQL can have, refused before the server would cut it short or fail."""

from collections.abc import Sequence

from lrcore.export.compiler import Program
from lrcore.export.postgres.dialect import NUL
from lrcore.expression import Inexpressible

MOST_IN_A_STEP = 1600
_MOST_IN_A_SELECT = 1664
_MOST_IN_A_TABLE = 1600
_MOST_IN_STEPS = 30_000  # a join has at most 32,767 columns, with the table's
_NAME_BYTES = 63


def check_names(table: Sequence[str], columns: Sequence[str], scores: Sequence[str]) -> None:
    """A long column's name is cut as it was when its table was made, which is harmless if it stays unique."""
    for name in (*table, *columns, *scores):
        if not name or NUL in name:
            raise Inexpressible(
                f"PostgreSQL cannot have the name {name!r}. Rename it, or use `lrspark score`."
            )
    for name in scores:
        if len(name.encode()) > _NAME_BYTES:
            raise Inexpressible(
                f"PostgreSQL would cut the score column's name {name!r} to {_NAME_BYTES} bytes. "
                "Give a shorter --prefix, or train with shorter names for the classes."
            )
    first: dict[str, str] = {}
    for name in (*columns, *scores):
        other = first.setdefault(name.encode()[:_NAME_BYTES].decode(errors="ignore"), name)
        if other != name:
            raise Inexpressible(
                f"PostgreSQL keeps {_NAME_BYTES} bytes of a name, so it cannot tell {other!r} from {name!r}. "
                "Train with shorter names, or use `lrspark score`."
            )


def check_labels(classes: Sequence[object]) -> None:
    for label in classes:
        if isinstance(label, str) and NUL in label:
            raise Inexpressible(f"PostgreSQL's text cannot hold the class {label!r}. Use `lrspark score`.")


def check_width(columns: int, program: Program) -> None:
    for count, most, what in (
        (columns, _MOST_IN_A_TABLE, "columns"),
        (columns + len(program.scores), _MOST_IN_A_SELECT, "columns and scores"),
        (sum(map(len, program.steps)), _MOST_IN_STEPS, "values in its steps"),
    ):
        if count > most:
            raise Inexpressible(
                f"The query needs {count:,} {what}, and PostgreSQL is limited to {most:,}. "
                "Use `lrspark score`, or train on fewer columns."
            )
