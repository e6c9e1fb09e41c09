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
from jdiff.tables.wide import times_across

_TOP_ROWS = 400
_BLOCK_ROWS = 200_000
_LEFT_COLUMNS = 30
_MOST_FOOTNOTES = 30
_SUMMARY = re.compile(
    r"((grand |sub)?totals?|sum(me)?|gesamt|mean|average|avg|mittelwert|median|min(imum)?"
    r"|max(imum)?|count|range|var(iance)?|s(t|td|tandard)?\.? ?(dev(iation)?|err(or)?)|std)"
    r"\.?( value| of .*| ?\(.*\))?:?",
    re.IGNORECASE,
)
# These are also places, people and answers, so they count only beside one of the above.
_SHORT_SUMMARY = re.compile(r"(n|s\.?d|s\.?e|sem|cv|q[13]|iqr|mode|\d\d?%)\.?:?", re.IGNORECASE)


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
    elif header_row is None and (across := _row_of_times(top, start)) is not None:
        header, start = across, across + 1
    elif start:
        header = _best_header(top[:start], body, positions)
    else:
        header = None
        if header_row is None:
            _refuse_numbered_header(cells, top, body)

    _note_skipped(
        cells, np.delete(positions[:start], [] if header is None else header), "above the data"
    )
    footer = cells.options.footer_rows
    footer = _count_footnotes(cells, positions[start:]) if footer is None else footer
    end = max(len(positions) - footer, start)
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


def _row_of_times(top: list[list[str]], start: int) -> int | None:
    """A header of years or dates: the first full row, and unlike the rows below it."""
    for index, row in enumerate(top[: start + 1]):
        times = times_across(row)
        if times and (kind_of(row[0]) == "text" or not row[0] or index + 2 == len(top)):
            is_widest = all(sum(map(bool, above)) < len(times) for above in top[:index])
            is_unlike = all(
                len(times_across(below)) < len(times) for below in top[index + 1 : index + 3]
            )
            return index if is_widest and is_unlike else None
    return None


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


def _count_footnotes(cells: Cells, positions: np.ndarray) -> int:
    """How many of the last rows are a line of words alone, or a labelled summary of the rest."""
    if len(positions) < 2 or len(cells.columns) == 1:
        return 0
    tail = _text_rows(cells, positions[-_MOST_FOOTNOTES:])
    count, has_summary, has_unknown = 0, False, False
    for index in range(len(tail) - 1, 0, -1):
        row = tail[index]
        is_summary, is_short = (
            _has_label(cells, row, tail[0], words) for words in (_SUMMARY, _SHORT_SUMMARY)
        )
        is_label = kind_of(row[0]) == "text" and not row[0][0].isdigit()
        has_labels = kind_of(tail[0][0]) == "text"
        if not (is_summary or is_short or (is_label and not (has_labels and any(row[1:])))):
            break
        # Numbers under another label count only beside a known one, as in "Min", "Q1", "Max".
        has_summary |= is_summary
        has_unknown |= not is_summary and (has_labels or is_short or any(row[1:]))
        if has_summary or not has_unknown:
            count = len(tail) - index
    if (
        has_unknown
        and not has_summary
        and tail[-1][0]
        and not any(row[0] for row in tail[: index + 1])
    ):
        raise InputError(
            f"{cells.source}, row {cells.rows[positions[index + 1 - len(tail)]]}: only the last "
            f"rows have a label, such as {quoted(tail[-1][0])}. Give --footer-rows "
            f"{len(tail) - index - 1} to leave them out, or --footer-rows 0 if they are data."
        )
    return count


def _has_label(cells: Cells, row: list[str], data: list[str], words: re.Pattern[str]) -> bool:
    """Whether one of the words, found nowhere else, starts the row or stands where data do not."""
    first = next((at for at, cell in enumerate(row) if cell), 0)
    return any(
        words.fullmatch(cell)
        and (at == first or not data[at])
        and mask(pc.equal(cells.columns[at], cell)).sum() <= 1
        for at, cell in enumerate(row)
    )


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
    names[0] = names[0] or ""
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
