"""Each link's log CDF and log density, and their derivatives, against independent answers."""

import functools

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from jdiff.binary.links import Logit, Probit, Slash, StudentT, VarianceGamma

FAMILIES = [StudentT, Slash, VarianceGamma]
NUS = [0.3, 1.0, 1.7, 4.0, 25.0, 1000.0]
SIZES = np.array([1e-7, 0.01, 0.4, 0.999, 1.0, 2.5, 7.0, 45.0, 1e3])
POINTS = np.concatenate([-SIZES, [0.0], SIZES])


def student_t(nu, a):
    nu, a = mp.mpf(nu), mp.mpf(a)
    tail = mp.betainc(nu / 2, 0.5, 0, nu / (nu + a * a), regularized=True) / 2
    density = (1 + a * a / nu) ** (-(nu + 1) / 2) / (mp.sqrt(nu) * mp.beta(nu / 2, 0.5))
    return mp.log(tail), mp.log(density)


def slash(nu, a):
    nu, a = mp.mpf(nu), mp.mpf(a)
    integral = mp.gammainc(nu + 0.5, 0, a * a / 2) * (a * a / 2) ** -(nu + 0.5)
    density = nu * integral / mp.sqrt(2 * mp.pi)
    return mp.log(mp.ncdf(-a) + a * density / (2 * nu)), mp.log(density)


def variance_gamma(nu, a):
    """The mixture integral on a dense grid of log variances."""
    s = np.linspace(-50, 12, 24_801)
    log_mass = stats.loggamma.logpdf(s + np.log(nu / 2), nu / 2) + np.log(0.0025)
    scaled = a * np.exp(-s / 2)
    return (
        special.logsumexp(log_mass + special.log_ndtr(-scaled)),
        special.logsumexp(log_mass - s / 2 - scaled**2 / 2) - np.log(2 * np.pi) / 2,
    )


REFERENCES = {StudentT: student_t, Slash: slash, VarianceGamma: variance_gamma}


@functools.cache
def reference(family, nu):
    """log F and log F' at POINTS. The density at 0 is NaN here, and has its own test."""
    with mp.workdps(40):
        tail, density = np.array([REFERENCES[family](nu, a) for a in SIZES], float).T
    log_cdf = np.concatenate([tail, [-np.log(2)], np.log1p(-np.exp(tail))])
    return log_cdf, np.concatenate([density, [np.nan], density])


@functools.cache
def derivatives(family, prepared):
    """(nu, x) -> log F, its reverse-mode gradient, and its second derivatives in x and in nu."""

    def log_cdf(nu, x):
        link = family(nu)
        return (link.prepared() if prepared else link).log_cdf(x)

    def everything(nu, x):
        both = functools.partial(jax.value_and_grad(log_cdf, (0, 1)))
        along = jax.vmap(lambda t: jax.jvp(both, (nu, x), (t[0], t[1])))(jnp.eye(2))
        (value, (in_nu, in_x)), (forward, (nu_row, x_row)) = along
        return value[0], in_nu[0], in_x[0], forward, nu_row[0], x_row[1]

    return jax.jit(jax.vmap(everything, (None, 0)))


@pytest.mark.parametrize("family", FAMILIES)
def test_exact_laws(family):
    for nu in NUS:
        log_cdf, log_pdf = reference(family, nu)
        assert_allclose(family(nu).log_cdf(POINTS), log_cdf, rtol=1e-9, atol=1e-300)
        known = POINTS != 0
        assert_allclose(family(nu).log_pdf(POINTS)[known], log_pdf[known], rtol=1e-10, atol=1e-9)


