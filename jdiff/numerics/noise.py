"""Uniform and normal draws, several times cheaper on a CPU than those of `jax.random`.

In float64 the bits come from SplitMix64 (Steele, Lea and Flood, 2014), seeded by the key. Its
n-th output is a hash of n, so a whole array is one elementwise expression. Without 64-bit
integers the bits are JAX's own.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, UInt64

from jdiff.numerics.elementary import horner, log_of_positive, stage

_GOLDEN_STEP = np.uint64(0x9E3779B97F4A7C15)
_BITS_OF_ONE = np.uint64(0x3FF0000000000000)
# sin(pi t) / t in powers of t², highest first; the error is below 1e-13 for |t| <= 1/2.
_SINE = [(-1) ** n * math.pi ** (2 * n + 1) / math.factorial(2 * n + 1) for n in range(8, -1, -1)]


def _mix(word: UInt64[Array, "..."]) -> UInt64[Array, "..."]:
    word = (word ^ (word >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> 27)) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> 31)


def _splitmix(key: PRNGKeyArray, size: int, stream: ArrayLike) -> UInt64[Array, " size"]:
    """Outputs `stream * size` onwards of the key's sequence."""
    seed = jnp.uint64(0)
    # Keys such as key(0) and key(1) differ in one bit, so the seed is a hash of the key.
    for high, low in jax.random.key_data(key).astype(jnp.uint64).reshape(-1, 2):
        seed = _mix(seed + ((high << 32) | low) + _GOLDEN_STEP)
    position = jnp.asarray(stream, jnp.uint64) * size + lax.iota(jnp.uint64, size)
    return _mix(seed + position * _GOLDEN_STEP)


@functools.partial(jax.jit, static_argnames="shape")
def open_uniform(
    key: PRNGKeyArray, shape: tuple[int, ...], stream: ArrayLike = 0
) -> Float[Array, "..."]:
    """Independent uniform draws in the default float dtype, never 0 or 1.

    For one key and shape, each `stream` (0, 1, 2, ...) is independent of the others, which
    saves splitting the key.
    """
    if jnp.result_type(float) == jnp.float32:
        bits = jax.random.bits(jax.random.fold_in(key, stream), shape, jnp.uint32)
        return jnp.minimum((bits.astype(float) + 0.5) * 2.0**-32, 1 - 2.0**-24)
    bits = _splitmix(key, math.prod(shape), stream).reshape(shape)
    return lax.bitcast_convert_type((bits >> 12) | _BITS_OF_ONE, jnp.float64) - (1 - 2.0**-53)


@functools.partial(jax.jit, static_argnames="shape")
def standard_normal(key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "..."]:
    """Independent N(0, 1) draws in the default float dtype, by the Box-Muller transform.

    The tails reach 8.5 standard deviations in float64 and 6.7 in float32.
    """
    radius = jnp.sqrt(-2 * stage(log_of_positive(open_uniform(key, shape, 0))))
    turn = open_uniform(key, shape, 1) - 0.5
    return radius * turn * horner(_SINE, turn * turn)
