"""Times and durations as a person would write them."""

import datetime
import math
from typing import Any

import numpy as np

from jdiff.timeaxis.times import as_times

DAYS_A_YEAR = 365.25
# Each unit in days, and how many of it there must be before a duration is told in it.
_SPOKEN_UNITS = [
    ("year", DAYS_A_YEAR, 1),
    ("month", DAYS_A_YEAR / 12, 2),
    ("day", 1, 1),
    ("hour", 1 / 24, 1),
    ("minute", 1 / 1440, 1),
    ("second", 1 / 86400, 0),
]


def describe_duration(length: float, unit: str | None) -> str:
    """A length of elapsed time in words, such as "45 minutes" or "3.1 years"."""
    length, name = float(length), "time unit"
    if not math.isfinite(length):
        return "unknown" if math.isnan(length) else "forever"
    if unit is not None:
        days = length * (DAYS_A_YEAR if unit == "years" else 1)
        name, size = next(
            (name, size) for name, size, least in _SPOKEN_UNITS if abs(days) >= least * size
        )
        length = days / size
    number = f"{length:,.0f}" if 100 <= abs(length) < 1e9 else f"{length:.3g}"
    return f"{number} {name}{'' if number == '1' else 's'}"


def describe_time(time: Any) -> str:
    """One time as a person would write it: no midnight on a date, no ".0" on a whole number."""
    if isinstance(time, np.datetime64):
        time = as_times([time])[0]
    if isinstance(time, datetime.datetime) and time == time and time.time() == datetime.time():
        return time.date().isoformat()
    return f"{time:.15g}" if isinstance(time, float) else str(time)
