"""One-step predictions where the filter's short rule would fail, against dense recursions."""

import numpy as np
import pytest
from scipy import special, stats

from jdiff.binary import LocalLevel, Model, predict_one_step


def dense(y, trials, sd, reach):
    states = np.linspace(-reach, reach, 1501)
    move, success = stats.norm.pdf(states[:, None] - states, scale=sd), special.ndtr(states)
    density, ahead, logs = stats.norm.pdf(states, scale=2), [], []
    for count in y:
        density /= density.sum()
        ahead.append(density @ success)
        density *= stats.binom.pmf(count, trials, success)
        logs.append(np.log(density.sum()))
        density = move @ density
    return np.array(ahead), np.array(logs)


def test_a_jump_of_many_standard_deviations():
    y = np.repeat([60.0, 120.0], 60)
    found = predict_one_step(Model(LocalLevel(sd=0.02)), y, 200, key=0)
    ahead, logs = dense(y, 200, 0.02, reach=8)
    np.testing.assert_allclose(found.one_step_ahead, ahead, atol=0.005)
    # The short rule alone would be off by 15.
    assert found.log_predictive.sum() == pytest.approx(logs.sum(), abs=0.6)


def test_wide_particles_are_cut_independently_at_each_time():
    random = np.random.default_rng(3)
    y = random.binomial(1, special.ndtr(random.normal(size=120).cumsum()))
    found = predict_one_step(Model(LocalLevel(sd=1.0)), y, key=0)
    errors = np.abs(found.one_step_ahead - dense(y, 1, 1.0, reach=60)[0])
    # A share of 6,144 particles has an sd of up to 0.006, and more after a surprise.
    assert errors.mean() < 0.003
    assert errors.max() < 0.025
