"""Users' arrays, lists and pandas objects as rectangles of tidy series. All of it is NumPy."""

import functools
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from jdiff.diffusion.comparison.series import Observations
from jdiff.errors import InputError, quoted
from jdiff.timeaxis import as_times, describe_time, elapsed
from jdiff.timeaxis.alignment import check_aligned
from jdiff.timeaxis.words import DAYS_A_YEAR

MOST_POINTS_A_SERIES = 30_000_000
MOST_POINTS = 200_000_000
YEARS = {"days": DAYS_A_YEAR, "years": 1.0, None: 0.0}  # a year in each unit of time
_ROUNDED_STEP = 1e-7  # as a share of the step: twelfths of a year, printed to a dozen digits


class Sheet(NamedTuple):
    """Series of similar length, one a row. Fields that all rows share are broadcast views."""

    members: np.ndarray  # each row's place in the panel
    data: Observations  # `times` is always filled in
    regular: np.ndarray
    order: np.ndarray  # where in the input each value stood


@dataclass(frozen=True)
class Panel:
    names: Any  # one for each series
    labels: list[Any]  # each series' times as the user gave them
    unit: str | None
    sheets: list[Sheet]
    is_single: bool = False
    faults: dict[int, str] = field(default_factory=dict)  # the status of each unusable series

    def collect(self, field: str) -> np.ndarray:
        """One of the numbers in `Observations`, for every series."""
        numbers = np.empty(len(self.names), getattr(self.sheets[0].data, field).dtype)
        for sheet in self.sheets:
            numbers[sheet.members] = getattr(sheet.data, field)
        return numbers

    def known_times(self) -> list[Any]:
        """For each series, what gives the time of its k-th known value as the user gave it."""
        found: list[Any] = [None] * len(self.names)
        for sheet in self.sheets:
            for place, order in zip(sheet.members.tolist(), sheet.order, strict=True):
                found[place] = functools.partial(_time_at, self.labels[place], order)
        return found

    def select(self, place: int) -> "Panel":
        """One series alone, without its padding and with the times of its known values."""
        sheet = next(sheet for sheet in self.sheets if place in sheet.members)
        row = int(np.flatnonzero(sheet.members == place)[0])
        rows, size = slice(row, row + 1), sheet.data.count[row] + 1
        data = Observations(*(x[rows] for x in sheet.data))
        data = data._replace(values=data.values[:, :size], times=data.times[:, :size])
        labels = self.labels[place]
        labels = np.arange(sheet.order.shape[1]) if labels is None else labels
        alone = Sheet(np.zeros(1, int), data, sheet.regular[rows], np.arange(size)[None])
        kept = labels[sheet.order[row, :size]]
        return Panel([self.names[place]], [kept], self.unit, [alone], is_single=True)


def _time_at(labels: Any, order: np.ndarray, index: int) -> Any:
    return order[index] if labels is None else labels[order[index]]


def gather(values: Any, times: Any = None) -> Panel:
    """Check and tidy whatever `compare` was given."""
    if _is_ragged(values):
        return _gather_ragged(values, times)
    names: Any = None
    if _is_pandas(values):
        times = values.index if times is None else times
        names = list(values.columns) if values.ndim == 2 else [values.name]
    numbers = _numbers(values)
    if numbers.ndim not in (1, 2) or (numbers.ndim == 2 and len(numbers) == 0):
        raise InputError(f"values must be one series or (series, time), not shape {numbers.shape}.")
    table = np.atleast_2d(numbers)
    names = names or ([None] if numbers.ndim == 1 else range(len(table)))
    given, axis, unit = _times(times, numbers.shape)
    labels = list(given) if axis.ndim == 2 else [given] * len(table)
    panel = Panel(names, labels, unit, [], is_single=numbers.ndim == 1)
    spans = np.atleast_2d(axis)
    panel.sheets.append(_tidy(panel, np.arange(len(table)), table, spans, _blur(given)))
    return panel


