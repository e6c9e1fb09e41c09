"""Times as steps on a regular grid, on which a gap is missing time and not a shorter step."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jdiff.errors import InputError, counted
from jdiff.timeaxis.dates import (
    DAY,
    HOUR,
    MONTH,
    SLACK,
    USUAL_SHARE,
    Months,
    calendar_months,
    local_days,
    without_drift,
)
from jdiff.timeaxis.strays import odd_step, off_step, refuse_far_time, refuse_odd_step
from jdiff.timeaxis.times import Times, as_times, since_earliest, ticks
from jdiff.timeaxis.words import describe_duration, describe_time

MAX_STEPS = 10_000_000
# Irregular times lie on some grid too, if it is fine enough. It is then almost empty.
_MOST_STEPS_A_GAP = 100
# How far from its step a rounded time may lie, in steps: months as 2020.08 are 0.04 off.
_ROUNDING = 0.05


class NoGridError(InputError):
    """The times lie on no regular grid of a workable size."""


class LongGridError(NoGridError):
    """The times lie on a grid, but it has too many steps."""


@dataclass(frozen=True, eq=False)
class Grid:
    """Where each time lies on a regular grid that starts at the earliest one.

    Attributes:
        positions: The step of each time, in the order given.
        step: The length of a step in words, such as "1 month".
        times_at: The times of any steps, of the kind that was given.
    """

    positions: np.ndarray
    step: str
    times_at: Callable[[np.ndarray], Times]

    @property
    def size(self) -> int:
        """The number of steps from the first time to the last, both included."""
        return int(self.positions.max()) + 1

    def labels(self) -> Times:
        """The time of every step."""
        return self.times_at(np.arange(self.size))

    def future(self, steps: int) -> Times:
        """The times of the steps that follow the last."""
        return self.times_at(np.arange(self.size, self.size + steps))

    def spread(self, values: ArrayLike, fill: float = np.nan) -> np.ndarray:
        """Put one row for each time on the full grid, with `fill` in the gaps."""
        values = np.asarray(values)
        if values.shape[:1] != self.positions.shape:
            raise InputError(f"{len(self.positions)} times do not match the shape {values.shape}.")
        shared = np.flatnonzero(np.bincount(self.positions) > 1)
        if shared.size:
            time = describe_time(self.times_at(shared[:1])[0])
            raise InputError(f"The time {time} occurs more than once. Give one row for each time.")
        full = np.full((self.size, *values.shape[1:]), fill, np.result_type(values, fill))
        full[self.positions] = values
        return full


def regular_grid(times: Any, max_steps: int = MAX_STEPS, step: str | None = None) -> Grid:
    """The coarsest regular grid that holds the times, which may repeat and come in any order.

    Dates step by calendar years, months or local days where they can, and else by elapsed time.
    A date that just misses its step, as one moved by a holiday does, is put on it. Raises
    `InputError` if the times lie on no grid, on one of more than `max_steps` steps, or if a stray
    date alone decides the step or the span. `step` asks for a stored grid again, by its own step.
    """
    times = as_times(times)
    if times.ndim != 1 or len(times) == 0:
        raise InputError("The times must be one sequence, with at least one time in it.")
    unknown = ~np.isfinite(times) if isinstance(times, np.ndarray) else times.isna()
    if unknown.any():
        raise InputError(
            f"The time at position {unknown.argmax()} is missing. Every row needs one."
        )

    if isinstance(times, np.ndarray):
        grid = _float_grid(times) if times.dtype.kind == "f" else _integer_grid(times)
    elif times.dtype.kind in "mM":
        stored = (grid for grid in _date_grids(times) if grid.step == step) if step else ()
        grid = _keeping(times, _coarsest(stored) or _checked_date_grid(times))
    else:
        grid = _period_grid(times)

    gaps = np.diff(np.sort(grid.positions))
    if gaps.any() and np.median(gaps[gaps > 0]) > _MOST_STEPS_A_GAP:
        raise _no_grid(times)
    if grid.size > max_steps:
        raise LongGridError(
            f"From {describe_time(times.min())} to {describe_time(times.max())} there are "
            f"{grid.size:,} steps of {grid.step}, past the limit of {max_steps:,}. "
            "Look for a mistyped time, or count the outcomes over longer periods."
        )
    return grid


def _no_grid(times: Times) -> NoGridError:
    """Cite the first gap that is no multiple of the usual one."""
    distinct, first = np.unique(ticks(times), return_index=True)
    gaps = np.diff(distinct).astype(float)
    usual = np.sort(gaps)[(len(gaps) - 1) // 2]
    misfit = np.abs(gaps / usual - np.maximum(np.rint(gaps / usual), 1))
    at = np.argmax(misfit >= misfit.max() / 2)
    before, after = (describe_time(times[first[index]]) for index in (at, at + 1))
    return NoGridError(
        f"The times lie on no regular grid: see the step from {before} to {after}. Round them "
        "to a common step, or leave them out (--time none) to take each row as one step."
    )


def _whole_steps(counts: np.ndarray, lone_step: int = 1) -> tuple[np.ndarray, int]:
    """Positions, and the greatest step that reaches every one of these integers."""
    offsets = since_earliest(counts)
    step = int(np.gcd.reduce(offsets)) or lone_step
    return np.minimum(offsets // np.uint64(step), 2**62).astype(np.int64), step


def _integer_grid(times: np.ndarray) -> Grid:
    positions, step = _whole_steps(times)
    return Grid(positions, str(step), lambda at: int(times.min()) + step * at)


def _float_grid(times: np.ndarray) -> Grid:
    noise = 4 * float(np.spacing(np.abs(times).max()))
    times = times.astype(np.float64)
    if np.abs(times).max() < 2**53 and (times == np.rint(times)).all():
        return _integer_grid(times.astype(np.int64))

    distinct, which = np.unique(times, return_inverse=True)
    start, gaps = distinct[0], np.diff(distinct)
    if not gaps.size:
        return Grid(np.zeros(len(times), np.int64), "1", lambda at: start + at)
    # One time computed in two ways can differ in its last digits.
    real_gaps = gaps[gaps > min(noise, 1e-6 * gaps.max())]
    for parts in range(1, 13):
        step = real_gaps.min() / parts
        # Short gaps sharpen the step before it has to count the long ones.
        for longest in (1.5 * parts, 8 * parts, 64 * parts, np.inf):
            short = real_gaps[real_gaps < longest * step]
            step = short.sum() / np.rint(short / step).sum()
        steps = np.concatenate([[0], np.cumsum(np.rint(gaps / step))])
        step = (distinct[-1] - start) / steps[-1]
        # Only the smallest gap earns the allowance for rounding: finer steps would fit anything.
        allowed = 2 * _ROUNDING * step if parts == 1 else noise + 1e-6 * step
        if np.ptp(distinct - start - step * steps) <= allowed and steps[-1] < 2**53:
            break
    else:
        raise _no_grid(times)

    def times_at(at: np.ndarray) -> np.ndarray:
        """The user's own numbers where there are any, so that labels can be looked up."""
        nearest = np.minimum(np.searchsorted(steps, at), len(steps) - 1)
        between = np.round(start + step * at, 9 - int(np.log10(step)))
        return np.where(steps[nearest] == at, distinct[nearest], between)

    return Grid(steps.astype(np.int64)[which], f"{step:.6g}", times_at)


