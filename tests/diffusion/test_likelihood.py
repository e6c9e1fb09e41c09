import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import quad
from scipy.signal import lfilter
from scipy.stats import norm

from jdiff import InputError
from jdiff.diffusion import (
    Brownian,
    Diffusion,
    Drift,
    MeanReverting,
    Normal,
    Path,
    fisher_information,
    likelihood_ratio_process,
    log_cbf,
    log_likelihood,
    log_marginal,
    posterior,
    quadratic,
)
from tests.diffusion import dense

SIGMA = 0.8


@pytest.mark.parametrize("alpha", [0, 1e-10, 1e-6, 1e-3, 0.04, 0.06, 0.3, 1, 10, 50])
def test_likelihood_and_information_match_dense_algebra(irregular, alpha):
    model, path = MeanReverting(float(alpha)), Path(*irregular)
    for theta in (-1.0, 0.4):
        assert log_likelihood(model, path, theta=theta, sigma=SIGMA) == pytest.approx(
            dense.log_likelihood(*irregular, alpha, SIGMA, theta), rel=1e-11, abs=1e-10
        )
    assert fisher_information(model, path, sigma=SIGMA) == pytest.approx(
        dense.information(irregular[0], alpha, SIGMA), rel=1e-11
    )


@pytest.mark.parametrize(("model", "alpha"), [(Drift(), 0), (MeanReverting(0.3), 0.3)])
def test_marginals_and_posterior_match_quadrature(irregular, model, alpha):
    path = Path(*irregular)

    def integral(weight, b=1.0):
        def integrand(theta):
            return weight(theta) * np.exp(b * dense.log_likelihood(*irregular, alpha, SIGMA, theta))

        return quad(integrand, -8, 8, points=[0, 0.5, 1], epsabs=0)[0]

    for b in (1.0, 0.1):
        expected = np.log(integral(lambda _: 1, b))
        assert log_marginal(model, path, sigma=SIGMA, b=b) == pytest.approx(expected, abs=1e-8)

    prior, density = Normal(0.2, 0.5), norm(0.2, 0.5).pdf
    total = integral(density)
    factor = log_cbf(model, Brownian(), path, sigma=SIGMA, prior=prior)
    assert factor == pytest.approx(np.log(total), abs=1e-8)
    mean = integral(lambda theta: theta * density(theta)) / total
    sd = np.sqrt(integral(lambda theta: (theta - mean) ** 2 * density(theta)) / total)
    np.testing.assert_allclose(posterior(model, path, sigma=SIGMA, prior=prior), (mean, sd), 1e-7)


def test_the_likelihood_ratio_process_is_a_difference_of_likelihoods(irregular):
    shift = 1.5 / np.sqrt(dense.information(irregular[0], 0.3, SIGMA))
    after, before = (dense.log_likelihood(*irregular, 0.3, SIGMA, 0.1 + s) for s in (shift, 0))
    process = likelihood_ratio_process(
        MeanReverting(0.3), Path(*irregular), theta=0.1, v=1.5, sigma=SIGMA
    )
    assert process == pytest.approx(after - before)


def test_own_drift_uses_left_point_sums(irregular):
    times, values = irregular
    model = Diffusion(lambda t, x: jnp.sin(x) + t, lambda t, x: -0.2 * x)
    rate = 0.4 * (np.sin(values) + times - times[0])[:-1] - 0.2 * values[:-1]
    expected = np.sum(rate * np.diff(values) - 0.5 * rate**2 * np.diff(times)) / SIGMA**2
    result = log_likelihood(model, Path(times, values), theta=0.4, sigma=SIGMA)
    assert result == pytest.approx(expected)


@pytest.mark.smoke
def test_a_long_trending_path_keeps_its_verdict_in_float32():
    rho, times = np.exp(-0.01), np.arange(100_001) * 0.01
    noise = np.random.default_rng(1).normal(size=100_000) * np.sqrt((1 - rho**2) / 2)
    values = times + np.append(0, lfilter([1], [1, -rho], noise))

    def factor(dtype):
        path = Path(times.astype(dtype), values.astype(dtype))
        reverting, drift = (quadratic(m, path, sigma=1.0) for m in (MeanReverting(1.0), Drift()))
        return jax.jit(lambda a, b: a.log_marginal() - b.log_marginal())(reverting, drift)

    exact, single = factor(np.float64), factor(np.float32)
    assert abs(exact - 245) < 35  # its spread over paths is about 11
    assert single.dtype == np.float32
    assert abs(single - exact) < 0.3  # what rounding the input costs
    with jax.enable_x64(False):
        assert abs(float(factor(np.float64)) - float(np.asarray(exact))) < 0.02


def test_timestamps_survive_float32():
    with jax.enable_x64(False):
        path = Path(1_700_000_000 + np.array([0, 1, 3]), 1e9 + np.array([0, 0.25, 1]))
    np.testing.assert_array_equal(path.steps, [1, 2])
    np.testing.assert_array_equal(path.increments, [0.25, 0.75])


@pytest.mark.parametrize(
    ("times", "values", "cause"),
    [
        ([0, 1, 1], [0, 1, 2], "index 2"),
        (np.array([2, 1], np.uint8), [0, 1], "increase"),
        ([0, 1], [0, np.nan], "finite"),
        ([0, 1], [0, 1, 2], "one length"),
        ([0], [0], "at least 2"),
    ],
)
def test_bad_paths_are_refused(times, values, cause):
    with pytest.raises(InputError, match=cause):
        Path(times, values)


def test_the_likelihood_has_the_right_slope_at_alpha_zero(irregular):
    def at(alpha):
        return log_likelihood(MeanReverting(alpha), Path(*irregular), theta=0.1, sigma=SIGMA)

    near, zero = (dense.log_likelihood(*irregular, alpha, SIGMA, 0.1) for alpha in (1e-7, 0))
    assert jax.jit(jax.grad(at))(0.0) == pytest.approx((near - zero) / 1e-7, rel=1e-5)
