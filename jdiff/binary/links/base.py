"""What every link offers."""

import abc

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray


class AbstractLink(eqx.Module):
    """The CDF F of a law symmetric about 0, so that P(success) = F(eta)."""

    @abc.abstractmethod
    def log_cdf(self, x: ArrayLike) -> Float[Array, "..."]:
        """log F(x), elementwise."""

    @abc.abstractmethod
    def log_pdf(self, x: ArrayLike) -> Float[Array, "..."]:
        """log F'(x), elementwise."""

    def cdf(self, x: ArrayLike) -> Float[Array, "..."]:
        """F(x), elementwise."""
        return jnp.exp(self.log_cdf(x))

    def binomial_log_likelihood(
        self, eta: ArrayLike, successes: ArrayLike, failures: ArrayLike
    ) -> Float[Array, "..."]:
        """successes * log F(eta) + failures * log F(-eta), elementwise."""
        return successes * self.log_cdf(eta) + failures * self.log_cdf(-jnp.asarray(eta))

    def prepared(self) -> "AbstractLink":
        """The same link, with the work that depends on its parameters alone already done."""
        return self


class AbstractScaleMixtureLink(AbstractLink):
    """A link whose error is e = N(0, 1) / sqrt(lambda), for a random precision lambda."""

    @abc.abstractmethod
    def sample_latent(
        self, key: PRNGKeyArray, eta: Float[Array, " n"], success: Bool[Array, " n"]
    ) -> Float[Array, " n"]:
        """z = eta + e, given z >= 0 where `success` and z < 0 elsewhere."""

    @abc.abstractmethod
    def sample_precision(
        self, key: PRNGKeyArray, residual: Float[Array, " n"]
    ) -> Float[Array, " n"]:
        """lambda given e."""
