"""A sheet of an xlsx workbook as cells."""

import datetime
import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from jdiff.errors import InputError, printable, quoted, quoted_list
from jdiff.tables.cells import UNCOMPUTED, Cells, text_columns
from jdiff.tables.kinds import kind_of, name_key
from jdiff.tables.limits import check_size
from jdiff.tables.options import ReadOptions

_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")


def read_workbook(content: bytes, source: str, options: ReadOptions) -> Cells:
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
            # In its streaming mode, openpyxl tells of neither merged cells nor formulas.
            with sheet._get_source() as part:
                xml = part.read()
            uncomputed = []
            if _FORMULA.search(xml):
                written = openpyxl.load_workbook(io.BytesIO(content), read_only=True)[sheet.title]
                uncomputed = _uncomputed(sheet, written)
            for row_index, column_index in uncomputed:
                rows[row_index][column_index] = UNCOMPUTED
            for cells in _MERGED.findall(xml):
                _fill_merged(rows, width, *openpyxl.utils.range_boundaries(cells.decode()))
    except InputError:
        raise
    except Exception as error:  # A damaged workbook can fail in any of openpyxl's layers.
        raise InputError(f"{source} is not a readable xlsx file: {printable(error)}") from None
    columns = [pa.chunked_array([column.fill_null("")]) for column in text_columns(rows, width)]
    notes = [f"sheet {quoted(sheet.title)}"] if len(book.worksheets) > 1 else []
    return Cells(
        source,
        columns,
        np.arange(1, len(rows) + 1),
        options,
        notes=notes,
        has_formulas=bool(uncomputed),
    )


def _uncomputed(stored: Any, written: Any) -> list[tuple[int, int]]:
    """Where formulas lack a value. Libraries that write workbooks store none, or 0 for all."""
    written.reset_dimensions()
    values = {
        (cell.row - 1, cell.column - 1): "" if value.data_type == "str" else value.value
        for values, cells in zip(stored.iter_rows(), written.iter_rows(), strict=True)
        for value, cell in zip(values, cells, strict=True)
        if cell.data_type == "f"
    }
    all_zero = all(value == 0 and value is not False for value in values.values())
    return [place for place, value in values.items() if value is None or all_zero]


def _fill_merged(
    rows: list[list[str]], width: int, left: int, top: int, right: int, bottom: int
) -> None:
    """A merged cell holds for each of its rows, and a name above several columns for each."""
    first = rows[top - 1] if top <= len(rows) else []
    text = "".join(first[left - 1 : left])
    is_alone = sum(map(bool, first)) == 1
    right = min(right, width) if kind_of(text) == "text" and not is_alone else left
    for row in rows[top - 1 : bottom] if text else []:
        row.extend([""] * (right - len(row)))
        row[left - 1 : right] = [text] * (right - left + 1)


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
        titles = quoted_list([sheet.title for sheet in sheets])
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
