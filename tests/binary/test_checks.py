"""Overdispersion, outliers, and the two questions that every printed fit answers."""

import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import special, stats

from jdiff.binary import (
    LocalLevel,
    Logit,
    Model,
    Overdispersion,
    Regression,
    StudentT,
    choose_overdispersion,
    fit,
    load,
    simulate,
)
from jdiff.binary.results.checks import residuals_of
from jdiff.binary.results.movement import constant_log_evidence
from jdiff.binary.series import lay_out
from tests.binary.statistical import grid

STEPS = 120
LEVEL, CURVE = Model(LocalLevel()), 0.4 * np.sin(np.arange(STEPS) / 15) - 1


def counts(seed, trials, curve=CURVE, noise=0.0):
    random = np.random.default_rng(seed)
    return random.binomial(trials, special.ndtr(curve + random.normal(0, noise, STEPS)))


@pytest.fixture(scope="module")
def noisy():
    y = counts(0, 2000, noise=0.15)
    choice = choose_overdispersion(LEVEL, y, 2000)
    return y, choice, fit(choice.model, y, 2000, key=0)


def test_noise_is_chosen_and_kept_apart_from_the_underlying_probability(noisy, tmp_path):
    y, choice, result = noisy
    assert choice.added
    assert result.parameters["noise_sd"].mean == pytest.approx(0.15, abs=0.035)
    truth, (mean, lower, upper) = special.ndtr(CURVE), result.underlying
    assert np.mean((lower < truth) & (truth < upper)) > 0.75
    assert np.std(mean - truth) < np.std(result.probability.mean - truth) / 2
    np.testing.assert_allclose(result.probability.mean, y / 2000, atol=0.015)
    assert "Underlying probability" in str(result)
    assert result.checks.against_constant > 10

    result.save(tmp_path / "fit.nc")
    loaded = load(tmp_path / "fit.nc")
    assert loaded.checks == result.checks
    assert loaded.to_frame()["underlying_upper"].tolist() == upper.tolist()
    ahead = loaded.forecast(3, trials=2000)
    spreads = [
        special.ndtri(x[:, 0]).var() for x in (ahead.probability_draws, ahead.underlying_draws)
    ]
    assert spreads[0] - spreads[1] == pytest.approx(
        result.parameters["noise_sd"].mean ** 2, rel=0.2
    )
    assert "median" in str(ahead)
    assert result.plot(ahead).axes


def test_a_written_out_model_says_first_that_the_counts_reject_it(noisy):
    y, choice, _ = noisy
    result = fit(LEVEL, y, 2000, key=0)
    assert str(result).startswith("THE COUNTS REJECT THIS MODEL")
    assert result.checks.for_overdispersion == pytest.approx(choice.log_bayes_factor)


def test_noise_around_a_constant_is_not_movement(noisy):
    result = fit(noisy[1].model, counts(1, 2000, -1, noise=0.15), 2000, key=0)
    assert result.checks.against_constant < 0


def test_binomial_counts_and_single_trials_get_no_noise():
    assert not any(choose_overdispersion(LEVEL, counts(seed, 500), 500).added for seed in range(5))
    single = choose_overdispersion(LEVEL, counts(0, 1, noise=2.0))
    assert (single.model, single.log_bayes_factor) == (LEVEL, None)


@pytest.mark.slow
def test_one_wild_covariate_under_a_heavy_tail_is_an_outlier_and_no_overdispersion():
    x = np.random.default_rng(0).normal(size=STEPS)
    y = np.random.default_rng(1).binomial(20, stats.t.cdf(1.8 * x, 4))
    x[0], y[0] = 30, 0
    model = Model(Regression(np.column_stack([np.ones(STEPS), x])), StudentT(4.0))
    result = fit(model, y, 20, key=0)
    assert result.parameters["coefficients[x1]"].mean == pytest.approx(1.8, abs=0.3)
    assert (result.outliers[0], result.checks.overdispersed) == (0, False)
    assert result.checks.residuals.dispersion == pytest.approx(1, abs=0.4)


def test_the_evidence_against_a_constant_is_the_grids():
    y = counts(0, 4)
    moving = grid.solve(y, 4, sd_scale=1.5 / np.sqrt(STEPS), heavy=True).log_evidence
    expected = moving - grid.solve(y, 4, sd=0.0).log_evidence
    assert fit(LEVEL, y, 4, key=0).checks.against_constant == pytest.approx(expected, abs=0.25)


@pytest.mark.parametrize(("trials", "rate"), [(1, 0.0), (3, 0.4), (10**8, 0.01)])
def test_a_constant_with_an_offset_against_quadrature(trials, rate):
    offset = np.linspace(-0.5, 0.5, 20)
    y = np.random.default_rng(0).binomial(trials, special.expit(special.logit(rate) + offset))
    model = Model(LocalLevel(start=dist.Normal(-1, 3)), Logit())
    levels = np.linspace(-4.597, -4.593, 4001) if trials > 3 else np.linspace(-30, 10, 4001)
    logs = stats.binom.logpmf(y, trials, special.expit(levels[:, None] + offset)).sum(1)
    expected = special.logsumexp(logs + stats.norm.logpdf(levels, -1, 3), b=levels[1] - levels[0])
    found = constant_log_evidence(lay_out(model, y, trials, offset), Logit())
    assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("trials", [1, 4, 400, 10**6])
def test_under_one_percent_of_the_models_own_outcomes_are_outliers(trials):
    truth = Model(LocalLevel(0.05, dist.Normal(-1.5, 0.5)))
    fits = [fit(LEVEL, y, trials, key=0) for y in simulate(truth, STEPS, trials, key=0, draws=8).y]
    assert np.mean([each.is_outlier for each in fits]) < 0.01
    if trials > 4:
        assert np.std([each.surprise for each in fits]) == pytest.approx(0.95, abs=0.12)


def test_a_planted_spike_is_the_only_outlier():
    y = counts(2, 400, special.ndtri(0.03))
    y[50] = 60
    assert fit(LEVEL, y, 400, key=0).outliers.tolist() == [50]
    assert fit(Model(LocalLevel() + Overdispersion()), y, 400, key=0).outliers.tolist() == [50]


def test_surprise_is_the_tail_probability_given_the_rest():
    y = counts(3, 30, -0.5)
    y[[9, 70]] = 19, 1
    found = fit(Model(Regression(np.ones(STEPS))), y, 30, key=0).surprise
    rest = np.delete(y, [9, 70]).sum()
    law = stats.betabinom(30, rest, 30 * (STEPS - 2) - rest)
    assert found[9] == pytest.approx(stats.norm.isf(law.sf(18)), abs=0.05)
    assert found[70] == pytest.approx(stats.norm.ppf(law.cdf(1)), abs=0.05)


def test_a_static_regression_is_told_of_its_serial_correlation():
    y = counts(0, 10, 2 * CURVE + 1)
    result = fit(Model(Regression(np.ones(STEPS))), y, 10, key=0)
    assert result.checks.against_constant is None
    assert result.checks.residuals.error_factor > 2
    assert "serial correlation is left over" in str(result)


@pytest.mark.parametrize(("trials", "rate"), [(1, 0.5), (1, 0.01), (5, 0.01), (300, 0.2)])
def test_independent_outcomes_seldom_raise_an_alarm(trials, rate):
    alarms = []
    for y in np.random.default_rng(0).binomial(trials, rate, (200, 400)):
        found = residuals_of(lay_out(LEVEL, y, trials).data, np.full((1, 400), rate), y < 0)
        alarms.append(found.correlated or found.underdispersed)
    assert np.mean(alarms) <= 0.02
