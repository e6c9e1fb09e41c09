"""A column as times: numbers, periods, durations or dates."""

import contextlib
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jdiff.errors import InputError, quoted
from jdiff.tables.cells import Cells, is_text, mask
from jdiff.tables.dates import (
    MONTH_NAME,
    NOT_A_TIME,
    Column,
    extract,
    month_numbers,
    parse_dates,
    parse_with_format,
)
from jdiff.tables.kinds import is_age_name
from jdiff.tables.numbers import parse_numbers
from jdiff.tables.packed import unpacked
from jdiff.tables.periods import from_parts
from jdiff.timeaxis import Times, as_times
from jdiff.timeaxis.dates import without_drift

_YEAR = r"(?P<year>\d{4})"
_PERIODS = [
    ("Q", rf"{_YEAR}[-/ :]?q(?P<part>[1-4])"),
    ("Q", rf"q(?P<part>[1-4])[-/ ]?{_YEAR}"),
    ("M", rf"{_YEAR}(?:[-/ ]|-?m)(?P<part>\d\d?|{MONTH_NAME})"),
    ("M", rf"(?P<part>\d\d?|{MONTH_NAME})[-/., ]+{_YEAR}"),
    ("W", rf"{_YEAR}[-/ ]?w(?P<part>\d\d?)"),
    ("D", rf"{_YEAR}[-/](?P<part>\d{{3}})"),
]
# Codes that `strptime` lacks, or takes only with a weekday.
_PERIOD_CODES = {"%q": "Q", "%V": "W"}
_DURATION = r"(\d+ days?,? )?\d+:\d\d(:\d\d(\.\d+)?)?"


def read_times(cells: Cells, column: int) -> Times:
    """The times in a column that has no missing cell. They run forward: an age gives minus it."""
    direction, name = cells.options.time_runs, cells.names[column]
    is_age = direction == "backward" or is_age_name(name)
    times = _parsed(cells, column, "number" if is_age and cells.kind(column) == "number" else None)
    if not isinstance(times, np.ndarray):
        if direction == "backward":
            raise InputError(
                f"{cells.source}: {quoted(name)} holds dates or times of day, which run forward "
                "whatever the order of the rows. Leave out --time-runs."
            )
        return without_drift(times) if times.dtype.kind in "mM" else times
    if is_age and direction is None:
        raise cells.error(
            0,
            column,
            "may count back from the present. Give --time-runs backward if larger is earlier, as "
            "for fossils, or --time-runs forward if it is later, as for a growing child. "
            "If it is not the time, give --time none.",
        )
    if direction != "backward":
        return times
    cells.notes.append(f"time runs backward, so each time is minus its {quoted(name)}")
    return 0 - times


def _parsed(cells: Cells, index: int, usual_format: str | None) -> Times:
    raw, time_format = cells.columns[index], cells.options.time_format or usual_format
    if not is_text(raw) and cells.kind(index) == "date" and not pa.types.is_time(raw.type):
        return as_times(raw.to_pandas(date_as_object=False))
    column = Column(cells, index, cells.text(index))
    sample = [cell.lower() for cell in cells.sample(index)]
    # A column of whole numbers with a gap in it comes from pandas as 20191101.0.
    if time_format != "number" and all(re.fullmatch(r"\d+\.0+", cell) for cell in sample):
        column = column._replace(text=pc.replace_substring_regex(column.text, r"\.0+$", ""))
    if time_format not in (None, "number"):
        return _formatted(column, time_format)

    def mostly(pattern: str) -> bool:
        return 2 * sum(bool(re.fullmatch(pattern, cell)) for cell in sample) > len(sample)

    # 01.2020 is a month, but 1.2020 is a number.
    if time_format == "number" or (cells.kind(index) == "number" and not _dotted_months(sample)):
        numbers = _exact_numbers(column)
        if time_format or (times := unpacked(column, numbers)) is None:
            return numbers
        first = quoted(column.text[0])
        cells.notes.append(f"{first} is read as a date; --time-format number reads it as a number")
        return times
    for frequency, pattern in _PERIODS:
        if mostly(pattern):
            return _periods(column, frequency, pattern)
    return _durations(column) if mostly(_DURATION) else parse_dates(column)


def _dotted_months(sample: list[str]) -> bool:
    return all(re.fullmatch(r"(0[1-9]|1[0-2])\.[12]\d{3}", cell) for cell in sample) and any(
        cell.startswith("0") for cell in sample
    )


def _exact_numbers(column: Column) -> np.ndarray:
    """Integers stay integers, since nanosecond timestamps do not fit a float."""
    with contextlib.suppress(pa.ArrowInvalid):
        column.text[:1000].cast(pa.int64())
        return column.text.cast(pa.int64()).to_numpy()
    numbers = parse_numbers(column.cells, column.index_in_file)
    column.refuse(np.isnan(numbers))
    is_whole = np.abs(numbers).max() < 2**53 and (numbers == np.rint(numbers)).all()
    return numbers.astype(np.int64) if is_whole else numbers


def _formatted(column: Column, time_format: str) -> Times:
    codes = set(re.findall("%.", time_format))
    for code, frequency in _PERIOD_CODES.items():
        if codes in ({"%Y", code}, {"%G", code}):
            pattern = re.sub("%[yg]", lambda _: _YEAR, re.escape(time_format.lower()))
            return _periods(column, frequency, pattern.replace(code.lower(), r"(?P<part>\d\d?)"))
    return parse_with_format(column, time_format)


def _periods(column: Column, frequency: str, pattern: str) -> Times:
    found = extract(column, pattern)
    years, parts = found["year"].cast(pa.int64()).to_numpy(), month_numbers(found["part"])
    if frequency == "M" and np.ptp(years) and (parts == (years + 1) % 100).all():
        return years  # Seasons and fiscal years: 2001/02, 2002/03.
    name = column.cells.names[column.index_in_file].lower()
    if frequency == "M" and ("week" in name or np.quantile(parts, 0.75) > 13):
        frequency = "W"
    return from_parts(column, years, parts, frequency)


def _durations(column: Column) -> Times:
    column.refuse(~mask(pc.match_substring_regex(column.text, f"^{_DURATION}$")), NOT_A_TIME)
    with_seconds = pc.replace_substring_regex(column.text, r"^(\d+:\d\d)$", r"\1:00")
    times = pd.to_timedelta(pd.Index(with_seconds.to_pandas()), errors="coerce")
    column.refuse(times.isna())
    if times.max() < pd.Timedelta(days=1):
        column.refuse(
            np.r_[False, np.abs(np.diff(times.to_numpy())) > np.timedelta64(12, "h")],
            "may be on another day than the row above. Add the dates, or give --time-format "
            "(such as %H:%M:%S) if all are on one day.",
        )
    return times
