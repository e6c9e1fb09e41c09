"""Where a series' rows fall in time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jdiff.binary.components.steps import Clock
from jdiff.timeaxis import Grid, Times, as_times, describe_duration, elapsed, regular_grid
from jdiff.timeaxis.grid import LongGridError, NoGridError

MAX_STEPS = 1_000_000
# Dates on no grid are counted in the first of these, in seconds, that is at most two usual gaps.
_DATE_STEPS = (86400, 3600, 60, 1)


@dataclass(frozen=True, eq=False)
class Timeline:
    """The model's rows, in the order of time.

    Times on a regular grid get a row for every step, so that the system's matrices are constant.
    Any others get only their own rows, and a clock.

    Attributes:
        row_at: Which of the user's rows each is, and -1 in a gap.
        labels: The time of each.
        step: The length of a step in words.
        future: The labels of a number of rows after the last.
        clock: When the rows fall, if they are not one step apart.
        stride: The steps from each future row to the next.
    """

    row_at: np.ndarray
    labels: Times
    step: str
    future: Callable[[int], Times]
    clock: Clock | None = None
    stride: float = 1.0

    @property
    def span(self) -> float:
        """The steps from the first row to the first future one."""
        return len(self.row_at) if self.clock is None else self.elapsed[-1] + self.stride

    @property
    def places(self) -> np.ndarray:
        """Where each of the user's rows is among the model's, which gaps come between."""
        return np.argsort(self.row_at, kind="stable")[np.sum(self.row_at < 0) :]

    def clock_for(self, rows: int) -> Clock | None:
        """The clock of these rows and of future ones, `rows` in all."""
        if self.clock is None:
            return None
        ahead = self.elapsed[-1] + self.stride * np.arange(1, rows - len(self.row_at) + 1)
        return Clock(np.append(self.elapsed, ahead), self.clock.whole)

    @property
    def elapsed(self) -> np.ndarray:
        """The steps from the first row to each."""
        return np.arange(len(self.row_at)) if self.clock is None else np.asarray(self.clock.elapsed)


def numbered(rows: int) -> Timeline:
    """Rows that come with no times."""
    numbers = np.arange(rows)
    return Timeline(numbers, numbers, "1", lambda steps: rows + np.arange(steps))


def timeline_of(times: Any, step: str | None = None) -> Timeline:
    """Any times, in any order. `step` asks for a stored grid again."""
    try:
        grid = regular_grid(times, MAX_STEPS, step)
    except LongGridError:
        # Bursts of fine times need no grid, but one gap that long is likely a slip.
        distinct = np.unique(elapsed(times).values)
        if np.diff(distinct).max() > distinct[-1] / 2:
            raise
        return _irregular(as_times(times))
    except NoGridError:
        return _irregular(as_times(times))
    if np.bincount(grid.positions).max() > 1:
        return _shared(grid)
    row_at = grid.spread(np.arange(len(grid.positions)), fill=-1)
    return Timeline(row_at, grid.labels(), grid.step, grid.future)


def _shared(grid: Grid) -> Timeline:
    order = np.argsort(grid.positions, kind="stable")
    positions = grid.positions[order]
    clock = Clock(positions.astype(float), whole=True)
    return Timeline(order, grid.times_at(positions), grid.step, grid.future, clock)


def _irregular(times: Any) -> Timeline:
    values, unit = elapsed(times)
    order = np.argsort(values, kind="stable")
    values, labels = values[order], times[order]
    gap = float(np.median(np.diff(np.unique(values))))
    if unit is None:
        stride = float(f"{gap:.2g}")
        step, future_gap = "1", stride
    else:
        days_a_unit = 365.25 if unit == "years" else 1
        seconds = next((s for s in _DATE_STEPS if s <= 2 * gap * days_a_unit * 86400), 1)
        per_unit = days_a_unit * 86400 / seconds
        values, stride = values * per_unit, max(round(gap * per_unit), 1)
        step, future_gap = describe_duration(seconds / 86400, "days"), np.timedelta64(seconds, "s")  # type: ignore[assignment]
        future_gap *= stride

    def future(steps: int) -> Times:
        return labels[[-1]].repeat(steps) + future_gap * np.arange(1, steps + 1)

    return Timeline(order, labels, step, future, Clock(values, whole=False), stride)
