"""Seeded distribution tests of the latent variable, the precisions and the prior of nu."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from jdiff.binary.links import GammaAboveOne, Probit, Slash, StudentT, VarianceGamma

DRAWS = 20_000
FAMILIES = [StudentT, Slash, VarianceGamma]


def assert_uniform(values, case):
    """Some 250 cases use this, so the level is about 1% for all of them together."""
    assert stats.kstest(np.asarray(values), "uniform").pvalue > 4e-5, case


def log_prior_mass(family, nu, log_precision):
    """The log density of log lambda, up to a constant."""
    if family is Slash:
        return np.where(log_precision <= 0, nu * log_precision, -np.inf)
    signed = log_precision if family is StudentT else -log_precision
    return nu / 2 * (signed - np.expm1(signed))


def conditional_grid(family, nu, residual):
    """A grid of log lambda that holds its law given e, and the density there."""
    low, high = -300.0, 0.0 if family is Slash else 300.0
    for _ in range(3):
        grid = np.linspace(low, high, 8001)
        log_density = log_prior_mass(family, nu, grid) + grid / 2 - residual**2 * np.exp(grid) / 2
        inside = np.flatnonzero(log_density >= log_density.max() - 60)
        low, high = grid[max(inside[0] - 1, 0)], grid[min(inside[-1] + 1, 8000)]
    density = np.exp(log_density - log_density.max())
    return grid, density / integrate.simpson(density, x=grid)


@pytest.mark.parametrize("family", FAMILIES)
def test_precisions(family):
    keys = iter(jax.random.split(jax.random.key(0), 40))
    for nu in (0.3, 1.0, 4.0, 50.0, 1e4):
        for residual in (0.0, 1e-12, -0.7, 3.0, 10.0, -40.0, 1e8):
            residuals = np.full(DRAWS, residual)
            draws = np.array(family(nu).sample_precision(next(keys), residuals))
            assert (np.isfinite(draws) & (draws > 0)).all()
            if family is VarianceGamma and residual == 0 and nu <= 1:
                continue  # The law is improper.
            grid, density = conditional_grid(family, nu, residual)
            cdf = integrate.cumulative_trapezoid(density, grid, initial=0)
            assert_uniform(np.interp(np.log(draws), grid, cdf), (nu, residual))


def check_latent(link, log_cdf, key, eta, success, count=DRAWS):
    z = np.array(link.sample_latent(key, np.full(DRAWS, eta), np.full(DRAWS, success)))
    assert (np.isfinite(z) & ((z >= 0) == success)).all()
    margin = eta if success else -eta
    log_values = np.array(log_cdf(np.append(margin - np.abs(z[:count]), margin)))
    assert_uniform(np.exp(log_values[:-1] - log_values[-1]), (link, eta, success))


CASES = [(0.0, True), (0.8, False), (2.0, True), (-40.0, True), (1e3, False), (40.0, True)]


@pytest.mark.smoke
def test_truncated_normal():
    for seed, (eta, success) in enumerate([*CASES, (-8.0, True), (-1e5, True)]):
        check_latent(Probit(), special.log_ndtr, jax.random.key(seed), eta, success)
    x = np.concatenate([np.linspace(-40, 40, 161), [1e3, 1e8]])
    log_odds = special.log_ndtr(x) - special.log_ndtr(-x)
    assert_allclose(Probit().from_log_odds(log_odds), x, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("family", FAMILIES)
def test_truncated_heavy_tails(family):
    keys = iter(jax.random.split(jax.random.key(1), 18))
    for link in map(family, (0.5, 4.0, 1000.0)):
        for eta, success in CASES:
            check_latent(link, link.log_cdf, next(keys), eta, success, count=8000)


@pytest.mark.parametrize("family", FAMILIES)
def test_relative_precision(family):
    eta, success = np.array([-9.0, 0.0, 0.7, 4.0]), np.array([True, True, False, True])
    grid = np.linspace(-60, 0 if family is Slash else 60, 40_001)
    for nu in (1.2, 8.0):
        prior = np.exp(log_prior_mass(family, nu, grid))
        chances = special.ndtr(np.where(success, eta, -eta)[:, None] * np.exp(grid / 2))
        before, after = (
            integrate.simpson(grid * weights) / integrate.simpson(weights)
            for weights in (prior, prior * chances)
        )
        found = family(nu).relative_precision(eta, success)
        assert_allclose(found, np.exp(after - before), rtol=1e-5)


def test_probit_precision_is_one():
    link, values = Probit(), np.array([-50.0, 0.0])
    assert (link.sample_precision(jax.random.key(0), values) == 1).all()
    assert (link.relative_precision(values, values > 0) == 1).all()


def test_draws_in_float32():
    link = VarianceGamma(2.0)  # The Laplace law, whose tail beyond any point is exponential.
    with jax.enable_x64(False):
        z = link.sample_latent(jax.random.key(2), np.full(DRAWS, -40.0), np.full(DRAWS, True))
        precision = link.sample_precision(jax.random.key(3), np.full(DRAWS, 0.5))
    assert z.dtype == precision.dtype == np.float32
    assert_uniform(stats.expon.cdf(np.sqrt(2) * np.array(z)), "latent")
    assert_uniform(stats.invgauss.cdf(precision, np.sqrt(2), scale=2), "precision")


def test_default_prior():
    nu = np.array([1.001, 3.0, 150.0])

    @jax.jit
    def evaluate(prior):
        gradient = jax.grad(lambda prior: prior.log_prob(nu).sum())(prior)
        draws = prior.sample(jax.random.key(4), (DRAWS,))
        return prior.log_prob(nu), draws, prior.mean, gradient.concentration, gradient.rate

    def log_prob(shape, rate):
        law = stats.gamma(shape, scale=1 / rate)
        return law.logpdf(nu) - law.logsf(1)

    for shape, rate in [(2.0, 0.1), (0.5, 0.2), (3.0, 3.0), (2.0, 30.0)]:
        density, draws, mean, *gradient = evaluate(GammaAboveOne(shape, rate))
        law = stats.gamma(shape, scale=1 / rate)
        assert_allclose(density, log_prob(shape, rate), rtol=1e-9)
        assert_uniform(law.sf(draws) / law.sf(1), (shape, rate))
        assert_allclose(mean, shape / rate * special.gammaincc(shape + 1, rate) / law.sf(1))
        for found, (a, b) in zip(gradient, 1e-6 * np.eye(2), strict=True):
            change = log_prob(shape + a, rate + b) - log_prob(shape - a, rate - b)
            assert_allclose(found, change.sum() / 2e-6, rtol=1e-5)
    assert not GammaAboveOne().support(jnp.array(0.9))


def test_draws_on_several_devices():
    def draw(keys, residual):
        return Slash(2.0).sample_precision(keys[0], residual)

    keys, residual = jax.random.split(jax.random.key(5)), np.linspace(0, 5, 6)
    mesh, split = jax.sharding.Mesh(jax.devices()[:2], "chain"), jax.sharding.PartitionSpec("chain")
    found = jax.jit(jax.shard_map(draw, mesh=mesh, in_specs=split, out_specs=split))(keys, residual)
    assert_allclose(found[3:], draw(keys[1:], residual[3:]))
