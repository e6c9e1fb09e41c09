"""Each component's prior covariance against its formula, and the NumPyro model function."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro.infer import Predictive, log_likelihood
from scipy import stats

from jdiff.binary import (
    AR1,
    Custom,
    LocalLevel,
    LocalLinearTrend,
    Model,
    Regression,
    Seasonal,
    SmoothTrend,
    simulate,
)

T = np.arange(8.0)
EARLIER, LAG = np.minimum.outer(T, T), np.subtract.outer(T, T)
RAMPS = np.maximum(LAG - 1, 0)
X = np.random.default_rng(0).normal(size=(8, 2))
UNIT = dist.Normal(0, 1)


@pytest.mark.parametrize(
    ("component", "covariance"),
    [
        (LocalLevel(0.3, UNIT), 1 + 0.09 * EARLIER),
        (SmoothTrend(0.3, UNIT, UNIT), 1 + np.outer(T, T) + 0.09 * RAMPS @ RAMPS.T),
        (LocalLinearTrend(0.5, 0.3, UNIT, 0.0), 1 + 0.25 * EARLIER + 0.09 * RAMPS @ RAMPS.T),
        (AR1(-0.6, 0.8), (-0.6) ** np.abs(LAG)),
        (Seasonal(4, prior=UNIT), np.cos(np.pi * LAG / 2) + np.cos(np.pi * LAG)),
        (
            Seasonal(5.5, 1, prior=UNIT, sd=0.3),
            np.cos(2 * np.pi * LAG / 5.5) * (1 + 0.09 * EARLIER),
        ),
        (Regression(X, UNIT), X @ X.T),
        (Regression(X, UNIT, sd=0.3), X @ X.T * (1 + 0.09 * EARLIER)),
        # W_t drives the step into time t.
        (Custom([1.0], [[1.0]], T[:, None, None], start=0.0), EARLIER * (EARLIER + 1) / 2),
        (
            Custom(
                [1, 1],
                np.eye(2),
                lambda p: p["v"] * np.ones((2, 2)),
                parameters={"v": 0.5},
                start=0.0,
            ),
            2 * EARLIER,
        ),
    ],
)
def test_prior_covariance(component, covariance):
    @jax.jit
    def slope(model):
        system = model.system({}, range(8))
        return jax.jacobian(lambda e: system.trajectory(e).predictor)(np.zeros(system.noise_size))

    root = np.asarray(slope(Model(component).for_series(8)))
    np.testing.assert_allclose(root @ root.T, covariance, atol=1e-12)


def test_repeated_components_get_distinct_names():
    model = Model(LocalLevel() + LocalLinearTrend() + AR1() + AR1(phi=0.5)).for_series(8)
    assert list(model.priors()) == [
        "level_sd",
        "level_sd_2",
        "slope_sd_2",
        "ar_phi",
        "ar_stationary_sd",
        "ar_stationary_sd_2",
    ]


def test_default_priors_ignore_the_covariates_units_and_origins():
    def draw(x):
        model = Model(Regression(np.column_stack([np.ones(8), x])) + Regression(x, varying=True))
        return simulate(model, 8, key=0, draws=50)

    plain, moved = draw(X), draw(1e6 * X + 3e7)
    np.testing.assert_allclose(moved.probability, plain.probability, atol=1e-9)
    # The reported coefficients still apply to the covariates as given.
    given = np.column_stack([np.ones(8), 1e6 * X + 3e7])
    np.testing.assert_allclose(
        moved.parameters["coefficients"] @ given.T, moved.paths["regression"], atol=1e-9
    )


@pytest.mark.parametrize("steps", [50, 5000])
def test_default_priors_give_moderate_predictors_at_any_length(steps):
    x = np.random.default_rng(0).normal(40, 0.1, steps)
    parts = SmoothTrend() + Seasonal(12, drifting=True) + Regression(x, varying=True)
    paths = simulate(Model(parts), steps, key=0, draws=200).paths
    for name in ("trend", "seasonal", "varying_regression"):
        assert 0.3 < np.median(np.abs(paths[name])) < 5


def test_predictive_and_log_likelihood_use_the_model_function():
    model, trials = Model(LocalLevel(0.3, UNIT)), np.arange(1, 9)
    prior = jax.jit(lambda key: Predictive(model, num_samples=4000)(key, trials=trials))(
        jax.random.key(0)
    )
    assert np.var(prior["level"][:, -1]) == pytest.approx(1 + 0.09 * 7, rel=4 * np.sqrt(2 / 4000))
    assert np.mean(prior["y"] / trials) == pytest.approx(0.5, abs=0.02)
    y = np.array([1, 0, np.nan, 4, 2, 2, 7, 0])
    terms = jax.jit(lambda z: log_likelihood(model, z, y, trials))(
        {"innovations": prior["innovations"]}
    )
    expected = np.nan_to_num(stats.binom.logpmf(y, trials, stats.norm.cdf(prior["level"])))
    np.testing.assert_allclose(terms["y"], expected, rtol=1e-6, atol=1e-9)
