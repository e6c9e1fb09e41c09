"""Rows that share a time, and times on no grid, against each process's covariance."""

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special

from jdiff import InputError
from jdiff.binary import (
    AR1,
    Custom,
    LocalLevel,
    LocalLinearTrend,
    Model,
    Overdispersion,
    Regression,
    Seasonal,
    SmoothTrend,
    fit,
    load,
    log_evidence,
)
from jdiff.binary.series import lay_out

UNIT = dist.Normal(0, 1)
SHARED = np.array([0, 0, 1, 4, 4, 4, 5, 11])
UNEVEN = np.array([0, 0.31, 0.31, 1.9, 2.013, np.pi, 7.7, 7.9])
X = np.random.default_rng(0).normal(size=(8, 2))


def covariance(component, times):
    series = lay_out(Model(component), np.zeros(len(times)), times=times)

    @jax.jit
    def root(target):
        system = target.system({})
        return jax.jacobian(lambda e: system.trajectory(e).predictor)(np.zeros(system.noise_size))

    rows = np.asarray(root(series.target))[series.shown]
    return rows @ rows.T


@pytest.mark.parametrize(
    "component",
    [
        LocalLevel(0.3, UNIT),
        SmoothTrend(0.3, UNIT, UNIT),
        LocalLinearTrend(0.5, 0.3, UNIT, UNIT),
        AR1(-0.6, 0.8),
        AR1(stationary_sd=0.7, timescale=3.0),
        Seasonal(5.5, 2, prior=UNIT, sd=0.3),
    ],
)
def test_rows_that_share_a_time_see_the_process_of_the_regular_grid(component):
    on_grid = covariance(component, np.arange(12))
    np.testing.assert_allclose(
        covariance(component, SHARED), on_grid[np.ix_(SHARED, SHARED)], atol=1e-10
    )


EARLIER, LATER = np.minimum.outer(UNEVEN, UNEVEN), np.maximum.outer(UNEVEN, UNEVEN)


@pytest.mark.parametrize(
    ("component", "expected"),
    [
        (LocalLevel(0.3, UNIT), 1 + 0.09 * EARLIER),
        (SmoothTrend(0.3, 0.0, 0.0), 0.09 * EARLIER**2 * (3 * LATER - EARLIER) / 6),
        (AR1(0.6, 0.8), 0.6 ** (LATER - EARLIER)),
        (Seasonal(4, 1, prior=UNIT), np.cos(np.pi * (LATER - EARLIER) / 2)),
        (Regression(X, UNIT, sd=0.3), X @ X.T * (1 + 0.09 * EARLIER)),
        (Overdispersion(0.5), 0.25 * np.eye(8)),
    ],
)
def test_irregular_times_move_a_component_by_the_time_elapsed(component, expected):
    np.testing.assert_allclose(covariance(component, UNEVEN + 100), expected, atol=1e-10)


def test_a_regular_series_keeps_constant_matrices():
    parts = LocalLinearTrend() + AR1() + Overdispersion()
    system = lay_out(Model(parts), [1, 0, 1], times=[1, 2, 5]).target.outline()
    assert system.transition.shape == (1, 4, 4)
    assert system.noise_root.shape == (1, 4, 4)


@pytest.mark.slow
def test_splitting_a_count_into_two_rows_changes_only_the_binomial_coefficients():
    random = np.random.default_rng(1)
    halves = random.binomial(6, special.ndtr(np.sin(np.arange(20) / 3)), (2, 20))
    model, whole = Model(LocalLevel()), halves.sum(0)
    joined = log_evidence(model, whole, 12, key=0)
    split = log_evidence(model, halves.ravel(), 6, times=np.tile(np.arange(20), 2), key=0)
    gain = np.log(special.comb(6, halves)).sum() - np.log(special.comb(12, whole)).sum()
    error = np.hypot(joined.standard_error, split.standard_error)
    assert split.value - joined.value == pytest.approx(gain, abs=4 * error)


def test_irregular_dates_are_fitted_forecast_and_saved(tmp_path):
    random = np.random.default_rng(2)
    seconds = np.sort(random.integers(0, 90 * 86400, 30))
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, unit="s")
    y, order = random.binomial(50, special.ndtr(seconds / 86400 / 60 - 1)), random.permutation(30)
    result = fit(Model(LocalLevel(sd=0.1)), y[order], 50, times=dates[order], key=0)
    assert result.step == "1 day"
    assert list(result.time) == list(dates)
    np.testing.assert_array_equal(result.data.successes, y)

    result.save(tmp_path / "fit.nc")
    ahead = load(tmp_path / "fit.nc").forecast(10, trials=50)
    days = (ahead.time[-1] - dates[-1]).days
    added = special.ndtri(ahead.probability_draws[:, -1]).var()
    added -= result.draws("predictor")[..., -1].var()
    assert days >= 10
    assert added == pytest.approx(0.01 * days, rel=0.15)


def test_a_component_that_counts_rows_is_refused_for_other_times():
    with pytest.raises(InputError, match="Custom moves one step a row"):
        lay_out(Model(Custom([1.0], [[1.0]], [[1.0]])), np.zeros(8), times=SHARED)
