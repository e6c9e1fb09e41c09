"""Single times that would change the span or the step of a whole series, and may be mistyped."""

import contextlib

import numpy as np

from jdiff.errors import InputError
from jdiff.timeaxis.dates import FEWEST_IN_A_PATTERN
from jdiff.timeaxis.times import Times, since_earliest, ticks
from jdiff.timeaxis.words import describe_time

_MOST_FAR_TIMES = 3
# How many times longer than any gap among the rest a suspect's gap is. Times that grow tenfold
# stay below the first; the second is for a row that also breaks the order of the rows.
_FAR, _FAR_AND_OUT_OF_ORDER = 20, 4
# A shorter gap between dates is a night or a holiday, and no mistyped month or year.
_SHORTEST_SLIP = np.timedelta64(28, "D")
# Each stray spoils the gaps on both its sides. More than these are a pattern of their own.
_MOST_ODD_GAPS, _MOST_ODD_SHARE = 4, 0.05


class StrayTimeError(InputError):
    """A time that may be mistyped. A file's reader cites `problem` at the row of `position`."""

    position: int
    problem: str

    @classmethod
    def at(cls, times: Times, position: int, problem: str) -> "StrayTimeError":
        error = cls(
            f"The time at position {position}, {describe_time(times[position])}, {problem}. "
            "Correct it or, if it is right, give the times as periods, as with .to_period('D')."
        )
        error.position, error.problem = position, problem
        return error


def refuse_far_time(times: Times) -> None:
    """Refuse a time that lies far from its place, as one with a mistyped year does."""
    numbers = ticks(times)
    if len(numbers) < FEWEST_IN_A_PATTERN:
        return
    numbers = numbers if numbers.dtype.kind == "f" else since_earliest(numbers)
    if (numbers[1:] > numbers[:-1]).all():
        _refuse_isolated(times, numbers, numbers)
    else:
        _refuse_isolated(times, numbers, np.unique(numbers))
        _refuse_other_year(times)


def _refuse_isolated(times: Times, numbers: np.ndarray, distinct: np.ndarray) -> None:
    """Up to three times that lie far before or after all the others."""
    if len(distinct) < FEWEST_IN_A_PATTERN:
        return
    ends = min(len(distinct) // 6, _MOST_FAR_TIMES)
    gaps = np.diff(distinct)
    longest = float(gaps[ends:-ends].max())
    shortest = max(_FAR_AND_OUT_OF_ORDER * longest, _slip_in_ticks(times))
    early, late = (np.flatnonzero(end >= shortest) for end in (gaps[:ends], gaps[::-1][:ends]))
    if not (early.size or late.size):
        return
    first, last = early.max(initial=-1) + 1, len(gaps) - 1 - late.max(initial=-1)
    low, high = distinct[first], distinct[last]
    far = (numbers < low) | (numbers > high)
    beyond = float(max(low - distinct[0], distinct[-1] - high))
    # Under a quarter of the span, a time in its place in the order changes little.
    is_isolated = beyond > max(_FAR * longest, float(high - low) / 4)
    if is_isolated or (_in_order(numbers[~far]) and not _in_order(numbers)):
        start, end = (describe_time(times[int((numbers == x).argmax())]) for x in (low, high))
        problem = f"lies far from the other times, which run from {start} to {end}"
        raise StrayTimeError.at(times, int(far.argmax()), problem)


def _refuse_other_year(times: Times) -> None:
    """A lone date that breaks the order of the rows, but would keep it in its neighbour's year."""
    if isinstance(times, np.ndarray) or times.dtype.kind != "M":
        return
    way = np.sign(np.diff(ticks(times)))
    usual = np.sign(way.sum())
    breaks = np.flatnonzero(way == -usual)
    for at in (breaks[0], breaks[0] + 1) if len(breaks) == 1 else ():
        if 0 < at < len(way):
            before, date, after = times[at - 1 : at + 2][:: int(usual) or 1].tz_localize(None)
            with contextlib.suppress(ValueError):  # Another year may have no 29 February.
                years = {before.year, after.year} - {date.year}
                if any(before < date.replace(year=year) < after for year in years):
                    break
    else:
        return
    raise StrayTimeError.at(times, int(at), "is in another year than the rows around it")


def _slip_in_ticks(times: Times) -> float:
    if isinstance(times, np.ndarray) or times.dtype.kind not in "mM":
        return 0.0
    return float(_SHORTEST_SLIP / np.timedelta64(1, times.unit))


def _in_order(numbers: np.ndarray) -> bool:
    return bool((numbers[1:] >= numbers[:-1]).all() or (numbers[1:] <= numbers[:-1]).all())


def off_step(positions: np.ndarray) -> tuple[np.ndarray, int]:
    """How far each position lies from a grid of the usual gap, and that gap."""
    distinct = np.unique(positions)
    if len(distinct) < FEWEST_IN_A_PATTERN:
        return np.zeros_like(positions), 1
    usual = int(np.quantile(np.diff(distinct), 0.5, method="higher"))
    phases, counts = np.unique(distinct % usual, return_counts=True)
    return (positions - phases[counts.argmax()] + usual // 2) % usual - usual // 2, usual


def refuse_odd_step(times: Times, positions: np.ndarray) -> None:
    """Refuse a few times that alone make the grid of these positions finer."""
    off, usual = off_step(positions)
    if not off.any():
        return
    gaps = np.diff(np.unique(positions))
    if np.count_nonzero(gaps % usual) <= max(
        min(_MOST_ODD_GAPS, len(gaps) // 3), _MOST_ODD_SHARE * len(gaps)
    ):
        raise odd_step(times, off != 0)


def odd_step(times: Times, odd: np.ndarray) -> StrayTimeError:
    """The error for the first of the times that are marked as out of step."""
    problem = "is out of step with the other times, which would make every step shorter"
    return StrayTimeError.at(times, int(odd.argmax()), problem)
