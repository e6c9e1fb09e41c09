"""Any kind of time as elapsed time in float64."""

from typing import Any, NamedTuple

import numpy as np

from jdiff.timeaxis.dates import DAY, HOUR, calendar_months, local_days, without_drift
from jdiff.timeaxis.strays import refuse_far_time
from jdiff.timeaxis.times import as_times, since_earliest, ticks

_PERIODS_A_YEAR = {"Y": 1, "Q": 4, "M": 12}
# Two dates are too few to tell a calendar from chance.
_FEWEST_ON_A_CALENDAR = 3


class Elapsed(NamedTuple):
    """Time since the earliest time, and its unit: "days", "years", or None for plain numbers."""

    values: np.ndarray
    unit: str | None


def elapsed(times: Any) -> Elapsed:
    """Time since the earliest time, in the order given. A missing time gives NaN.

    Differences are taken before the cast to float64, so nanosecond timestamps lose nothing.
    Dates and durations are counted in days. Months, quarters and years, as periods or as dates,
    are counted in years of twelve equal months. A date far from all others raises `InputError`.
    """
    times = as_times(times)
    known = np.isfinite(times) if isinstance(times, np.ndarray) else ~times.isna()
    if known.all():
        return _of_known(times)
    values = np.full(times.shape, np.nan)
    values[known], unit = _of_known(times[known])
    return Elapsed(values, unit)


def _of_known(times: Any) -> Elapsed:
    if isinstance(times, np.ndarray):
        return Elapsed(_from_zero(times), None)
    if times.dtype.kind not in "mM":
        code = times.freqstr.lstrip("0123456789").split("-")[0]
        if code in _PERIODS_A_YEAR:
            return Elapsed(_from_zero(ticks(times)) / _PERIODS_A_YEAR[code], "years")
        return _in_days(times.to_timestamp())
    times = without_drift(times)
    if times.dtype.kind == "M" and len(times) >= _FEWEST_ON_A_CALENDAR:
        refuse_far_time(times)
        if monthly := calendar_months(times):
            return Elapsed(_from_zero(monthly.months.view(np.int64) + monthly.late) / 12, "years")
        # Daily dates are whole days apart, even where the clocks change.
        days, hours = local_days(times)
        if np.isin(hours - hours.min(), [0 * HOUR, HOUR]).all() and (
            np.unique(days).size == times.nunique()
        ):
            return Elapsed(_from_zero(days.view(np.int64)), "days")
    return _in_days(times)


def _in_days(times: Any) -> Elapsed:
    return Elapsed(_from_zero(ticks(times)) / (DAY / np.timedelta64(1, times.unit)), "days")


def _from_zero(numbers: np.ndarray) -> np.ndarray:
    if numbers.dtype.kind == "f" or not numbers.size:
        return np.subtract(numbers, numbers.min() if numbers.size else 0, dtype=np.float64)
    return since_earliest(numbers).astype(np.float64)
