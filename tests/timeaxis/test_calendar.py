"""Dates that keep to a calendar, and single ones that depart from it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jdiff.errors import InputError
from jdiff.timeaxis import elapsed, regular_grid

SIZE = 48
STEPS = np.arange(SIZE)


def dates(frequency, **flags):
    return pd.date_range("2010-01-01", periods=SIZE, freq=frequency, **flags)


def moved(times, days, at=20):
    return times + pd.to_timedelta(days * (at == STEPS), "D")


@pytest.mark.parametrize(
    ("times", "months"),
    [
        *[(dates(frequency), 1) for frequency in ("MS", "ME", "BME", "BMS", "WOM-3FRI")],
        (dates("MS", tz="Europe/Berlin"), 1),
        (dates("MS") + (dates("ME") - dates("MS")) / 2, 1),
        (moved(dates("MS"), 1), 1),
        (moved(dates("MS"), -1), 1),
        (moved(dates("ME"), 2), 1),
        (dates("QE"), 3),
        (moved(dates("YS"), 1), 12),
    ],
)
def test_monthly_dates_are_even_months(times, months):
    axis = elapsed(times.delete(5))
    assert axis.unit == "years"
    assert_allclose(axis.values, np.delete(STEPS, 5) * months / 12)
    grid = regular_grid(times)
    assert_array_equal(grid.positions, STEPS)
    assert list(grid.labels()) == list(times)


def test_a_date_in_mid_month_keeps_its_place_and_the_unit():
    axis = elapsed(moved(dates("MS"), 14))
    assert axis.unit == "years"
    assert_allclose(12 * axis.values, STEPS + 0.46 * (STEPS == 20), atol=0.01)


@pytest.mark.parametrize("days", [7, 28, 30, 91])
def test_even_days_stay_days(days):
    times = dates(f"{days}D")[:10]
    assert elapsed(times).unit == "days"
    assert_array_equal(elapsed(times).values, days * STEPS[:10])


def test_local_days_are_even_when_the_clocks_change():
    times = pd.date_range("2024-03-01", periods=SIZE, tz="America/New_York")
    assert_array_equal(elapsed(times).values, STEPS)


def test_a_holiday_or_a_millisecond_does_not_change_the_step():
    assert regular_grid(moved(dates("W-FRI"), -1)).step == "1 week"
    drifting = dates("h") - pd.to_timedelta(STEPS // 5, "ms")
    assert regular_grid(drifting).step == "1 hour"
    assert_allclose(elapsed(drifting).values, STEPS / 24, rtol=1e-14)


@pytest.mark.parametrize(("frequency", "days"), [("MS", 14), ("MS", -29), ("W", 3), ("D", 0.5)])
def test_a_date_out_of_step_is_refused_unless_given_as_periods(frequency, days):
    times = moved(dates(frequency), days)
    with pytest.raises(InputError, match=r"position 20.*out of step"):
        regular_grid(times)
    assert regular_grid(times.to_period("h" if days < 1 and days > 0 else "D")).size > SIZE


@pytest.mark.parametrize("call", [elapsed, regular_grid])
@pytest.mark.parametrize(("days", "at"), [(32872, 20), (-365, 20), (365, SIZE - 1), (-3652, 0)])
def test_a_mistyped_year_is_refused(call, days, at):
    with pytest.raises(InputError, match=rf"position {at}.*far from"):
        call(moved(dates("D"), days, at))


@pytest.mark.parametrize("way", [1, -1])
def test_a_mistyped_year_within_the_span_is_refused_but_a_misplaced_row_is_not(way):
    with pytest.raises(InputError, match="2013-09-01, is in another year"):
        elapsed(moved(dates("MS"), 731)[::way])
    assert elapsed(dates("MS")[np.insert(np.delete(STEPS, 44), 20, 44)][::way]).unit == "years"


def test_a_stored_grid_comes_back_by_its_step():
    for days in (1, 14):
        times = moved(dates("MS"), days)
        assert_array_equal(regular_grid(times, step="1 day").positions, (times - times[0]).days)


def test_irregular_dates_raise_no_doubt():
    rng = np.random.default_rng(0)
    for size in rng.integers(12, 100, 200):
        days = np.r_[0, 1, 1 + rng.geometric(rng.uniform(0.05, 0.9), size).cumsum()]
        times = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
        assert_array_equal(elapsed(times).values, days)
        assert_array_equal(regular_grid(times).positions, days)
