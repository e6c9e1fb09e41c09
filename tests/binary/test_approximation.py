import jax
import numpy as np
import pytest
from scipy import signal, stats

from jdiff.binary import AR1, Model, Regression
from jdiff.binary.approximation.coordinates import take
from jdiff.binary.approximation.parameter_map import KNOTS, fit_parameter_map
from jdiff.binary.approximation.search import approximate
from jdiff.binary.distributions import HalfStudentT
from jdiff.binary.series import lay_out

DRAWS = np.random.default_rng(0).multivariate_normal([1, -2], [[1, 1.2], [1.2, 4]], 20_000)


def test_the_map_fits_its_draws_and_knows_its_own_density():
    @jax.jit
    def run(white):
        fitted = fit_parameter_map(DRAWS, np.full(len(DRAWS), 1 / len(DRAWS)))
        parameters, log_density = fitted.forward(white)
        slope = jax.jacobian(lambda white: fitted.forward(white)[0])(white)
        return fitted, log_density, slope, fitted.inverse(parameters)[0]

    for white in np.random.default_rng(1).normal(0, 2, (20, 2)):
        fitted, log_density, slope, again = run(white)
        np.testing.assert_allclose(again, white)
        np.testing.assert_allclose(
            log_density, stats.norm.logpdf(white).sum() - np.linalg.slogdet(slope)[1]
        )
    np.testing.assert_allclose(fitted.quantiles, [1 + KNOTS, -2 + 2 * KNOTS], atol=0.1)
    np.testing.assert_allclose(fitted.correlation_root, [[1, 0], [0.6, 0.8]], atol=0.02)


def test_a_heavy_outermost_draw_does_not_cut_the_tail_off():
    weights = np.append(np.full(63, 0.6 / 63), 0.4)
    fitted = jax.jit(fit_parameter_map)(np.linspace(-2, 1, 64)[:, None], weights)
    assert fitted.quantiles[0, -1] > 1.1


def test_a_ridge_in_two_parameters_does_not_draw_the_map_away():
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 2))
    model = Model(AR1(stationary_sd=HalfStudentT(1.0)) + Regression(np.c_[np.ones(200), x]))
    for seed in range(10):
        state = signal.lfilter([0.3], [1, -0.9], random.normal(size=200))
        y = random.random(200) < stats.norm.cdf(state + x @ [0.5, -0.5])
        found = approximate(np.array([0, seed], np.uint32), lay_out(model, y).target)
        # The truth is 0.69. At ten times that, the covariates could explain nothing.
        assert np.exp(take(found.parameter_map, 0).median[1]) < 4


@pytest.mark.slow
def test_tuning_finds_a_sharp_posterior_from_every_key():
    random = np.random.default_rng(0)
    x = np.column_stack([np.ones(5000), random.normal(size=(5000, 2))])
    state = signal.lfilter([0.3], [1, -0.95], random.normal(size=5000))
    y = random.random(5000) < stats.norm.cdf(state + x @ [-0.5, 0.8, -0.5])
    target, tune = lay_out(Model(AR1() + Regression(x)), y).target, jax.jit(approximate)
    for seed in range(20):
        median = take(tune(jax.random.key(seed), target).parameter_map, 0).median
        assert np.exp(median[1]) == pytest.approx(0.3, abs=0.09)
