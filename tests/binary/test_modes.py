"""Posteriors with several modes, or far from their priors, against grids."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import special, stats

from experiments.hunt.cases import Case, generate, log_cdf
from experiments.hunt.grids import solve
from experiments.hunt.methods import verdict
from jdiff.binary import LocalLevel, Model, Regression, StudentT, fit, log_evidence


def wild_covariate():
    random = np.random.default_rng(0)
    x = random.normal(size=24)
    y = random.binomial(20, np.exp(log_cdf(1.8 * x, 4.0))) * 1.0
    x[0], y[0] = 30, 0
    return Case(y, np.full(24, 20.0), 4.0, x, np.array([2.0, 2.0]), None)


def flat(trials, rate, sd_prior):
    y = np.random.default_rng(1).binomial(trials, rate, 16) * 1.0
    return Case(y, np.full(16, float(trials)), None, None, np.array([2.0]), sd_prior)


CASES = {
    "a wild covariate": wild_covariate(),
    "a spike beside a broad mode": generate(171),
    "a light peak far up the prior": generate(5402),
    "a wild covariate on the side of a tight prior": generate(10211),
    "a long tail": generate(25),
    "a prior far too wide": flat(3, 0.5, 1e4),
    "a hundred million trials": flat(10**8, 0.3, 0.5),
    "a prior with two modes": flat(1, 0.5, np.array([[0.5, 0.5], [0.001, 0.08], [0.1, 0.1]])),
}


@pytest.mark.parametrize(
    "method", ["fit", "evidence", pytest.param("posterior", marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("name", CASES)
def test_awkward_models(name, method):
    assert verdict(method, CASES[name], solve(CASES[name]), key=0) == "right"


@pytest.mark.parametrize("sampler", ["joint", "hamiltonian"])
def test_chains_give_each_mode_its_mass(sampler):
    case = CASES["a spike beside a broad mode"]
    model = Model(
        Regression(np.c_[np.ones(24), case.x], dist.Normal(np.zeros(2), case.prior_sd)),
        StudentT(4.0),
    )
    result, exact = fit(model, case.y, key=0, sampler=sampler, min_ess=3000), solve(case)
    slope = result.parameters["coefficients[x1]"]
    assert result.converged
    assert slope.mean == pytest.approx(exact.mean[-1], abs=4 * slope.sd / np.sqrt(slope.ess))


@pytest.mark.slow
def test_more_modes_than_the_search_can_hold_are_not_called_converged():
    medians = np.log(0.001 * 2.0 ** np.arange(-8, 4))
    prior = dist.MixtureSameFamily(
        dist.Categorical(np.full(12, 1 / 12)), dist.LogNormal(medians, 1e-4)
    )
    result = fit(Model(LocalLevel(prior)), np.arange(16) % 2, key=0, max_draws=2048)
    seen = len(np.unique(np.round(np.log2(result.draws("level_sd") / 0.001))))
    assert seen == 12 or not result.converged


def test_the_fractional_evidence_and_its_slope_in_b_are_the_grids():

    case = wild_covariate()
    x = np.linspace(-1, 1, 24)
    y = np.random.default_rng(0).binomial(20, stats.t(4).cdf(x)) * 1.0
    axis = np.linspace(-6, 6, 401)
    predictor = axis[:, None, None] + axis[None, :, None] * x
    logs = stats.binom.logpmf(y, 20, np.exp(log_cdf(predictor, case.nu))).sum(-1)

    def exact(b, width):
        prior = -0.5 * (axis[:, None] ** 2 + axis**2) / width**2
        return special.logsumexp(logs + prior) - special.logsumexp(b * logs + prior)

    def found(b, width):
        regression = Regression(np.c_[np.ones(24), x], dist.Normal(np.zeros(2), np.full(2, width)))
        return log_evidence(Model(regression, StudentT(4.0)), y, 20, key=0, b=b)

    for width in (2.0, 200.0):
        evidence = found(0.2, width)
        assert evidence.reliable
        assert evidence.value == pytest.approx(exact(0.2, width), abs=4 * evidence.standard_error)
    assert exact(0.2, 2.0) == pytest.approx(exact(0.2, 200.0), abs=0.1)
    slope = jax.grad(lambda b: found(b, 2.0).value)(0.2)
    # The training posterior's log likelihood has an sd of 1 / b, over 16,384 runs.
    assert slope == pytest.approx((exact(0.201, 2.0) - exact(0.199, 2.0)) / 0.002, abs=0.2)
