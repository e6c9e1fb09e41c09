"""Finds the table among a file's titles, unit rows, empty rows and footnotes."""

import collections
import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jdiff.errors import InputError, quoted
from jdiff.tables.cells import Cells, is_bare, mask
from jdiff.tables.kinds import Kind, is_time_name, kind_of, usual_kind

_TOP_ROWS = 400
_BLOCK_ROWS = 200_000
_LEFT_COLUMNS = 30
_MOST_FOOTNOTES = 30
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)


def find_table(cells: Cells) -> None:
    """Name the columns and leave only the rows of data, with a note on all text that is skipped."""
    filled = _filled_rows(cells)
    if not filled.any():
        raise InputError(f"{cells.source} is empty.")
    positions = np.flatnonzero(filled)
    header_row = cells.options.header_row
    if header_row:
        if header_row not in cells.rows[filled]:
            raise InputError(f"{cells.source}, row {header_row} is empty: check --header-row.")
        _note_skipped(cells, positions[cells.rows[positions] < header_row], "above the header")
        positions = positions[cells.rows[positions] >= header_row]

    top = _text_rows(cells, positions[:_TOP_ROWS])
    kinds = [[kind_of(cell) for cell in row] for row in top]
    body = [usual_kind(column) for column in zip(*kinds[len(kinds) // 2 :], strict=True)]
    start = 0 if header_row == 0 else _first_data_row(top, kinds, body)
    if header_row:
        header, start = 0, max(start, 1)
    elif start:
        header = _best_header(top[:start], body, positions)
    else:
        header = None
        if header_row is None:
            _refuse_numbered_header(cells, top, body)

    _note_skipped(
        cells, np.delete(positions[:start], [] if header is None else header), "above the data"
    )
    end = len(positions) - _count_footnotes(cells, positions[start:], body)
    _note_skipped(cells, positions[end:], "below the data")
    names = _names(cells, positions[:start], header)

    wanted = np.zeros(len(filled), bool)
    wanted[positions[start:end]] = True
    if len(cells.columns) == 1 and end > start:
        # In a lone column, an empty row is an empty cell.
        wanted[positions[start] : positions[end - 1]] = True
    cells.keep(wanted)
    _name_columns(cells, names)


def _filled_rows(cells: Cells) -> np.ndarray:
    filled = np.zeros(len(cells.rows), bool)
    for column in cells.columns:
        if filled.all():
            break
        # Only the first and last rows are likely to need a closer look.
        for start in range(0, len(column), _BLOCK_ROWS):
            block = column.slice(start, _BLOCK_ROWS)
            filled[start : start + _BLOCK_ROWS] |= is_bare(block) or _has_text(block)
    return filled


def _has_text(column: pa.ChunkedArray) -> np.ndarray:
    return mask(pc.not_equal(pc.utf8_trim_whitespace(column), ""))


def _text_rows(cells: Cells, positions: np.ndarray) -> list[list[str]]:
    first, stop = positions[0], positions[-1] + 1
    columns = [
        column[first:stop].take(positions - first).to_pylist()
        for column in cells.columns[:_LEFT_COLUMNS]
    ]
    return [[(cell or "").strip() for cell in row] for row in zip(*columns, strict=True)]


def _first_data_row(top: list[list[str]], kinds: list[list[Kind]], body: list[Kind]) -> int:
    """The first row that is clearly data, or any before it that may be data with a bad cell."""
    data_columns = [index for index, kind in enumerate(body) if kind not in ("empty", "text")]
    if not data_columns:
        return 1
    fits = [any(row[index] == body[index] for index in data_columns) for row in kinds]
    wordless = [all(row[index] != "text" for index in data_columns) for row in kinds]
    least = min(2, len(body) - body.count("empty"))
    clear = (
        index
        for index, row in enumerate(top)
        if fits[index] and wordless[index] and sum(map(bool, row)) >= least
    )
    start = next(clear, fits.index(True))
    while start and (fits[start - 1] or (start > 1 and set(kinds[start - 1]) == {"empty"})):
        start -= 1
    # Columns can be named by numbers, as in "date,1,2", but the first of them seldom is.
    leader = data_columns[0]
    if start == 0 and (kinds[0][leader] == "text" or not top[0][leader]):
        return 1
    return start


def _best_header(above: list[list[str]], body: list[Kind], positions: np.ndarray) -> int:
    """The row that names the most columns; among equals, the first since the last empty row."""

    def score(index: int) -> tuple[float, int]:
        row = above[index]
        words = [(cell, kind) for cell, kind in zip(row, body, strict=True) if cell]
        names = {cell for cell, kind in words if kind != "empty" and kind_of(cell) == "text"}
        strays = sum(kind == "empty" for _, kind in words)
        is_title = len(row) > 1 and not any(row[1:])
        merit = len(names) + 0.5 * any(map(is_time_name, names)) - 0.1 * strays - is_title
        return merit, positions[index] - index

    return max(range(len(above)), key=score)


def _refuse_numbered_header(cells: Cells, top: list[list[str]], body: list[Kind]) -> None:
    """Columns called 0, 1, 2 or 2001, 2002, 2003 could as well be a first row of data."""
    columns = [index for index, kind in enumerate(body) if kind == "number"]
    names = [top[0][index] for index in columns]
    if not names or not (names[0].isdecimal() and len(names[0]) <= 4):
        return
    numbered = names == [str(int(names[0]) + index) for index in range(len(names))]
    unlike_data = names[0] == "0" and any("." in row[columns[0]] for row in top[1:3])
    if numbered and (len(names) >= 3 or unlike_data):
        raise InputError(
            f"{cells.source}: the first row, {quoted(','.join(top[0]))}, could be names or data. "
            "Give --header-row 1 if it names the columns, and --header-row 0 if it is data."
        )


def _count_footnotes(cells: Cells, positions: np.ndarray, body: list[Kind]) -> int:
    """How many of the last rows are a line of words alone, or a row of totals."""
    if len(positions) < 2 or len(cells.columns) == 1:
        return 0
    count = 0
    for row in reversed(_text_rows(cells, positions[1:][-_MOST_FOOTNOTES:])):
        column = next((index for index, cell in enumerate(row) if cell), 0)
        is_words = kind_of(row[0]) == "text" and not row[0][0].isdigit() and body[0] != "text"
        is_total = _TOTAL.fullmatch(row[column]) and (
            mask(pc.equal(cells.columns[column], row[column])).sum() <= 1
        )
        if not (is_total or (is_words and not any(row[1:]))):
            break
        count += 1
    return count


def _note_skipped(cells: Cells, positions: np.ndarray, where: str) -> None:
    if positions.size:
        first, last = cells.rows[positions[[0, -1]]]
        text = next(filter(None, _text_rows(cells, positions[:1])[0]), "")
        rows = f"row {first}" if first == last else f"{len(positions)} of rows {first} to {last}"
        cells.notes.append(f"skipped {rows} {where} ({quoted(text)})")


def _names(cells: Cells, above: np.ndarray, header: int | None) -> list[str | None]:
    """The header's cells: empty for a column without a name, None past the header's end."""

    def row(index: int) -> list[str | None]:
        texts = (column[int(above[index])].as_py() for column in cells.columns)
        return [text and " ".join(unicodedata.normalize("NFC", text).split()) for text in texts]

    if header is None:
        cells.notes.append("no header row")
        first = int(_filled_rows(cells).argmax())
        return ["" if column[first].is_valid else None for column in cells.columns]
    names = row(header)
    names[0] = (names[0] or "").removeprefix("# ")
    if len(above) > 1:
        # Pandas writes columns of two levels as two rows, and the index's name on a third.
        last, other = (
            row(len(above) - 1),
            row(header + 1 if header + 1 < len(above) else header - 1),
        )
        counts = collections.Counter(names)
        names = [
            f"{name} {more}" if name and more and counts[name] > 1 else name
            for name, more in zip(names, other, strict=True)
        ]
        if last[0] and is_time_name(last[0]) and not any(last[1:]):
            names[0] = last[0]
    return names


def _name_columns(cells: Cells, names: list[str | None]) -> None:
    """Name the columns, once it is clear that no cell has slipped into the wrong one."""
    cells.names = [name or f"column {index}" for index, name in enumerate(names, 1)]
    for index, name in enumerate(names):
        column = cells.columns[index]
        if name is None:
            cells.refuse(
                _has_text(column),
                index,
                "is one cell more than the first row has. Put quotes around cells that hold the "
                "separator, or give --sep, --decimal or --header-row.",
            )
        elif cells.separator == " ":
            problem = "ends the row early, and spaces do not show which value is missing. Write NA."
            cells.refuse(mask(column.is_null()), index, problem)
    width = len(names) - names.count(None)
    del cells.columns[width:], cells.names[width:]
