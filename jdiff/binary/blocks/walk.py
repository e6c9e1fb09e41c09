"""An adaptive Metropolis step that weighs several candidates in one vectorised pass."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jdiff.runtime.noise import standard_normal
from jdiff.statespace.algebra import dot, matrix_root

CANDIDATES = 8
TARGET_MOVE_RATE = 0.6


class Walk(NamedTuple):
    """The running moments that shape the candidates, and their overall scale."""

    mean: Float[Array, " size"]
    covariance: Float[Array, "size size"]
    log_scale: Float[Array, ""]


def start_walk(size: int) -> Walk:
    return Walk(jnp.full(size, jnp.nan, float), 0.25 * jnp.eye(size), jnp.zeros(()))


def walk(
    key: PRNGKeyArray,
    log_density: Callable[[Array], Array],
    parameters: Float[Array, " parameter"],
    place: slice,
    memory: Walk,
    gain: Array,
) -> tuple[Array, Walk]:
    """Move `parameters[place]`.

    The candidates and the current point all scatter alike around a hidden centre, so they are
    exchangeable, and picking one in proportion to its density is a Gibbs step.
    """
    current = parameters[place]
    if not current.size:
        return parameters, memory
    noise_key, pick_key = jax.random.split(key)
    shape = memory.covariance + 0.02 * jnp.diag(jnp.diagonal(memory.covariance))
    noise = standard_normal(noise_key, (CANDIDATES, 1, current.size))
    steps = jnp.exp(memory.log_scale) * dot(matrix_root(shape), noise)
    candidates = jax.vmap(parameters.at[place].add)(steps - steps[0])
    log_densities = jax.vmap(log_density)(candidates)
    log_densities = jnp.where(jnp.isfinite(log_densities), log_densities, -1e30)
    chosen = candidates[jax.random.categorical(pick_key, log_densities)]

    move_rate = 1 - jax.nn.softmax(log_densities)[0]
    mean = jnp.where(jnp.isnan(memory.mean), current, memory.mean)
    gap, rate = chosen[place] - mean, gain / 8
    return chosen, Walk(
        mean + rate * gap,
        memory.covariance + rate * (jnp.outer(gap, gap) - memory.covariance),
        memory.log_scale + 2 * gain * (move_rate - TARGET_MOVE_RATE),
    )