@pytest.mark.parametrize("family", FAMILIES)
def test_tables_follow_the_exact_laws(family):
    rng = np.random.default_rng(0)
    x = np.concatenate([[0.0], np.exp(rng.uniform(-18, 14, 200)), rng.uniform(0, 8, 200)])
    x *= rng.choice([-1, 1], x.size)
    for nu in np.concatenate([[0.01, 1e10], np.exp(rng.uniform(-3, 9, 40))]):
        exact, table = np.array(family(nu).log_cdf(x)), family(nu).prepared()
        found, usual = np.array(table.log_cdf(x)), exact > -15
        assert_allclose(found[usual], exact[usual], rtol=0, atol=2e-8)
        # The largest nu parts from the probit only where log F is near -1e10, and coarsely there.
        rtol = 2e-2 if nu == 1e10 else 1e-3 if family is Slash else 1e-5
        assert_allclose(found, exact, rtol=rtol, atol=2e-8)
        assert_allclose(table.from_log_odds(table.log_odds(x)), x, rtol=1e-8)


@pytest.mark.parametrize("prepared", [False, True], ids=["exact", "table"])
@pytest.mark.parametrize("family", FAMILIES)
def test_derivatives(family, prepared):
    evaluate = derivatives(family, prepared)
    # The slash turns sharply from normal to power tails near x² = 2 nu, which the table smooths.
    compared = np.abs(POINTS) != (45 if prepared and family is Slash else -1)
    close = functools.partial(assert_allclose, rtol=1e-4 if prepared else 2e-6, atol=1e-7)
    for nu in NUS:
        results = [np.array(result) for result in evaluate(nu, POINTS)]
        assert all(np.isfinite(result).all() for result in results)
        _, in_nu, in_x, forward, twice_in_nu, twice_in_x = (r[compared] for r in results)
        close(forward, np.stack([in_nu, in_x], axis=1))

        log_cdf, log_pdf = (values[compared] for values in reference(family, nu))
        x = POINTS[compared]
        close(in_x[x != 0], np.exp(log_pdf - log_cdf)[x != 0])

        step = 1e-4 * nu
        above, below = (evaluate(nu + sign * step, POINTS) for sign in (1, -1))
        close(in_nu, (above[0] - below[0])[compared] / (2 * step))
        close(twice_in_nu, (above[1] - below[1])[compared] / (2 * step), atol=1e-5)

        above, below = (evaluate(nu, POINTS * (1 + sign * 1e-5))[2] for sign in (1, -1))
        wide = np.abs(x) > 1e-3
        difference = np.array(above - below)[compared][wide] / (2e-5 * x[wide])
        close(twice_in_x[wide], difference, atol=1e-5)

        if nu > 2:  # F''(0) = 0, so (log F)'' = -(log F)'² there.
            slope = 2 * np.exp(family(nu).log_pdf(POINTS)[POINTS == 0])
            close(in_x[x == 0], slope)
            close(twice_in_x[x == 0], -(slope**2))


@pytest.mark.parametrize("family", FAMILIES)
def test_density_gradients(family):
    x, step = np.array([-300.0, -1.0, 0.0, 0.3, 6.0]), 1e-5
    evaluate = jax.jit(
        jax.vmap(jax.value_and_grad(lambda nu, x: family(nu).log_pdf(x), (0, 1)), (None, 0))
    )
    for nu in (2.5, 40.0):
        in_nu, in_x = evaluate(nu, x)[1]
        for found, (d_nu, d_x) in ((in_nu, (step, 0)), (in_x, (0, step))):
            change = evaluate(nu + d_nu, x + d_x)[0] - evaluate(nu - d_nu, x - d_x)[0]
            assert_allclose(found, change / (2 * step), rtol=1e-6, atol=1e-7)


def test_variance_gamma_density_is_a_bessel_function():
    def log_pdf(nu, x):
        order, y = mp.mpf(nu - 1) / 2, mp.sqrt(nu) * x
        return mp.log(
            mp.sqrt(nu / mp.pi) * (y / 2) ** order * mp.besselk(order, y) / mp.gamma(nu / 2)
        )

    x = np.geomspace(1e-20, 1e5, POINTS.size)
    for nu in (0.3, 1.2, 7.5):
        expected = [float(log_pdf(nu, point)) for point in x]
        assert_allclose(VarianceGamma(nu).log_pdf(x), expected, rtol=1e-10, atol=1e-10)


