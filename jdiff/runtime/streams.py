"""A stream of float64 normals that a long simulation reads by position, or block by block."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray, UInt64

from jdiff.runtime.noise import normal_pair

BLOCK = 8


def stream(key: PRNGKeyArray) -> UInt64[Array, ""]:
    """The seed of a key's stream of normals."""
    high, low = jax.random.key_data(key).astype(jnp.uint64)[:2]
    return (high << 32) | low


def normal_at(seed: Array, position: ArrayLike) -> Array:
    """The normal at each position of a stream."""
    even, odd = normal_pair(seed, jnp.asarray(position) // 2)
    return jnp.where(jnp.asarray(position) % 2 == 0, even, odd)


@jax.custom_batching.custom_vmap
def normal_block(seed: Array, block: Array) -> list[Array]:
    """The normals from position `BLOCK * block` on, as `BLOCK` arrays shaped like `seed`."""
    pairs = block * (BLOCK // 2) + jnp.arange(BLOCK // 2).reshape(-1, *[1] * seed.ndim)
    blank = jnp.zeros((BLOCK // 2, *seed.shape))
    # The condition always holds. It keeps XLA from drawing again in each sum that uses the draws.
    both = jax.lax.cond(block >= 0, lambda: normal_pair(seed, pairs), lambda: (blank, blank))
    return [half[index] for index in range(BLOCK // 2) for half in both]


@normal_block.def_vmap
def _batch_last(size: int, batched: Any, seed: Array, block: Array) -> tuple[Any, list[bool]]:
    """Plain `vmap` would put the batch first, and each step would read its draws with a stride."""
    if batched[1]:
        raise NotImplementedError("Every stream in a batch must be at the same block.")
    return normal_block(seed, block), [True] * BLOCK