def _is_pandas(values: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(values, pandas.Series | pandas.DataFrame)


def _is_ragged(values: Any) -> bool:
    nested = isinstance(values, list | tuple) and len(values) > 0 and np.ndim(values[0]) > 0
    return nested or isinstance(values, Mapping)


def _gather_ragged(values: Any, times: Any) -> Panel:
    named = dict(values) if isinstance(values, Mapping) else dict(enumerate(values))
    if not named:
        raise InputError("There is no series to compare.")
    if _is_ragged(times) or (isinstance(times, np.ndarray) and times.ndim == 2):
        each = dict(times) if isinstance(times, Mapping) else dict(enumerate(times))
        if each.keys() != named.keys():
            raise InputError("times must be one sequence, or one for each series as in values.")
    else:
        each = dict.fromkeys(named, times)
    _check_size(max(map(np.size, named.values())), sum(map(np.size, named.values())))

    rows, labels, units = [], [], []
    for name, series in named.items():
        numbers = _numbers(series)
        if numbers.ndim != 1:
            raise InputError(f"Series {quoted(name)} must have one dimension, not {numbers.ndim}.")
        check_aligned(values=series, times=each[name])
        own = series.index if each[name] is None and _is_pandas(series) else each[name]
        given, axis, unit = _times(own, numbers.shape)
        rows.append((numbers, axis))
        labels.append(given)
        units.append(unit)
    if None in units and any(units):
        raise InputError("The series' times are of different kinds. Compare them separately.")
    # Dates count in days or in years. The longest series settles which.
    unit = units[np.argmax([len(numbers) for numbers, _ in rows])]
    factor = DAYS_A_YEAR if unit == "days" else 1 / DAYS_A_YEAR
    rows = [(x, t if own == unit else t * factor) for (x, t), own in zip(rows, units, strict=True)]

    panel = Panel(list(named), labels, unit, [])
    kinds = [(max(len(x), 64).bit_length(), x.dtype) for x, _ in rows]
    for kind in dict.fromkeys(kinds):
        members = np.flatnonzero([each == kind for each in kinds])
        shape = (len(members), max(len(rows[place][0]) for place in members))
        table, spans = np.full(shape, np.nan, kind[1]), np.full(shape, np.nan)
        for row, place in enumerate(members):
            size = len(rows[place][0])
            table[row, :size], spans[row, :size] = rows[place]
        blur = np.array([_blur(labels[place]) for place in members])
        panel.sheets.append(_tidy(panel, members, table, spans, blur))
    return panel


def _check_size(longest: int, total: int) -> None:
    if longest > MOST_POINTS_A_SERIES or total > MOST_POINTS:
        raise InputError(
            f"compare takes up to {MOST_POINTS_A_SERIES:,} points a series and {MOST_POINTS:,} in "
            f"all; this has {longest:,} and {total:,}. Thin the series, or compare them in parts."
        )


def _numbers(values: Any) -> np.ndarray:
    """Floats with time on the last axis. Float32 stays, since it tells how rounded they are."""
    pandas = _is_pandas(values)
    shape = np.shape(values)
    _check_size(shape[0 if pandas else -1] if shape else 1, int(np.prod(shape)))
    if pandas:
        columns = zip(values.columns, values.dtypes, strict=True) if len(shape) == 2 else ()
        for name, dtype in columns:
            if dtype.kind not in "iufb":
                raise InputError(f"Column {quoted(name)} is not numbers. Times go in the index.")
        dtypes = set(values.dtypes) if len(shape) == 2 else {values.dtype}
        if dtypes != {np.dtype("float32")} and all(dtype.kind in "iufb" for dtype in dtypes):
            values = values.to_numpy(float, na_value=np.nan)
        values = np.asarray(values).T
    elif np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(float), np.nan)
    array = np.asarray(values)
    try:
        if array.dtype.kind in "iufbO":
            return array if array.dtype == np.float32 else array.astype(float, copy=False)
    except (TypeError, ValueError):
        pass
    advice = " To read a file, use jdiff.tables.read_values." * isinstance(values, str | PathLike)
    raise InputError(f"The values must be real numbers, with NaN where one is missing.{advice}")


