"""A column as times: numbers, periods, durations or dates."""

import contextlib
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jdiff.errors import InputError, printable, quoted
from jdiff.tables.cells import Cells, is_text, mask
from jdiff.tables.dates import MONTH_NAME, NOT_A_TIME, Column, extract, month_numbers, parse_dates
from jdiff.tables.numbers import parse_numbers
from jdiff.timeaxis import Times, as_times

_YEAR = r"(?P<year>\d{4})"
_PERIODS = [
    ("Q", rf"{_YEAR}[-/ :]?q(?P<part>[1-4])"),
    ("Q", rf"q(?P<part>[1-4])[-/ ]?{_YEAR}"),
    ("M", rf"{_YEAR}(?:[-/ ]|-?m)(?P<part>\d\d?|{MONTH_NAME})"),
    ("M", rf"(?P<part>\d\d?|{MONTH_NAME})[-/., ]+{_YEAR}"),
    ("W", rf"{_YEAR}-?w(?P<part>\d\d?)"),
]
_PACKED_DATES = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_DURATION = r"(\d+ days?,? )?\d+:\d\d(:\d\d(\.\d+)?)?"


def parse_times(cells: Cells, column: int) -> Times:
    """The times in a column that has no missing cell."""
    raw, time_format = cells.columns[column], cells.options.time_format
    if not is_text(raw) and cells.kind(column) == "date" and not pa.types.is_time(raw.type):
        return as_times(raw.to_pandas(date_as_object=False))
    text = cells.text(column)
    if time_format not in (None, "number"):
        return _formatted(cells, column, text, time_format)

    sample = [cell.lower() for cell in cells.sample(column)]

    def mostly(pattern: str) -> bool:
        return 2 * sum(bool(re.fullmatch(pattern, cell)) for cell in sample) > len(sample)

    # 01.2020 is a month, but 1.2020 is a number.
    if time_format == "number" or (cells.kind(column) == "number" and not _dotted_months(sample)):
        numbers = _exact_numbers(cells, column, text)
        return numbers if time_format else _unpacked(cells, column, text, numbers)
    for frequency, pattern in _PERIODS:
        if mostly(pattern):
            return _periods(cells, column, text, frequency, pattern)
    if mostly(_DURATION):
        return _durations(cells, column, text)
    return parse_dates(Column(cells, column, text))


def _dotted_months(sample: list[str]) -> bool:
    return all(re.fullmatch(r"(0[1-9]|1[0-2])\.[12]\d{3}", cell) for cell in sample) and any(
        cell.startswith("0") for cell in sample
    )


def _exact_numbers(cells: Cells, column: int, text: pa.ChunkedArray) -> np.ndarray:
    """Integers stay integers, since nanosecond timestamps do not fit a float."""
    with contextlib.suppress(pa.ArrowInvalid):
        text[:1000].cast(pa.int64())
        return text.cast(pa.int64()).to_numpy()
    numbers = parse_numbers(cells, column)
    cells.refuse(np.isnan(numbers), column, NOT_A_TIME)
    return numbers


def _unpacked(cells: Cells, column: int, text: pa.ChunkedArray, numbers: np.ndarray) -> Times:
    """Dates that are written as numbers, such as 20240131, whose differences are not durations."""
    times: Times = numbers
    if numbers.dtype.kind == "i":
        least, most = str(numbers.min()), str(numbers.max())
        time_format = _PACKED_DATES.get(len(least))
        earliest = "1900" if len(least) == 10 else "1600"  # Unix seconds have ten digits too.
        if time_format and len(most) == len(least) and earliest < least <= most < "2101":
            sample = pd.to_datetime(cells.sample(column), format=time_format, errors="coerce")
            if sample.notna().mean() > 0.9:
                times = _formatted(cells, column, text, time_format)
    elif numbers.min() > 1000 and numbers.max() < 2200 and np.ptp(numbers) > 0.5:
        years = np.floor(numbers)
        parts = np.round((numbers - years) * 100, 6)
        found = set(np.unique(parts)[:13])
        if found == set(range(1, 13)):
            times = _from_parts(years, parts, "M")
        elif found == {10, 20, 30, 40}:
            times = _from_parts(years, parts / 10, "Q")
    if times is not numbers:
        cells.notes.append(
            f"{quoted(text[0])} is read as a date; --time-format number reads it as a number"
        )
    return times


def _formatted(cells: Cells, column: int, text: pa.ChunkedArray, time_format: str) -> Times:
    try:
        times = pd.to_datetime(
            pd.Index(text.to_pandas()), format=time_format, errors="coerce", utc="%z" in time_format
        )
    except (ValueError, re.error) as error:
        raise InputError(f"--time-format {quoted(time_format)}: {printable(error)}") from None
    problem = f"is not a time of the form {quoted(time_format)}. Correct it, or give --time-format."
    cells.refuse(times.isna(), column, problem)
    is_monthly = set(re.findall("%(.)", time_format)) <= set("YymbB") and (times.month > 1).any()
    return times.to_period("M") if is_monthly else times


def _periods(
    cells: Cells, column: int, text: pa.ChunkedArray, frequency: str, pattern: str
) -> Times:
    found = extract(Column(cells, column, text), pattern)
    years, parts = found["year"].cast(pa.int64()).to_numpy(), month_numbers(found["part"])
    if frequency == "M" and np.ptp(years) and (parts == (years + 1) % 100).all():
        return years  # Seasons and fiscal years: 2001/02, 2002/03.
    if frequency == "W":
        weeks = pd.Index(years).astype(str) + "-" + pd.Index(parts).astype(str) + "-1"
        mondays = pd.to_datetime(weeks, format="%G-%V-%u", errors="coerce")
        cells.refuse(mondays.isna(), column, NOT_A_TIME)
        return mondays
    cells.refuse((parts < 1) | (parts > 12), column, NOT_A_TIME)
    return _from_parts(years, parts, frequency)


def _from_parts(years: np.ndarray, parts: np.ndarray, frequency: str) -> Times:
    ordinals = (years - 1970) * {"Q": 4, "M": 12}[frequency] + parts - 1
    return pd.PeriodIndex.from_ordinals(ordinals.astype(np.int64), freq=frequency)


def _durations(cells: Cells, column: int, text: pa.ChunkedArray) -> Times:
    cells.refuse(~mask(pc.match_substring_regex(text, f"^{_DURATION}$")), column, NOT_A_TIME)
    with_seconds = pc.replace_substring_regex(text, r"^(\d+:\d\d)$", r"\1:00")
    times = pd.to_timedelta(pd.Index(with_seconds.to_pandas()), errors="coerce")
    cells.refuse(times.isna(), column, NOT_A_TIME)
    if times.max() < pd.Timedelta(days=1):
        cells.refuse(
            np.r_[False, np.abs(np.diff(times.to_numpy())) > np.timedelta64(12, "h")],
            column,
            "may be on another day than the row above. Add the dates, or give --time-format "
            "(such as %H:%M:%S) if all are on one day.",
        )
    return times
