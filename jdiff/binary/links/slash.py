"""The slash link."""

import math

import jax.numpy as jnp
from jax.scipy.special import erf
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jdiff.binary.links.base import as_float, compiled
from jdiff.binary.links.heavy_tailed import AbstractHeavyTailedLink
from jdiff.binary.links.probit import Probit
from jdiff.binary.links.rejection import sample_log_offset
from jdiff.binary.links.special import LOG_SQRT_2PI, log_incomplete_gammas

# Beyond this the normal's share of the tail, and that of lambda > 1, is exactly 0.
_FAR = 1e8


class Slash(AbstractHeavyTailedLink):
    """The slash law: lambda ~ Beta(nu, 1).

    `nu` is a number or a NumPyro prior, by default Gamma(2, rate 0.1) above 1. The tails fall like
    |x|^(-2 nu). Integration by parts gives F(x) = Phi(x) - x F'(x) / (2 nu).
    """

    @compiled
    def log_pdf(self, x: ArrayLike) -> Float[Array, "..."]:
        x = as_float(x)
        nu = self.nu_like(x)
        shape, rate = nu + 0.5, jnp.clip(x, -_FAR, _FAR) ** 2 / 2
        log_rate = 2 * jnp.log(jnp.where(rate > shape, jnp.abs(x), 1)) - math.log(2)
        return jnp.log(nu) - LOG_SQRT_2PI + log_incomplete_gammas(shape, rate, log_rate)[0]

    def central_mass(self, x: Float[Array, "..."]) -> Float[Array, "..."]:
        return (erf(x / math.sqrt(2)) - x * jnp.exp(self.log_pdf(x)) / self.nu_like(x)) / 2

    def log_tail(self, x: Float[Array, "..."]) -> Float[Array, "..."]:
        excess = jnp.log(x) + self.log_pdf(x) - jnp.log(2 * self.nu_like(x))
        return jnp.logaddexp(Probit().log_cdf(-jnp.minimum(x, _FAR)), excess)

    def tilt_rates(self, nu: Array) -> tuple[ArrayLike, ArrayLike]:
        return 1.0, 0.0

    @compiled
    def sample_precision(
        self, key: PRNGKeyArray, residual: Float[Array, " trial"]
    ) -> Float[Array, " trial"]:
        """Draw from Gamma(nu + 1/2, rate e²/2), cut to (0, 1)."""
        rate = as_float(residual) ** 2 / 2
        shape = self.nu_like(rate) + 0.5
        mode = jnp.minimum(shape / rate, 1)
        right = jnp.minimum(rate, shape)
        offset = sample_log_offset(key, right, slope=shape - right, limit=-jnp.log(mode))
        return jnp.minimum(mode * jnp.exp(offset), 1)
