"""The one place where a column's kind is decided, from its name, its type and the evidence of its cells."""

import re
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrcore.columns.booleans import are_booleans
from lrcore.columns.cells import Cells, blank_missing
from lrcore.columns.column import BOOLEAN, CATEGORICAL, DATETIME, NUMERIC, SPARSE, TEXT, VECTOR, Column
from lrcore.columns.date_forms import decide_pattern, decide_zone
from lrcore.columns.kinds import CODE, EMPTY, IDENTIFIER, SERIAL, UNSUPPORTED
from lrcore.columns.numbers import without_unit
from lrcore.profile.distinct import Distinct
from lrcore.profile.evidence import Evidence, Vectors

_FEWEST_VARIED = 20  # fewer distinct values than this prove nothing
_MANY_NUMBERS = 100  # distinct ones, which are more than any set of codes
# Shares of the rows that have a value:
_SLIPS = 0.02  # up to which odd cells are mistakes
_WORDS_AMONG_FRACTIONS = 0.25  # codes have no fractions, so this many words still leave a column of numbers
_UNIQUE_IN_AN_ID = 0.8
_DISTINCT_IN_TEXT = 0.3
_NEARLY_ALL = 0.9
_ROWS_OF_TEXT = 10_000  # phrases repeat more as rows grow, so their variety is judged in a draw of so many
_WIDEST_DENSE_VECTOR, _FILLED_IF_DENSE = 4096, 0.25  # positions of a Spark vector, and their share in use
_PHRASE = r"\S\s+\S+\s+\S|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{5}"
_MEASUREMENT = re.compile(r"[-+]?\d[\d.,]*\s?(?P<unit>([^\W\d_]|°)([^\W\d_]|/)*)")
_CODE_NAME = re.compile(
    r"(^| )(id|uid|uuid|guid|key|code|sku|fips|zip|(zip|post|postal)code"
    r"|(user|customer|client|account|member|patient|item|product|order|store|session|event|row)id)$"
    r"|^id [a-z]+$"
)
_QUANTITY_NAME = re.compile(r"\b(of|per|by|in|n|num|count|total|sum|mean|avg)\b.")  # as in lines_of_code


@lru_cache(maxsize=4096)
def is_named_as_code(name: str) -> bool:
    """By whole words, so `PassengerId` is, and `paid` is not."""
    words = " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name))).lower()
    return bool(_CODE_NAME.search(words)) and not _QUANTITY_NAME.search(words)


def _are_slips(rows: int, evidence: Evidence) -> bool:
    return rows <= max(2, _SLIPS * evidence.known)


def _is_padded(evidence: Evidence) -> bool:
    """Postcodes are padded to one width. One `050` among incomes is not."""
    is_habit = len(evidence.widths) == 1 or not _are_slips(evidence.padded, evidence)
    return bool(evidence.padded) and is_habit and not evidence.has_fractions


def _are_numbers_with_words(evidence: Evidence, distinct: Distinct) -> bool:
    """Then the words must be reported, not made levels. A few codes, as in 1, 2, 3, "4+", are categories."""
    words = evidence.known - evidence.numbers
    many = max(_FEWEST_VARIED, min(_MANY_NUMBERS, evidence.numbers / 2))
    return bool(
        (words <= evidence.numbers and _are_slips(words, evidence))
        or (evidence.has_fractions and words <= _WORDS_AMONG_FRACTIONS * evidence.known)
        or (distinct.estimate(distinct.is_number) >= many and distinct.is_number.mean() >= _NEARLY_ALL)
    )


def _nearly_all_differ(evidence: Evidence, distinct: Distinct, fewest: int = _FEWEST_VARIED) -> bool:
    return (
        len(distinct.rows) >= fewest
        and distinct.estimate(distinct.rows == 1) > _UNIQUE_IN_AN_ID * evidence.known
    )


def _is_text(evidence: Evidence, distinct: Distinct) -> bool:
    drawn = min(evidence.known, _ROWS_OF_TEXT)
    variety = distinct.estimate(1 - (1 - drawn / evidence.known) ** distinct.rows)
    if len(distinct.rows) < _FEWEST_VARIED or variety <= _DISTINCT_IN_TEXT * drawn:
        return False
    return bool(np.mean(pc.match_substring_regex(distinct.texts, _PHRASE).to_pylist()) > 0.5)


