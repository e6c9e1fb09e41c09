"""The Student-t link."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jdiff.binary.links.base import as_float, compiled
from jdiff.binary.links.heavy_tailed import AbstractHeavyTailedLink
from jdiff.binary.links.rejection import sample_log_offset
from jdiff.binary.links.special import (
    DROP,
    LOG_SQRT_2PI,
    decay_rule,
    gauss_legendre,
    log_gamma_half_step,
)


class StudentT(AbstractHeavyTailedLink):
    """Student's t with `nu` degrees of freedom: lambda ~ Gamma(nu/2, rate nu/2).

    `nu` is a number or a NumPyro prior, by default Gamma(2, rate 0.1) above 1. The tails fall like
    |x|^-nu. With x = sqrt(nu) sinh(angle), the density of the angle is proportional to cosh^-nu.
    """

    @compiled
    def log_pdf(self, x: ArrayLike) -> Float[Array, "..."]:
        x = as_float(x)
        nu = self.nu_like(x)
        return _log_peak(nu) - (nu + 1) * _log_hypot_one(x / jnp.sqrt(nu))

    def central_mass(self, x: Float[Array, "..."]) -> Float[Array, "..."]:
        nu = self.nu_like(x)
        angle = jnp.arcsinh(x / jnp.sqrt(nu))
        nodes, weights = gauss_legendre(24, x)
        density = jnp.exp(-nu / 2 * jnp.log1p(jnp.sinh(angle[..., None] * nodes) ** 2))
        return jnp.exp(_log_peak(nu)) * jnp.sqrt(nu) * angle * (weights * density).sum(axis=-1)

    def log_tail(self, x: Float[Array, "..."]) -> Float[Array, "..."]:
        nu = self.nu_like(x)
        log_cosh = _log_hypot_one(x / jnp.sqrt(nu))
        tanh = lax.rsqrt(1 + nu * (1 / x) ** 2)
        drop = DROP / nu
        d, weights = decay_rule(jnp.minimum(drop / tanh, drop + jnp.sqrt(2 * drop)))
        # log(cosh(angle + d) / cosh(angle))
        growth = d + jnp.log1p((1 - tanh[..., None]) / 2 * jnp.expm1(-2 * d))
        integral = (weights * jnp.exp(-nu * growth)).sum(axis=-1)
        return _log_peak(nu) - nu * log_cosh + jnp.log(jnp.sqrt(nu) * integral)

    def tilt_rates(self, nu: Array) -> tuple[ArrayLike, ArrayLike]:
        return 2.0, 1 / nu

    @compiled
    def sample_precision(
        self, key: PRNGKeyArray, residual: Float[Array, " trial"]
    ) -> Float[Array, " trial"]:
        """Draw from Gamma((nu + 1)/2, rate (nu + e²)/2)."""
        residual = as_float(residual)
        nu = self.nu_like(residual)
        offset = sample_log_offset(key, (nu + 1) / 2, shape=residual.shape)
        return (nu + 1) / (nu + residual**2) * jnp.exp(offset)


def _log_peak(nu: Array) -> Array:
    """The log density at 0."""
    return log_gamma_half_step(nu / 2) - LOG_SQRT_2PI


def _log_hypot_one(x: Array) -> Array:
    """log sqrt(1 + x²), without overflow."""
    is_large = jnp.abs(x) > 1
    large = jnp.where(is_large, jnp.abs(x), 1)
    return jnp.log(large) + jnp.log1p(jnp.where(is_large, 1 / large, x) ** 2) / 2
