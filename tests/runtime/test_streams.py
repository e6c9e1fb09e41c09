import jax
import jax.numpy as jnp
import mpmath
import numpy as np
from scipy import stats

from jdiff.runtime.streams import BLOCK, normal_at, normal_block, stream


def splitmix64(state):
    while True:
        state = word = (state + 0x9E3779B97F4A7C15) % 2**64
        word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
        yield word ^ word >> 31


def test_the_draws_are_box_and_mullers_to_rounding():
    assert next(splitmix64(0)) == 0xE220A8397B1DCDAF
    words, expected = splitmix64(12345), []
    with mpmath.workdps(30):
        for _ in range(2000):
            first, second = next(words), next(words)
            radius = mpmath.sqrt(-2 * mpmath.log(1 - mpmath.mpf(first >> 12) / 2**52))
            quarters = mpmath.mpf(second >> 12) / 2**52 - 0.5 + 2 * (second & 1) + (second & 2 == 0)
            angle = quarters * mpmath.pi / 2
            expected += [float(radius * mpmath.cos(angle)), float(radius * mpmath.sin(angle))]
    draws = jax.jit(normal_at)(jnp.uint64(12345), np.arange(4000))
    np.testing.assert_allclose(draws, expected, rtol=2e-15)


def test_blocks_are_the_same_stream_under_nested_vmaps():
    seeds = np.arange(6, dtype=np.uint64).reshape(2, 3)
    blocks = jax.jit(jax.vmap(jax.vmap(lambda seed: jnp.stack(normal_block(seed, jnp.int64(7))))))
    expected = jax.jit(normal_at)(seeds[..., None], 7 * BLOCK + np.arange(BLOCK))
    np.testing.assert_allclose(blocks(seeds), expected, rtol=1e-14)


def test_streams_are_normal_and_independent():
    @jax.jit
    def draw():
        keys = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(0), jnp.arange(1000))
        return normal_at(jax.vmap(stream)(keys)[:, None], jnp.arange(2000))

    z = np.asarray(draw())
    assert stats.kstest(z.ravel(), "norm").pvalue > 0.001
    assert stats.binomtest(int((abs(z) > 4).sum()), z.size, 2 * stats.norm.sf(4)).pvalue > 0.001
    for x in (z, (z**2 - 1) / 2**0.5):
        for products in (x[1:] * x[:-1], *(x[:, lag:] * x[:, :-lag] for lag in (1, 2, BLOCK))):
            assert abs(products.mean()) < 4 / products.size**0.5
