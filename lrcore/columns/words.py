"""The words in a text column, in any script."""

import unicodedata
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from lrcore.columns.cells import Cells

# These scripts put no space between words, so each of their characters counts as one.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"


@dataclass(frozen=True)
class Words:
    present: sparse.csr_array  # rows by names: true where the row has the word
    names: pa.Array


def _split(texts: pa.Array) -> Words:
    pieces = pc.ascii_split_whitespace(texts)
    coded = pieces.flatten().dictionary_encode()
    starts = pieces.offsets.to_numpy()
    entries = np.ones(len(coded), bool), coded.indices.to_numpy(), starts - starts[0]
    return Words(sparse.csr_array(entries, shape=(len(texts), len(coded.dictionary))), coded.dictionary)


def to_words(cells: Cells) -> Words:
    # Splitting at spaces first leaves the slow Unicode work to the few distinct pieces.
    pieces = _split(cells.texts().fill_null(""))
    is_foreign = pc.invert(pc.string_is_ascii(pieces.names))
    foreign = [
        unicodedata.normalize("NFKC", piece).casefold()
        for piece in pieces.names.filter(is_foreign).to_pylist()
    ]
    folded = pc.replace_with_mask(
        pc.ascii_lower(pieces.names), is_foreign, pa.array(foreign, pa.large_string())
    )
    spaced = pc.replace_substring_regex(folded, f"({UNSPACED})", r" \1 ")
    words = _split(pc.replace_substring_regex(spaced, r"[^\pL\pN\pM]+", " "))
    real = np.flatnonzero(pc.binary_length(words.names).to_numpy())
    return Words(sparse.csr_array(pieces.present @ words.present[:, real]), words.names.take(real))
