"""Times given as a year and a part of it: a quarter, a month, a week or a day."""

import numpy as np
import pandas as pd

from jdiff.tables.dates import NOT_A_TIME, Column
from jdiff.timeaxis import Times

PARTS_A_YEAR = {"Q": 4, "M": 12, "W": 53, "D": 366}


def from_parts(column: Column, years: np.ndarray, parts: np.ndarray, frequency: str) -> Times:
    """Quarters and months as periods; weeks and days of the year as their first date."""
    years, parts = years.astype(np.int64), parts.astype(np.int64)
    column.refuse((parts < 1) | (parts > PARTS_A_YEAR[frequency]))
    if frequency in "QM":
        ordinals = (years - 1970) * PARTS_A_YEAR[frequency] + parts - 1
        return pd.PeriodIndex.from_ordinals(ordinals, freq=frequency)

    def start(year: np.ndarray, weekday: str | None) -> np.ndarray:
        day = (year - 1970).astype("M8[Y]").astype("M8[D]")
        fourth = day + np.timedelta64(3, "D")
        return np.busday_offset(fourth, 0, "backward", weekmask=weekday) if weekday else day

    # Week 1 holds 4 January. ISO's weeks start on Monday and epidemiologists' on Sunday, and
    # the two have a week 53 in different years.
    for weekday in ("Mon", "Sun") if frequency == "W" else (None,):
        days = start(years, weekday) + ((parts - 1) * (7 if weekday else 1)).astype("m8[D]")
        too_late = days >= start(years + 1, weekday)
        if not too_late.any():
            break
    column.refuse(too_late, NOT_A_TIME)
    return pd.DatetimeIndex(days.astype("M8[us]"))