def _times(times: Any, shape: tuple[int, ...]) -> tuple[Any, np.ndarray, str | None]:
    """The times as given, as elapsed time, and their unit."""
    if times is None:
        return None, np.arange(shape[-1], dtype=float), None
    if np.shape(times) not in (shape, shape[-1:]):
        raise InputError(f"The values have shape {shape}, but the times {np.shape(times)}.")
    given = as_times(times)
    return given, *elapsed(given)


def _blur(times: Any) -> float:
    """How far rounding may have moved a step."""
    if not isinstance(times, np.ndarray) or times.dtype.kind != "f":
        return 0.0
    return float(2 * np.spacing(np.abs(times).max(initial=0, where=np.isfinite(times))))


def _tidy(panel: Panel, members: np.ndarray, values: Any, times: Any, blur: Any) -> Sheet:
    """Sort each row by time and move its gaps to the end. `times` may have one row for all."""
    if values.shape[1] < 2:
        padding = ((0, 0), (0, 2 - values.shape[1]))
        values, times = (np.pad(x, padding, constant_values=np.nan) for x in (values, times))
    rows, size = values.shape
    order, count = np.arange(size)[None], np.full(1, size - 1)

    def refuse(faulty: np.ndarray, status: str, cause: str) -> None:
        """Among many series, mark those at fault, so long as another is left."""
        for place in members[np.broadcast_to(faulty.any(axis=1), rows)].tolist():
            panel.faults.setdefault(place, status)
        if faulty.any() and len(panel.faults) == len(panel.names):
            row, column = np.unravel_index(faulty.argmax(), faulty.shape)
            place, index = members[row], np.broadcast_to(order, values.shape)[row, column]
            where = f"index {index}"
            if panel.labels[place] is not None:
                where += f" (time {describe_time(panel.labels[place][index])})"
            if not panel.is_single:
                where += f" of series {quoted(panel.names[place])}"
            raise InputError(cause.format(where))

    known = np.isfinite(values)
    steps = np.diff(times)
    if not (known.all() and np.isfinite(times).all() and (steps > 0).all()):
        cause = "The value at {} is infinite. Use NaN for a missing value."
        refuse(np.isinf(values), "an infinite value", cause)
        refuse(known & ~np.isfinite(times), "a missing time", "The value at {} has no finite time.")
        known &= np.isfinite(times)
        count = known.sum(axis=1) - 1
        last = np.minimum(order, np.maximum(count, 0)[:, None])
        order = np.argsort(np.where(known, times, np.inf), axis=1, kind="stable")
        order = np.take_along_axis(order, last, axis=1)
        values, times = (np.take_along_axis(x, order, axis=1) for x in (values, times))
        steps = np.where(np.arange(size - 1) < count[:, None], np.diff(times), np.nan)
        cause = "The value at {} shares its time with another. Keep one of them."
        refuse(steps == 0, "a repeated time", cause)
        count = np.where(np.isin(members, list(panel.faults)), -1, count)
        values = np.where(count[:, None] < 0, np.nan, values)

    times = times - times[:, :1]
    duration = times[:, -1]
    step = duration / np.maximum(count, 1)
    # Steps that differ only by the rounding of the times are equal.
    blur = np.minimum(np.maximum(blur, 4 * np.spacing(duration)), 1e-3 * step)
    regular = ~(np.abs(steps - step[:, None]) > (blur + _ROUNDED_STEP * step)[:, None]).any(axis=1)
    median = step.copy()
    if not regular.all():
        used = count[~regular, None] if len(count) > 1 else count[:, None]
        middle = np.hstack([(used - 1) // 2, used // 2])
        median[~regular] = np.take_along_axis(np.sort(steps[~regular]), middle, 1).mean(axis=1)

    first, final = values[:, 0].astype(float), values[:, -1].astype(float)
    resolution = 8 * np.finfo(values.dtype).eps * np.maximum(np.abs(first), np.abs(final))
    with np.errstate(invalid="ignore"):
        resolution += np.abs(final - first) * blur / duration
    numbers = (
        np.broadcast_to(x, rows) for x in (count, duration, median, resolution, YEARS[panel.unit])
    )
    data = Observations(values, np.broadcast_to(times, values.shape), *numbers)
    return Sheet(
        members, data, np.broadcast_to(regular, rows), np.broadcast_to(order, (rows, size))
    )
