import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jdiff.errors import InputError
from jdiff.timeaxis import regular_grid

SIZE = 400


def dates(start, frequency, zone=None):
    return pd.date_range(start, periods=SIZE, freq=frequency, tz=zone)


FULL_GRIDS = [
    ("5", 1900 + 5 * np.arange(SIZE)),
    ("1", 1_700_000_000_000_000_000 + np.arange(SIZE)),
    ("1 day", dates("2023-01-01", "D")),
    ("1 day", dates("2023-01-01", "D", "Europe/London")),
    ("1 day", dates("2023-01-01 09:30", "D", "America/New_York")),
    ("1 week", dates("2023-01-01", "W")),
    ("1 hour", dates("2023-10-25", "h", "Europe/Berlin")),
    ("6 hours", dates("2023-03-01", "6h").tz_localize("Europe/Berlin")),
    ("1 day", dates("2023-01-01", "24h", "Europe/Berlin")),
    ("1 month", dates("1990-01-01", "MS")),
    ("1 month", dates("1990-01-01", "ME")),
    ("1 month", dates("1990-01-01", "BME")),
    ("1 month", dates("1990-01-01", "MS") + pd.Timedelta(days=14)),
    ("3 months", dates("1900-01-01", "QS")),
    ("1 year", dates("1700-01-01", "YE")),
    ("1 quarter", pd.period_range("1959Q1", periods=SIZE, freq="Q")),
    ("15 minutes", pd.timedelta_range(0, periods=SIZE, freq="15min")),
]


def with_gaps(seed):
    """Some of the steps, the first and the fourth from last among them, in random order."""
    rng = np.random.default_rng(seed)
    return rng.permutation(np.r_[0, SIZE - 4, 1 + np.flatnonzero(rng.random(SIZE - 5) < 0.6)])


@pytest.mark.parametrize(("step", "full"), FULL_GRIDS)
def test_the_full_grid_and_its_future_are_recovered(step, full):
    kept = with_gaps(0)
    grid = regular_grid(full[kept])
    assert_array_equal(grid.positions, kept)
    assert (grid.step, grid.size) == (step, SIZE - 3)
    assert [*grid.labels(), *grid.future(3)] == list(full)
    assert list(grid.future(3)) == list(full[-3:])


@pytest.mark.parametrize(
    "full",
    [
        np.cumsum(np.full(SIZE, 0.1)),
        (0.1 * np.arange(SIZE)).astype(np.float32),
        1.7e9 + 0.001 * np.arange(SIZE),
        np.round(1990 + np.arange(SIZE) / 12, 2),
        np.round(1990 + np.arange(SIZE) / 52, 3),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_floats_with_rounding_noise(full, seed):
    kept = with_gaps(seed)
    grid = regular_grid(full[kept])
    assert_array_equal(grid.positions, kept)
    assert_array_equal(grid.labels()[kept], full[kept])
    assert_allclose(
        np.append(grid.labels(), grid.future(3)), full, rtol=0, atol=0.1 * (full[1] - full[0])
    )


def test_a_gap_is_missing_time():
    grid = regular_grid(pd.to_datetime(["2024-01-04", "2024-01-05", "2024-01-08"]))
    assert_array_equal(grid.spread([1, 0, 1]), [1, 0, np.nan, np.nan, 1])
    assert list(regular_grid([0.5, 1.5, 3.0]).positions) == [0, 2, 5]
    assert list(regular_grid([0.1 + 0.2, 0.3, 0.4]).positions) == [0, 0, 1]


def test_local_days_given_in_utc_are_still_days():
    times = dates("2023-01-01", "D", "Europe/London").tz_convert("UTC")
    assert_array_equal(regular_grid(times).positions, np.arange(SIZE))


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (np.random.default_rng(0).random(50), "no regular grid"),
        ([0, 1, 2, 3.1415926, 4], "from 2 to 3.14"),
        (pd.to_datetime(np.random.default_rng(0).integers(10**9, size=50), unit="s"), "no regular"),
        ([1, 2, 3, 10**12], "past the limit of 10,000,000"),
        ([1, np.nan], "position 1 is missing"),
        ([], "at least one"),
    ],
)
def test_refusals(times, message):
    with pytest.raises(InputError, match=message):
        regular_grid(times)


def test_two_rows_cannot_share_a_step():
    with pytest.raises(InputError, match="time 2 occurs more than once"):
        regular_grid([1, 2, 2]).spread([0, 1, 1])


def test_labels_are_the_given_instants_where_the_offset_changes():
    given = pd.date_range("2024-10-30", periods=9, tz="America/New_York").tz_convert("UTC-04:00")
    grid = regular_grid(given.delete(2))
    assert grid.step == "1 day"
    assert list(grid.labels()) == list(given)
