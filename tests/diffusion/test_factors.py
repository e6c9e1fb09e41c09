import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from scipy.stats import norm

from jdiff import InputError, datasets
from jdiff.diffusion import (
    Brownian,
    Diffusion,
    Drift,
    MeanReverting,
    Normal,
    Path,
    log_cbf,
    log_cfi,
    log_fbf,
    log_ibf,
    log_marginal,
    simultaneous_log_fbf,
    simultaneous_log_ibf,
)
from tests.diffusion import dense

SIGMA = 0.8
MODELS = (Brownian(), Drift(), MeanReverting(0.3))


@pytest.mark.smoke
def test_reference_values_on_gdp():
    values = np.log(datasets.gdp().to_numpy())
    path, m2 = Path(np.arange(values.size) / 4, values - values[0]), MeanReverting(0.2)
    computed = [
        *(log_marginal(m, path, sigma=0.018, b=b) for m in (Drift(), m2) for b in (1.0, 0.01)),
        log_marginal(MeanReverting(1e-10), path, sigma=0.018),
        log_cfi(Drift(), path, sigma=0.018),
        log_cfi(m2, path, sigma=0.018),
        log_ibf(m2, Brownian(), path, sigma=0.018),
        log_ibf(Brownian(), Drift(), path, sigma=0.018),
        log_ibf(Drift(), m2, path, sigma=0.018),
    ]
    m1, m2, cfi01, cfi02 = 69.9892260844, 58.7947255386, 1.8775461522, -1.1759553111
    expected = [m1, -2.0063599856, m2, -4.0036605550, m1, cfi01, cfi02]
    expected += [m2 + cfi02, -m1 - cfi01, m1 - m2]
    np.testing.assert_allclose(computed, expected, rtol=0, atol=1e-8)


def test_each_training_sample_matches_its_formula(irregular):
    times, values = irregular
    t, steps, z = times[1:] - times[0], np.diff(times), np.diff(values)
    raw = t * norm(0, SIGMA * np.sqrt(t)).pdf(values[1:] - values[0])
    differences = (steps * norm(0, SIGMA * np.sqrt(steps)).pdf(z))[1:]
    for training, summary, expected in [
        ("raw", "mean", raw.mean()),
        ("raw", "median", np.median(raw)),
        ("integral", "mean", raw @ steps / t[-1]),
        ("differences", "mean", differences.mean()),
        ("differences", "median", np.median(differences)),
    ]:
        result = log_cfi(Drift(), Path(*irregular), sigma=SIGMA, training=training, summary=summary)
        assert result == pytest.approx(np.log(expected))


@pytest.mark.parametrize("alpha", [1e-10, 1e-5, 0.09, 0.9, 50.0])
def test_w_matches_high_precision_on_an_irregular_grid(irregular, alpha):
    steps, z = (np.diff(x) for x in irregular)
    with mpmath.workdps(50):
        factors = []
        for k in range(2, z.size, 2):
            before, now = (mpmath.exp(-mpmath.mpf(alpha) * s) for s in steps[k - 1 : k + 1])
            c = before * (1 - now) / (1 - before)
            sd = SIGMA * mpmath.sqrt(steps[k] + c**2 * steps[k - 1])
            factors.append((steps[k] - c * steps[k - 1]) * mpmath.npdf(z[k] - c * z[k - 1], 0, sd))
        expected = float(mpmath.log(sum(factors) / len(factors)))
    result = log_cfi(MeanReverting(alpha), Path(*irregular), sigma=SIGMA)
    assert result == pytest.approx(expected, abs=1e-10)


def test_simultaneous_factors_share_one_correction(irregular):
    path = Path(*irregular)
    m0, m1, m2 = simultaneous_log_ibf(MODELS, path, sigma=SIGMA)
    assert m0 == 0
    assert m2 == pytest.approx(log_ibf(MODELS[2], Brownian(), path, sigma=SIGMA))
    assert m1 - m2 == pytest.approx(log_ibf(Drift(), MODELS[2], path, sigma=SIGMA))


def test_own_drift_has_factors_that_ignore_the_scale_of_f(irregular):
    path, scaled = Path(*irregular), Diffusion(lambda t, x: 7.0)
    for factor in (log_ibf, log_fbf):
        expected = factor(Drift(), Brownian(), path, sigma=SIGMA)
        assert factor(scaled, Brownian(), path, sigma=SIGMA) == pytest.approx(expected)


def test_fractional_factors(irregular):
    times, _ = irregular
    path, (_, m1, m2) = Path(*irregular), MODELS
    own = [
        np.diff(times).mean() / (SIGMA**2 * dense.information(times, a, SIGMA)) for a in (0.3, 0)
    ]

    def trained(model, b):
        return log_marginal(model, path, sigma=SIGMA) - log_marginal(model, path, sigma=SIGMA, b=b)

    for b, (b2, b1) in [(0.2, (0.2, 0.2)), ((0.1, 0.3), (0.1, 0.3)), (None, own)]:
        expected = trained(m2, b2) - trained(m1, b1)
        assert log_fbf(m2, m1, path, sigma=SIGMA, b=b) == pytest.approx(expected)
    together = simultaneous_log_fbf(MODELS, path, sigma=SIGMA)
    np.testing.assert_allclose(together, [0, trained(m1, own[1]), trained(m2, own[0])])

    in_hours = Path(times * 24, irregular[1])
    rescaled = log_fbf(MeanReverting(0.3 / 24), m1, in_hours, sigma=SIGMA / 24**0.5)
    assert rescaled == pytest.approx(together[2] - together[1])


def test_a_bad_fraction_is_refused_or_nan_where_traced(irregular):
    path = Path(*irregular)
    for b in (0.0, 1.5):
        with pytest.raises(InputError, match="fraction"):
            log_marginal(Drift(), path, sigma=SIGMA, b=b)
    with pytest.raises(InputError, match="training_time"):
        log_fbf(Drift(), Brownian(), path, sigma=SIGMA, training_time=100.0)
    traced = jax.vmap(lambda b: log_marginal(Drift(), path, sigma=SIGMA, b=b))
    np.testing.assert_array_equal(np.isnan(traced(jnp.array([0, 0.5, 1.5]))), [True, False, True])


def test_gradients_match_finite_differences_and_stay_finite(irregular):
    def factors(x):
        alpha, sigma, b, location = x[:4]
        model, path = MeanReverting(alpha), Path(x[4:16], x[16:])
        return (
            log_fbf(model, Drift(), path, sigma=sigma, b=b)
            + 2 * log_fbf(model, Brownian(), path, sigma=sigma)
            + 3 * log_ibf(model, Brownian(), path, sigma=sigma)
            + 4 * log_cbf(model, Drift(), path, sigma=sigma, prior=Normal(location, 1.0))
        )

    both = jax.jit(jax.value_and_grad(factors))
    x = np.concatenate([[0.3, SIGMA, 0.2, 0.1], *irregular])
    numeric = [(both(x + h)[0] - both(x - h)[0]) / 2e-6 for h in 1e-6 * np.eye(x.size)]
    np.testing.assert_allclose(both(x)[1], numeric, rtol=1e-6, atol=1e-6)
    for alpha in (1e-12, 1e-30, 500.0):
        assert np.isfinite(both(np.append(alpha, x[1:]))[1]).all()
