"""Diffusions seen at given times, as systems. A step's length may be uneven, or zero.

`lengths` holds the time from each of the `steps` values to the next, or one time for them all.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from jdiff.statespace.decay import reversion
from jdiff.statespace.system import System, make_system


def random_walk(steps: int, lengths: ArrayLike, sd: ArrayLike, **start: Any) -> System:
    """Brownian motion whose change over one unit of time has the standard deviation `sd`."""
    root = sd * safe_sqrt(jnp.atleast_1d(lengths))
    return make_system(steps, [1], [[1]], root[:, None, None], **start)


def integrated_walk(steps: int, lengths: ArrayLike, sd: ArrayLike, **start: Any) -> System:
    """A level and its slope, which is a `random_walk`."""
    length = jnp.atleast_1d(lengths)[:, None, None]
    transition = np.eye(2) + length * np.array([[0, 1], [0, 0]])
    # The slope's shock carries the level half as far; the second shock is the rest of the level's.
    root = length * np.array([[1 / 2, 12**-0.5], [0, 0]]) + np.array([[0, 0], [1, 0]])
    return make_system(steps, [1, 0], transition, sd * safe_sqrt(length) * root, **start)


def summed_walk(steps: int, lengths: ArrayLike, sd: ArrayLike, **start: Any) -> System:
    """A level that grows by its slope once a unit of time, over whole numbers of those units.

    It is the discrete `integrated_walk`: over one unit, the level gets no shock of its own.
    """
    if _all_one(lengths):
        return make_system(steps, [1, 0], [[1, 1], [0, 1]], [[0], [sd]], **start)
    length = jnp.atleast_1d(lengths)[:, None, None]
    transition = np.eye(2) + length * np.array([[0, 1], [0, 0]])
    root = (length - 1) / 2 * np.array([[1, 0], [0, 0]]) + np.array([[0, 0], [1, 0]])
    root += safe_sqrt((length**2 - 1) / 12) * np.array([[0, 1], [0, 0]])
    return make_system(steps, [1, 0], transition, sd * safe_sqrt(length) * root, **start)


def autoregression(steps: int, lengths: ArrayLike, phi: ArrayLike, spread: ArrayLike) -> System:
    """The stationary process of sd `spread` whose correlation over one unit of time is `phi`."""
    kept = jnp.reshape(phi, (1, 1, 1))
    if not _all_one(lengths):
        length = jnp.atleast_1d(lengths)[:, None, None]
        size = jnp.maximum(jnp.abs(kept), jnp.finfo(kept.dtype).eps)
        kept = size**length * jnp.where(kept < 0, jnp.cos(np.pi * length), 1)
    return make_system(
        steps, [1], kept, spread * safe_sqrt((1 - kept) * (1 + kept)), start_sd=spread
    )


def ornstein_uhlenbeck(steps: int, lengths: ArrayLike, alpha: ArrayLike, sd: ArrayLike) -> System:
    """dU = −αU dt + sd dB for α > 0, started in its stationary law."""
    move = reversion(alpha, jnp.atleast_1d(lengths)[:, None, None])
    root = sd * safe_sqrt(move.variance)
    return make_system(steps, [1], 1 - move.pull, root, start_sd=sd / jnp.sqrt(2 * alpha))


def _all_one(lengths: ArrayLike) -> bool:
    return isinstance(lengths, np.ndarray | float | int) and bool(np.all(lengths == 1))


def safe_sqrt(variance: ArrayLike) -> Array:
    """A square root whose gradient is finite where a step of no length makes it 0."""
    positive = jnp.greater(variance, 0)
    return jnp.where(positive, jnp.sqrt(jnp.where(positive, variance, 1.0)), 0.0)
