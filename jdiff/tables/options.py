"""The settings that resolve what a file leaves open. Importing this needs no pandas."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from jdiff.errors import InputError, quoted

DateOrder = Literal["dmy", "mdy", "ymd"]
Duplicates = Literal["first", "last", "mean", "sum", "keep"]
Direction = Literal["forward", "backward"]
Layout = Literal["long", "wide"]
Unlabelled = Literal["skip", "above"]
OutcomeUnit = Literal["count", "percent", "proportion"]
_RANGE = r" *(\d{1,9})(?:-(\d{1,9}))? *"


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. What is left as None is taken from the file, where that is certain.

    Attributes:
        sep: The character between cells, or "tab" or "space".
        decimal: The decimal mark, "." or ",".
        encoding: The encoding of a text file.
        sheet: The name of a workbook's sheet.
        header_row: The row of column names, counted from 1; 0 if there is none.
        skip_rows: Rows to leave out, by the file's own numbers, such as "2-4,158".
        date_order: The order of day, month and year in dates such as 01/02/2024.
        time_format: A `strptime` format for the time column, or "number".
        missing: Further spellings of a missing value. "none" says that no number is a code for one.
        duplicates: What becomes of several rows at one time. Only outcomes can be kept.
        time_runs: "backward" if a larger number is an earlier time, as with the age of a fossil.
        trust_times: Take a time as it is, even if it is far from the others or out of step.
        footer_rows: How many of the last rows are not data.
        layout: "wide" if the times run across the columns, and "long" if they run down.
        unlabelled: Whether a row that names no series is skipped, or goes with the row above.
        failure: Labels of outcomes that look missing but mean 0; "blank" is an empty cell.
        outcome_unit: Whether the outcomes are counts, or shares of the trials.
    """

    sep: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    header_row: int | None = None
    skip_rows: str | None = None
    date_order: DateOrder | None = None
    time_format: str | None = None
    missing: Sequence[str] = ()
    duplicates: Duplicates | None = None
    time_runs: Direction | None = None
    trust_times: bool = False
    footer_rows: int | None = None
    layout: Layout | None = None
    unlabelled: Unlabelled | None = None
    failure: Sequence[str] = ()
    outcome_unit: OutcomeUnit | None = None

    def __post_init__(self) -> None:
        for flag, value, choices in [
            ("--decimal", self.decimal, (".", ",")),
            ("--date-order", self.date_order, get_args(DateOrder)),
            ("--duplicates", self.duplicates, get_args(Duplicates)),
            ("--time-runs", self.time_runs, get_args(Direction)),
            ("--layout", self.layout, get_args(Layout)),
            ("--unlabelled", self.unlabelled, get_args(Unlabelled)),
            ("--outcome-unit", self.outcome_unit, get_args(OutcomeUnit)),
        ]:
            if value is not None and value not in choices:
                allowed = ", ".join(map(quoted, choices))
                raise InputError(f"{flag} is {quoted(value)}, but must be one of {allowed}.")
        mark = self.separator
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise InputError(f"--sep is {quoted(mark)}, but must be one character, tab or space.")
        if self.header_row is not None and self.header_row < 0:
            raise InputError("--header-row counts from 1, and 0 means that there is no header.")
        if self.footer_rows is not None and self.footer_rows < 0:
            raise InputError("--footer-rows is a number of rows, and cannot be negative.")
        if self.skip_rows and not re.fullmatch(rf"{_RANGE}(,{_RANGE})*", self.skip_rows):
            raise InputError(f"--skip-rows is {quoted(self.skip_rows)}, but must be like 2-4,158.")
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            raise InputError(
                f"--encoding {quoted(self.encoding)} is unknown. Try cp1252, latin-1 or utf-16."
            ) from None
        for name in ("missing", "failure"):
            given = getattr(self, name)
            words = [given] if isinstance(given, str | int | float) else given
            object.__setattr__(self, name, tuple(map(str, words)))

    @property
    def separator(self) -> str | None:
        """`sep` as a character."""
        return {"tab": "\t", r"\t": "\t", "space": " "}.get(self.sep or "", self.sep)

    @property
    def skipped_ranges(self) -> list[list[int]]:
        """`skip_rows` as pairs of a first and a last row."""
        ranges = re.findall(_RANGE, self.skip_rows or "")
        return [sorted([int(first), int(last or first)]) for first, last in ranges]
