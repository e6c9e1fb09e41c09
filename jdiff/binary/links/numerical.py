"""What a link that gives only its log CDF and log density needs worked out for it."""

from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array

Elementwise: TypeAlias = Callable[[Array], Array]

# The solver searches asinh(x) within this, which is |x| up to 1e15.
_REACH = 35.0
# Enough for bisection alone to get there.
_MOST_STEPS = 64
# How far inside a link's range of log odds the solver aims, if the range has an end.
_MARGIN = 1e-3
# 1 - F is kept while it agrees with the tail's expansion this well, in logarithms.
_AGREEMENT = 0.01


def log_complement(log_cdf: Array, log_pdf: Elementwise, x: Array) -> Array:
    """log(1 - F(x)), also where F has rounded to 1.

    There it is f / (h + h'/h), with h = -(log f)'. That is exact for exponential and power tails,
    and within 0.1% for the normal's.
    """
    limits = jnp.finfo(log_cdf.dtype)
    direct = jnp.log(-jnp.expm1(jnp.minimum(log_cdf, -(limits.tiny**0.25))))
    (log_density, slope), (_, bend) = _with_slope(lambda x: _with_slope(log_pdf, x), x)
    falling = (log_cdf > -(limits.eps**0.75)) & (slope < 0)
    slope = jnp.where(falling, slope, -1)
    hazard = jnp.where(falling, bend, 0) / slope - slope
    expansion = log_density - jnp.log(jnp.where(hazard > 0, hazard, -slope))
    return jnp.where(falling & (jnp.abs(direct - expansion) > _AGREEMENT), expansion, direct)


def invert(function: Elementwise, frozen: Elementwise, wanted: Array) -> Array:
    """Where the increasing `function` equals `wanted`. `frozen` is it without derivatives.

    Newton's method runs on asinh of both sides, where log odds are close to linear, and bisects
    whenever a step leaves the bracket. A last step outside the loop carries the derivatives.
    """
    lowest, highest = frozen(jnp.sinh(jnp.array([-_REACH, _REACH], wanted.dtype)))
    wanted = jnp.where(wanted < lowest + _MARGIN, lowest + _MARGIN, wanted)
    wanted = jnp.where(wanted > highest - _MARGIN, highest - _MARGIN, wanted)
    goal = jnp.arcsinh(jax.lax.stop_gradient(wanted))
    tolerance = jnp.finfo(goal.dtype).eps ** 0.5

    def step(state: tuple) -> tuple:
        count, _, at, low, high = state
        gap, slope = _with_slope(lambda u: jnp.arcsinh(frozen(jnp.sinh(u))) - goal, at)
        # A formula that overflows does so far from 0.
        above = jnp.where(jnp.isnan(gap), at > 0, gap > 0)
        low, high = jnp.where(above, low, at), jnp.where(above, at, high)
        newton = at - gap / slope
        moved = jnp.where((low <= newton) & (newton <= high), newton, (low + high) / 2)
        return count + 1, jnp.any(jnp.abs(moved - at) > tolerance), moved, low, high

    zero = jnp.zeros_like(goal)
    start = 0, True, zero, zero - _REACH, zero + _REACH
    x = jnp.sinh(jax.lax.while_loop(lambda s: s[1] & (s[0] < _MOST_STEPS), step, start)[2])
    _, slope = _with_slope(frozen, x)
    return x + (wanted - function(x)) / jnp.where(slope > 0, slope, jnp.inf)


def _with_slope(function: Callable, x: Array) -> tuple:
    return jax.jvp(function, (x,), (jnp.ones_like(x),))
