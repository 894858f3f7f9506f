"""The classes of a target, in natural order and in the target's own type."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from lrcore import limits
from lrcore.columns.booleans import TRUTHS, are_booleans, synonyms
from lrcore.columns.cells import NULL_TOKENS, Cells, is_bytes, is_text
from lrcore.columns.levels import MISSING, Levels, loosely, spelt, to_levels
from lrcore.columns.names import folded, listed
from lrcore.columns.numbers import is_plain_number
from lrcore.dataset import UNTYPED
from lrcore.errors import DataError

Label = str | int | float | bool

_ABBREVIATION = re.compile("[A-Z]{2,5}").fullmatch


def label_text(label: Label) -> str:
    """One spelling for each class: 1, 1.0 and "+1" are the same."""
    text = spelt(str(label))
    if not is_plain_number(text):
        return text
    if text.lstrip("+-").isdigit():
        return str(int(text))
    return str(int(float(text))) if float(text).is_integer() else str(float(text))


def refuse_many_classes(count: int, target: str) -> None:
    remedy = "To predict a number, use `train linear` or `train simple`."
    limits.refuse_above(limits.CLASSES, count, f"or more classes in {target!r}", remedy)


def to_labels(cells: Cells) -> Levels:
    levels = to_levels(cells)
    if len(levels.names) > limits.CLASSES:
        levels = levels.distinct()
        refuse_many_classes(len(levels.names) - len(NULL_TOKENS), cells.name)
    return Levels(levels.codes, pa.array(map(label_text, levels.names.to_pylist()), pa.large_string()))


def class_names(classes: Sequence[Label]) -> list[str]:
    return [label if isinstance(label, str) else label_text(label) for label in classes]


def is_missing_label(text: str) -> bool:
    return text.lower() in NULL_TOKENS


def _are_abbreviations(texts: Collection[str]) -> bool:
    """Among these, NA may be North America or Namibia."""
    return 2 * sum(bool(_ABBREVIATION(text)) and text.lower() not in TRUTHS for text in texts) > len(texts)


def missing_spellings(levels: Collection[str]) -> dict[str, str]:
    """R writes a missing level as NA, which pandas reads as missing. Either stands for the other."""
    if "NA" not in levels:
        return {"NA": MISSING} if MISSING in levels else {}
    others = [level for level in levels if level != "NA"]
    return {} if MISSING in levels or _are_abbreviations(others) else {MISSING: "NA"}


def tokens_that_mean_missing(texts: Collection[str]) -> set[str]:
    """NA beside yes and no is a missing label. Beside EU, AS and SA it is a class."""
    tokens = {text for text in texts if is_missing_label(text)}
    rest = [text for text in texts if text not in tokens]
    if len(rest) == 2 or (len(rest) > 2 and not _are_abbreviations(rest)):
        return tokens - {"None", "none", "-"}
    return tokens & {MISSING, "?"}


def boolean_spellings(texts: Collection[str]) -> dict[str, str]:
    """Where parts of the data write true and false in different ways, the class that each label means."""
    labels = [text for text in texts if not is_missing_label(text)]
    if len(labels) <= 2 or not are_booleans(labels):
        return {}
    return {label: str(TRUTHS[label.lower()]).lower() for label in labels}


def _natural_key(text: str) -> tuple:
    if is_plain_number(text):
        return 0, float(text), text
    parts = re.split(r"([0-9]+)", text.casefold())
    return 1, [int(part) if position % 2 else part for position, part in enumerate(parts)], text


def in_natural_order(texts: Collection[str]) -> list[str]:
    return sorted(texts, key=_natural_key)


def _named_class(label: Label, ordered: Sequence[str], target: str) -> str:
    wanted = label_text(label)
    if wanted not in ordered:
        wanted = next((text for text in ordered if folded(text) == folded(wanted)), wanted)
    if wanted not in ordered:
        raise DataError(f"--positive {label!r} is not a class of {target!r}, which has {listed(ordered)}.")
    return wanted


def _refuse_respelt_pair(texts: Sequence[str], target: str) -> None:
    if len(texts) > 2 and len({loosely(text) for text in texts}) == 2 and max(map(len, texts)) > 1:
        raise DataError(
            f"The target {target!r} spells its two classes in several ways: {listed(texts)}. "
            "Spell each in one way."
        )


def pooled_classes(
    texts: Collection[str], positives: Sequence[Label], target: str
) -> tuple[str, dict[str, str]]:
    """Some labels against the rest: the positive class's name, and the class of each label."""
    ordered = in_natural_order(texts)
    _refuse_respelt_pair(ordered, target)
    wanted = in_natural_order({_named_class(label, ordered, target) for label in positives})
    if len(wanted) == len(ordered):
        raise DataError(f"--positive names every class of {target!r}. Leave out the negative ones.")
    positive = " or ".join(wanted)
    negative = f"not ({positive})" if len(wanted) > 1 else f"not {positive}"
    alike = {loosely(text) for text in wanted if len(text) > 1}
    return positive, {
        text: positive if text in wanted or loosely(text) in alike else negative for text in ordered
    }


def order_classes(texts: Collection[str], positive: Label | None, target: str) -> list[str]:
    """Natural order, except that of two classes the positive one comes last."""
    ordered = in_natural_order(texts)
    if len(ordered) < 2:
        raise DataError(
            f"The target {target!r} has only one class, {listed(ordered)}. "
            "A classifier needs rows of two or more."
        )
    _refuse_respelt_pair(ordered, target)
    if positive is None:
        return ordered
    wanted = _named_class(positive, ordered, target)
    return sorted(ordered, key=lambda text: text == wanted)


def typed_classes(texts: Sequence[str], field: pa.Field) -> tuple[Label, ...]:
    """The classes as predictions show them: in the column's type or, from a text file, as they read."""
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if (is_text(kind) or is_bytes(kind)) and UNTYPED not in (field.metadata or {}):
        return tuple(texts)
    if set(texts) == {"true", "false"}:
        return tuple(text == "true" for text in texts)
    if not all(map(is_plain_number, texts)):
        return tuple(texts)
    is_whole = not pa.types.is_floating(kind) and all(text.lstrip("-").isdigit() for text in texts)
    if is_whole and any(abs(int(text)) >= 2**63 for text in texts):
        return tuple(texts)
    return tuple(map(int if is_whole else float, texts))


def class_numbers(
    labels: Levels, classes: Sequence[Label], target: str, spellings: Collection[str] = ()
) -> np.ndarray:
    """Each row's position among the classes, or -1 for a missing label. Any other label is an error.

    `spellings` are the labels of training, if the classes were made from them.
    """
    index = {label_text(label): number for number, label in enumerate(classes)}
    index |= {other: index[label] for other, label in synonyms(index).items()}
    texts = labels.names.to_pylist()
    numbers = np.array([index.get(text, -1 if is_missing_label(text) else -2) for text in texts], np.int16)
    rows = numbers.take(labels.codes, mode="clip")
    if -2 in numbers and -2 in rows:
        cells = Cells(target, labels.names.take(labels.codes))
        known = f"labels: {listed(spellings)}" if spellings else f"classes: {listed(classes)}"
        raise cells.refuse(
            int(np.argmax(rows == -2)),
            f"which is not one of the model's {known}. Spell the labels as in training, "
            "or leave such rows out with --where.",
        )
    return rows
