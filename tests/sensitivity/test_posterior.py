import numpy as np
import pytest
from scipy import signal, stats

from jdiff.sensitivity import covariance, power_scale
from jdiff.sensitivity.posterior import edge_score


def test_errors_allow_for_autocorrelation():
    """For N(m, 1), the mean's derivative in m is 1."""
    noise = np.random.default_rng(0).normal(size=(4, 2100, 300))
    draws = signal.lfilter([0.6], [1, -0.8], noise, axis=1)[:, 100:]
    value, error = map(np.diag, covariance(draws, draws))
    assert np.std((value - 1) / error) == pytest.approx(1, abs=0.2)


def test_a_moving_bound_of_a_truncated_normal():
    def law(high):
        return stats.truncnorm(-5, high)

    draws = law(0.7).rvs((4, 100_000, 1), np.random.default_rng(0))
    value, error = covariance(draws, edge_score(0.7 - draws))
    exact = (law(0.701).mean() - law(0.699).mean()) / 0.002
    assert value.item() == pytest.approx(exact, abs=4 * error.item())
    assert error.item() < 0.02 * exact


def test_power_scaling_of_a_normal_mean():
    """The prior is N(0, 1) and the likelihood N(3, 1), so the posterior is N(1.5, 1/2)."""
    from arviz_stats.base import array_stats

    draws = np.random.default_rng(0).normal(1.5, 0.5**0.5, (4, 5000))
    logs = -(draws**2) / 2, -((draws - 3) ** 2) / 2
    found = power_scale(draws, *logs)
    assert found[2:] == pytest.approx((-0.75, 0.75), abs=0.03)
    assert "conflict" in found.diagnosis
    for log, distance in zip(logs, found, strict=False):
        weights = (np.exp((power - 1) * log) for power in (1 / 1.01, 1.01))
        peer = array_stats.power_scale_sense(draws, *(w / w.sum() for w in weights), 1 / 1.01, 1.01)
        assert distance == pytest.approx(peer, rel=0.01)
    assert power_scale(draws, logs[0] / 100, logs[1]).diagnosis == "-"
