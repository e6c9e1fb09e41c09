"""Standard normals in float64, addressed by position, from arithmetic that a CPU vectorises.

On a CPU, `jax.random.normal` costs several times more than all the rest of a simulated step.
Here a key seeds SplitMix64 (Steele, Lea and Flood, 2014), and Box and Muller's transform turns
each two words into two normals, with polynomials that are exact to rounding.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray, UInt64

from jdiff.sweep.axes import mix64

BLOCK = 8

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_ONE, _ROOT_HALF = (np.float64(x).view(np.uint64) for x in (1.0, math.sqrt(0.5)))
_ATANH = [2 / (2 * k + 1) for k in range(10)]
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(8)]
_COSINE = [(-1) ** k / math.factorial(2 * k) for k in range(9)]


def stream(key: PRNGKeyArray) -> UInt64[Array, ""]:
    """The seed of a key's stream of normals."""
    high, low = jax.random.key_data(key).astype(jnp.uint64)[:2]
    return (high << 32) | low


def normal_at(seed: Array, position: ArrayLike) -> Array:
    """The normal at each position of a stream."""
    even, odd = _pair(seed, jnp.asarray(position) // 2)
    return jnp.where(jnp.asarray(position) % 2 == 0, even, odd)


@jax.custom_batching.custom_vmap
def normal_block(seed: Array, block: Array) -> list[Array]:
    """The normals from position `BLOCK * block` on, as `BLOCK` arrays shaped like `seed`."""
    pairs = block * (BLOCK // 2) + jnp.arange(BLOCK // 2).reshape(-1, *[1] * seed.ndim)
    blank = jnp.zeros((BLOCK // 2, *seed.shape))
    # The condition always holds. It keeps XLA from drawing again in each sum that uses the draws.
    both = jax.lax.cond(block >= 0, lambda: _pair(seed, pairs), lambda: (blank, blank))
    return [half[index] for index in range(BLOCK // 2) for half in both]


@normal_block.def_vmap
def _batch_last(size: int, batched: Any, seed: Array, block: Array) -> tuple[Any, list[bool]]:
    """Plain `vmap` would put the batch first, and each step would read its draws with a stride."""
    if batched[1]:
        raise NotImplementedError("Every stream in a batch must be at the same block.")
    return normal_block(seed, block), [True] * BLOCK


def _pair(seed: Array, index: Array) -> tuple[Array, Array]:
    state = seed + (2 * index + 1).astype(jnp.uint64) * _GOLDEN_GAMMA
    radius = jnp.sqrt(-2 * _log(2 - _from_one_to_two(mix64(state))))

    # The high bits give an angle within ±45°, and the two lowest turn it to one of four sides.
    bits = mix64(state + _GOLDEN_GAMMA)
    angle = (_from_one_to_two(bits) - 1.5) * (math.pi / 2)
    sine, cosine = angle * _polynomial(_SINE, angle**2), _polynomial(_COSINE, angle**2)
    radius = jnp.where(bits & 1 == 0, radius, -radius)
    turned = bits & 2 == 0
    return radius * jnp.where(turned, -sine, cosine), radius * jnp.where(turned, cosine, sine)


def _log(x: Array) -> Array:
    """The logarithm of a positive normal number, as 2ᵉ·m with m between √½ and √2."""
    shifted = x.view(jnp.uint64) + (_ONE - _ROOT_HALF)
    exponent = (shifted >> 52).astype(jnp.int32) - 1023
    mantissa = ((shifted & np.uint64(2**52 - 1)) + _ROOT_HALF).view(jnp.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    return exponent * math.log(2) + ratio * _polynomial(_ATANH, ratio**2)


def _from_one_to_two(bits: Array) -> Array:
    return ((bits >> 12) | _ONE).view(jnp.float64)


def _polynomial(coefficients: list[float], x: Array) -> Array:
    total = jnp.full_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total
