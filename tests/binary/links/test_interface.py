"""What all links share: construction, names, the likelihood and transforms."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from jdiff.binary.links import (
    LINKS,
    AbstractLink,
    GammaAboveOne,
    Logit,
    Probit,
    Slash,
    StudentT,
    VarianceGamma,
    link_named,
)
from jdiff.errors import InputError


class Cauchy(AbstractLink):
    """A user's own link."""

    def log_cdf(self, x):
        return jnp.log(jnp.arctan2(1.0, -x) / jnp.pi)

    def log_pdf(self, x):
        return -jnp.log(jnp.pi * (1 + x * x))


@pytest.mark.smoke
@pytest.mark.parametrize(
    ("link", "law"),
    [
        (Probit(), stats.norm()),
        (Logit(), stats.logistic()),
        (StudentT(4), stats.t(4)),
        (Cauchy(), stats.cauchy()),
    ],
    ids=["probit", "logit", "t", "own"],
)
def test_likelihood_and_its_gradients(link, law):
    rng = np.random.default_rng(1)
    eta = np.concatenate([rng.normal(0, 3, (6, 4)), np.zeros((1, 4))])
    successes, failures = rng.integers(0, 4, (2, 7, 1)).astype(float)

    @jax.jit
    def evaluate(link, *data):
        value, pull = jax.vjp(link.binomial_log_likelihood, *data)
        return value, *pull(jnp.ones_like(value)), link.cdf(eta), link.log_probabilities(eta)

    found = evaluate(link.prepared(), eta, successes, failures)
    log_success, log_failure = law.logcdf(eta), law.logsf(eta)
    expected = (
        successes * log_success + failures * log_failure,
        law.pdf(eta) * (successes / law.cdf(eta) - failures / law.sf(eta)),
        log_success.sum(axis=1, keepdims=True),
        log_failure.sum(axis=1, keepdims=True),
        law.cdf(eta),
        (log_success, log_failure),
    )
    for result, answer in zip(found, expected, strict=True):
        assert_allclose(result, answer, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("link", [Probit(), Logit(), VarianceGamma(3.0)], ids=repr)
def test_extreme_predictors(link):
    eta = np.array([-np.inf, -1e200, 0.0, 1e200, np.inf])
    assert_array_equal(link.binomial_log_likelihood(eta, 0, 0), 0)
    assert_allclose(link.cdf(np.append(eta, np.nan)), [0, 0, 0.5, 1, 1, np.nan], atol=1e-15)
    assert_allclose(link.log_cdf(eta[::2]), [-np.inf, -np.log(2), 0])


def test_table_density_and_vmap_over_nu():
    nus, x = np.array([0.5, 3.0, 80.0, 1e15]), np.linspace(-6, 6, 13)
    found = jax.jit(jax.vmap(lambda nu: StudentT(nu).prepared().log_pdf(x)))(nus)
    assert_allclose(found, stats.t.logpdf(x, nus[:, None]), atol=1e-7)


def test_inputs_keep_their_float_dtype():
    for link in (Probit(), StudentT(3)):
        assert link.cdf(np.float32(0.5)).dtype == np.float32
        assert link.cdf(1).dtype == np.float64


@pytest.mark.parametrize("nu", [0, -1.0, 1e-3, np.inf, np.nan, "4", True, [1.0, 2.0]])
def test_bad_nu_is_refused(nu):
    with pytest.raises(InputError, match="nu must be"):
        Slash(nu)


def test_priors_on_nu():
    assert isinstance(StudentT().nu, GammaAboveOne)
    assert isinstance(Slash(nu=dist.Uniform(1, 30)).nu, dist.Uniform)
    for prior in (dist.Normal(4, 1), dist.Uniform(-1, 30), dist.Gamma(np.ones(2), 1)):
        with pytest.raises(InputError, match="one positive number"):
            StudentT(prior)
    for method in (StudentT().log_cdf, StudentT().cdf):
        with pytest.raises(InputError, match="nu is a prior"):
            method(0.5)


def test_names():
    for name, link in LINKS.items():
        assert type(link_named(name)) is link
    assert link_named("Student_t", 4).nu == link_named("student-t", 4).nu == 4.0
    assert type(link_named("vg")) is type(link_named("variance_gamma")) is VarianceGamma
    assert type(link_named("probit", nu=4)) is Probit
    with pytest.raises(InputError, match=r"'cauchit'.*variance-gamma"):
        link_named("cauchit")
