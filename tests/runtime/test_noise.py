"""The uniform and normal generators."""

import jax
import numpy as np
import pytest
from scipy import stats

from jdiff.runtime.noise import open_uniform, standard_normal

SIZE = 1_000_000


@pytest.mark.smoke
@pytest.mark.parametrize("float64", [True, False])
def test_normal_law(float64):
    with jax.enable_x64(float64):
        batches = [np.array(standard_normal(jax.random.key(seed), (SIZE,))) for seed in range(20)]
    draws = np.concatenate(batches)
    assert draws.dtype == (np.float64 if float64 else np.float32)
    tails = np.array([3, 3.5, 4, 4.5, np.inf])
    edges = np.concatenate([-tails[::-1], np.linspace(-2.5, 2.5, 101), tails])
    counts = np.histogram(draws, edges)[0]
    assert stats.chisquare(counts, np.diff(stats.norm.cdf(edges)) * draws.size).pvalue > 1e-3


def test_neighbouring_keys_positions_and_streams_are_independent():
    keys = jax.vmap(jax.random.key)(np.arange(1000))
    first, second = (
        np.array(jax.vmap(lambda key, s=stream: open_uniform(key, (1000,), s))(keys))
        for stream in (0, 1)
    )
    assert np.unique([first, second]).size == 2 * SIZE
    for a, b in [(first, second), (first[::2], first[1::2]), (first[:, ::2], first[:, 1::2])]:
        cells = (32 * a).astype(int) * 32 + (32 * b).astype(int)
        assert stats.chisquare(np.bincount(cells.ravel())).pvalue > 1e-3


def test_every_kind_of_key_works():
    typed = standard_normal(jax.random.key(7), (2, 3))
    assert typed.shape == (2, 3)
    assert (typed == standard_normal(jax.random.PRNGKey(7), (2, 3))).all()
    assert np.isfinite(standard_normal(jax.random.key(7, impl="rbg"), ()))
