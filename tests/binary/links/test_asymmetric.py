"""The complementary log-log, the skewed t, and guessing and lapses."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import special, stats

from jdiff import InputError
from jdiff.binary import CLogLog, Lapsing, Logit, Model, Regression, SkewT, StudentT, fit
from jdiff.binary.distributions import Tapered
from jdiff.binary.results.model_text import model_from_text, model_to_text

X = np.array([-30.0, -4, -0.3, 0, 0.7, 2.5])


def skew_t_cdf(x, nu=3.0, skew=1.7):
    lower = 2 / (1 + skew**2) * stats.t.cdf(x * skew, nu)
    return np.where(x < 0, lower, 1 - 2 / (1 + skew**-2) * stats.t.sf(x / skew, nu))


@pytest.mark.parametrize(
    ("link", "cdf"),
    [
        (CLogLog(), stats.gumbel_l.cdf),
        (SkewT(3.0, 1.7), skew_t_cdf),
        (Lapsing(Logit(), 0.25, 0.05), lambda x: 0.25 + 0.7 * special.expit(x)),
        (Lapsing(None, 0.5, 0.0), lambda x: 0.5 + 0.5 * special.ndtr(x)),
        (Lapsing(SkewT(3.0, 1.7), lapse=0.1), lambda x: 0.1 + 0.8 * skew_t_cdf(x)),
    ],
)
def test_the_law_its_slope_and_its_inverse(link, cdf):
    for each in (link, link.prepared()):
        np.testing.assert_allclose(np.exp(each.log_probabilities(X)), [cdf(X), 1 - cdf(X)], 1e-6)
    slope = (cdf(X + 1e-5) - cdf(X - 1e-5)) / 2e-5
    np.testing.assert_allclose(np.exp(link.log_pdf(X)), slope, rtol=1e-4, atol=1e-10)
    np.testing.assert_allclose(jax.vmap(jax.grad(link.cdf))(X), slope, rtol=1e-4, atol=1e-10)
    np.testing.assert_allclose(link.from_log_odds(special.logit(cdf(X[1:]))), X[1:], atol=1e-6)
    far = np.array([-1e4, 1e4])
    assert np.isfinite(jax.grad(lambda x: link.binomial_log_likelihood(x, 1, 1).sum())(far)).all()
    assert np.isfinite(link.from_log_odds(np.array([-30.0, 30]))).all()


def test_the_lapse_rates_default_prior_is_a_scaled_beta():
    law = stats.beta(1, 10, scale=0.5)
    np.testing.assert_allclose(
        Tapered(0.5).log_prob(np.array([0.01, 0.3])), law.logpdf([0.01, 0.3])
    )
    assert stats.kstest(Tapered(0.5).sample(jax.random.key(0), (4000,)), law.cdf).pvalue > 0.01


@pytest.mark.parametrize("trials", [1, 300])
def test_a_learned_lapse_rate_against_a_grid(trials):
    x = np.linspace(-3, 4, 400)
    y = np.random.default_rng(0).binomial(trials, 0.5 + 0.42 * special.ndtr(1.5 * x))
    result = fit(Model(Regression(x, dist.Normal(1, 1)), Lapsing(chance=0.5)), y, trials, key=0)
    slopes = np.linspace(*((-3, 6) if trials == 1 else (1.3, 1.7)), 150)[:, None]
    lapses = np.linspace(*((0.001, 0.3) if trials == 1 else (0.07, 0.09)), 150)
    p = 0.5 + (0.5 - lapses[:, None]) * special.ndtr(slopes[..., None] * x)
    logs = stats.binom.logpmf(y, trials, p).sum(-1) + stats.norm.logpdf(slopes, 1)
    logs += stats.beta.logpdf(lapses, 1, 10, scale=0.5)
    assert result.converged
    for name, values in (("lapse", lapses), ("coefficients[x0]", slopes)):
        found, mean = result.parameters[name], np.sum(special.softmax(logs) * values)
        assert found.mean == pytest.approx(mean, abs=4 * found.sd / np.sqrt(found.ess))
    cell = np.ptp(slopes) * np.ptp(lapses) / 149**2
    assert result.log_evidence == pytest.approx(special.logsumexp(logs, b=cell), abs=0.2)


def test_a_wrapped_link_is_stored_with_its_priors():
    model = Model(Regression(np.ones(4)), Lapsing(SkewT())).for_series(4)
    again = model_from_text(model_to_text(model))
    assert list(again.priors()) == ["lapse", "skew", "nu"]
    assert again.describe() == "Regression, SkewT link, lapse learned, skew learned, nu learned"


@pytest.mark.parametrize(
    "make",
    [
        lambda: Lapsing(chance=1.0),
        lambda: Lapsing(chance=0.5, lapse=0.5),
        lambda: Lapsing(lapse=dist.Beta(1, 9)),
        lambda: Lapsing(Lapsing(StudentT())),
        lambda: SkewT(skew=0.0),
    ],
)
def test_impossible_settings_are_refused(make):
    with pytest.raises(InputError):
        make()
