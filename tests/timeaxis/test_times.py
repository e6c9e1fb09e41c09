import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jdiff.errors import InputError
from jdiff.timeaxis import describe_duration, describe_time, elapsed

DAYS = ["2024-03-01", "2024-02-28", "2024-03-04"]


@pytest.mark.parametrize(
    ("times", "unit"),
    [
        ([12, 10, 15], None),
        (np.array([12, 10, 15], np.uint8), None),
        (np.array([2.5, 0.5, 5.5], np.float32), None),
        (pd.Series([12, 10, 15], dtype="Int64"), None),
        (2**62 + np.array([3, 1, 6]), None),
        (DAYS, "days"),
        (np.array(DAYS, "M8[D]"), "days"),
        (pd.Series(pd.to_datetime(DAYS)), "days"),
        (pd.to_datetime(DAYS).tz_localize("Asia/Tokyo"), "days"),
        ([datetime.date.fromisoformat(day) for day in DAYS], "days"),
        (pd.PeriodIndex(DAYS, freq="D"), "days"),
        ([datetime.timedelta(days) for days in (3, 1, 6)], "days"),
        (pd.PeriodIndex(["2002Q2", "2000Q2", "2005Q2"], freq="Q"), "years"),
        (pd.PeriodIndex(["2002-02", "2000-02", "2005-02"], freq="M"), "years"),
    ],
)
def test_every_kind_of_time(times, unit):
    axis = elapsed(times)
    assert (list(axis.values), axis.values.dtype, axis.unit) == ([2, 0, 5], np.float64, unit)


def test_nanoseconds_survive():
    times = pd.to_datetime(1_700_000_000_000_000_000 + np.array([0, 1, 3]))
    assert_allclose(elapsed(times).values * 86400e9, [0, 1, 3], rtol=1e-15)


def test_daylight_saving_shortens_a_day():
    times = pd.date_range("2024-03-10", periods=2, tz="America/New_York")
    assert elapsed(times).values[1] == 23 / 24
    mixed = ["2024-03-10T00:00-05:00", "2024-03-11T00:00-04:00"]
    assert elapsed(mixed).values[1] == 23 / 24


def test_a_missing_time_is_nan():
    for times in ([np.nan, 1.0, 3.0], pd.to_datetime([None, "2024-01-01", "2024-01-03"])):
        assert_array_equal(elapsed(times).values, [np.nan, 0, 2])


@pytest.mark.parametrize("times", [["a", "b"], ["01/02/2024"], ["2024-01-01T00:00Z", "2024-01-02"]])
def test_other_text_is_refused(times):
    with pytest.raises(InputError, match="must be all numbers, dates"):
        elapsed(times)


def test_words():
    lengths = [(1 / 32, "days"), (1, "days"), (0.25, "years"), (1132, "days"), (2.5, None)]
    words = ["45 minutes", "1 day", "3 months", "3.1 years", "2.5 time units"]
    assert [describe_duration(*length) for length in lengths] == words
    times = [np.datetime64("2024-01-02"), pd.Timestamp("2024-01-02 03:04"), 17.0]
    assert list(map(describe_time, times)) == ["2024-01-02", "2024-01-02 03:04:00", "17"]
