"""The probit link."""

import jax
import jax.numpy as jnp
from jax.scipy.special import log_ndtr
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from jdiff.binary.links.base import AbstractScaleMixtureLink


class Probit(AbstractScaleMixtureLink):
    """The standard normal CDF."""

    def log_cdf(self, x: ArrayLike) -> Float[Array, "..."]:
        return log_ndtr(jnp.asarray(x, dtype=float))

    def log_pdf(self, x: ArrayLike) -> Float[Array, "..."]:
        return jax.scipy.stats.norm.logpdf(x)

    def sample_latent(
        self, key: PRNGKeyArray, eta: Float[Array, " n"], success: Bool[Array, " n"]
    ) -> Float[Array, " n"]:
        sign = jnp.where(success, 1.0, -1.0)
        uniform = 1 - jax.random.uniform(key, eta.shape)
        return eta - sign * jax.scipy.special.ndtri(uniform * self.cdf(sign * eta))

    def sample_precision(
        self, key: PRNGKeyArray, residual: Float[Array, " n"]
    ) -> Float[Array, " n"]:
        return jnp.ones_like(residual)
