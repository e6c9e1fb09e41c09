"""The derivative of a jumping simulation's mean, by differences on shared noise.

Each replicate gives its own estimate, so their spread is the Monte Carlo error. The differences
are of fourth order, over a window in which the mean is nearly straight, so the bias is far smaller.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

Moved = Callable[[Array, PRNGKeyArray], dict[str, Array]]
"""Outputs by name, from a change in one number and a key."""

_PILOT_REPLICATES, _MOST_HALVINGS = 64, 48
# The widest window is a share of the number, so that it never reaches 0, where a rate or a scale
# ends. A number that can grow many times over with little effect is a location near 0.
_WIDEST_SHARE, _WIDEST_NEAR_ZERO = 0.25, 1024.0
_MANY_TIMES, _LITTLE_JUMPING = 64, 0.5
# The jumps' mean square over the output's variance. For a threshold, this is half an sd each way.
_MOST_JUMPING = 1.5
# Half the window holds half the jumps while the mean is straight, and all once it has levelled off.
_MOST_IN_HALF = 0.7
# What is left of a smooth change after its tangent, as a share, is no jump.
_CURVATURE = 0.01


def choose_window(moved: Moved, number: ArrayLike, widest: float | None) -> Float[Array, ""]:
    """How far each way to move a number, or every entry of an array. NaN if no distance will do.

    The `widest` window is halved until it suits a pilot, which has noise of its own.
    """
    keys = jax.random.split(jax.random.key(0x9110), _PILOT_REPLICATES)

    def pilot(change: Array) -> dict[str, Array]:
        return jax.vmap(moved, (None, 0))(change, keys)

    centre, slopes = jax.jvp(pilot, (jnp.zeros(()),), (jnp.ones(()),))

    def measure(ends: Array) -> tuple[Array, Array]:
        """The jumps' mean square over each output's variance, and their total size."""
        shares, sizes = [], []
        for name, (low, high) in jax.vmap(pilot)(ends).items():
            valid = jnp.isfinite(centre[name])
            smooth = jnp.nan_to_num((ends[1] - ends[0]) * slopes[name])
            jumps = jnp.maximum(jnp.abs(high - low - smooth) - _CURVATURE * jnp.abs(smooth), 0)
            spread = jnp.nansum(jnp.nanvar(jnp.where(valid, centre[name], jnp.nan), 0))
            shares.append(jnp.sum(jumps**2, where=valid) / len(keys) / spread)
            sizes.append(jnp.sum(jumps, where=valid))
        return jnp.stack(shares), jnp.stack(sizes)

    start: ArrayLike
    if widest is None:
        entries = jnp.ravel(jnp.asarray(number, float))
        least = entries[jnp.argmin(jnp.where(entries == 0, jnp.inf, jnp.abs(entries)))]
        shares, _ = measure(least * np.array([0, _MANY_TIMES]))
        near_zero = (least == 0) | jnp.all(shares < _LITTLE_JUMPING)
        start = jnp.maximum(_WIDEST_SHARE * jnp.abs(least), _WIDEST_NEAR_ZERO * near_zero)
    else:
        start = widest

    def halve(state: tuple) -> tuple:
        count, _, (shares, sizes) = state
        half = measure(start * 0.5**count * np.array([-1, 1]))
        small = (shares <= _MOST_JUMPING) | (sizes == 0)
        return count + 1, jnp.all(small & (half[1] <= _MOST_IN_HALF * sizes)), half

    blank = (jnp.full(len(centre), jnp.nan),) * 2
    count, suits, _ = jax.lax.while_loop(
        lambda state: ~state[1] & (state[0] < _MOST_HALVINGS), halve, (0, False, blank)
    )
    return jnp.where(suits, start * 0.5 ** (count - 2), jnp.nan)


def difference(moved: Moved, key: PRNGKeyArray, window: Array) -> dict[str, Array]:
    """One replicate's estimate of the derivative of each output's mean."""
    found = jax.vmap(moved, (0, None))(window * np.array([-1, -0.5, 0.5, 1]), key)
    return {name: (8 * (x[2] - x[1]) - (x[3] - x[0])) / (6 * window) for name, x in found.items()}
