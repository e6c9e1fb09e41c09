"""`fit` and its result, on one short local level, against the exact grid solution."""

import arviz_stats
import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro.diagnostics import effective_sample_size
from scipy import stats

from jdiff import InputError
from jdiff.binary import LocalLevel, Model, fit, fit_many, load, predict_one_step
from tests.binary.statistical import grid

MODEL = Model(LocalLevel(dist.HalfNormal(0.5), dist.Normal(0.0, 2.0)))
MONTHS = pd.period_range("2020-01", periods=40, freq="M")
Y = pd.Series(
    np.random.default_rng(0).binomial(3, stats.norm.cdf(np.sin(np.arange(40) / 6))), MONTHS, float
)
Y.iloc[[4, 5]] = np.nan


@pytest.fixture(scope="module")
def result():
    with jax.enable_x64(False):
        return fit(MODEL, Y.dropna(), 3, key=0, min_ess=4000)


def assert_matches_grid(result, exact):
    assert result.converged
    # A skewed quantity's mean has the ESS of its values, not that of their ranks.
    errors = exact.smoothed_spread / np.sqrt(effective_sample_size(result.draws("probability")))
    np.testing.assert_array_less(np.abs(result.probability.mean - exact.smoothed), 4.5 * errors)
    sd = result.parameters["level_sd"]
    assert sd.mean == pytest.approx(exact.sd_mean, abs=4 * exact.sd_spread / np.sqrt(sd.ess))


@pytest.mark.smoke
def test_fit_matches_the_grid_in_float64_whatever_the_callers_setting(result):
    assert_matches_grid(result, grid.solve(Y.to_numpy(), 3))
    assert result.draws("probability").dtype == np.float64
    assert result.run.convergence.worst().ess >= 4000
    assert result.time.equals(MONTHS)
    assert "Probability of success" in str(result)


def test_a_second_fit_compiles_nothing_and_a_key_repeats_it(result):
    compiled = []

    def listen(event, duration, **details):
        compiled.extend([details] * ("backend_compile" in event))

    jax.monitoring.register_event_duration_secs_listener(listen)
    other = jax.tree.map(lambda number: 1.4 * number, MODEL)
    first, second = (fit(other, Y[:38], 3, key=7, draws=50) for _ in range(2))
    jax.monitoring.unregister_event_duration_listener(listen)
    assert not compiled
    np.testing.assert_array_equal(first.draws("probability"), second.draws("probability"))
    assert first.draws("probability").shape == (4, 50, 38)
    assert str(first).startswith("NOT CONVERGED")


@pytest.mark.parametrize(
    "successes", [[], [17], list(range(20))], ids=["none", "one", "a long run"]
)
def test_hard_series_converge_to_the_grid(successes):
    y = np.isin(np.arange(40), successes) * 1.0
    assert_matches_grid(fit(MODEL, y, key=0), grid.solve(y, reach=40, points=2048))


def test_no_success_in_many_trials_converges_to_the_grid():
    y = np.zeros(40)
    assert_matches_grid(fit(MODEL, y, 1000, key=0), grid.solve(y, 1000, reach=40, points=2048))


def test_datatree_serves_arviz(result):
    tree = result.to_datatree()
    assert tree["posterior"]["probability"].dims == ("chain", "draw", "time")
    assert tree["posterior"].indexes["time"].equals(MONTHS)
    summary = arviz_stats.summary(tree, var_names=["level_sd"], round_to="none")
    assert float(summary["mean"].iloc[0]) == pytest.approx(result.parameters["level_sd"].mean)
    seen = Y.notna().to_numpy()
    expected = stats.binom.logpmf(Y[seen].to_numpy(), 3, result.draws("probability")[..., seen])
    np.testing.assert_allclose(tree["log_likelihood"]["y"], expected, atol=1e-5)
    left_out = grid.solve(Y.mask(np.arange(40) == 20).to_numpy(), 3).log_evidence
    exact = grid.solve(Y.to_numpy(), 3).log_evidence - left_out
    assert float(result.loo().elpd_i.sel(time=MONTHS[20])) == pytest.approx(exact, abs=0.04)


def test_forecast_matches_the_grid(result):
    forecast = result.forecast(6, trials=10)
    exact = grid.solve(np.append(Y, np.full(6, np.nan)), 3)
    error = 4 * exact.smoothed_spread[40:] / np.sqrt(2000)
    np.testing.assert_array_less(np.abs(forecast.probability.mean - exact.smoothed[40:]), error)
    np.testing.assert_allclose(
        forecast.probability_draws.std(0), exact.smoothed_spread[40:], rtol=0.06
    )
    np.testing.assert_allclose(forecast.y_draws.mean(0), forecast.y.mean, atol=0.1)
    assert str(forecast.time[0]) == "2023-05"
    with pytest.raises(InputError, match="future trials"):
        result.forecast(6)


def test_posterior_simulation(result):
    np.testing.assert_allclose(
        result.simulate(20).mean((0, 1)) / 20, result.probability.mean, atol=0.008
    )
    assert not result.simulate()[..., 4].any()


def test_save_and_load(result, tmp_path):
    result.save(tmp_path / "fit.nc")
    loaded = load(tmp_path / "fit.nc")
    assert str(loaded) == str(result)
    assert loaded.to_datatree().identical(result.to_datatree())
    pd.testing.assert_frame_equal(*(r.forecast(6, trials=2).to_frame() for r in (loaded, result)))
    (tmp_path / "cut.nc").write_bytes((tmp_path / "fit.nc").read_bytes()[:999])
    with pytest.raises(InputError, match="not a whole netCDF file"):
        load(tmp_path / "cut.nc")


def test_many_series_of_unequal_length_with_one_bad():
    series = {"long": Y.to_numpy(), "short": Y.to_numpy()[:25], "bad": [1, 7]}
    fits = fit_many(MODEL, series, 3, key=0)
    assert list(fits) == ["long", "short"]
    assert "Row 2" in fits.status("bad")
    assert_matches_grid(fits["short"], grid.solve(series["short"], 3))
    assert len(fits.to_frame()) == 65
    assert len(fits.plot().axes) == 2


def test_one_step_predictions_are_right_after_long_runs():
    y = 3.0 * np.repeat([1, 0, 1], [18, 17, 5])
    predictions, exact = (
        predict_one_step(MODEL, y, 3, key=0),
        grid.solve(y, 3, reach=60, points=2048),
    )
    # The particles' errors are about 0.01 and 0.1.
    np.testing.assert_allclose(predictions.one_step_ahead, exact.one_step_ahead, atol=0.04)
    assert predictions.log_predictive.sum() == pytest.approx(exact.log_evidence, abs=0.4)


def test_one_step_predictions_match_the_grid():
    predictions, exact = predict_one_step(MODEL, Y, 3, key=0), grid.solve(Y.to_numpy(), 3)
    np.testing.assert_allclose(predictions.one_step_ahead, exact.one_step_ahead, atol=0.02)
    np.testing.assert_allclose(predictions.filtered, exact.filtered, atol=0.02)
    assert predictions.log_score == pytest.approx(-exact.log_evidence / 38, abs=0.005)
    p = exact.one_step_ahead
    assert predictions.brier_score == pytest.approx(
        np.nanmean(Y / 3 * (1 - 2 * p) + p**2), abs=0.002
    )
