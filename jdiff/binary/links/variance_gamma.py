"""The variance-gamma link.

Its integrals run over s = log(1 / lambda), by the trapezoid rule. Given e, s has the log density
order * s - nu/2 exp(s) - e²/2 exp(-s), with order = (nu - 1)/2.
"""

import math

import jax.numpy as jnp
from jax import lax
from jax.scipy.special import erf
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jdiff.binary.links.base import as_float, compiled
from jdiff.binary.links.heavy_tailed import AbstractHeavyTailedLink
from jdiff.binary.links.probit import Probit
from jdiff.binary.links.rejection import sample_log_offset
from jdiff.binary.links.special import (
    DROP,
    LOG_SQRT_2PI,
    exp_excess,
    log_gamma_half_step,
    log_sum_exp,
    reach,
    stirling_error,
)

# Near x = 0 the integrands have a long plateau, which needs many nodes.
_CENTRAL_NODES, _TAIL_NODES = 256, 64


class VarianceGamma(AbstractHeavyTailedLink):
    """The symmetric variance-gamma law: lambda ~ InverseGamma(nu/2, scale nu/2).

    `nu` is a number or a NumPyro prior, by default Gamma(2, rate 0.1) above 1. The tails fall like
    exp(-sqrt(nu) |x|), and nu = 2 is the Laplace law. For nu <= 1 the density is infinite at 0.
    """

    @compiled
    def log_pdf(self, x: ArrayLike) -> Float[Array, "..."]:
        x = as_float(x)
        nu = self.nu_like(x)
        finite = jnp.where(jnp.isinf(x), 1, x)
        s, _, log_weights = _rule(nu, *_span(nu, finite), _CENTRAL_NODES)
        scaled = finite[..., None] * jnp.exp(-s / 2)
        integral = log_sum_exp(log_weights - s / 2 - scaled**2 / 2) - LOG_SQRT_2PI
        order = jnp.where(nu > 1, nu - 1, 1) / 2
        peak = jnp.log(nu / (2 * order)) / 2 - log_gamma_half_step(order) - LOG_SQRT_2PI
        # At 0 the plateau has no end, so the value is the closed form's.
        correction = lax.stop_gradient(jnp.where(nu > 1, peak, jnp.inf) - integral)
        return jnp.where(jnp.isinf(x), -jnp.inf, integral + jnp.where(x == 0, correction, 0))

    def central_mass(self, x: Float[Array, "..."]) -> Float[Array, "..."]:
        nu = self.nu_like(x)
        low, high = _span(nu, x)
        # Left of `low` the terms are negligible or, for a small nu, form a geometric series.
        geometric = jnp.minimum(2 * jnp.log(_size(x) / 9), -DROP - jnp.log(nu))
        negligible = low - reach(0.0, nu / 2, 0.0, DROP)
        s, step, log_weights = _rule(nu, jnp.maximum(geometric, negligible), high, _CENTRAL_NODES)
        terms = jnp.exp(log_weights) * erf(x[..., None] * jnp.exp(-s / 2) / math.sqrt(2)) / 2
        return terms.sum(axis=-1) + terms[..., 0] / jnp.expm1(jnp.minimum(nu / 2 * step, DROP))

    def log_tail(self, x: Float[Array, "..."]) -> Float[Array, "..."]:
        nu = self.nu_like(x)
        s, _, log_weights = _rule(nu, *_span(nu, x), _TAIL_NODES)
        return log_sum_exp(log_weights + Probit().log_cdf(-x[..., None] * jnp.exp(-s / 2)))

    def tilt_rates(self, nu: Array) -> tuple[ArrayLike, ArrayLike]:
        return -2.0, 1 / nu

    @compiled
    def sample_precision(
        self, key: PRNGKeyArray, residual: Float[Array, " trial"]
    ) -> Float[Array, " trial"]:
        """Draw from the generalised inverse Gaussian law.

        For nu <= 1 it is improper at e = 0, which is read as an e too small to have been stored.
        """
        residual = as_float(residual)
        nu = self.nu_like(residual)
        # The floor keeps a precision near 1 / e² from overflowing.
        size = jnp.maximum(_size(residual), float(jnp.finfo(nu.dtype).tiny) ** 0.4)
        mode, right, left = _peak(nu, (nu - 1) / 2, size)
        return jnp.exp(-mode - sample_log_offset(key, right, left))


def _size(x: Array) -> Array:
    """|x|, with 0 replaced by a number far below the rounding error of any difference."""
    return jnp.where(x == 0, float(jnp.finfo(x.dtype).eps) ** 1.3, jnp.abs(x))


def _peak(nu: Array, order: Array, size: Array) -> tuple[Array, Array, Array]:
    """The mode of s, and the values there of nu/2 exp(s) and size²/2 exp(-s)."""
    middle = jnp.sqrt(nu) * size / 2
    larger = jnp.hypot(order / 2, middle) + jnp.abs(order) / 2
    smaller = middle * (middle / larger)
    mode = jnp.where(order > 0, jnp.log(larger / (nu / 2)), 2 * jnp.log(size) - jnp.log(2 * larger))
    return mode, jnp.where(order > 0, larger, smaller), jnp.where(order > 0, smaller, larger)


def _span(nu: Array, x: Array) -> tuple[Array, Array]:
    """The range of s that matters given e = x, also after weighting by lambda or 1 / lambda."""
    nu, x = lax.stop_gradient((nu, x))
    orders = (nu - 1) / 2 + jnp.array([-1, 0, 1], x.dtype)
    mode, right, left = _peak(nu, orders, _size(x)[..., None])
    low, high = mode - reach(left, right, 0.0, DROP), mode + reach(right, left, 0.0, DROP)
    # A weight that would stretch the range far is dropped, to keep the nodes close.
    return (
        jnp.maximum(low[..., 0], low[..., 1] - 2 * DROP),
        jnp.minimum(high[..., 2], high[..., 1] + 2 * DROP),
    )


def _rule(nu: Array, low: Array, high: Array, count: int) -> tuple[Array, Array, Array]:
    """Nodes in s, their spacing, and the log of the prior mass that each stands for."""
    low, high = lax.stop_gradient((low, high))
    step = jnp.maximum((high - low) / (count - 1), jnp.finfo(low.dtype).tiny)
    s = low[..., None] + step[..., None] * jnp.arange(count, dtype=low.dtype)
    constant = jnp.log(nu / 2) / 2 - LOG_SQRT_2PI - stirling_error(nu / 2)
    return s, step, (constant + jnp.log(step))[..., None] - nu / 2 * exp_excess(s)
