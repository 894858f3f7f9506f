"""The target's classes: whether they can be fitted, their order, and their weights."""

from dataclasses import replace
from functools import partial

import pyarrow as pa

from lrcore.columns.labels import Label, order_classes, refuse_many_classes, typed_classes
from lrcore.columns.names import listed
from lrcore.context import RunContext
from lrcore.dataset import Rows
from lrcore.errors import DataError
from lrcore.families import Classes
from lrcore.profile.counts import Counts
from lrcore.profile.labelled import labelled
from lrcore.profile.reader import Reader
from lrcore.profile.roles import Roles
from lrcore.profile.stage import Profile, count_classes
from lrcore.settings import Settings, as_tuple

_MANY_CLASSES = 20  # past which they may be the values of a quantity
_DISTINCT_IN_A_QUANTITY = 0.7  # as a share of the rows


def _class_counts(roles: Roles, rows: Rows) -> Counts:
    return count_classes(labelled(roles, rows))


def balance_classes(reader: Reader) -> None:
    """One pass to give every class the same total weight. It reads the columns only if they drop rows."""
    counts = reader.fold(lambda roles: partial(_class_counts, roles), reader.roles.drops_incomplete)
    totals = dict(zip(counts.names.to_pylist(), counts.weights.tolist(), strict=True)) if counts else {}
    even = sum(totals.values()) / max(len(totals), 1)
    reader.roles = replace(
        reader.roles, class_weights={text: even / weight for text, weight in totals.items()}
    )


def family_of_classes(
    profile: Profile, roles: Roles, target: pa.Field, settings: Settings, context: RunContext
) -> Classes:
    counts = profile.classes
    assert counts
    texts = counts.names.to_pylist()
    if len(texts) > max(_MANY_CLASSES, _DISTINCT_IN_A_QUANTITY * counts.rows.sum()):
        raise DataError(
            f"The target {roles.target!r} has {len(texts):,} different values in {counts.rows.sum():,.0f} "
            "rows, so they are not classes. To predict a number, use `train linear` or `train simple`."
        )
    refuse_many_classes(len(texts), roles.target)
    if len(texts) > 2 and (roles.offset or settings.threshold or settings.select == "auc"):
        raise DataError(
            f"--offset, --threshold and --select auc need two classes, but {roles.target!r} has "
            f"{len(texts)}. To fit one against the rest, name it in --positive."
        )
    positive = roles.pooled_positive or next(iter(as_tuple(settings.positive)), None)
    classes = typed_classes(order_classes(texts, positive, roles.target), target)
    if roles.pooled_positive:
        rest = (label for label, pooled in roles.label_spellings.items() if pooled != positive)
        context.notice(f"Fitted {positive!r} against the other labels of {roles.target!r}: {listed(rest)}.")
    _notice_numeric_classes(classes, roles.target, context)
    return Classes.of(classes)


def _notice_numeric_classes(classes: tuple[Label, ...], target: str, context: RunContext) -> None:
    numbers = [label for label in classes if not isinstance(label, str)]
    is_numbering = numbers == list(range(len(numbers))) or numbers == list(range(1, len(numbers) + 1))
    if (
        len(numbers) > 2
        and not is_numbering
        and (len(numbers) > _MANY_CLASSES or any(label % 1 for label in numbers))
    ):
        context.notice(
            f"Each of the {len(numbers):,} numbers in {target!r} is taken as a class of its own. "
            "To predict a quantity, use `train linear`. "
            "For a rate, give a row for each outcome, with its count as --weight."
        )
