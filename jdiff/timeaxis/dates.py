"""The local days and calendar months that dates stand for."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jdiff.timeaxis.times import ticks

DAY, MONTH, HOUR = np.timedelta64(1, "D"), np.timedelta64(1, "M"), np.timedelta64(1, "h")
DAYS_A_MONTH = 365.25 / 12
# How far from its step a date may lie, in steps: a day in a week, or a long weekend in a month.
SLACK = 0.15
# Fewer times than this show no pattern for one of them to depart from.
FEWEST_IN_A_PATTERN = 8
# The share of the times that must follow a pattern before the rest count as departures.
USUAL_SHARE = 0.75
# Excel holds times as fractions of a day, so those filled down a column drift by milliseconds.
_MOST_DRIFT = np.timedelta64(50, "ms")
_GLANCE = 100


class Months(NamedTuple):
    """Dates that come at most once a month.

    Attributes:
        months: The month that each date stands for.
        late: By how many months a date misses it: 0 unless it is too far off, or a second one.
        day_of: The usual date of any months.
    """

    months: np.ndarray
    late: np.ndarray
    day_of: Callable[[np.ndarray], np.ndarray]


def without_drift(times: Any) -> Any:
    """Dates or durations at whole seconds, if they lie seconds apart and miss those by a hair."""
    tick = np.timedelta64(1, times.unit)
    second, most = np.timedelta64(1, "s") // tick, _MOST_DRIFT // tick
    for part in (times[:_GLANCE], times):
        drift = (ticks(part) + second // 2) % second - second // 2
        if part.hasnans or np.abs(drift).max(initial=0) > most:
            return times
    if not drift.any():
        return times
    gaps = np.diff(np.unique(ticks(times)))
    return times - drift * tick if gaps.size and np.median(gaps) > 100 * most else times


def local_days(times: Any) -> tuple[np.ndarray, np.ndarray]:
    """The day on the local calendar, and the time since its midnight."""
    local = times.tz_localize(None).to_numpy()
    days = local.astype("M8[D]")
    # Daily stamps from another zone move by an hour in summer, perhaps across midnight.
    if np.ptp(local - days) > HOUR:
        days = (local + HOUR).astype("M8[D]")
    return days, local - days


def calendar_months(times: Any) -> Months | None:
    """The months of dates that keep to one day of the month, or nearly; else None."""
    glance = np.diff(np.unique(ticks(times[:_GLANCE]))) * np.timedelta64(1, times.unit)
    if not glance.size or np.median(glance) < 20 * DAY:
        return None
    days, which = np.unique(local_days(times)[0], return_inverse=True)
    if len(days) < np.unique(ticks(times)).size:
        return None
    own, rules = days.astype("M8[M]"), _rules(days)
    if exact := next((rule for rule in rules if (rule(own) == days).all()), None):
        return Months(own[which], np.zeros(len(which)), exact)
    months, late, day_of = min(
        (_nearest(days, rule) for rule in rules), key=lambda fit: np.abs(fit.late).sum()
    )
    _, month, count = np.unique(months, return_inverse=True, return_counts=True)
    fits = (np.abs(late) <= SLACK) & ((count[month] == 1) | (late == 0))
    all_near = fits.all() and len(days) >= FEWEST_IN_A_PATTERN
    is_even = not np.ptp(np.diff(days))  # Every 30 days, or every four weeks.
    if is_even or not (all_near or (late == 0).mean() >= USUAL_SHARE):
        return None
    late = np.where(fits, 0, late)
    return Months(months[which], late[which], day_of)


def _rules(days: np.ndarray) -> list[Callable[[np.ndarray], np.ndarray]]:
    """The last day, a fixed day, and the last and the first working day."""
    into_month = np.sort(days - days.astype("M8[M]"))

    def last_day(month: np.ndarray) -> np.ndarray:
        return (month + MONTH).astype("M8[D]") - DAY

    return [
        last_day,
        lambda month: np.minimum(month + into_month[-1], last_day(month)),
        lambda month: np.minimum(month + into_month[len(days) // 2], last_day(month)),
        lambda month: np.busday_offset(last_day(month), 0, roll="backward"),
        lambda month: np.busday_offset(month.astype("M8[D]"), 0, roll="forward"),
    ]


def _nearest(days: np.ndarray, day_of: Callable[[np.ndarray], np.ndarray]) -> Months:
    around = days.astype("M8[M]") + np.array([[0], [-1], [1]]) * MONTH
    late = (days - day_of(around)) / DAY / DAYS_A_MONTH
    best = np.abs(late).argmin(axis=0), np.arange(len(days))
    return Months(around[best], late[best], day_of)
