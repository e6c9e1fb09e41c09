"""Bad input is refused before any sampling, with its row and its cause."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest

from jdiff import InputError
from jdiff.binary import AR1, Custom, LocalLevel, Model, Regression, Seasonal, fit
from jdiff.binary.series import MAX_STEPS, lay_out

LEVEL = Model(LocalLevel())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": [0, 3, 1], "trials": 2}, "Row 2 .* y is 3, more than the 2 trials"),
        ({"y": [0, 1, 2]}, "Row 3 .* need their trials"),
        ({"y": [0, -1]}, "Row 2 .* negative"),
        ({"y": [0.5, 1]}, "Row 1 .* not a whole number"),
        ({"y": [0, np.inf]}, "Row 2 .* limit"),
        ({"y": [0, 1], "trials": [1, np.nan]}, "Row 2 .* trials is missing"),
        ({"y": [0, 1], "trials": [1, 1, 1]}, "trials has shape"),
        ({"y": [0, 1], "offset": [0, np.nan]}, "Row 2 .* offset"),
        ({"y": [0, 1], "times": [1, 2, 3]}, "3 times"),
        ({"y": ["yes", "no"]}, "only numbers"),
        ({"y": []}, "at least one row"),
        ({"y": np.zeros((2, 3))}, "one series"),
        ({"y": [np.nan, None]}, "Every outcome is missing"),
        ({"y": pd.Series([0, 1]), "trials": pd.Series([1, 2], [1, 0])}, "different indexes"),
        ({"y": np.zeros(MAX_STEPS + 1)}, "up to 1,000,000"),
        ({"y": [0, 1], "draws": 0}, "draws must be"),
        ({"y": [0, 1], "draws": 10**9}, "draws in all"),
        ({"y": [0, 1], "sampler": "nuts"}, "sampler must be"),
        ({"y": [0, 1], "key": 0.5}, "key must be"),
        ({"y": [0, 1], "trials": 10**7, "sampler": "augmentation"}, "Augmentation takes up to"),
    ],
)
def test_bad_data_and_settings(arguments, message):
    with pytest.raises(InputError, match=message):
        fit(LEVEL, **arguments)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LocalLevel(sd=-1.0), "sd must be"),
        (lambda: LocalLevel(sd=dist.Normal(0, 1)), "Normal prior does not"),
        (lambda: AR1(phi=dist.HalfNormal(1)), "phi lies in"),
        (lambda: AR1(phi=1), "not stationary"),
        (lambda: Seasonal(4, 3), "half the period"),
        (lambda: Regression(pd.DataFrame({"age": [1, np.nan]})), "Row 2 .* 'age' is missing"),
        (lambda: Regression(np.ones((3, 2)), prior=np.zeros(3)), "one value or 2"),
        (lambda: Custom([1, 0], np.eye(2), -np.eye(2)), "positive semi-definite"),
        (lambda: Custom([1, 0], np.eye(3), np.eye(2)), "G must have shape"),
        (lambda: Model(LocalLevel(), "probit"), "must be a link"),
        (lambda: fit(Model(Regression(np.ones(3))), [0, 1]), "3 rows, but y has 2"),
        (lambda: fit(Model(Regression(np.eye(201))), np.ones(201)), "up to 200 states"),
    ],
)
def test_bad_models(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_a_gap_is_missing_time_in_any_order_and_spelling():
    full = lay_out(LEVEL, [1, 0, np.nan, np.nan, 1]).target.data
    days = pd.to_datetime(["2020-03-01", "2020-02-26", "2020-02-27"])
    for series in [
        lay_out(LEVEL, [True, False, True], times=[10, 12, 18]),
        lay_out(LEVEL, pd.Series([True, True, False], days)),
        lay_out(LEVEL, pd.Series([True, False, pd.NA, None, True], dtype="boolean")),
        lay_out(LEVEL, np.ma.masked_equal([1, 0, 9, 9, 1], 9)),
    ]:
        assert len(series.time) == 5
        np.testing.assert_array_equal(series.target.data.successes, full.successes)
        np.testing.assert_array_equal(series.target.data.failures, full.failures)


def test_steps_without_covariates_are_not_reported():
    series = lay_out(Model(LocalLevel() + Regression([3.0, 1, 2])), [1, 0, 1], times=[5, 1, 2])
    assert series.steps == 5
    assert series.time.tolist() == [1, 2, 5]
    assert series.target.model.components[1].x[series.shown, 0].tolist() == [1, 2, 3]
