"""Special functions and quadrature rules that JAX can differentiate in every argument.

The integrands here are log-concave. Each rule is placed, without gradients, where its integrand
is within exp(-DROP) of its peak; derivatives then pass under the integral sign.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import gammaln
from jaxtyping import Array, ArrayLike, Float

from jdiff.runtime.elementary import horner

DROP = 34.0
LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


def gauss_legendre(count: int, like: Array) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights on (0, 1), in the dtype of `like`."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return ((nodes + 1) / 2).astype(like.dtype), (weights / 2).astype(like.dtype)


def decay_rule(reach: Float[Array, "..."]) -> tuple[Float[Array, "... node"], Array]:
    """Nodes and weights on (0, reach), graded for a function that decays from 0."""
    reach = lax.stop_gradient(reach)[..., None]
    nodes, weights = gauss_legendre(48, reach)
    scale = jnp.minimum(reach / 8, 1)
    span = jnp.log1p(reach / scale)
    points = scale * jnp.expm1(span * nodes)
    return points, (points + scale) * span * weights


def log_sum_exp(terms: Float[Array, "... node"]) -> Float[Array, "..."]:
    """log(sum(exp(terms))) over the last axis, for terms of any size."""
    peak = lax.stop_gradient(terms).max(axis=-1)
    # The compiler may work out `terms` twice and round differently, which matters near 1e18.
    gap = terms - peak[..., None]
    rounding = lax.stop_gradient(gap)
    gap = gap - rounding + jnp.clip(rounding, -80, 0)
    return peak + jnp.log(jnp.exp(gap).sum(axis=-1))


def exp_excess(d: Array) -> Array:
    """exp(d) - 1 - d. The log density of log(gamma variable) is -shape times this."""
    return jnp.expm1(d) - d


def reach(steep: ArrayLike, gentle: ArrayLike, slope: ArrayLike, drop: float) -> Array:
    """A d > 0 by which steep * exp_excess(d) + gentle * exp_excess(-d) + slope * d passes `drop`.

    It is the nearest of the points where each term alone is sure to have done so.
    """
    first, second = jnp.divide(drop, steep), jnp.divide(drop, gentle)
    by_steep = jnp.log1p(first + jnp.sqrt(2 * first))
    by_gentle = second + jnp.minimum(jnp.sqrt(2 * second), 1)
    return jnp.minimum(jnp.minimum(by_steep, by_gentle), jnp.divide(drop, slope))


def stirling_error(k: Array) -> Array:
    """log Gamma(k) less Stirling's formula. Ratios of gamma functions built on it do not cancel."""
    small, large = jnp.where(k < 12, k, 1), jnp.where(k < 12, 12, k)
    direct = gammaln(small) - (small - 0.5) * jnp.log(small) + small - LOG_SQRT_2PI
    series = horner([1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12], large**-2) / large
    return jnp.where(k < 12, direct, series)


def log_gamma_half_step(k: Array) -> Array:
    """log(Gamma(k + 1/2) / (Gamma(k) sqrt(k))), which tends to 0."""
    return k * jnp.log1p(0.5 / k) - 0.5 + stirling_error(k + 0.5) - stirling_error(k)


@jax.jit
def log_incomplete_gammas(shape: Array, rate: Array, log_rate: Array) -> tuple[Array, Array]:
    """Logs of the integrals of t^(shape - 1) exp(-rate t) over (0, 1) and over (1, inf).

    `log_rate` is given apart so that the caller can cap a `rate` that would overflow. The first
    integral uses it only where rate > shape.
    """
    shape, rate = jnp.broadcast_arrays(shape, rate)
    # Integrate over log t on the side that lacks the mode, and subtract for the other.
    mode_inside = rate > shape
    slope = jnp.where(mode_inside, rate - shape, shape - rate)
    steep, gentle = jnp.where(mode_inside, rate, 0), jnp.where(mode_inside, 0, rate)
    d, weights = decay_rule(reach(*lax.stop_gradient((steep, gentle, slope)), DROP))
    excess = exp_excess(jnp.where(mode_inside[..., None], d, -d))
    integrand = jnp.exp(-slope[..., None] * d - rate[..., None] * excess)
    side = jnp.log((weights * integrand).sum(axis=-1)) - rate
    whole = gammaln(shape) - shape * log_rate
    rest = whole + jnp.log1p(-jnp.exp(jnp.where(side < whole - 1e-6, side - whole, -1e-6)))
    return jnp.where(mode_inside, rest, side), jnp.where(mode_inside, side, rest)
