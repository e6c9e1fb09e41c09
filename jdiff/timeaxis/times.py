"""Any kind of time as numbers or a pandas index."""

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from jdiff.errors import InputError, quoted

if TYPE_CHECKING:
    import pandas as pd

Times: TypeAlias = "np.ndarray | pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex"


def as_times(times: Any) -> Times:
    """An array of numbers, or a pandas index of dates, periods or durations."""
    if getattr(getattr(times, "dtype", None), "kind", "i") in "iuf":
        numbers = np.asarray(times)
        if numbers.dtype.kind in "iuf":
            return numbers
    if np.ndim(times) != 1:
        raise InputError("Times that are not numbers must be one sequence, shared by all series.")

    import pandas as pd

    index = pd.Index(times)
    if isinstance(index, pd.CategoricalIndex):
        index = pd.Index(np.asarray(index))
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
        return index
    held = index.dropna().inferred_type
    try:
        if held in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
            return np.asarray(pd.to_numeric(index))
        if held in ("period", "timedelta", "timedelta64"):
            return (pd.PeriodIndex if held == "period" else pd.TimedeltaIndex)(index)
        if held in ("date", "datetime", "datetime64", "string"):
            zoned = {pd.Timestamp(time).tzinfo for time in index.dropna()}
            if None not in zoned or len(zoned) == 1:
                return pd.to_datetime(index, format="ISO8601", utc=len(zoned) > 1)
    except (ValueError, TypeError):
        pass
    raise InputError(
        f"The times start with {quoted(index[0])}, but must be all numbers, dates, periods or "
        "durations. Parse text with pandas.to_datetime, and give all dates a time zone or none."
    )


def ticks(times: Times) -> np.ndarray:
    """Numbers that order and space the times exactly: integers for all but floats."""
    return times if isinstance(times, np.ndarray) else times.array.asi8


def since_earliest(numbers: np.ndarray) -> np.ndarray:
    """Integers less their minimum, as uint64, in which no difference overflows."""
    return numbers.astype(np.uint64) - numbers.min().astype(np.uint64)