def usual_unit(distinct: Distinct, fewest: int = _FEWEST_VARIED) -> tuple[str | None, list[str]]:
    """That of the commonest measurement, such as "9.8 GB", if most rows are numbers with it.

    Also the values that stray from it. Many bare numbers are among them, as 500 is beside 1.2k.
    """
    if len(rows := distinct.rows) < fewest:
        return None, []
    found = map(_MEASUREMENT.fullmatch, distinct.commonest_first()[:_FEWEST_VARIED].to_pylist())
    if not (measured := next(filter(None, found), None)):
        return None, []
    bare = blank_missing(without_unit(Cells("", distinct.texts), measured["unit"]).array)
    fits = replace(distinct, texts=bare).is_number | bare.is_null().to_numpy(zero_copy_only=False)
    if rows[fits & ~distinct.is_number].sum() <= rows.sum() / 2:
        return None, []
    is_nonzero = pc.match_substring_regex(distinct.texts, "[1-9]").to_numpy(zero_copy_only=False)
    if rows[lacks_it := distinct.is_number & is_nonzero].sum() > max(2, _SLIPS * rows.sum()):
        fits &= ~lacks_it
    return measured["unit"], distinct.texts.filter(pa.array(~fits)).to_pylist()


def _vector_column(field: pa.Field, rows: int, vectors: Vectors) -> Column:
    is_list = not pa.types.is_struct(getattr(field.type, "storage_type", field.type))
    [(usual, its_rows)] = vectors.lengths.most_common(1) or [(0, 0)]
    if is_list:  # of any length, such as a basket's items, or vectors with a bad row
        is_vector = usual and its_rows >= _NEARLY_ALL * rows
        return Column(field.name, VECTOR, width=usual) if is_vector else Column(field.name, UNSUPPORTED)
    width = max([*vectors.lengths, *vectors.sizes])
    is_filled = vectors.entries == rows * width or (
        width <= _WIDEST_DENSE_VECTOR and vectors.entries > _FILLED_IF_DENSE * rows * width
    )
    is_dense = width and is_filled and set(vectors.sizes) != {0}
    return Column(field.name, VECTOR, width=width) if is_dense else Column(field.name, SPARSE)


def _kind_of_values(field: pa.Field, evidence: Evidence) -> str | None:
    distinct, all_numbers = evidence.distinct, evidence.numbers == evidence.known
    is_code = is_named_as_code(field.name) and not evidence.has_fractions
    may_be_number = not pa.types.is_dictionary(field.type) and not _is_padded(evidence)
    if may_be_number and all_numbers and not is_code:
        return NUMERIC
    if distinct is None:
        return None
    if may_be_number and all_numbers:
        return SERIAL if _nearly_all_differ(evidence, distinct, fewest=3) else CODE
    if not pa.types.is_dictionary(field.type):
        if are_booleans(distinct.texts.to_pylist()):
            return BOOLEAN
        if may_be_number and not is_code and _are_numbers_with_words(evidence, distinct):
            return NUMERIC
        if _is_text(evidence, distinct):
            return TEXT
    return IDENTIFIER if _nearly_all_differ(evidence, distinct) else CATEGORICAL


def decide(field: pa.Field, evidence: Evidence, date_format: str | None) -> Column | None:
    """None if it takes a sample of the distinct values, and the evidence has none."""
    name, is_declared = field.name, pa.types.is_dictionary(field.type)
    if evidence.has_bytes:
        return Column(name, UNSUPPORTED)
    if not evidence.known:
        return Column(name, CATEGORICAL if is_declared else EMPTY)
    if evidence.vectors:
        return _vector_column(field, evidence.known, evidence.vectors)
    dates = None if is_declared else evidence.dates
    if dates and (pattern := decide_pattern(dates, evidence.known, name, date_format)):
        return Column(name, DATETIME, pattern, zone=decide_zone(dates, evidence.known, pattern))
    kind = _kind_of_values(field, evidence)
    may_measure = kind in (CATEGORICAL, IDENTIFIER) and not (is_declared or is_named_as_code(name))
    unit, strays = usual_unit(evidence.distinct) if may_measure and evidence.distinct else (None, [])
    if unit and not strays:
        return Column(name, NUMERIC, unit=unit)
    return Column(name, kind) if kind else None


def decide_unit(name: str, evidence: Evidence) -> Column | None:
    """The same for a column that is numbers by the user's word. Another unit is an error when it is read."""
    if evidence.numbers == evidence.known:
        return Column(name, NUMERIC)
    if evidence.distinct is None:
        return None
    return Column(name, NUMERIC, unit=usual_unit(evidence.distinct, fewest=1)[0])
