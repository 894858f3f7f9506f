"""What a block's cells say about their column's kind. It merges to the same total in any order."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from lrcore.columns.cells import Cells, blank_missing, floats, is_bytes, is_number, is_text
from lrcore.columns.column import CATEGORICAL, DATETIME, NUMERIC
from lrcore.columns.date_forms import DateEvidence, date_evidence, has_date_shape
from lrcore.columns.dates import ISO, plain_times
from lrcore.columns.levels import to_levels
from lrcore.columns.numbers import are_padded, may_be_number, read_numbers
from lrcore.dataset import MergedByField, merge
from lrcore.profile.distinct import Distinct

_PROBED_ROWS, _STRAY_SHARE = 48, 0.1  # hashes and codes now and then pass for a number or a date


@dataclass(frozen=True)
class Vectors(MergedByField):
    lengths: Counter[int]  # the rows of each length, among those that list every position
    sizes: Counter[int]  # the same for sparse rows, by the size that they state, or 0
    entries: int


@dataclass(frozen=True)
class Evidence:
    """Counts are of rows."""

    known: int = 0
    numbers: int = 0
    has_fractions: bool = False
    # These two matter only in a column with no fractions, so a block that has some leaves them out.
    padded: int = 0  # whole numbers with a leading zero
    widths: frozenset[int] = field(default_factory=frozenset)  # the least and most characters in a number
    dates: DateEvidence | None = None
    distinct: Distinct | None = None
    vectors: Vectors | None = None
    has_bytes: bool = False  # that are not UTF-8

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(
            self.known + other.known,
            self.numbers + other.numbers,
            self.has_fractions or other.has_fractions,
            self.padded + other.padded,
            self.widths | other.widths,
            merge(self.dates, other.dates),
            merge(self.distinct, other.distinct),
            merge(self.vectors, other.vectors),
            self.has_bytes or other.has_bytes,
        )


def _has_fractions(values: np.ndarray) -> bool:
    return any(value % 1 > 0 for value in values[:4].tolist()) or bool((values > np.floor(values)).any())


def _of_numbers(values: np.ndarray, texts: pa.Array, rows: np.ndarray | None = None) -> Evidence:
    """`values` are NaN where `texts` are not numbers. Each stands for one row, or for these many."""
    is_read = values == values

    def count(flags: np.ndarray) -> int:
        return int(np.count_nonzero(flags) if rows is None else rows[flags].sum())

    numbers, has_fractions = count(is_read), _has_fractions(values)
    if has_fractions or not numbers or not is_text(texts.type):
        return Evidence(numbers, numbers, has_fractions)
    is_padded, widths = are_padded(texts)
    widths = widths if is_read.all() else widths[is_read]
    return Evidence(
        numbers, numbers, False, count(is_padded & is_read), frozenset({int(widths.min()), int(widths.max())})
    )


def _tally(values: np.ndarray) -> Counter[int]:
    distinct, rows = np.unique(values, return_counts=True)
    return Counter(dict(zip(distinct.tolist(), rows.tolist(), strict=True)))


def _of_vectors(array: pa.Array) -> Evidence:
    from lrcore.columns.vectors import shapes

    lengths, is_sparse, sizes = shapes(array.drop_null())
    vectors = Vectors(_tally(lengths[~is_sparse]), _tally(sizes[is_sparse]), int(lengths.sum()))
    return Evidence(len(lengths), vectors=vectors)


def _at_a_glance(cells: Cells, guess: str, date_format: str | None) -> tuple[Evidence, pa.Array] | None:
    """The usual block, which is all numbers or all ISO times as guessed. With the values that were read."""
    array = cells.array
    if guess == DATETIME and is_text(array.type) and not date_format:
        with suppress(pa.ArrowInvalid):
            known = len(array) - array.null_count
            dates = DateEvidence(Counter({ISO: known}))
            return Evidence(known, dates=dates), plain_times(array)
    if guess != NUMERIC or not (is_text(array.type) or is_number(array.type)):
        return None
    values = None
    if cells.decimal != ",":
        with suppress(pa.ArrowInvalid):
            values = floats(array)
    if values is None:
        if _are_words(array.take(_evenly_spaced(len(array))), cells.decimal or "."):
            return None
        array = blank_missing(array)
        values, unreadable = read_numbers(array, cells.decimal or ".", with_booleans=False)
        if len(unreadable):
            return None
    evidence = _of_numbers(values, array)
    if date_format and not (evidence.has_fractions and "." not in date_format):
        return None
    return evidence, pa.array(values) if is_text(array.type) else array


def _are_words(probes: pa.Array, decimal: str) -> bool:
    """Whether so few rows are numbers or dates that counting them could not make the column either."""
    texts = Counter(blank_missing(probes).drop_null().to_pylist())
    strays = (rows for text, rows in texts.items() if may_be_number(text, decimal) or has_date_shape(text))
    return sum(strays) < _STRAY_SHARE * texts.total()


def _evenly_spaced(rows: int) -> np.ndarray:
    return np.arange(_PROBED_ROWS) * rows // _PROBED_ROWS


def examine(
    cells: Cells, guess: str, date_format: str | None, samples: bool = True
) -> tuple[Evidence, pa.Array | None]:
    """The evidence, and the cells in a form that spares a reader of the guessed kind the same work.

    The guess changes only the cost. Sampling the distinct values is the dear part.
    """
    array = cells.array
    if array.null_count == len(array):
        return Evidence(), None
    if array.type.num_fields:
        return _of_vectors(array), None
    if is_bytes(getattr(array, "dictionary", array).type):
        return Evidence(has_bytes=True), None
    if not samples and (found := _at_a_glance(cells, guess, date_format)):
        return found
    coded = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
    is_written = is_text(coded.dictionary.type)
    if is_written:
        texts = coded.dictionary.cast(pa.large_string())
        codes = coded.indices.drop_null() if coded.indices.null_count else coded.indices
        rows = np.bincount(codes.to_numpy(), minlength=len(texts))
    else:
        levels = to_levels(replace(cells, array=coded))
        texts, rows = levels.names, levels.totals()
    texts = blank_missing(texts)
    is_known = texts.is_valid().to_numpy(zero_copy_only=False) & (rows > 0)
    if not is_known.all():
        texts, rows = texts.filter(pa.array(is_known)), rows[is_known]
    if not len(texts):
        return Evidence(), None
    decimal, passed_on = cells.decimal or ".", coded if guess == CATEGORICAL else None
    distinct, ends = Distinct.of(texts, rows, decimal) if samples else None, rows.cumsum()
    probes = texts.take(np.searchsorted(ends, _evenly_spaced(ends[-1]), side="right"))
    if not date_format and _are_words(probes, decimal):
        return Evidence(int(ends[-1]), distinct=distinct), passed_on
    values, _ = read_numbers(texts, decimal, with_booleans=False)
    evidence = replace(
        _of_numbers(values, texts, rows),
        known=int(rows.sum()),
        dates=date_evidence(texts, rows, date_format) if date_format or np.isnan(values).any() else None,
        distinct=distinct,
    )
    return evidence, passed_on
