"""Calendar dates in ISO, US, European and spelled-out forms. The day's place is never guessed."""

import contextlib
import datetime
import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jdiff.errors import InputError, printable, quoted
from jdiff.tables.cells import Cells, mask
from jdiff.tables.kinds import MONTHS
from jdiff.timeaxis import Times

MONTH_NAME = f"(?:{'|'.join(MONTHS)})[a-z]*"
NOT_A_TIME = (
    "is not a time like the others. Correct it, give its form with --time-format, "
    "choose another column with --time, or leave the row out with --skip-rows {row}."
)
_PART = rf"\d{{1,4}}|{MONTH_NAME}"
_DATE = (
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<first>{_PART})(?:st|nd|rd|th)?[-/., ]+"
    rf"(?P<second>{_PART})(?:st|nd|rd|th)?[-/., ]+(?P<third>\d{{1,4}})\.?(?:[t, ]+(?P<clock>.*))?"
)
_CLOCK = re.compile(
    r"(?:([01]?\d|2[0-4]):([0-5]\d)(?::([0-5]\d(?:[.,]\d{1,6})?)0*)?)?\s*([ap]m)?"
    r"\s*(z|utc|gmt)?\s*(?:([-+])([01]\d):?([0-5]\d)?)?"
)
_ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


class Column(NamedTuple):
    """A column's text, and where it is from."""

    cells: Cells
    index_in_file: int
    text: pa.ChunkedArray

    def refuse(self, bad: np.ndarray, problem: str = NOT_A_TIME) -> None:
        self.cells.refuse(bad, self.index_in_file, problem)


def extract(column: Column, pattern: str) -> dict[str, pa.ChunkedArray]:
    """The named groups of a pattern that every cell must match, in lower case."""
    found = pc.extract_regex(pc.utf8_lower(column.text), f"^{pattern}$")
    column.refuse(mask(found.is_null()))
    return {field.name: pc.struct_field(found, field.name) for field in found.type}


def _distinct(text: pa.ChunkedArray) -> tuple[list[str], np.ndarray]:
    """The different texts, and which of them each cell holds."""
    distinct = pc.unique(text)
    return distinct.to_pylist(), pc.index_in(text, distinct).to_numpy()


def month_numbers(text: pa.ChunkedArray) -> np.ndarray:
    """Digits as their number, and a month's name as the month's."""
    words, which = _distinct(text)
    numbers = [int(word) if word.isdigit() else MONTHS.index(word[:3]) + 1 for word in words]
    return np.array(numbers)[which]


def parse_dates(column: Column) -> pd.DatetimeIndex:
    """Dates, with or without a time of day and an offset from UTC."""
    for zone in (None, "UTC"):
        for unit in ("us", "ns"):
            with contextlib.suppress(pa.ArrowInvalid):
                column.text[:1000].cast(pa.timestamp(unit, zone))
                times = pd.DatetimeIndex(column.text.cast(pa.timestamp(unit, zone)).to_pandas())
                if zone is None:
                    return times
                ends = pc.unique(pc.utf8_slice_codeunits(column.text, -6)).to_pylist()
                zones = {re.sub(r".*(?=[-+z])", "", end.lower()) for end in ends}
                return _in_one_zone(
                    column, times, np.array([_read_clock(zone)[1] for zone in zones])
                )

    parts = extract(column, _DATE)
    days = _days(column, [parts["first"], parts["second"], parts["third"]])
    clocks, which = _distinct(parts["clock"])
    seconds, offsets = np.array([_read_clock(clock) for clock in clocks])[which].T
    column.refuse(np.isnan(seconds))
    zoned = ~np.isnan(offsets)
    if zoned.any():
        column.refuse(~zoned, "has no UTC offset, but other times have. Give all one, or none.")
        seconds = seconds - offsets
    times = pd.DatetimeIndex(days + np.rint(seconds * 1e6).astype("m8[us]"))
    return _in_one_zone(column, times.tz_localize("UTC"), offsets) if zoned.any() else times


def parse_with_format(column: Column, form: str) -> Times:
    """Dates in a form of `strptime`, or months if that is all it gives."""
    text, codes = column.text, set(re.findall("%(.)", form))
    if re.fullmatch("%[ymdH](%[YymdHMS])+", form):
        # A number has lost its first zeros: 105 is 01:05, and not 10:05.
        text = pc.utf8_lpad(text, len(form.replace("%Y", "YYYY")), "0")
    stamps, full = pd.Index(text.to_pandas()), form
    if codes & set("UW") and not codes & set("aAuw"):
        stamps, full = stamps + " 1", form + " %w"
    try:
        times = pd.to_datetime(stamps, format=full, errors="coerce", utc="z" in codes)
    except (ValueError, re.error) as error:
        raise InputError(f"--time-format {quoted(form)}: {printable(error)}") from None
    problem = f"is not a time of the form {quoted(form)}. Correct it, or give --time-format."
    column.refuse(times.isna(), problem)
    return times.to_period("M") if codes <= set("YymbB") and (times.month > 1).any() else times


