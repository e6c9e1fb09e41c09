"""Simulation-based calibration (Talts and others, 2018) of `fit`, for every component.

Where the truth comes from the prior, its rank among the posterior draws is uniform. So the ranks'
normal scores have mean 0 and variance 1, for each parameter and each step of each path.
"""

import numpy as np
import pytest
from scipy import special, stats

from jdiff.binary import Model, fit
from tests.binary.statistical import truths

NAMES = "level", "smooth", "custom"
TRIALS = np.where(truths.TIME == 5, 0, 2 + 3 * (truths.TIME % 3))
# Each of about 150 statistics passes this by chance once in 150,000 runs.
LIMIT = 4.5


def worst_statistic(name, sampler, replicates, *, dropped_jacobian=False, repeats=1):
    """The largest z-score, and its name. `repeats` counts every outcome that many times."""
    random, model = np.random.default_rng(0), Model(truths.components(name, dropped_jacobian))
    scores = {}
    for key in range(replicates):
        truth = truths.draw(name, random)
        y = random.binomial(TRIALS, special.ndtr(truth.predictor))
        settings = {"sampler": sampler, "chains": 1, "warmup": 128, "draws": 512, "key": key}
        result = fit(model, repeats * y, repeats * TRIALS, progress=False, **settings)
        pairs = {n: (v, result.draws(n)[0]) for n, v in (truth.constants | truth.paths).items()}
        pairs["predictor"] = truth.predictor, result.draws("predictor")[0]
        pairs["likelihood"] = [_log_likelihood(y, eta) for eta in pairs["predictor"]]
        for quantity, (value, draws) in pairs.items():
            kept = draws[::8]
            level = (np.sum(kept < value, 0) + random.uniform(size=kept.shape[1:])) / (
                len(kept) + 1
            )
            scores.setdefault(quantity, []).append(special.ndtri(level))
    z = {}
    for quantity, score in scores.items():
        z[f"bias of {quantity}"] = np.sum(score, 0) / np.sqrt(replicates)
        squares = stats.chi2.cdf(np.sum(np.square(score), 0), replicates)
        z[f"spread of {quantity}"] = special.ndtri(squares)
    return max((np.abs(value).max(), label) for label, value in z.items())


def _log_likelihood(y, predictor):
    return special.log_ndtr(predictor) @ y + special.log_ndtr(-predictor) @ (TRIALS - y)


@pytest.mark.parametrize("name", NAMES)
def test_the_ranks_are_uniform(name):
    z, statistic = worst_statistic(name, "hamiltonian", 60)
    assert z < LIMIT, statistic


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["auto", "augmentation"])
@pytest.mark.parametrize("name", NAMES)
def test_the_ranks_of_many_replicates_are_uniform(name, sampler):
    z, statistic = worst_statistic(name, sampler, 200)
    assert z < LIMIT, statistic


def test_a_dropped_jacobian_is_caught():
    assert worst_statistic("smooth", "hamiltonian", 60, dropped_jacobian=True)[0] > LIMIT


def test_outcomes_that_count_twice_are_caught():
    assert worst_statistic("smooth", "hamiltonian", 40, repeats=2)[0] > LIMIT
