"""Times that are packed, split over columns, mistyped, or that run backward."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from jdiff.errors import InputError
from jdiff.studies.sources import ValueSource
from jdiff.tables import ReadOptions, read_outcomes, read_values
from jdiff.timeaxis import elapsed, regular_grid

SIZE = 60
DAYS = pd.date_range("2019-12-01", periods=SIZE)
WEEKS = pd.date_range("2020-06-01", periods=SIZE, freq="7D")
MONTHS = pd.date_range("2010-01-01", periods=SIZE, freq="MS")
QUARTERS = pd.period_range("1990Q1", periods=SIZE, freq="Q")
HOURS = pd.date_range("2019-12-30", periods=SIZE, freq="h")


@pytest.fixture
def times_of(columns):
    """Read times from one list of cells, or from named ones, beside outcomes."""

    def read(cells, time=None, **options):
        named = cells if isinstance(cells, dict) else {"time": cells}
        path = columns(named | {"outcome": np.arange(len(next(iter(named.values())))) % 2})
        return read_outcomes(path, time, options=ReadOptions(**options)).series[0].times

    return read


def with_cell(cells, cell, at=20):
    return [cell if row == at else each for row, each in enumerate(cells)]


@pytest.mark.parametrize(
    ("times", "form"),
    [
        (WEEKS, "%G%V"),
        (WEEKS, "%G.%V"),
        (WEEKS, "%G-%V"),
        (MONTHS.to_period()[6:14], "%Y.%m"),
        (QUARTERS, "%Y%q"),
        (DAYS, "%Y%j"),
        (DAYS, "%Y-%j"),
        (DAYS, "%Y%m%d.0"),
        (MONTHS.to_period(), "%Y%m.0"),
        (MONTHS.to_period(), "%Y%-m"),
    ],
)
def test_packed_times(times_of, times, form):
    cells = [time.strftime(form.replace("%-m", str(time.month))) for time in times]
    assert list(times_of(cells)) == list(times)


def test_weeks_or_months_within_a_year(times_of):
    cells = range(201902, 201910)
    with pytest.raises(InputError, match=r"row 2.*--time-format %Y%m.*--time-format %G%V"):
        times_of(cells)
    assert regular_grid(times_of(cells, time_format="%G%V")).step == "1 week"
    assert regular_grid(times_of({"week": cells})).step == "1 week"
    assert regular_grid(times_of({"month": cells})).step == "1 month"


def test_epidemiological_weeks_have_their_own_week_53(times_of):
    times = times_of([201451, 201452, 201453, 201501])
    assert list(times) == list(pd.date_range("2014-12-14", periods=4, freq="7D"))


@pytest.mark.parametrize(
    ("times", "form"),
    [
        (pd.date_range("1900-01-01 00:45", periods=SIZE, freq="5min"), "%H%M"),
        (pd.date_range("1900-01-01 09:30", periods=SIZE, freq="15s"), "%H%M%S"),
        (DAYS, "%y%m%d"),
        (DAYS, "%d%m%Y"),
        (MONTHS.to_period(), "%y%m"),
    ],
)
@pytest.mark.parametrize("spelled", [str, int])
def test_doubtful_packed_times_are_asked_about(times_of, times, form, spelled):
    cells = list(map(spelled, times.strftime(form)))
    with pytest.raises(InputError, match=rf"row 2.*--time-format {form}\b"):
        times_of(cells)
    assert list(times_of(cells, time_format=form)) == list(times)


@pytest.mark.parametrize(
    "numbers",
    [
        range(0, 2400, 50),
        range(1901, 1960),
        range(2001, 2024),
        range(19901, 19990),
        range(200001, 200400),
        range(43831, 43900),
        range(2458001, 2458500),
        range(1_600_000_000, 1_603_000_000, 86400),
        [0, 5, 10, 15, 30, 45, 60, 90, 120],
    ],
)
def test_plain_numbers_stay_numbers(times_of, numbers):
    assert list(times_of(numbers)) == list(numbers)


def test_a_short_year_may_come_first(times_of):
    cells = [f"24/01/{day:02}" for day in range(1, 13)]
    with pytest.raises(InputError, match=r"row 2.*--date-order ymd"):
        times_of(cells)
    assert list(times_of(cells, date_order="ymd")) == list(pd.date_range("2024-01-01", periods=12))
    assert list(times_of(DAYS.strftime("%d/%m/%y"))) == list(DAYS)


def test_serial_months_and_unix_days(times_of):
    assert list(times_of((MONTHS - pd.Timestamp("1899-12-30")).days)) == list(MONTHS)
    local = pd.date_range("2024-03-01", periods=SIZE, tz="Europe/Berlin")
    for unit in ("s", "ms"):
        times = times_of(local.as_unit(unit).asi8)
        assert_array_equal(regular_grid(times).positions, np.arange(SIZE))
        assert_array_equal(elapsed(times).values, np.arange(SIZE))


@pytest.mark.parametrize(
    ("times", "parts", "time"),
    [
        (WEEKS, {"year": "%G", "week": "%V"}, "year+week"),
        (WEEKS, {"year": "%G", "week": "%V"}, None),
        (DAYS, {"yr": "%Y", "mo": "%m", "dy": "%d"}, None),
        (DAYS, {"y": "%Y", "m": "%m", "d": "%d"}, "y+m+d"),
        (DAYS, {"d": "%d", "m": "%m", "y": "%Y"}, "d+m+y"),
        (DAYS, {"an": "%Y", "mois": "%m.0", "jour": "%d"}, "an+mois+jour"),
        (DAYS, {"year": "%Y", "doy": "%j"}, "year+doy"),
        (QUARTERS, {"yr": "%Y", "q": "Q%q"}, "yr+q"),
        (HOURS, {"year": "%Y", "month": "%b", "day": "%d", "hour": "%H"}, None),
        (HOURS, {"date": "%Y-%m-%d", "hour": "%H"}, "date+hour"),
        (HOURS, {"date": "%Y%m%d", "hhmm": "%H%M"}, "date+hhmm"),
    ],
)
def test_times_in_parts(times_of, times, parts, time):
    named = {name: [x.lstrip("0") or "0" for x in times.strftime(y)] for name, y in parts.items()}
    assert list(times_of(named, time)) == list(times)


def test_two_parts_of_unknown_names_are_asked_about(times_of):
    named = {"a": QUARTERS.year, "b": QUARTERS.quarter}
    with pytest.raises(InputError, match="--time-format"):
        times_of(named, "a+b")
    assert list(times_of(named, "a+b", time_format="%Y-%q")) == list(QUARTERS)


@pytest.mark.parametrize(
    ("cells", "flagged"),
    [
        (with_cell(DAYS.date, "2109-12-21"), "far from"),
        (with_cell(DAYS.date, "2018-12-21"), "far from"),
        (with_cell(MONTHS.strftime("%Y-%m"), "2101-09"), "far from"),
        (with_cell(range(1950, 2010), 1790), "far from"),
        (with_cell(range(1950, 2010), 2017), "far from"),
        (with_cell(MONTHS.date, "2011-09-15"), "out of step"),
        (with_cell(DAYS, "2019-12-21 12:00:00"), "out of step"),
        (with_cell(range(0, 420, 7), 143), "out of step"),
    ],
)
def test_a_stray_time_is_asked_about(times_of, cells, flagged):
    with pytest.raises(InputError, match=rf"row 22.*{flagged}.*--skip-rows 22.*--trust-times"):
        times_of(cells)
    assert regular_grid(times_of(cells, skip_rows="22")).size == SIZE
    trusted = times_of(cells, trust_times=True)
    assert regular_grid(trusted).size > SIZE
    assert len(set(elapsed(trusted).values)) == SIZE


@pytest.mark.parametrize("name", ["age", "Age (Ma)", "age_ka", "cal yr BP", "yearsAgo"])
def test_an_age_needs_its_direction(columns, name):
    path = columns({"x": [5, 3, 4, 8], name: [0, 1.5, 2, 7]})
    with pytest.raises(InputError, match=r"row 2.*--time-runs backward.*--time-runs forward"):
        read_values(path, values="x")
    (series,) = read_values(path, time_runs="backward").series
    assert (list(series.times), list(series.values)) == ([-7, -2, -1.5, 0], [8, 4, 3, 5])
    source = ValueSource(file=str(path), read={"time_runs": "forward"})
    assert list(source.load().series["x"].values) == [5, 3, 4, 8]


def test_backward_without_times_and_with_dates(columns):
    (series,) = read_outcomes(columns({"y": [1, 1, 0]}), time_runs="backward").series
    assert (list(series.times), list(series.values)) == ([0, 1, 2], [0, 1, 1])
    with pytest.raises(InputError, match="Leave out --time-runs"):
        read_values(columns({"date": DAYS, "x": range(SIZE)}), time_runs="backward")


def test_an_age_that_goes_up_and_down_is_no_time(columns):
    path = columns({"y": [1, 0, 0, 1, 1], "age": [31, 25, 60, 44, 52]})
    assert "time" not in read_outcomes(path).columns
