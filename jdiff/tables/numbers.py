"""Cells as numbers, with either decimal mark and any thousands marks, and as outcomes."""

import contextlib
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jdiff.errors import quoted
from jdiff.tables.cells import Cells, is_text, mask
from jdiff.tables.kinds import SYMBOLS, TRUTH

_SPACES = " '’\u00a0\u2009\u202f"
_OTHER_MARK = {".": ",", ",": "."}
_EITHER_MARK = r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$"
_NOT_A_NUMBER = (
    "is not a number. Correct it, name it as a missing value with --missing, "
    "or leave the row out with --skip-rows {row}."
)
NOT_FINITE = _NOT_A_NUMBER.replace("a number", "a finite number")


def _pattern(mark: str) -> str:
    group = f"[{_OTHER_MARK[mark]}{_SPACES}]"
    whole = rf"\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}"
    return rf"^[-+]?((({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?|[iI]nf)$"


_PATTERNS = {mark: _pattern(mark) for mark in ".,"}
_COMPILED = {mark: re.compile(pattern, re.ASCII) for mark, pattern in _PATTERNS.items()}


def parse_numbers(
    cells: Cells, column: int, truth: bool = False, finite: bool = True
) -> np.ndarray:
    """A column as float64, NaN where missing. With `truth`, yes and no are 1 and 0."""
    raw = cells.columns[column]
    if is_text(raw):
        text = cells.text(column)
        if truth and any(cell.lower() in TRUTH for cell in cells.sample(column)):
            text = _truth_as_digits(text)
        values = _from_text(cells, column, text)
    elif cells.kind(column) in ("number", "empty"):
        # Arrow rounds decimals correctly only by way of text.
        raw = raw.cast(pa.string()) if pa.types.is_decimal(raw.type) else raw
        values = raw.cast(pa.float64(), safe=False).to_numpy()
    else:
        raise cells.error(0, column, "is not a number.")

    for spelling in cells.options.missing:
        with contextlib.suppress(ValueError):
            code = float(np.float32(spelling) if raw.type == pa.float32() else spelling)
            values = np.where(values == code, np.nan, values)
    if finite:
        cells.refuse(np.isinf(values), column, NOT_FINITE)
    return values


def _truth_as_digits(text: pa.ChunkedArray) -> pa.ChunkedArray:
    word = pc.index_in(pc.utf8_lower(text), pa.array(TRUTH))
    digits = pa.array([f"{value:.0f}" for value in TRUTH.values()], text.type)
    return pc.coalesce(pc.take(digits, word), text)


def _from_text(cells: Cells, column: int, text: pa.ChunkedArray) -> np.ndarray:
    mark = cells.options.decimal or _decimal_mark(cells, column, text)
    if mark == ".":
        # Arrow is slow to fail, so the first cells say whether this is worth a try.
        with contextlib.suppress(pa.ArrowInvalid):
            text[:1000].cast(pa.float64())
            return text.cast(pa.float64()).to_numpy()

    # A currency or percent sign is only a unit if every number has it.
    for symbol in set(SYMBOLS) & set("".join(cells.sample(column))):
        if pc.all(pc.match_substring(text, symbol)).as_py():
            text = pc.replace_substring_regex(text, rf"[{_SPACES}]*[{symbol}][{_SPACES}]*", "")
            cells.notes.append(f"{quoted(cells.names[column])} is in {symbol}")
    text = pc.replace_substring(text, "−", "-")
    bad = mask(pc.invert(pc.match_substring_regex(text, _PATTERNS[mark])))
    if bad.sum() == len(text) - text.null_count > 1 and cells.kind(column) != "number":
        cells.refuse(bad, column, "is not a number, and nor is any other cell of that column.")
    if bad.any() and _COMPILED[_OTHER_MARK[mark]].match(text[int(bad.argmax())].as_py()):
        cells.refuse(
            bad, column, f"does not fit the decimal mark '{mark}'. Correct it, or give --decimal."
        )
    cells.refuse(bad, column, _NOT_A_NUMBER)
    if mark == "," and "decimal commas" not in cells.notes and "," in "".join(cells.sample(column)):
        cells.notes.append("decimal commas")
    text = pc.replace_substring_regex(text, f"[{_OTHER_MARK[mark]}{_SPACES}]", "")
    return pc.replace_substring(text, ",", ".").cast(pa.float64()).to_numpy()


def _vote(sample: list[str]) -> str | None:
    """The mark with which more of these cells are numbers."""
    bare = [cell.strip(SYMBOLS + _SPACES + "-−") for cell in sample]
    point, comma = (sum(map(bool, map(_COMPILED[mark].match, bare))) for mark in ".,")
    return None if point == comma else "." if point > comma else ","


def _decimal_mark(cells: Cells, column: int, text: pa.ChunkedArray) -> str:
    """The mark that the column shows, or else the rest of the file. 1,234 alone shows none."""
    if mark := _vote(cells.sample(column)[::4]):
        return mark
    commas = mask(pc.match_substring(text, ","))
    marked = commas | mask(pc.match_substring(text, "."))
    if not marked.any():
        return "."
    either = mask(pc.match_substring_regex(text, _EITHER_MARK))
    if (marked & ~either).any():
        return _vote(text.filter(marked & ~either)[:100].to_pylist()) or "."

    others = [index for index, other in enumerate(cells.columns[:30]) if is_text(other)]
    marks = {_vote(cells.sample(index)) for index in others} - {None}
    if len(marks) == 1:
        return marks.pop() or "."
    # Semicolons suggest a locale with thousands points; so does 998 beside 1.002.
    hundreds, units = (
        pc.any(pc.match_substring_regex(text, form)).as_py()
        for form in (r"^\D*\d{3}\D*$", r"^\D*\d\d?\.")
    )
    all_marked = marked.sum() == len(text) - text.null_count
    is_plain = not (hundreds and units) if cells.separator == "," else all_marked
    if not commas.any() and is_plain and cells.separator != ";":
        return "."
    # No way of writing decimals gives both 963 and 1,120, with its last zero.
    if not marks and all(
        pc.any(pc.match_substring_regex(text, form)).as_py() for form in (r"^\d{3}$", r"[.,]\d\d0$")
    ):
        mark = "." if commas.any() else ","
        cells.notes.append(
            f"'{_OTHER_MARK[mark]}' marks thousands in {quoted(cells.names[column])}"
        )
        return mark
    raise cells.error(
        int(marked.argmax()),
        column,
        "could have a decimal mark or a thousands mark. "
        "Name the decimal mark with --decimal . or --decimal ,",
    )
