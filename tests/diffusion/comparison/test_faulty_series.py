"""One unusable series spares the rest of a batch, and monthly dates are even."""

import numpy as np
import pandas as pd
import pytest

from jdiff import InputError, compare

WALKS = np.random.default_rng(0).normal(size=(4, 40)).cumsum(axis=1)


@pytest.mark.parametrize("container", [np.array, list])
def test_a_faulty_series_gets_a_status_and_the_rest_go_on(container):
    values, times = WALKS.copy(), np.tile(np.arange(40.0), (4, 1))
    values[0, 5], times[1, 7], times[2, 9] = -np.inf, 6, np.nan
    result = compare(container(values), container(times), plain=True)
    assert list(result.status) == ["an infinite value", "a repeated time", "a missing time", "ok"]
    alone = compare(WALKS[3], plain=True).probability["drift"]
    np.testing.assert_allclose(result.probability["drift"], [np.nan] * 3 + [alone], rtol=1e-6)
    assert "a repeated time" in str(result)
    assert "an infinite value" in str(result[0])
    with pytest.raises(InputError, match="shares its time"):
        compare(container(WALKS), times[1], plain=True)


def test_monthly_dates_give_the_result_of_months():
    months = pd.period_range("2001-01", periods=40, freq="M")
    dated, clean = (compare(WALKS[0], x, plain=True) for x in (months.to_timestamp(), months))
    assert (dated.unit, dated.log_bayes_factor) == ("years", clean.log_bayes_factor)
    assert "uneven" not in str(dated)
    assert "in one day" not in str(dated)


def test_a_short_series_does_not_change_the_unit_of_a_monthly_batch():
    monthly = pd.Series(WALKS[0], pd.date_range("2001-01-01", periods=40, freq="MS"))
    assert compare([monthly[:1], monthly], plain=True).unit == "years"
