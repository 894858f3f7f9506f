"""Files that are not text, known by their first bytes: to choose a reader, or to say what to do."""

import re

ARROW_STREAM = b"\xff\xff\xff\xff"
_COLUMNAR = {
    "parquet": rb"PAR1",
    "feather": rb"ARROW1\x00|FEA1\x00|" + ARROW_STREAM,
    "orc": rb"ORC[\s\S]*[\x00-\x08]",  # a header such as ORCID has no control character
}
_SAVE = "Save the data as CSV or Parquet."
_CONVERT = "Save the data as CSV or Parquet, or read it with {} and pass the frame to lrspark in Python."
_KINDS = (
    (
        rb"PK\x03\x04",
        "an Excel workbook or another zip archive",
        "Save the sheet as CSV, or unpack the archive.",
    ),
    (rb"\xd0\xcf\x11\xe0", "an Excel workbook", "Save the sheet as CSV."),
    (rb"<stata_dta>|[\x66-\x73][\x00-\x02]\x01\x00", "a Stata file", _CONVERT.format("pandas.read_stata")),
    (rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}", "a SAS file", _CONVERT.format("pandas.read_sas")),
    (rb"\$FL[23]@", "an SPSS file", _CONVERT.format("pandas.read_spss")),
    (rb"RD[XA][23]\n|X\n\x00\x00", "an R data file", _SAVE),
    (_COLUMNAR["feather"], "an Arrow or Feather file", "Give --format feather."),
    (_COLUMNAR["orc"], "an ORC file", "Give --format orc."),
    (rb"Obj\x01", "an Avro file", _SAVE),
    (rb"SQLite format 3\x00", "an SQLite database", _SAVE),
    (rb"\x89HDF", "an HDF5 file", _SAVE),
    (rb"PAR1\x15", "a Parquet file", "Give --format parquet."),
    (rb"\x1f\x8b", "compressed with gzip", "End its name with .gz."),
    (rb"\x28\xb5\x2f\xfd", "compressed with Zstandard", "End its name with .zst."),
    (rb"BZh\d1AY", "compressed with bzip2", "End its name with .bz2."),
)
_UTF16 = re.compile(rb"\xff\xfe|\xfe\xff|(?:[^\x00]\x00){2}|(?:\x00[^\x00]){2}")
SIGNATURE_BYTES = 32


def columnar_format(first: bytes) -> str | None:
    return next((name for name, pattern in _COLUMNAR.items() if re.match(pattern, first)), None)


def known_binary(first: bytes) -> str | None:
    """What the file is, and the remedy. It continues the file's name."""
    for pattern, kind, remedy in _KINDS:
        if re.match(pattern, first):
            return f"is {kind}, not a text table. {remedy}"
    return None


def unknown_binary(first: bytes, encoding: str) -> str | None:
    if _UTF16.match(first):
        return f"is not {encoding} text. If a spreadsheet saved it as Unicode text, give --encoding utf-16."
    return f"is a binary file, not a text table. {_SAVE}" if b"\0" in first[:8] else None
