"""The kinds of document, each known by how it opens. What any release wrote must stay known."""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass

from lrcore.mahout.model import KINDS

OPENING_BYTES = 1 << 18  # room for Mahout's longest names


@dataclass(frozen=True)
class DocumentKind:
    name: str
    opens: Callable[[bytes], object]


def _text(pattern: bytes) -> Callable[[bytes], object]:
    """An editor or a checkout may have changed the spacing, or added a byte-order mark."""
    return re.compile(rb"(?:\xef\xbb\xbf)?\s*" + pattern.replace(b" ", rb"\s*")).match


def _opens_mahout_model(opening: bytes) -> bool:
    """It has no magic number. It opens with the target, a count, a predictor and that one's type."""
    end = 0
    try:
        for skipped in (0, 4, 0):
            start = end + skipped + 2
            end = start + struct.unpack_from(">H", opening, start - 2)[0]
    except struct.error:
        return False
    return opening[start:end].decode("latin-1") in KINDS


MODEL = DocumentKind("an lrspark model", _text(rb'\{ "format" : "lrspark model"'))
REPORT = DocumentKind(
    "an lrspark report",
    _text(
        rb'<!DOCTYPE html> <html lang="en"><head><meta charset="utf-8"><meta name="viewport"[^>]*>'
        rb"""<meta http-equiv="Content-Security-Policy" content="default-src 'none'; """
        rb"""style-src 'unsafe-inline'"><style>"""
    ),
)
SQL = DocumentKind(
    "SQL that lrspark exported", _text(rb"SELECT (?:_lrspark_rows\.\*|\* EXCLUDE \(_lrspark_)")
)
TERMS = DocumentKind(
    "a table that lrspark exported", _text(rb"term,coefficient,se,statistic,p,low,high,[a-z_,]*note\b")
)
# Its first two fields: the version of the format, and the name of the producer.
ONNX = DocumentKind("an ONNX file that lrspark exported", re.compile(rb"(?s)\x08.\x12\x07lrspark").match)
MAHOUT_MODEL = DocumentKind("a Mahout model", _opens_mahout_model)
