"""A trend, covariates and a learned ν, against a plain average over the prior."""

import functools

import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import special, stats

from jdiff.binary import Model, Regression, SmoothTrend, StudentT, log_evidence, predict_one_step

Y, TRIALS = np.array([0, 1, np.nan, 1, 3, 0, 2, 3, 3, 1]), 3
X = np.column_stack([np.cos(np.arange(10) ** 2), np.arange(10) % 3 == 2])
TREND = SmoothTrend(dist.HalfNormal(0.1), dist.Normal(-0.3, 0.8), dist.Normal(0.0, 0.2))
MODEL = Model(TREND + Regression(X, dist.Normal(0.2, 0.7)), StudentT(dist.LogNormal(1.0, 0.7)))
DRAWS = 2**17


@functools.cache
def by_prior_draws():
    """The log evidence and its error, and the probabilities before and after each outcome."""
    z = stats.qmc.MultivariateNormalQMC(np.zeros(14), seed=0).random(DRAWS).T
    shocks = 0.1 * np.abs(z[0]) * z[1:9]
    slopes = np.cumsum([0.2 * z[9], *shocks], 0)
    predictor = np.cumsum([-0.3 + 0.8 * z[10], *slopes], 0) + X @ (0.2 + 0.7 * z[11:13])
    p = special.stdtr(np.exp(1 + 0.7 * z[13]), predictor)
    terms = np.nan_to_num(stats.binom.pmf(Y[:, None], TRIALS, p), nan=1)
    weights = np.cumprod([np.ones(DRAWS), *terms], 0)
    error = stats.sem(weights[-1]) / weights[-1].mean()
    ahead, filtered = (np.average(p, 1, each) for each in (weights[:-1], weights[1:]))
    return np.log(weights[-1].mean()), error, ahead, filtered


def test_the_evidence():
    expected, error, _, _ = by_prior_draws()
    found = log_evidence(MODEL, Y, TRIALS, key=0)
    assert found.value == pytest.approx(expected, abs=4 * np.hypot(error, found.standard_error))
    assert np.hypot(error, found.standard_error) < 0.02


def test_one_step_predictions():
    expected, _, ahead, filtered = by_prior_draws()
    found = predict_one_step(MODEL, Y, TRIALS, key=0)
    np.testing.assert_allclose(found.one_step_ahead, ahead, atol=0.01)
    np.testing.assert_allclose(found.filtered, filtered, atol=0.01)
    assert found.log_predictive.sum() == pytest.approx(expected, abs=0.1)
