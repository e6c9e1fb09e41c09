"""Over many seeds, the evidence's reported standard error is its actual spread."""

import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

from jdiff.binary import LocalLevel, Model, log_evidence
from jdiff.datasets import seattle
from tests.binary.statistical import grid

DAYS = np.arange(366)
CASES = {
    "rain": (*seattle()[["y", "n"]].to_numpy().T, 12),
    "long runs": (DAYS // 61 % 2, 1, 100),
    "one success": (DAYS == 200, 1, 100),
    "no success": (0 * DAYS, 1, 100),
}
SEEDS = 20


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_the_errors_are_standard_normal_in_units_of_the_standard_error(case):
    y, trials, reach = CASES[case]
    exact = grid.solve(y, trials, reach=reach, points=1024).log_evidence
    estimates = [
        log_evidence(
            Model(LocalLevel(dist.HalfNormal(0.5), dist.Normal(0.0, 2.0))), y, trials, key=key
        )
        for key in range(SEEDS)
    ]
    z = np.array([(e.value - exact) / e.standard_error for e in estimates if e.reliable])
    assert len(z) >= 0.8 * SEEDS
    assert 1e-4 < stats.chi2.cdf(np.sum(z**2), len(z)) < 1 - 1e-4
