"""What every link offers."""

import abc
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from jdiff.binary.noise import open_uniform

Method = TypeVar("Method", bound=Callable[..., Any])


def compiled(method: Method) -> Method:
    """Jit a method, so that an eager call compiles one program and not one an operation."""
    jitted = jax.jit(method)

    @functools.wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        return jitted(*args, **kwargs)

    return cast(Method, call)


class AbstractLink(eqx.Module):
    """The CDF F of a law symmetric about 0, so that P(success) = F(eta).

    A new link defines `log_cdf` and `log_pdf`. Every method is elementwise.
    """

    @abc.abstractmethod
    def log_cdf(self, x: ArrayLike) -> Float[Array, "..."]:
        """log F(x), accurate in both tails."""

    @abc.abstractmethod
    def log_pdf(self, x: ArrayLike) -> Float[Array, "..."]:
        """log F'(x)."""

    def log_probabilities(self, eta: ArrayLike) -> tuple[Float[Array, "..."], Float[Array, "..."]]:
        """log F(eta) and log F(-eta), by the link's fastest route."""
        return self.log_cdf(eta), self.log_cdf(-as_float(eta))

    @compiled
    def cdf(self, x: ArrayLike) -> Float[Array, "..."]:
        """F(x)."""
        return jnp.exp(self.log_probabilities(x)[0])

    @compiled
    def binomial_log_likelihood(
        self, eta: ArrayLike, successes: ArrayLike, failures: ArrayLike
    ) -> Float[Array, "..."]:
        """successes * log F(eta) + failures * log F(-eta), with no binomial coefficient."""
        log_success, log_failure = self.log_probabilities(eta)
        return _count_times(successes, log_success) + _count_times(failures, log_failure)

    def prepared(self) -> "AbstractLink":
        """The same link, with the work that depends on its parameters alone already done."""
        return self


class AbstractScaleMixtureLink(AbstractLink):
    """A link whose error is e = N(0, 1) / sqrt(lambda), for a random precision lambda."""

    @abc.abstractmethod
    def from_log_odds(self, log_odds: ArrayLike) -> Float[Array, "..."]:
        """The quantile function: the x at which log(F(x) / F(-x)) equals `log_odds`."""

    @abc.abstractmethod
    def sample_precision(
        self, key: PRNGKeyArray, residual: Float[Array, " trial"]
    ) -> Float[Array, " trial"]:
        """Draw lambda given e = `residual`."""

    @abc.abstractmethod
    def precision_mean(self, residual: Float[Array, " trial"]) -> Float[Array, " trial"]:
        """E[lambda | e = `residual`]."""

    @abc.abstractmethod
    def relative_precision(
        self, eta: Float[Array, " trial"], success: Bool[Array, " trial"]
    ) -> Float[Array, " trial"]:
        """exp(E[log lambda | eta, outcome] - E[log lambda]), with z integrated out.

        It is 1 where the outcome says nothing about lambda, and far below 1 for an outlier.
        Geometric means exist for every link, while E[lambda] can be infinite.
        """

    @compiled
    def sample_latent(
        self, key: PRNGKeyArray, eta: Float[Array, " trial"], success: Bool[Array, " trial"]
    ) -> Float[Array, " trial"]:
        """Draw z = eta + e, given z >= 0 where `success` and z < 0 elsewhere.

        lambda is integrated out. The CDF is inverted in logarithms, so any depth of tail works.
        """
        eta = as_float(eta)
        margin = jnp.where(success, eta, -eta)
        log_uniform = jnp.log(open_uniform(key, margin.shape)).astype(eta.dtype)
        log_above = log_uniform + self.log_probabilities(margin)[0]
        error = self.from_log_odds(jnp.log(-jnp.expm1(log_above)) - log_above)
        # Rounding must not put z on the wrong side of 0.
        distance = jnp.maximum(margin + error, jnp.finfo(eta.dtype).tiny)
        return jnp.where(success, distance, -distance)


def as_float(x: ArrayLike) -> Float[Array, "..."]:
    """`x` as an array that keeps its float dtype, or takes the default one."""
    return jnp.asarray(x, jnp.result_type(x, float))


def magnitude(x: Float[Array, "..."]) -> Float[Array, "..."]:
    """|x|, differentiated at 0 as on the side x >= 0, so that every derivative agrees there."""
    return jnp.where(x < 0, -x, x)


def both_sides(
    tails: Callable[[Array], tuple[Array, Array, Array, Array]],
) -> Callable[[Array], tuple[Array, Array]]:
    """Make x -> (log F(x), log F(-x)), whose derivative reuses the work of its value.

    `tails(a)` gives, for a >= 0: log F(-a), log F(a), F'(a) / F(-a) and F'(a) / F(a).
    """

    def values_and_slopes(x: Array) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        small, large, small_slope, large_slope = tails(magnitude(x))

        def ordered(left: Array, right: Array) -> tuple[Array, Array]:
            return jnp.where(x < 0, left, right), jnp.where(x < 0, right, left)

        return ordered(small, large), ordered(small_slope, large_slope)

    @jax.custom_jvp
    def log_probabilities(x: Array) -> tuple[Array, Array]:
        return values_and_slopes(x)[0]

    @log_probabilities.defjvp
    def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[tuple[Array, Array], ...]:
        values, (rise, fall) = values_and_slopes(*primals)
        return values, (rise * tangents[0], -fall * tangents[0])

    return jax.jit(log_probabilities)


def _count_times(count: ArrayLike, log_probability: Array) -> Array:
    """The product, which is 0 for a count of 0 even if the probability is 0."""
    lowest = jnp.finfo(log_probability.dtype).min
    return count * jnp.where(log_probability < lowest, lowest, log_probability)
