import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from jdiff.binary.results.summaries import band
from jdiff.binary.sampling import store
from jdiff.binary.sampling.diagnostics import diagnose
from jdiff.binary.sampling.warmup import joint_efficiency


def autoregression(rho, *shape):
    noise = np.random.default_rng(0).normal(size=shape)
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise, axis=1)


def test_diagnostics_agree_with_arviz():
    draws = autoregression(0.6, 4, 1001, 4)
    draws[..., 1] = np.round(draws[..., 1])
    draws[0, :, 2] += 0.3
    draws[0, :, 3] *= 2
    ess, r_hat = diagnose(draws)
    axes = {"chain_axis": 0, "draw_axis": 1}
    np.testing.assert_allclose(r_hat, array_stats.rhat(draws, **axes), rtol=1e-6)
    np.testing.assert_allclose(ess, array_stats.ess(draws, method="bulk", **axes), rtol=0.03)


def test_stuck_chains_fail_and_constants_are_ignored():
    stuck = np.arange(4.0)[:, None] + np.zeros((4, 100))
    assert diagnose(stuck).r_hat > 10
    assert diagnose(stuck).ess < 10
    assert np.isnan(diagnose(np.ones((4, 100)))).all()


def test_band_matches_numpy():
    draws = autoregression(0, 3, 101, 5, 2)
    mean, lower, upper = band(draws, 0.8)
    np.testing.assert_allclose([lower, upper], np.quantile(draws, [0.1, 0.9], axis=(0, 1)))
    np.testing.assert_allclose(mean, draws.mean((0, 1)))


def test_joint_efficiency_of_chains_that_move_half_the_time():
    moves = np.random.default_rng(0).random((4, 20_000, 1)) < 0.5
    assert joint_efficiency(moves.cumsum().reshape(moves.shape)) == pytest.approx(1 / 3, abs=0.01)


def test_a_small_budget_thins_the_paths_and_still_diagnoses_every_draw(monkeypatch):
    monkeypatch.setattr(store, "PATH_BYTES", 8 * 50 * 300)
    paths = 0.5 + 0.01 * autoregression(0.5, 4, 4096, 50)

    def chunk(chain, first):
        part = paths[chain, first : first + 128]
        return store.Draws({"sd": part[:, 0]}, {"probability": part}, part[:, :1], part[:, :1])

    kept = store.Store(4, chunk(0, 0))
    for done, count in [(0, 512), (512, 4096)]:
        kept.reserve(count)
        for chain in range(4):
            for first in range(done, count, 128):
                kept.add(chain, first, chunk(chain, first))
    assert kept.draws.paths["probability"].nbytes <= store.PATH_BYTES
    np.testing.assert_array_equal(kept.draws.paths["probability"], paths[:, :: kept.stride])
    np.testing.assert_array_equal(kept.draws.constants["sd"], paths[..., 0])
    ess, r_hat = kept.probability_diagnostics()
    assert ess.mean() == pytest.approx(4 * 4096 / 3, rel=0.08)
    assert r_hat.max() < 1.005
