"""Links that give only `log_cdf` and `log_pdf`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from jdiff.binary import AbstractLink, Logit, Probit, StudentT


class Gompertz(AbstractLink):
    def log_cdf(self, x):
        return -jnp.exp(-x)

    def log_pdf(self, x):
        return -x - jnp.exp(-x)


class RoundedProbit(AbstractLink):
    def log_cdf(self, x):
        return jnp.log(jax.scipy.special.ndtr(x))

    def log_pdf(self, x):
        return jax.scipy.stats.norm.logpdf(x)


class Floored(AbstractLink):
    floor: float

    def log_cdf(self, x):
        return jnp.log(self.floor + (1 - self.floor) * jax.nn.sigmoid(x))

    def log_pdf(self, x):
        return jnp.log1p(-self.floor) + Logit().log_pdf(x)


def test_an_asymmetric_link_has_the_binomial_likelihood():
    x = np.array([-3.0, -0.5, 0.0, 2.0, 30.0, 900.0])
    expected = 2 * stats.gumbel_r.logcdf(x) + 3 * np.where(x > 99, -x, stats.gumbel_r.logsf(x))
    np.testing.assert_allclose(Gompertz().binomial_log_likelihood(x, 2, 3), expected, rtol=1e-10)


def test_a_cdf_that_rounds_to_one_keeps_its_upper_tail():
    x = np.linspace(-8, 30, 153)
    found, slope = jax.vmap(jax.value_and_grad(lambda x: RoundedProbit().log_probabilities(x)[1]))(
        x
    )
    np.testing.assert_allclose(found, stats.norm.logsf(x), atol=0.01)
    hazard = np.exp(stats.norm.logpdf(x) - stats.norm.logsf(x))
    np.testing.assert_allclose(-slope, hazard, rtol=0.02, atol=1e-12)


@pytest.mark.parametrize("link", [Gompertz(), RoundedProbit(), Logit(), Probit(), StudentT(2.0)])
def test_from_log_odds_inverts_the_link(link):
    log_odds = np.array([-200.0, -20, -1, 0, 1e-3, 4, 20, 200])
    np.testing.assert_allclose(link.log_odds(link.from_log_odds(log_odds)), log_odds, atol=1e-6)


def test_the_solver_has_derivatives_and_stays_finite_outside_a_links_range():
    def exact(floor):
        return special.logit((0.6 - floor) / (1 - floor))

    value, slope = jax.value_and_grad(lambda f: Floored(f).from_log_odds(special.logit(0.6)))(0.25)
    np.testing.assert_allclose(value, exact(0.25), rtol=1e-9)
    np.testing.assert_allclose(slope, (exact(0.25001) - exact(0.24999)) / 2e-5, rtol=1e-6)
    assert -10 < Floored(0.25).from_log_odds(-5.0) < -5
