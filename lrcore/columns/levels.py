"""The levels of a categorical column, spelt the same whatever type the source gave them."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrcore.columns.cells import Cells, as_text, is_text
from lrcore.errors import DataError

MISSING = ""
KEY_SEPARATOR = "\x1f"
# A spreadsheet or a data frame may respell these: 3 as 3.0, true as TRUE.
RESPELT = r"^-?(0|[1-9][0-9]*)\.0+$|^(True|TRUE|False|FALSE)$"
_OWN_CODES = 128
_NUMBERS_A_ROW = 2  # over a wider range, hashing is cheaper than counting
_RESPELT = re.compile(RESPELT)
_WHOLE_BAND = re.compile(r"([(\[]-?\d+)(\.0)?(, -?\d+)(?(2)\.0)([)\]])")


@dataclass(frozen=True)
class Levels:
    """Row i holds names[codes[i]]. A name may be there twice, or be used by no row."""

    codes: np.ndarray
    names: pa.Array
    is_distinct: bool = False  # known to have neither

    def totals(self, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self.codes, weights, len(self.names))

    def is_missing(self) -> np.ndarray:
        """For each name."""
        return pc.binary_length(self.names).to_numpy() == 0

    def distinct(self) -> "Levels":
        """The same rows, with each name there once and used."""
        if self.is_distinct:
            return self
        used = np.flatnonzero(self.totals())
        coded = self.names.take(used).dictionary_encode()
        renumbered = np.zeros(len(self.names), np.int32)
        renumbered[used] = coded.indices.to_numpy()
        return Levels(renumbered[self.codes], coded.dictionary)


def spelt(text: str) -> str:
    """One level in its standard spelling."""
    text = unicodedata.normalize("NFC", text.strip())
    return text.lower().partition(".")[0] if _RESPELT.match(text) else text


def spelt_float(value: float) -> str:
    """The level of a float of any width."""
    return MISSING if value != value else str(int(value)) if value.is_integer() else str(value)


def band_spellings(levels: Collection[str]) -> dict[str, str]:
    """pandas writes the band (0, 3] as (0.0, 3.0] when it has a missing value beside it."""
    bands = filter(None, map(_WHOLE_BAND.fullmatch, levels))
    others = {band.expand(r"\1\3\4" if band[2] else r"\1.0\3.0\4"): band[0] for band in bands}
    return {other: level for other, level in others.items() if other not in levels}


def loosely(level: str) -> str:
    """The same for levels that differ only as typing slips do: in case, width or a last full stop."""
    return unicodedata.normalize("NFKC", level).casefold().removesuffix(".")


def lookalikes(cells: Cells) -> list[str]:
    """Two levels that are probably one, or none."""
    first: dict[str, str] = {}
    for level in to_levels(cells).names.to_pylist():
        if level and first.setdefault(loosely(level), level) != level:
            return [first[loosely(level)], level]
    return []


def _spelt_all(values: pa.Array, name: str) -> pa.Array:
    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    if pa.types.is_floating(values.type):
        return pa.array([*map(spelt_float, values.to_numpy(zero_copy_only=False))], pa.large_string())
    if pa.types.is_timestamp(values.type):
        values = values.cast(pa.timestamp("s"), safe=False)
    if pa.types.is_integer(values.type):
        return values.cast(pa.large_string()).fill_null(MISSING)
    values = as_text(values, name)
    if len(values) < 32:
        return pa.array([spelt(text or MISSING) for text in values.to_pylist()], pa.large_string())
    values = pc.utf8_trim_whitespace(values.fill_null(MISSING))
    unusual = pc.or_(pc.invert(pc.string_is_ascii(values)), pc.match_substring_regex(values, RESPELT))
    if not pc.any(unusual).as_py():  # true_count can crash in Arrow 14
        return values
    respelt = [spelt(text) for text in values.filter(unusual).to_pylist()]
    return pc.replace_with_mask(values, unusual, pa.array(respelt, pa.large_string()))


def _close_whole_numbers(array: pa.Array) -> Levels | None:
    """Numbers that lie close together need no hashing, and labels such as 0 and 1 are their own codes."""
    if not pa.types.is_integer(array.type) or array.null_count or not len(array):
        return None
    values = array.to_numpy()
    low, high = int(values.min()), int(values.max())
    if low >= 0 and high < _OWN_CODES:
        return Levels(values.astype(np.int32), pa.array(map(str, range(high + 1)), pa.large_string()))
    if high - low > _NUMBERS_A_ROW * len(values) or high > np.iinfo(np.int64).max:
        return None
    places, is_used = np.subtract(values, low, dtype=np.int64), np.zeros(high - low + 1, bool)
    is_used[places] = True
    codes = (is_used.cumsum(dtype=np.int32) - 1).take(places)
    return Levels(codes, pa.array(np.flatnonzero(is_used) + low).cast(pa.large_string()), is_distinct=True)


def to_levels(cells: Cells) -> Levels:
    array = cells.array
    if getattr(array, "dictionary", array).type.num_fields:
        raise DataError(f"Column {cells.name!r} should hold categories, but its type is {array.type}.")
    if pa.types.is_null(array.type):
        array = array.cast(pa.string())
    if not pa.types.is_dictionary(array.type):
        if len(array) < 32 and is_text(array.type):
            return Levels(np.arange(len(array)), _spelt_all(array, cells.name))
        if levels := _close_whole_numbers(array):
            return levels
        array = array.dictionary_encode()
    codes, names = array.indices, _spelt_all(array.dictionary, cells.name)
    if codes.null_count:
        codes = codes.cast(pa.int32()).fill_null(len(names))
        names = pa.concat_arrays([names, pa.array([MISSING], pa.large_string())])
    return Levels(codes.to_numpy().astype(np.int32, copy=False), names)


def to_keys(table: pa.Table, columns: tuple[str, ...]) -> Levels:
    """Each row's group: its levels in these columns, joined."""
    keys, *others = (to_levels(Cells.of(table, name)).distinct() for name in columns)
    separator = pa.scalar(KEY_SEPARATOR, pa.large_string())
    for other in others:
        size = len(other.names)
        pairs, codes = np.unique(keys.codes.astype(np.int64) * size + other.codes, return_inverse=True)
        parts = keys.names.take(pairs // size), other.names.take(pairs % size)
        keys = Levels(codes, pc.binary_join_element_wise(*parts, separator))
    return keys


def group_name(levels: list[str]) -> str:
    """Levels that could make two groups' names the same are quoted."""
    is_unclear = len(levels) > 1 and any(", " in level for level in levels)
    return ", ".join(
        repr(level) if level and (is_unclear or level == "(missing)") else level or "(missing)"
        for level in levels
    )


def positions(names: pa.Array, index: dict[str, int], unknown: int = -1) -> np.ndarray:
    find = index.get
    return np.array([find(name, unknown) for name in names.to_pylist()], np.int32)