def test_densities_at_zero():
    def at_zero(link):
        return np.exp(link.log_pdf(POINTS)[len(SIZES)])

    assert_allclose(at_zero(StudentT(1.0)), 1 / np.pi)
    assert_allclose(at_zero(Slash(0.5)), 0.5 / np.sqrt(2 * np.pi))
    for k in (0.55, 1.0, 30.0):
        expected = np.sqrt(k / (2 * np.pi)) * special.gamma(k - 0.5) / special.gamma(k)
        assert_allclose(at_zero(VarianceGamma(2 * k)), expected, rtol=1e-10)
    assert at_zero(VarianceGamma(1.0)) == np.inf


def test_tails_to_the_end_of_the_floats():
    a = np.geomspace(1e4, 1e280, POINTS.size)
    laws = {
        StudentT: (1.0, np.log(np.arctan(1 / a) / np.pi), 1 / a),
        Slash: (0.5, -np.log(a * np.sqrt(2 * np.pi)), 1 / a),
        VarianceGamma: (2.0, -np.sqrt(2) * a - np.log(2), np.sqrt(2)),
    }
    for family, (nu, log_tail, hazard) in laws.items():
        value, in_nu, in_x, *_ = derivatives(family, False)(nu, -a)
        assert_allclose(value, log_tail, rtol=1e-10)
        assert_allclose(in_x, hazard, rtol=1e-6)
        assert np.isfinite(in_nu).all()
        value, _, in_x, *_ = derivatives(family, True)(nu, -a)
        assert_allclose(value, log_tail, rtol=1e-3)
        assert_allclose(in_x, hazard, rtol=0.05)


@pytest.mark.smoke
@pytest.mark.parametrize(
    ("link", "cdf"), [(Probit(), mp.ncdf), (Logit(), lambda x: 1 / (1 + mp.exp(-x)))]
)
def test_probit_and_logit(link, cdf):
    x = np.concatenate([POINTS, [-1e6, -38.5, -20.0, 20.0, 36.0]])

    def log_cdf(x):
        return mp.log(cdf(x)) if x <= 0 else mp.log1p(-cdf(-x))

    with mp.workdps(50):
        expected = np.array([list(mp.diffs(log_cdf, mp.mpf(point), 2)) for point in x], float).T
    orders = (link.log_cdf, jax.grad(link.log_cdf), jax.hessian(link.log_cdf))
    value, slope, curvature = jax.jit(jax.vmap(lambda x: [order(x) for order in orders]))(x)
    assert_allclose(value, expected[0], rtol=1e-12)
    assert_allclose(slope, expected[1], rtol=1e-12)
    assert_allclose(curvature, expected[2], rtol=1e-9, atol=1e-15)
    inner = np.abs(x) < 30
    assert_allclose(link.log_pdf(x[inner]), expected[0][inner] + np.log(expected[1][inner]), 1e-12)


@pytest.mark.parametrize("family", FAMILIES)
def test_float32(family):
    @jax.jit
    def evaluate(nu, x):
        link = family(nu)
        slopes = jax.grad(lambda nu, x: family(nu).binomial_log_likelihood(x, 2, 1).sum(), (0, 1))
        return link.log_cdf(x), link.prepared().log_cdf(x), link.log_pdf(x), slopes(nu, x)

    for nu in NUS:
        log_cdf, log_pdf = reference(family, nu)
        with jax.enable_x64(False):
            exact, table, density, slopes = jax.device_get(evaluate(nu, POINTS))
        assert exact.dtype == table.dtype == density.dtype == np.float32
        assert_allclose(exact, log_cdf, rtol=2e-5, atol=1e-6)
        assert_allclose(table, log_cdf, rtol=5e-4, atol=1e-6)
        assert_allclose(density[POINTS != 0], log_pdf[POINTS != 0], rtol=2e-5, atol=2e-5)
        assert all(np.isfinite(slope).all() for slope in slopes)