def _period_grid(times: Any) -> Grid:
    positions, step = _whole_steps(ticks(times), times.freq.n)
    start = ticks(times).min()
    names = {"Y": "year", "Q": "quarter", "M": "month", "W": "week", "D": "day", "h": "hour"}
    names |= {"min": "minute", "s": "second"}
    name = names.get(times.freqstr.lstrip("0123456789").split("-")[0], "period")
    return Grid(
        positions,
        counted(step, name),
        lambda at: type(times).from_ordinals(start + step * at, freq=times.freq),
    )


def _coarsest(grids: Iterable[Grid]) -> Any:
    """Of two as coarse, the first. None if there is none."""
    return min(grids, key=lambda grid: grid.size, default=None)


def _checked_date_grid(times: Any) -> Grid:
    """The grid of the times that dates or durations stand for."""
    times = without_drift(times)
    if times.dtype.kind == "M":
        refuse_far_time(times)
        if (monthly := calendar_months(times)) and monthly.late.any():
            raise odd_step(times, monthly.late != 0)
    grid: Grid = _coarsest(_date_grids(times))
    off, usual = off_step(grid.positions)
    meant = grid.positions - off
    is_near = np.abs(off).max() <= SLACK * usual and (off == 0).mean() >= USUAL_SHARE
    if off.any() and is_near and np.unique(meant).size == np.unique(grid.positions).size:
        return _coarsest(_date_grids(grid.times_at(meant)))
    if times.dtype.kind == "M":
        refuse_odd_step(times, grid.positions)
    return grid


