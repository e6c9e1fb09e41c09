"""Every link on Seattle's rain, against reference values and the grid."""

import functools

import numpy as np
import numpyro.distributions as dist
import pytest

from jdiff.binary import LocalLevel, Model, fit, link_named, log_evidence
from jdiff.datasets import seattle
from tests.binary.statistical import grid

NU = {"probit": None, "t": 4.0, "slash": 2.0, "variance-gamma": 4.0, "logit": None}
# The log evidence, the mean and sd of the state sd, and the probability on days 1 and 180.
REFERENCE = {
    "probit": (-435.466, 0.0953, 0.0237, 0.4761, 0.1607),
    "t": (-435.670, 0.1100, 0.0273, 0.4767, 0.1537),
    "slash": (-435.125, 0.1226, 0.0306, 0.4765, 0.1581),
    "variance-gamma": (-436.258, 0.0853, 0.0210, 0.4768, 0.1534),
    "logit": (-434.752, 0.1596, 0.0395, 0.4769, 0.1561),
}
SAMPLERS = [(link, "auto") for link in NU] + [(k, "augmentation") for k in NU if k != "logit"]
Y, TRIALS = seattle()[["y", "n"]].to_numpy().T


def model(link):
    return Model(
        LocalLevel(dist.HalfNormal(0.5), dist.Normal(0.0, 2.0)), link_named(link, NU[link])
    )


@functools.cache
def exact(link):
    return grid.solve(Y, TRIALS, grid.link_cdf(link, NU[link]))


@pytest.mark.parametrize("link", NU)
def test_the_grid_gives_the_reference_values(link):
    solution = exact(link)
    assert solution.log_evidence == pytest.approx(REFERENCE[link][0], abs=1e-3)
    found = solution.sd_mean, solution.sd_spread, *solution.smoothed[[0, 179]]
    assert found == pytest.approx(REFERENCE[link][1:], abs=1e-4)


@pytest.mark.parametrize(("link", "sampler"), SAMPLERS)
def test_the_posterior_is_within_monte_carlo_error(link, sampler):
    draws = 8192 if sampler == "augmentation" else 2048
    result = fit(model(link), Y, TRIALS, key=1, sampler=sampler, draws=draws, progress=False)
    sd, solution = result.parameters["level_sd"], exact(link)
    assert result.converged
    assert abs(sd.mean - REFERENCE[link][1]) < 4 * sd.sd / np.sqrt(sd.ess)
    assert abs(sd.sd - REFERENCE[link][2]) < 4 * sd.sd / np.sqrt(sd.ess)
    error = solution.smoothed_spread / np.sqrt(result.run.convergence.probability.ess)
    assert np.max(np.abs(result.probability.mean - solution.smoothed) / error) < 4.5
    spread = result.draws("probability").std((0, 1))
    assert np.max(np.abs(spread - solution.smoothed_spread) / error) < 4.5


@pytest.mark.parametrize(
    "link", [k if k in ("probit", "t") else pytest.param(k, marks=pytest.mark.slow) for k in NU]
)
def test_the_evidence_is_within_its_standard_error(link):
    evidence = log_evidence(model(link), Y, TRIALS, key=1)
    assert evidence.reliable
    assert abs(evidence.value - REFERENCE[link][0]) < 0.05
    assert abs(evidence.value - exact(link).log_evidence) < 4 * evidence.standard_error
