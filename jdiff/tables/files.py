"""A file or standard input as cells, whichever format it has."""

import codecs
import os
import sys

import numpy as np

from jdiff.errors import InputError, printable
from jdiff.tables.cells import Cells
from jdiff.tables.delimited import split_text
from jdiff.tables.header import find_table
from jdiff.tables.limits import LIMITS, check_size
from jdiff.tables.options import ReadOptions
from jdiff.tables.parquet import read_parquet
from jdiff.tables.wide import lengthen
from jdiff.tables.workbook import read_workbook

_UNREAD_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as xlsx or CSV",
    b"\x1f\x8b": "compressed. Unpack it, or pipe it in: zcat FILE | jdiff COMMAND -",
}


def read_cells(path: str | os.PathLike[str], options: ReadOptions) -> Cells:
    """The data rows of a file under their column names. The path "-" is standard input."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Give a file's name, not a {type(path).__name__}.")
    source = "standard input" if path == "-" else printable(os.fspath(path))
    content = _read_bytes(path, source)
    for signature, what in _UNREAD_FORMATS.items():
        if content.startswith(signature):
            raise InputError(f"{source} is {what}")
    if content.startswith(b"PAR1"):
        cells = read_parquet(content, source, options)
    elif content.startswith(b"PK\x03\x04"):
        cells = read_workbook(content, source, options)
    else:
        content = _as_utf8(content, source, options.encoding)
        cells = split_text(content, source, options)
    del content

    for first, last in options.skipped_ranges:
        cells.keep((cells.rows < first) | (cells.rows > last))
    if options.skip_rows:
        cells.notes.append(f"skipped as asked: rows {printable(options.skip_rows)}")
    if not cells.names:
        find_table(cells)
    elif options.footer_rows:
        cells.keep(np.arange(len(cells.rows)) < len(cells.rows) - options.footer_rows)
    if not cells.rows.size or not cells.columns:
        raise InputError(f"{source} has no rows of data.")
    lengthen(cells)
    return cells


def _read_bytes(path: str | os.PathLike[str], source: str) -> bytes:
    try:
        if path == "-":
            content = sys.stdin.buffer.read(LIMITS["bytes"] + 1)
        else:
            with open(os.path.expanduser(path), "rb") as file:
                size = os.fstat(file.fileno()).st_size
                check_size(source, bytes=size)
                content = file.read() if size else file.read(LIMITS["bytes"] + 1)
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.") from None
    check_size(source, bytes=len(content))
    return content


def _as_utf8(content: bytes, source: str, encoding: str) -> bytes:
    try:
        text = content.decode(encoding)
        # Copying a large file takes longer than splitting it into cells.
        return (content if encoding == "utf-8" else text.encode()).removeprefix(codecs.BOM_UTF8)
    except UnicodeError as error:
        row = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"{source}, row {row}: this is not {encoding} text. Name the file's encoding with "
            "--encoding, such as cp1252 (Windows) or utf-16 (Excel's Unicode text)."
        ) from None
