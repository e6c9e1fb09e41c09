"""Wild values: those that lie far from their neighbours on both sides, while those agree.

Any number of them are found, in runs of up to three. Each is moved towards what its neighbours
suggest by its probability of being wild, so the result is smooth in the data and in the prior.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jdiff.diffusion.comparison.series import Standardised, robust_moments

_TYPICAL_SIZE = 10.0  # a wild value's error is Cauchy, with this scale in sds
_RUN_ODDS = 0.1  # of each further wild value in a run
_REACHES, _NEARBY = np.array([1, 2, 3]), 4


def wild_part(series: Standardised, weight: Any, clip: Any) -> tuple[Float[Array, " n+1"], Array]:
    """What to take from each value, and its probability of being wild.

    Args:
        weight: the expected number of wild values.
        clip: for `robust_moments`. Under a high one, spikes that are common count as ordinary.
    """
    steps, times, count = series.steps(), series.all_times, series.count
    change = steps.change + series.trend * steps.length
    root = jnp.sqrt(jnp.maximum(steps.length, 1))
    slope, sd = robust_moments(change / root, steps.used, clip)
    values = series.values + (series.trend - slope) * times
    index = jnp.arange(values.size)

    def moved(x: Any, by: Any) -> Array:
        margin = 2 * int(_REACHES[-1]) + _NEARBY
        return jax.lax.dynamic_slice_in_dim(jnp.pad(x, margin), margin + by, values.size)

    # Where the series is turbulent on both sides, a large move is not wild.
    squares = steps.used * (change / root - slope) ** 2
    nearby = sum(moved(jnp.append(squares, 0), k) for k in range(_NEARBY)) / _NEARBY

    def at_reach(found: tuple[Array, Array], reach: Any) -> tuple[Any, None]:
        early, late = index < reach, index > count - reach

        def neighbours(x: Array) -> tuple[Array, Array]:
            before = jnp.where(early, moved(x, 2 * reach), moved(x, -reach))
            return before, jnp.where(late, moved(x, -2 * reach), moved(x, reach))

        (before, after), (start, end) = neighbours(values), neighbours(times)
        inside = ~early & ~late
        share = jnp.where(inside, (times - start) / jnp.where(inside, end - start, 1), early)
        error = values - before - share * (after - before)
        left, right = moved(nearby, -reach - _NEARBY), moved(nearby, reach)
        local = jnp.where(early, right, jnp.where(late, left, jnp.minimum(left, right)))
        span = jnp.maximum(jnp.maximum(jnp.abs(times - start), jnp.abs(end - times)), reach)
        variance = 0.75 * span * jnp.maximum(sd**2, local) + (after - before) ** 2 / 4
        size = error**2 / variance
        against = jnp.exp(-size / 2) * _TYPICAL_SIZE * (1 + size / _TYPICAL_SIZE**2)
        # A run at either end is a shift in level, which the models weigh for themselves.
        may_be = (index <= count) & (count > 6 * reach) & (inside | (reach == 1))
        prior = may_be * weight / count * _RUN_ODDS ** (reach - 1)
        chance = (1 - found[1]) * prior / (prior + against + 1e-100)
        return (found[0] + chance * error, found[1] + chance), None

    return jax.lax.scan(at_reach, (0 * values, 0 * values), _REACHES)[0]
