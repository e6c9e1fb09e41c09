"""Cells that are good numbers or times, but may not be data: codes, totals and mistyped times."""

import contextlib
import itertools
import re

import numpy as np
import pyarrow as pa

from jdiff.tables.cells import Cells
from jdiff.timeaxis import Times, regular_grid, ticks
from jdiff.timeaxis.dates import calendar_months
from jdiff.timeaxis.grid import NoGridError
from jdiff.timeaxis.strays import StrayTimeError, refuse_far_time, refuse_odd_step

# Runs of nines and their neighbours in surveys, the ends of integer types, and -1.
_CODE = re.compile(
    r"-?(99+[78]?|999+0+|888+|777+|9+\.9+|32767|65535|2147483647)|-(1|9|32768|2147483648)"
)
_FILL_VALUE = 1e20  # netCDF, GrADS and GIS programs fill gaps with numbers this large.
# How far beyond the other values a code lies, in their spread. Short codes are often data.
_FAR, _FAR_IF_SHORT, _SHORT = 0.5, 3, 99
_MOST_CODES = 6
_MOST_SUMMARY_ROWS, _FEWEST_SUMMED = 4, 5
_PERIODS = ["D", "h", "min", "s", "ms", "us", "ns"]


def refuse_missing_codes(cells: Cells, column: int, values: np.ndarray) -> None:
    """Ask about a smallest or largest value that is spelled like a code and far from the rest."""
    if "none" in cells.options.missing:
        return
    rest = values[np.isfinite(values)]
    codes: list[float] = []
    while rest.size and len(codes) < _MOST_CODES:
        ends = [end for end in {rest.min(), rest.max()} if _is_code(end)]
        if not ends or np.isin(rest, ends).all():
            break
        codes += ends
        rest = rest[~np.isin(rest, ends)]
    for code in filter(lambda code: _is_far(code, rest), codes):
        is_single = cells.columns[column].type == pa.float32()
        spelled = str(np.float32(code) if is_single else code).removesuffix(".0")
        cells.refuse(
            values == code,
            column,
            "lies far outside the other values, and looks like a code for a missing one. "
            f"Give --missing {spelled} if it is, or --missing none if it is a real value.",
        )


def _is_code(value: float) -> bool:
    spelled = f"{value:.0f}" if value == int(value) else f"{value:.7g}"
    return abs(value) >= _FILL_VALUE or (not 0 < value < _SHORT and bool(_CODE.fullmatch(spelled)))


def _is_far(code: float, rest: np.ndarray) -> bool:
    low, high = np.quantile(rest, [0.02, 0.98])
    gap = max(rest.min() - code, code - rest.max())
    if abs(code) >= _FILL_VALUE:
        return bool(abs(code) > 1e6 * np.abs(rest).max())
    if code <= -_SHORT and rest.min() >= 0:
        return True
    if code == -1 and (len(np.unique(rest)) < 3 or rest.min() < 0):
        return False  # A contrast, or a small series' own low.
    is_short = len(re.sub(r"\D", "", f"{code:g}")) < 3 and code != -_SHORT
    far = _FAR_IF_SHORT if is_short else _FAR
    return bool(gap > max(far * (high - low), 0.1 * abs(code)))


def refuse_unlabelled_totals(cells: Cells, column: int, values: np.ndarray) -> None:
    """Without times, only its value shows that one of the last rows summarises the rest."""
    if cells.options.footer_rows is not None:
        return
    for at in range(max(len(values) - _MOST_SUMMARY_ROWS, _FEWEST_SUMMED), len(values)):
        above, value = values[:at][np.isfinite(values[:at])], values[at]
        if np.count_nonzero(above) < _FEWEST_SUMMED or not np.ptp(above):
            continue
        # A rounded figure is telling only far from the data, or below an empty row.
        is_apart = cells.rows[at] > cells.rows[at - 1] + 1 or np.isnan(values[at - 1])
        is_huge = abs(value) > 2 * np.abs(above).max()
        is_fine = value != np.rint(value)
        is_sum = np.isclose(value, above.sum(), 1e-3 if is_huge else 1e-9, 0)
        is_mean = np.isclose(value, above.mean(), 1e-9, 0) and value not in above
        usual = [above.min(), above.max(), *(np.round(above.mean(), n) for n in range(1, 9))]
        is_summary = is_fine and (is_mean or (is_apart and value in usual))
        if is_summary or (is_sum and (is_huge or is_apart or is_fine)):
            raise cells.error(
                at,
                column,
                f"may be {'the sum' if is_sum else 'a summary'} of the rows above. Give "
                f"--footer-rows {np.count_nonzero(~np.isnan(values[at:]))} to leave out the rows "
                "from there on, or --footer-rows 0 if they are data.",
            )


def checked_times(
    cells: Cells, column: int, times: Times, order: np.ndarray, bounds: list[int], on_grid: bool
) -> Times:
    """Ask about a time that alone decides the span or, if `on_grid`, the step of its series.

    `order` puts the rows in their groups, which `bounds` divide.
    """
    are_dates = not isinstance(times, np.ndarray) and times.dtype.kind == "M"
    # Numbers are judged together: one short track says little about what is usual.
    groups = (
        [order[start:stop] for start, stop in itertools.pairwise(bounds)]
        if are_dates and len(bounds) > 2
        else [np.arange(len(times))]
    )
    if len(groups) > 1:
        groups = list({ticks(times)[rows].tobytes(): rows for rows in groups}.values())
    for rows in groups:
        try:
            _check(times[rows] if len(rows) < len(times) else times, are_dates, on_grid)
        except StrayTimeError as stray:
            if cells.options.trust_times:
                return _as_periods(times) if are_dates else times
            row = int(rows[stray.position])
            raise cells.error(
                row,
                column,
                f"{stray.problem}. Correct it, leave the row out with --skip-rows "
                f"{cells.rows[row]}, or give --trust-times if it is right.",
            ) from None
    return times


def _check(times: Times, are_dates: bool, on_grid: bool) -> None:
    refuse_far_time(times)
    if on_grid:
        # Times on no grid are the fit's to refuse, one series at a time.
        with contextlib.suppress(NoGridError):
            positions = regular_grid(times).positions
            if not are_dates:
                refuse_odd_step(times, positions)


def _as_periods(dates: Times) -> Times:
    """The longest periods that lose nothing. Periods state their step, so none is doubted."""
    assert not isinstance(dates, np.ndarray)
    local = dates.tz_localize(None)
    if (monthly := calendar_months(dates)) and not monthly.late.any():
        return local.to_period("M")
    if dates.tz is not None and not local.is_normalized:
        local = dates.tz_convert(None)
    return local.to_period(next(each for each in _PERIODS if (local.floor(each) == local).all()))
