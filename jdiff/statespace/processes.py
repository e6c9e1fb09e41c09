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


def ornstein_uhlenbeck(steps: int, lengths: ArrayLike, alpha: ArrayLike, sd: ArrayLike) -> System:
    """dU = −αU dt + sd dB for α > 0, started in its stationary law."""
    move = reversion(alpha, jnp.atleast_1d(lengths)[:, None, None])
    root = sd * safe_sqrt(move.variance)
    return make_system(steps, [1], 1 - move.pull, root, start_sd=sd / jnp.sqrt(2 * alpha))


def safe_sqrt(variance: ArrayLike) -> Array:
    """A square root whose gradient is finite where a step of no length makes it 0."""
    positive = jnp.greater(variance, 0)
    return jnp.where(positive, jnp.sqrt(jnp.where(positive, variance, 1.0)), 0.0)