def _in_one_zone(column: Column, times: pd.DatetimeIndex, offsets: np.ndarray) -> pd.DatetimeIndex:
    """At the largest of the offsets, a local midnight keeps its date in summer and in winter."""
    zone = datetime.timezone(datetime.timedelta(seconds=int(offsets.max())))
    if np.ptp(offsets):
        column.cells.notes.append(f"the offsets differ, so all times are given in {zone}")
    return times.tz_convert(zone)


def _read_clock(text: str) -> tuple[float, float]:
    """Seconds since midnight (NaN if this is no time of day), and the offset (NaN if none)."""
    found = _CLOCK.fullmatch(text)
    if not found:
        return np.nan, np.nan
    hour, minute, second, half, utc, sign, zone_hour, zone_minute = found.groups("")
    hours = int(hour or 0) % 12 + 12 * (half == "pm") if half else int(hour or 0)
    seconds = 3600 * hours + 60 * int(minute or 0) + float(second.replace(",", ".") or 0)
    if sign:
        return seconds, int(sign + "1") * (3600 * int(zone_hour) + 60 * int(zone_minute or 0))
    return seconds, 0 if utc else np.nan


def _days(column: Column, parts: list[pa.ChunkedArray]) -> np.ndarray:
    """Read three parts in the one order in which all of them are dates."""
    numbers = np.array([month_numbers(part) for part in parts])
    is_name = np.array([mask(pc.utf8_is_alpha(part)) for part in parts])
    is_year = np.array([np.asarray(pc.utf8_length(part)) > 2 for part in parts]) & ~is_name

    def read(order: str) -> np.ndarray:
        # A year of four digits or a month's name settles a row's order by itself.
        year_first = is_year[0] | ((order == "ymd") & ~is_year[2] & ~is_name[0])
        month_first = ~year_first & (is_name[0] | ((order == "mdy") & ~is_name[1]))
        year = np.where(year_first, numbers[0], numbers[2])
        month = np.where(month_first, numbers[0], numbers[1])
        day = np.where(year_first, numbers[2], np.where(month_first, numbers[1], numbers[0]))
        months = ((_with_century(year) - 1970) * 12 + month - 1).astype("M8[M]")
        days = months.astype("M8[D]") + (day - 1).astype("m8[D]")
        real = (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
        return np.where(real, days, np.datetime64("NaT", "D"))

    asked = column.cells.options.date_order
    readings = {order: read(order) for order in ([asked] if asked else ["dmy", "mdy"])}
    if not asked and re.match(r"\d\d\D\d\d?\D\d\d?\b", column.text[0].as_py()):
        # Any 31/01/24 could be in 2031, so a year is taken to lead only if that shortens the span.
        days = read("ymd")
        whole = [other for other in readings.values() if not np.isnat(other).any()]
        if not np.isnat(days).any() and all(np.ptp(days) < np.ptp(other) for other in whole):
            readings = {"ymd": days} | readings
    orders = list(readings)
    failures = {order: np.isnat(days).sum() for order, days in readings.items()}
    best, *rivals = [order for order in orders if failures[order] == min(failures.values())]
    problem = f"is not a date with the {_ORDER_NAMES[best]}. Correct it, or give --date-order."
    column.refuse(np.isnat(readings[best]), problem)
    for rival in rivals:
        differs = readings[rival] != readings[best]
        if differs.any():
            at = int(differs.argmax())
            raise column.cells.error(
                at,
                column.index_in_file,
                f"could be {readings[best][at]} or {readings[rival][at]}, and no row settles it. "
                f"Give {' or '.join(f'--date-order {order}' for order in [best, *rivals])}.",
            )
    if not rivals and not (is_year[0] | is_name.any(axis=0)).all():
        column.cells.notes.append(f"dates have the {_ORDER_NAMES[best]}")
    return readings[best]


def _with_century(years: np.ndarray) -> np.ndarray:
    """Two-digit years as the shortest run that holds them all, so that 59 comes before 09."""
    short = np.unique(years[years < 100])
    if not short.size:
        return years
    last = short[np.diff(short, append=short[0] + 100).argmax()]
    end = last + (2000 if last < 50 else 1900)
    return np.where(years < 100, end - (last - years) % 100, years)
