"""Numbers and booleans, typed or as people write them."""

import re
import unicodedata
from dataclasses import replace
from math import isfinite

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrcore.columns.booleans import TRUTHS
from lrcore.columns.cells import Cells, blank_missing, floats, is_double, is_text
from lrcore.errors import DataError

_PLAIN = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_CAST = rf"^({_PLAIN}|[-+]?(?i:inf|infinity))$"  # what Arrow reads by itself
_PADDED = re.compile(r"[-+]?0\d")
# The grammar of a number for each decimal mark, in the syntax that Python and Arrow share.
_WRITTEN = {
    mark: r"(?P<open>\()?(?P<sign>[-+])?[$€£¥]? ?(?P<inner>-)?"
    rf"(?P<digits>(\d+|[1-9]\d{{0,2}}([{other}' ]\d{{2,3}})*[{other}' ]\d{{3}})([{mark}]\d*)?|[{mark}]\d+)"
    r"(?P<power>[eE][-+]?\d+)? ?(?P<unit>[$€£¥%])?(?P<after>-)?(?P<close>\))?"
    for mark, other in (".,", ",.")
}
_ANY_NUMBER = {mark: re.compile(f"{_CAST}|{written}").fullmatch for mark, written in _WRITTEN.items()}
_BOOLEANS = {"true": 1.0, "false": 0.0}


def is_plain_number(text: str) -> bool:
    """As a program writes one. With a leading zero it is a code."""
    return bool(re.fullmatch(_PLAIN, text, re.ASCII)) and not _PADDED.match(text) and isfinite(float(text))


def are_padded(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """For each trimmed text, whether it starts with a zero and another digit, and its length in bytes."""
    _, offsets, content = texts.buffers()
    kind = np.dtype(np.int64 if pa.types.is_large_string(texts.type) else np.int32)
    starts = np.frombuffer(offsets, kind, len(texts) + 1, kind.itemsize * texts.offset)
    letters, widths = np.frombuffer(content, np.uint8), np.diff(starts)
    is_padded = (letters.take(starts[:-1], mode="clip") == ord("0")) & (widths > 1)
    second = letters[starts[:-1][is_padded] + 1]
    is_padded[is_padded.copy()] = (second >= ord("0")) & (second <= ord("9"))
    return is_padded, widths


def written_number(text: str, decimal: str) -> float | None:
    """A number with thousands marks, a currency or percent sign, or an accountant's minus; otherwise None."""
    text = unicodedata.normalize("NFKC", text).lower().replace("−", "-").replace("’", "'")
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    parts = re.fullmatch(_WRITTEN[decimal], text, re.ASCII)
    if not parts or bool(parts["open"]) != bool(parts["close"]):
        return None
    signs = [sign for sign in parts.group("open", "sign", "inner", "after") if sign]
    if len(signs) > 1:
        return None
    digits = re.sub(rf"[^\d{decimal}]", "", parts["digits"]).replace(",", ".")
    value = float(digits + (parts["power"] or "")) / (100 if parts["unit"] == "%" else 1)
    return -value if signs and signs != ["+"] else value


def may_be_number(text: str, decimal: str) -> bool:
    """For a few texts. Arrow compiles its patterns anew on every call."""
    return bool(_ANY_NUMBER[decimal](text)) if text.isascii() else written_number(text, decimal) is not None


def _may_be_written(texts: pa.Array, decimal: str, with_booleans: bool) -> np.ndarray:
    """Spares Python the words. Other scripts' digits and signs have yet to be normalised."""
    words = "|(?i:true|false)" * with_booleans
    flags = pc.match_substring_regex(texts, f"^({_WRITTEN[decimal]}{words})$")
    if not pc.all(is_ascii := pc.string_is_ascii(texts)).as_py():
        is_foreign = pc.and_not(pc.match_substring_regex(texts, r"^[\PLeE]+$"), is_ascii)
        flags = pc.or_(flags, is_foreign)
    return flags.to_numpy(zero_copy_only=False)


def read_numbers(texts: pa.Array, decimal: str, with_booleans: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """The values, NaN where missing or unreadable, and the rows that are unreadable.

    The texts are as `blank_missing` gives them.
    """
    # With a decimal comma, a point can only be a thousands mark, which the slow path checks.
    direct = texts
    if decimal == ",":
        direct = pc.replace_substring(pc.replace_substring(texts, ".", "_"), ",", ".")
    try:
        return floats(direct), np.empty(0, np.intp)
    except pa.ArrowInvalid:
        plain = pc.match_substring_regex(direct, _CAST).fill_null(True)
    values = floats(pc.if_else(plain, direct, pa.scalar(None, direct.type))).copy()
    rows = np.flatnonzero(~plain.to_numpy(zero_copy_only=False))
    tried = rows[_may_be_written(texts.take(rows), decimal, with_booleans)]
    written = texts.take(tried).dictionary_encode()
    distinct = np.array([written_number(text, decimal) for text in written.dictionary.to_pylist()], float)
    values[tried] = distinct[written.indices.to_numpy()]
    return values, rows[np.isnan(values[rows])]


def without_unit(cells: Cells, unit: str) -> Cells:
    """Missing values go first, since `missing` ends in g, and `NULL` in L."""
    array = cells.decoded()
    if not is_text(array.type):
        return cells
    return replace(cells, array=pc.replace_substring_regex(blank_missing(array), rf"\s*\Q{unit}\E$", ""))


def to_booleans(cells: Cells) -> np.ndarray:
    """As `to_numbers`, with the words that are true or false only in a column of booleans."""
    array = cells.decoded()
    if not is_text(array.type):
        return to_numbers(cells)
    words = pc.index_in(pc.ascii_lower(pc.utf8_trim_whitespace(array)), pa.array(TRUTHS.keys(), array.type))
    values = np.array([*TRUTHS.values(), np.nan])[words.fill_null(len(TRUTHS)).to_numpy()]
    if words.null_count == array.null_count:
        return values
    others = pc.if_else(words.is_valid(), pa.scalar(None, array.type), array)
    return np.fmax(values, to_numbers(replace(cells, array=others)))


def to_numbers(cells: Cells, unit: str | None = None) -> np.ndarray:
    """Float64, NaN where missing. The result may be read-only."""
    cells = without_unit(cells, unit) if unit else cells
    if is_double(cells.array.type):
        return floats(cells.array)
    array = cells.decoded()
    if pa.types.is_decimal(array.type):
        # Arrow's direct cast is not correctly rounded, and a file must mean the same in every format.
        array = array.cast(pa.string())
    try:
        if cells.decimal != ",":
            return floats(array)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        if not is_text(array.type):
            raise DataError(
                f"Column {cells.name!r} should hold numbers, but its type is {array.type}."
            ) from None
    values, unreadable = read_numbers(blank_missing(array), cells.decimal or ".")
    if len(unreadable) and unit:
        complaint = f"but the column's numbers are in {unit!r}. Convert or empty that cell."
        raise cells.refuse(int(unreadable[0]), complaint)
    if len(unreadable):
        raise cells.refuse(
            int(unreadable[0]),
            "which is not a number. Correct or empty that cell or, if the column holds categories, "
            "train with --categorical.",
        )
    return values
