"""Default priors say the same at any resolution, under any link, and whatever one wild value is."""

import jax
import numpy as np
import pytest
from scipy import integrate, special, stats

from jdiff.binary import (
    AR1,
    HalfStudentT,
    LocalLevel,
    LocalLinearTrend,
    Logit,
    Model,
    Overdispersion,
    Regression,
    Seasonal,
    Slash,
    SmoothTrend,
    StudentT,
    TanhNormal,
    VarianceGamma,
    fit,
    simulate,
)
from jdiff.binary.sensitivity.numbers import numbers_of, with_numbers
from jdiff.binary.series import lay_out

ONES = np.ones(60)


def test_the_new_laws_against_scipy():
    x, key = np.array([0.01, 0.5, 0.99]), jax.random.key(0)
    law = stats.t(3, scale=0.3)
    np.testing.assert_allclose(HalfStudentT(0.3).log_prob(x), law.logpdf(x) + np.log(2))
    drawn = HalfStudentT(0.3).sample(key, (4000,))
    assert stats.kstest(drawn, lambda v: 2 * law.cdf(v) - 1).pvalue > 0.01
    expected = stats.norm.logpdf(np.arctanh(x), 1.0, 0.7) - np.log1p(-(x**2))
    np.testing.assert_allclose(TanhNormal(1.0, 0.7).log_prob(x), expected)
    drawn = np.arctanh(TanhNormal(1.0, 0.7).sample(key, (4000,)))
    assert stats.kstest(drawn, stats.norm(1.0, 0.7).cdf).pvalue > 0.01


@pytest.mark.parametrize("rate", [0.0, 1e-4, 5e-4, 0.03, 0.5, 0.99])
@pytest.mark.parametrize("trials", [10, 20_000])
def test_every_link_gives_an_intercept_the_same_evidence(rate, trials):
    y = np.random.default_rng(0).binomial(trials, rate, 60)
    successes, failures = y.sum(), 60 * trials - y.sum()
    log_odds = np.log((successes + 0.5) / (failures + 0.5))
    log_odds += (
        np.sinh(np.linspace(-9, 9, 4001)) * np.sqrt(1 / (successes + 1) + 1 / (failures + 1)) / 20
    )

    def by_quadrature(link, **values):
        target = lay_out(Model(Regression(ONES), link), y, trials).target
        system, link = target.system(values), target.link(values)
        eta = np.asarray(link.from_log_odds(log_odds.clip(-200, 200)))
        logs = np.asarray(link.binomial_log_likelihood(eta, successes, failures))
        mass = np.diff(stats.norm.cdf(eta, system.start_mean[0], system.start_sd[0]))
        return special.logsumexp((logs[1:] + logs[:-1])[mass > 0] / 2 + np.log(mass[mass > 0]))

    found = [by_quadrature(link) for link in (None, Logit(), StudentT(4.0), Slash(2.0))]
    found += [by_quadrature(VarianceGamma(4.0)), by_quadrature(StudentT(1.0))]
    found += [by_quadrature(StudentT(), nu=nu) for nu in (1.5, 40.0)]
    assert np.ptp(found) < 0.3


@pytest.mark.parametrize("sampler", [pytest.param("auto", marks=pytest.mark.slow), "augmentation"])
def test_an_intercept_alone_says_nothing_about_nu(sampler):
    y = np.random.default_rng(0).binomial(5, 0.06, 60)
    result = fit(Model(Regression(ONES), StudentT()), y, 5, key=0, sampler=sampler)
    law = stats.gamma(2, scale=10)
    mean = integrate.quad(lambda nu: np.log(nu) * law.pdf(nu), 1, np.inf)[0] / law.sf(1)
    logs = np.log(result.draws("nu"))
    error = logs.std() / np.sqrt(result.parameters["nu"].ess)
    assert logs.mean() == pytest.approx(mean, abs=4 * error)


def test_default_numbers_are_the_same_under_every_link_and_follow_a_fixed_nu():
    y, parts = np.arange(60) % 9 == 0, LocalLinearTrend() + Regression(np.arange(60.0))
    probit, heavy, light = (
        lay_out(Model(parts, x), y).target for x in (None, StudentT(2.0), StudentT(9.0))
    )
    numbers = numbers_of(light)
    assert numbers_of(probit).items() < numbers.items()
    moved = with_numbers(heavy, np.array([number.value for number in numbers.values()]))
    point = np.array([-2.0, -4.0])
    (values, log_prior), (_, expected) = moved.constrain(point), light.constrain(point)
    assert log_prior == pytest.approx(expected)
    assert log_prior != pytest.approx(heavy.constrain(point)[1])
    np.testing.assert_allclose(moved.system(values).start_sd, light.system(values).start_sd)


def test_the_prior_of_a_curve_does_not_depend_on_its_resolution():
    def halfway(steps):
        parts = LocalLevel() + SmoothTrend() + AR1() + Seasonal(steps / 4, 1, drifting=True)
        paths = simulate(Model(parts), steps, key=steps, draws=2000).paths
        return [paths[name][:, steps // 2] - paths[name][:, 0] for name in NAMES]

    for coarse, fine in zip(halfway(100), halfway(1600), strict=True):
        assert stats.ks_2samp(coarse, fine).pvalue > 0.002


NAMES = "level", "trend", "ar", "seasonal"


def test_a_wild_value_barely_moves_a_covariates_default_prior():
    def scales(x):
        part = Model(LocalLevel() + Regression(x)).for_series(300).components[1]
        return part.prior.scale, part.centre

    x = np.random.default_rng(0).normal(size=(300, 2))
    x[:, 1] = np.arange(300) < 3
    scale, centre = scales(x)
    np.testing.assert_allclose([scale, centre], [2 / x.std(0), x.mean(0)])
    x[7, 0] = 1e6
    np.testing.assert_allclose(scales(x), [scale, centre], atol=0.2)


def test_defaults_are_the_same_when_everything_is_traced():
    random = np.random.default_rng(0)
    x, y = np.column_stack([ONES, random.normal(9, 2, 60)]), random.binomial(7, 0.1, 60)

    def target(x, y, trials, offset, nu):
        model = Model(AR1() + Regression(x) + Overdispersion(), StudentT(nu))
        return lay_out(model, y, trials, offset).target

    arguments = x, y, 7 * ONES, 0.1 * ONES, 3.0
    traced, plain = (jax.tree.leaves(f(*arguments)) for f in (jax.jit(target), target))
    for found, expected in zip(traced, plain, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.slow
def test_a_fair_coin_has_a_flat_curve_under_the_default_autoregression():
    y = np.random.default_rng(0).binomial(1, 0.5, 400)
    mean = fit(Model(AR1() + Regression(np.ones(400))), y, key=0).probability.mean
    assert mean[y == 1].mean() - mean[y == 0].mean() < 0.05


def test_fewer_events_are_forecast_after_none_than_after_three():
    def expected(events):
        y = np.isin(np.arange(730), events)
        return fit(Model(LocalLevel()), y, key=0).forecast(365).y.mean.sum()

    # A grid solution gives 1.4 and 3.0.
    assert expected([]) == pytest.approx(1.4, abs=0.8)
    assert expected([100, 350, 600]) == pytest.approx(3.0, abs=0.8)
