"""A drifting seasonal pattern and time-varying coefficients, against NUTS on a plain model."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS

from jdiff.binary import Model, Regression, Seasonal, StudentT, fit

STEPS, PERIOD, TRIALS = 48, 7.3, 6
TIME = np.arange(STEPS)
WAVES = np.column_stack([f(2 * np.pi * TIME / PERIOD) for f in (np.cos, np.sin)])
X = np.column_stack([np.ones(STEPS), np.random.default_rng(0).normal(size=STEPS)])


def t4_cdf(x):
    """Student's t with 4 degrees of freedom has a closed form."""
    ratio = x / (4 + x**2) ** 0.5
    return 0.5 + ratio * (3 - ratio**2) / 4


PREDICTOR = 0.8 * WAVES[:, 0] - 0.4 + np.cos(TIME / 12) * X[:, 1]
Y = np.random.default_rng(1).binomial(TRIALS, t4_cdf(PREDICTOR))


def plain_model():
    def walks(name, start_sd, sd):
        sizes = jnp.where(TIME[:, None] == 0, start_sd, sd)
        return jnp.cumsum(sizes * numpyro.sample(name, dist.Normal().expand((STEPS, 2))), 0)

    seasonal_sd = numpyro.sample("seasonal_sd", dist.HalfNormal(0.1))
    coefficient_sd = numpyro.sample("coefficient_sd", dist.HalfNormal(0.2).expand((2,)))
    seasonal = jnp.sum(WAVES * walks("seasonal_steps", 0.8, seasonal_sd), 1)
    coefficients = walks("coefficient_steps", 1.0, coefficient_sd)
    probability = t4_cdf(seasonal + jnp.sum(X * coefficients, 1))
    numpyro.deterministic("seasonal", seasonal)
    numpyro.deterministic("varying_coefficients", coefficients)
    numpyro.deterministic("probability", probability)
    numpyro.factor("y", Y * jnp.log(probability) + (TRIALS - Y) * jnp.log1p(-probability))


@pytest.fixture(scope="module")
def nuts_draws():
    def run(key):
        mcmc = MCMC(NUTS(plain_model), num_warmup=400, num_samples=4000, progress_bar=False)
        mcmc.run(key)
        return mcmc.get_samples(group_by_chain=True)

    return jax.tree.map(np.asarray, jax.jit(run)(jax.random.key(0)))


def mean_and_squared_error(draws):
    return draws.mean((0, 1)), draws.var((0, 1)) / effective_sample_size(draws)


@pytest.mark.parametrize("sampler", ["auto", pytest.param("augmentation", marks=pytest.mark.slow)])
def test_means_and_variances_agree(nuts_draws, sampler):
    seasonal = Seasonal(PERIOD, 1, prior=dist.Normal(0.0, 0.8), sd=dist.HalfNormal(0.1))
    regression = Regression(X, dist.Normal(0.0, 1.0), sd=dist.HalfNormal(0.2))
    model = Model(seasonal + regression, StudentT(4.0))
    result = fit(model, Y, TRIALS, key=0, draws=4096, sampler=sampler, progress=False)
    assert result.converged
    names = "seasonal_sd", "coefficient_sd", "seasonal", "varying_coefficients", "probability"
    for name in names:
        centre = nuts_draws[name].mean((0, 1))
        for power in (1, 2):
            ours, our_error = mean_and_squared_error((result.draws(name) - centre) ** power)
            theirs, their_error = mean_and_squared_error((nuts_draws[name] - centre) ** power)
            assert np.max(np.abs(ours - theirs) / np.sqrt(our_error + their_error)) < 4.5, name
