"""A file or standard input as cells, whichever format it has."""

import codecs
import datetime
import io
import itertools
import os
import re
import sys
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from jdiff.errors import InputError
from jdiff.tables.cells import Cells, kind_of, listed, name_key, text_columns
from jdiff.tables.delimited import split_text
from jdiff.tables.header import find_table
from jdiff.tables.limits import LIMITS, check_size
from jdiff.tables.options import ReadOptions
from jdiff.text import printable, quoted

_UNREAD_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as xlsx or CSV",
    b"\x1f\x8b": "compressed. Unpack it, or pipe it in: zcat FILE | jdiff COMMAND -",
}


def read_cells(path: str | os.PathLike[str], options: ReadOptions) -> Cells:
    """The data rows of a file under their column names. The path "-" is standard input."""
    source = "standard input" if path == "-" else printable(os.fspath(path))
    content = _read_bytes(path, source)
    for signature, what in _UNREAD_FORMATS.items():
        if content.startswith(signature):
            raise InputError(f"{source} is {what}")
    if content.startswith(b"PAR1"):
        cells = _read_parquet(content, source, options)
    elif content.startswith(b"PK\x03\x04"):
        cells = _read_workbook(content, source, options)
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
    if not cells.rows.size or not cells.columns:
        raise InputError(f"{source} has no rows of data.")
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


def _read_parquet(content: bytes, source: str, options: ReadOptions) -> Cells:
    import pandas as pd
    import pyarrow.parquet

    try:
        size = pyarrow.parquet.read_metadata(pa.BufferReader(content))
        rows, width = size.num_rows, size.num_columns
        check_size(source, rows=rows, columns=width, cells=rows * width)
        frame = pd.read_parquet(io.BytesIO(content))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source} is a damaged Parquet file: {printable(error)}") from None
    if any(frame.index.names) or not frame.index.equals(pd.RangeIndex(rows)):
        levels = [name or f"column {level}" for level, name in enumerate(frame.index.names, 1)]
        frame = frame.reset_index(names=levels, allow_duplicates=True)
    cells = Cells(source, [], np.arange(1, rows + 1), options)
    for label, series in frame.items():
        name = " ".join(map(str, label if isinstance(label, tuple) else [label])).strip()
        column = pa.table({name: series})[0]
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
            cells.notes.append(f"skipped the column {quoted(name)}, which holds lists or bytes")
        else:
            cells.names.append(name)
            cells.columns.append(column)
    return cells


def _read_workbook(content: bytes, source: str, options: ReadOptions) -> Cells:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_size(source, bytes=sum(part.file_size for part in archive.infolist()))
        # Openpyxl warns about styles and extensions, which have no bearing on the values.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheet = _choose_sheet(book.worksheets, source, options)
            rows, width = [], 0
            for row in _sheet_rows(sheet, options):
                rows.append(row)
                width = max(width, len(row))
                check_size(source, rows=len(rows), cells=len(rows) * width)
    except InputError:
        raise
    except Exception as error:  # A damaged workbook can fail in any of openpyxl's layers.
        raise InputError(f"{source} is not a readable xlsx file: {printable(error)}") from None
    columns = [pa.chunked_array([column.fill_null("")]) for column in text_columns(rows, width)]
    notes = [f"sheet {quoted(sheet.title)}"] if len(book.worksheets) > 1 else []
    return Cells(source, columns, np.arange(1, len(rows) + 1), options, notes=notes)


def _choose_sheet(sheets: list[Any], source: str, options: ReadOptions) -> Any:
    def holds_data(sheet: Any) -> bool:
        top = itertools.islice(_sheet_rows(sheet, options), 200)
        return (
            sum(any(kind_of(cell) in ("number", "truth") for cell in row[:50]) for row in top) >= 3
        )

    if options.sheet is not None:
        found = [sheet for sheet in sheets if name_key(sheet.title) == name_key(options.sheet)]
    else:
        found = sheets if len(sheets) == 1 else list(filter(holds_data, sheets))
    if len(found) != 1:
        titles = listed([sheet.title for sheet in sheets])
        raise InputError(f"{source} has the sheets {titles}. Choose one with --sheet.")
    return found[0]


def _sheet_rows(sheet: Any, options: ReadOptions) -> Iterator[list[str]]:
    # Some programs record a wrong size for the sheet, which would cut rows off.
    sheet.reset_dimensions()
    for row in sheet.iter_rows(values_only=True):
        yield [_cell_text(cell, options.decimal or ".") for cell in row]


def _cell_text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        # A fourth decimal keeps 1.234 from being taken for a thousand.
        return re.sub(r"(\.\d{3})$", r"\g<1>0", repr(cell)).replace(".", decimal)
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    return "" if cell is None else str(cell)