def _date_grids(times: Any) -> Iterator[Grid]:
    """The grids that hold these dates or durations, the likelier ones first."""
    steady = _elapsed_grid(times)
    if times.dtype.kind == "m":
        yield steady
        return
    wall_clock = times.tz_localize(None)
    days, hours = local_days(times)

    def stamp(day: np.ndarray) -> Times:
        return _zoned(day + hours[np.abs(hours).argmin()], times)

    if np.ptp(hours):
        yield steady
    if (monthly := calendar_months(times)) and not monthly.late.any():
        yield _month_grid(monthly, stamp)
    if np.ptp(hours) <= HOUR and np.unique(days).size == wall_clock.nunique():
        positions, step = _whole_steps(days.view(np.int64))
        name = counted(step, "day") if step % 7 else counted(step // 7, "week")
        yield Grid(positions, name, lambda at: stamp(days.min() + step * at * DAY))
    yield steady
    if times.tz is not None and wall_clock.nunique() == times.nunique():
        wall = _elapsed_grid(wall_clock)
        # Hourly times across a change of the clocks fit both grids, and elapsed time is right.
        if 1.5 * wall.size < steady.size:
            yield Grid(wall.positions, wall.step, lambda at: _zoned(wall.times_at(at), times))


def _keeping(times: Any, grid: Grid) -> Grid:
    """`grid`, labelled with the user's own times where there are any, which may be an hour off."""
    steps, first = np.unique(grid.positions, return_index=True)

    def times_at(at: np.ndarray) -> Times:
        nearest = np.minimum(np.searchsorted(steps, at), len(steps) - 1)
        return times[first[nearest]].where(steps[nearest] == at, grid.times_at(at))

    return Grid(grid.positions, grid.step, times_at)


def _zoned(local: Any, like: Any) -> Times:
    """Wall-clock times in the zone of `like`."""
    summer = np.ones(len(local), bool)
    return type(like)(local).tz_localize(like.tz, ambiguous=summer, nonexistent="shift_forward")


def _elapsed_grid(times: Any) -> Grid:
    tick = np.timedelta64(1, times.unit)
    ticks_a_day = int(DAY // tick)
    positions, step = _whole_steps(ticks(times), ticks_a_day)
    return Grid(
        positions,
        describe_duration(step / ticks_a_day, "days"),
        lambda at: times[[times.argmin()]].repeat(len(at)) + at * step * tick,
    )


def _month_grid(monthly: Months, stamp: Callable[[np.ndarray], Times]) -> Grid:
    """`stamp` gives days their hour and zone."""
    positions, step = _whole_steps(monthly.months.view(np.int64))
    return Grid(
        positions,
        counted(step, "month") if step % 12 else counted(step // 12, "year"),
        lambda at: stamp(monthly.day_of(monthly.months.min() + step * at * MONTH)),
    )
