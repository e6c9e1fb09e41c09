"""Times that are written as numbers, such as 20240131, whose differences are not durations."""

import contextlib
import re

import numpy as np
import pandas as pd

from jdiff.errors import InputError
from jdiff.tables.dates import Column, parse_with_format
from jdiff.tables.periods import PARTS_A_YEAR, from_parts
from jdiff.timeaxis import Times, regular_grid, ticks
from jdiff.timeaxis.dates import USUAL_SHARE, calendar_months, local_days

_YEARS = 1600, 2100
_DATES = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_FORMATS = {"Q": "%Y%q", "M": "%Y%m", "W": "%G%V", "D": "%Y%j"}
_NAMES = {"Q": "quarter|qtr|yq", "M": "month|mm|ym", "W": "week|wk|ww", "D": "doy|ddd|julian"}
# What the digits after a year can count, by how many there are.
_FREQUENCIES = {1: "Q", 2: "MW", 3: "D"}
# Forms without a leading year, by their digits. Numbers fit them too easily to be read unasked.
_DOUBTFUL = {
    4: ["%H%M", "%y%m"],
    6: ["%y%m%d", "%d%m%y", "%m%d%y", "%H%M%S"],
    8: ["%d%m%Y", "%m%d%Y"],
}
_EXCEL_DAYS, _EXCEL_ORIGIN = (10_000, 80_000), "1899-12-30"
_UNIX_SECONDS = 1e8, 5e9
_SAMPLE, _FEWEST_GAPS = 2000, 3
# So many different endings that are all under 60, or all under 32, are no chance.
_TELLING_ENDINGS = 20


def unpacked(column: Column, numbers: np.ndarray) -> "Times | None":
    """The dates or periods that the numbers stand for, or None if they are plain numbers."""
    if numbers.dtype.kind == "f":
        return _dotted(column, numbers)
    if (times := _counted_days(numbers)) is not None:
        return times
    if numbers.min() >= 0:
        for read in (_whole_dates, _year_and_part):
            if (times := read(column, numbers)) is not None:
                return times
        _refuse_doubtful(column, numbers)
    return None


def _dotted(column: Column, numbers: np.ndarray) -> "Times | None":
    """Months as 1990.01, weeks as 1990.52, and quarters as 1990.1 to 1990.4."""
    years = np.floor(numbers)
    if not (years.min() >= 1000 and years.max() < 2200 and np.ptp(years)):
        return None
    parts = np.round((numbers - years) * 100, 6)
    found = np.unique(parts)
    if set(found[:5]) == {10, 20, 30, 40}:
        return from_parts(column, years, parts / 10, "Q")
    frequency = {12: "M", 52: "W", 53: "W"}.get(found[-1])
    if frequency and found[0] == 1 and (found == np.rint(found)).all():
        return from_parts(column, years, parts, frequency)
    return None


