"""Uniform and normal draws, several times cheaper on a CPU than those of `jax.random`.

In float64 the bits come from SplitMix64 (Steele, Lea and Flood, 2014). Its n-th output is a hash
of n, so a whole array is one elementwise expression, and any part of a stream can be had alone.
Without 64-bit integers the bits are JAX's own.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, UInt64

from jdiff.runtime.elementary import horner, log_of_positive

_GOLDEN_STEP = np.uint64(0x9E3779B97F4A7C15)
_BITS_OF_ONE = np.uint64(0x3FF0000000000000)
# In powers of the angle's square, highest first; exact to rounding within ±45°.
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(8))]
_COSINE = [(-1) ** k / math.factorial(2 * k) for k in reversed(range(9))]


def mix64(bits: Any) -> Any:
    """The mixing function of SplitMix64, for NumPy or JAX arrays of 64-bit words."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))


def normal_pair(seed: UInt64[Array, "..."], index: Array) -> tuple[Array, Array]:
    """The `index`-th two normals of a seed's stream, by Box and Muller's transform."""
    state = seed + (2 * index + 1).astype(jnp.uint64) * _GOLDEN_STEP
    radius = jnp.sqrt(-2 * log_of_positive(2 - _from_one_to_two(mix64(state))))

    # The high bits give an angle within ±45°, and the two lowest turn it to one of four sides.
    bits = mix64(state + _GOLDEN_STEP)
    angle = (_from_one_to_two(bits) - 1.5) * (math.pi / 2)
    sine, cosine = angle * horner(_SINE, angle**2), horner(_COSINE, angle**2)
    radius = jnp.where(bits & 1 == 0, radius, -radius)
    turned = bits & 2 == 0
    return radius * jnp.where(turned, -sine, cosine), radius * jnp.where(turned, cosine, sine)


def _from_one_to_two(bits: Array) -> Array:
    return lax.bitcast_convert_type((bits >> 12) | _BITS_OF_ONE, jnp.float64)


def _seed(key: PRNGKeyArray) -> UInt64[Array, ""]:
    """Keys such as key(0) and key(1) differ in one bit, so the seed is a hash of the key."""
    seed = jnp.uint64(0)
    for high, low in jax.random.key_data(key).astype(jnp.uint64).reshape(-1, 2):
        seed = mix64(seed + ((high << 32) | low) + _GOLDEN_STEP)
    return seed


def _positions(shape: tuple[int, ...], stream: ArrayLike) -> UInt64[Array, "..."]:
    size = math.prod(shape)
    return (jnp.asarray(stream, jnp.uint64) * size + lax.iota(jnp.uint64, size)).reshape(shape)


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
    return _from_one_to_two(mix64(_seed(key) + _positions(shape, stream) * _GOLDEN_STEP)) - (
        1 - 2.0**-53
    )


@functools.partial(jax.jit, static_argnames="shape")
def standard_normal(
    key: PRNGKeyArray, shape: tuple[int, ...], stream: ArrayLike = 0
) -> Float[Array, "..."]:
    """Independent N(0, 1) draws in the default float dtype. `stream` is as in `open_uniform`.

    In float64 the tails reach 8.5 standard deviations.
    """
    if jnp.result_type(float) == jnp.float32:
        return jax.random.normal(jax.random.fold_in(key, stream), shape)
    return normal_pair(_seed(key), _positions(shape, stream))[0]
