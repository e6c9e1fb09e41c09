"""`simulate` under JAX's transformations."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

from jdiff.binary import LocalLevel, Logit, Model, Regression, simulate


def test_a_compiled_sweep_draws_what_a_plain_call_does():
    def draw(key, sd):
        return simulate(Model(LocalLevel(sd=sd), Logit()), 30, key=key)

    keys, sds = jax.random.split(jax.random.key(3)), jnp.array([0.1, 0.4])
    swept = jax.jit(jax.vmap(draw))(keys, sds)
    plain = draw(keys[1], 0.4)
    assert isinstance(plain.y, np.ndarray)
    np.testing.assert_array_equal(swept.y[1], plain.y)
    np.testing.assert_allclose(swept.probability[1], plain.probability)


def test_the_gradient_of_a_probability_in_a_priors_scale():
    def last(scale):
        return simulate(Model(LocalLevel(dist.HalfNormal(scale))), 30, key=1).probability[-1]

    step = 1e-6
    difference = (last(0.1 + step) - last(0.1 - step)) / (2 * step)
    assert jax.grad(last)(0.1) == pytest.approx(difference, rel=1e-4)


@pytest.mark.parametrize("trials", [[1, 0, 3], [5, 400, 10**9]])
@pytest.mark.parametrize("transform", [jax.jit, lambda function: function])
def test_outcomes_are_binomial(trials, transform):
    model = Model(Regression(np.array([-1.0, 0.0, 2.0]), prior=1.0))
    y = transform(lambda n: simulate(model, 3, n, key=0, draws=4000).y)(np.array(trials))
    mean, variance = stats.binom.stats(trials, stats.norm.cdf([-1, 0, 2]))
    assert np.all(np.abs(np.mean(y, 0) - mean) <= 4 * np.sqrt(variance / 4000))
    np.testing.assert_allclose(np.var(y, 0), variance, rtol=0.25)


def test_rows_keep_their_order_among_gaps():
    model = Model(Regression(np.array([2.0, -1.0, 0.5]), prior=1.0))
    drawn = simulate(model, 3, times=[9, 1, 4], key=0)
    np.testing.assert_allclose(drawn.probability, stats.norm.cdf([2, -1, 0.5]))