def _whole_dates(column: Column, numbers: np.ndarray) -> "Times | None":
    """Most of the numbers decide, so that a mistyped one is cited and not taken as it is."""
    sample = numbers[:: len(numbers) // _SAMPLE + 1].astype(str)
    digits = len(sample[len(sample) // 2])
    if digits not in _DATES:
        return None
    years = pd.to_datetime(sample, format=_DATES[digits], errors="coerce").year
    earliest = 1900 if digits == 10 else _YEARS[0]  # Unix seconds have ten digits too.
    fits = (years >= earliest) & (years <= _YEARS[1]) & (np.char.str_len(sample) == digits)
    return parse_with_format(column, _DATES[digits]) if fits.mean() > 0.9 else None


def _year_and_part(column: Column, numbers: np.ndarray) -> "Times | None":
    """19901, 201902 and 2019305. The column's name, or the last part of a year, says what it is."""
    if not 10**4 <= np.median(numbers[:_SAMPLE]) < 10**7:
        return None
    widths = np.log10(np.maximum(numbers, 10**4)).astype(int) - 3
    years, parts = np.divmod(numbers, 10**widths)
    width, is_year = int(widths.max()), (years >= _YEARS[0]) & (years <= _YEARS[1])
    last = np.quantile(parts, 0.99, method="lower" if len(parts) > 20 else "higher")
    possible = [each for each in _FREQUENCIES.get(width, "") if last <= PARTS_A_YEAR[each]]
    if not possible or (is_year & (parts > 0)).mean() < 0.95:
        return None
    name = column.cells.names[column.index_in_file].lower()
    named = [each for each in possible if re.search(_NAMES[each], name)]
    # Within one year these count as evenly as plain numbers do, and so do steps of 10 or 100.
    if not named and ((not np.ptp(years) and "M" not in possible) or not np.ptp(parts)):
        return None
    ends_a_year = [each for each in possible if last >= 0.9 * PARTS_A_YEAR[each]]
    found = named or ends_a_year
    if len(found) != 1:
        _refuse_doubtful(column, numbers)
        raise _doubt(column, [_FORMATS[each] for each in possible])
    return from_parts(column, years, parts, found[0])


def _refuse_doubtful(column: Column, numbers: np.ndarray) -> None:
    """Ask if the numbers jump just where a clock or a calendar would carry, as 959 to 1000."""
    sample, cells = np.unique(numbers[:_SAMPLE]), column.cells.sample(column.index_in_file)
    digits = len(str(sample[-1]))
    digits += digits % 2
    is_padded = any(len(cell) == digits and cell[0] == "0" for cell in cells)
    is_years = "year" in column.cells.names[column.index_in_file].lower() and digits == 4
    if digits not in _DOUBTFUL or len(sample) < 3 or not np.ptp(sample // 100) or is_years:
        return
    text, evenness = np.char.zfill(sample.astype(str), digits), _evenness(sample)
    has_endings = len(np.unique(sample % 100)) >= _TELLING_ENDINGS and evenness < len(sample) - 1
    forms = []
    for form in _DOUBTFUL[digits]:
        times = pd.to_datetime(text, format=form, errors="coerce")
        # Pandas lets a minute have 61 seconds, and any two digits are a year.
        fits = not times.hasnans and (times.strftime(form) == text).all()
        times = times.to_period("M") if form == "%y%m" else times
        is_telling = is_padded or (has_endings and not form.endswith("y"))
        if fits and (is_telling or _evenness(np.sort(ticks(times))) > evenness):
            forms.append(form)
    if forms:
        raise _doubt(column, forms)


def _evenness(ordered: np.ndarray) -> int:
    """How many gaps have the commonest length."""
    return int(np.unique(np.diff(ordered), return_counts=True)[1].max())


def _doubt(column: Column, forms: list[str]) -> InputError:
    flags = ", ".join(f"--time-format {form}" for form in forms)
    problem = f"could be a packed time or a plain number. Give {flags} or --time-format number."
    return column.cells.error(0, column.index_in_file, problem)


def _counted_days(numbers: np.ndarray) -> "Times | None":
    """Excel's serial months, and Unix times of local days or months, which look uneven."""
    gaps = np.diff(np.unique(numbers[:_SAMPLE]))
    if len(gaps) < _FEWEST_GAPS or not (gaps % gaps.min()).any():
        return None
    size = np.abs(numbers).max()
    if _EXCEL_DAYS[0] < size < _EXCEL_DAYS[1]:
        dates = pd.to_datetime(numbers, unit="D", origin=_EXCEL_ORIGIN)
        monthly = calendar_months(dates)
        exact = monthly and (monthly.day_of(monthly.months) == local_days(dates)[0]).mean()
        return dates if exact and exact >= USUAL_SHARE else None
    for second in (1, 10**3, 10**6, 10**9):
        is_daily = np.median(gaps) >= 23 * 3600 * second
        if _UNIX_SECONDS[0] < size / second < _UNIX_SECONDS[1] and is_daily:
            dates = pd.to_datetime(numbers // second, unit="s", utc=True)
            with contextlib.suppress(InputError):
                return dates if re.search("day|week|month|year", regular_grid(dates).step) else None
    return None
