"""What every link offers."""

import abc
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar, cast

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from jdiff.binary.links.numerical import invert, log_complement
from jdiff.binary.priors import Parameter, Replaceable, Support
from jdiff.runtime.elementary import stage
from jdiff.runtime.noise import open_uniform

Method = TypeVar("Method", bound=Callable[..., Any])


def compiled(method: Method) -> Method:
    """Jit a method, so that an eager call compiles one program and not one an operation."""
    jitted = jax.jit(method)

    @functools.wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        return jitted(*args, **kwargs)

    return cast(Method, call)


class AbstractLink(Replaceable):
    """An increasing function F from the predictor to the probability of success.

    A new link defines `log_cdf` and `log_pdf`. It need not be symmetric, nor reach 0 and 1. Every
    method is elementwise.

    Attributes:
        log_concave: Whether log F and log(1 - F) are both concave, so that the states' posterior
            has one mode.
    """

    log_concave: ClassVar[bool] = False

    @abc.abstractmethod
    def log_cdf(self, x: ArrayLike) -> Float[Array, "..."]:
        """log F(x), accurate in both tails."""

    @abc.abstractmethod
    def log_pdf(self, x: ArrayLike) -> Float[Array, "..."]:
        """log F'(x)."""

    @compiled
    def log_probabilities(self, eta: ArrayLike) -> tuple[Float[Array, "..."], Float[Array, "..."]]:
        """log F(eta) and log(1 - F(eta)). Override this to make a link faster."""
        eta = as_float(eta)
        log_success = self.log_cdf(eta)
        return log_success, log_complement(log_success, self.log_pdf, eta)

    @compiled
    def log_odds(self, eta: ArrayLike) -> Float[Array, "..."]:
        """log(F(eta) / (1 - F(eta)))."""
        return jnp.subtract(*self.log_probabilities(eta))

    @compiled
    def from_log_odds(self, log_odds: ArrayLike) -> Float[Array, "..."]:
        """The quantile function: the inverse of `log_odds`.

        Log odds that the link never reaches act as some just within its range.
        """
        return invert(self.log_odds, jax.lax.stop_gradient(self).log_odds, as_float(log_odds))

    @compiled
    def cdf(self, x: ArrayLike) -> Float[Array, "..."]:
        """F(x)."""
        return jnp.exp(self.log_probabilities(x)[0])

    @compiled
    def binomial_log_likelihood(
        self, eta: ArrayLike, successes: ArrayLike, failures: ArrayLike
    ) -> Float[Array, "..."]:
        """successes * log F(eta) + failures * log(1 - F(eta)), with no binomial coefficient."""
        log_success, log_failure = map(_above_minus_infinity, self.log_probabilities(eta))
        return successes * log_success + failures * log_failure

    def parameters(self) -> dict[str, Parameter]:
        """Each parameter's prior or fixed value, by name. By default they are the link's fields."""
        fields = dataclasses.fields(self)
        return {f.name: getattr(self, f.name) for f in fields if not f.metadata.get("static")}

    def with_parameters(self, values: dict[str, Parameter]) -> Self:
        """The link with other values or priors for some of its `parameters`."""
        return self.replace(**values)

    def supports(self) -> dict[str, Support]:
        """The values that each parameter may take, if not all."""
        return {}

    def describe(self) -> str:
        """The link's name in a fit's title."""
        return type(self).__name__

    def stretching_core(self) -> "AbstractLink | None":
        """The link within whose parameters, which come last, only stretch the predictor."""
        return None

    def unbounded(self) -> "AbstractLink":
        """The link without a floor or a ceiling, which sets the predictor's units."""
        return self

    def prepared(self) -> "AbstractLink":
        """The same link, with the work that depends on its parameters alone already done."""
        return self


class AbstractSymmetricLink(AbstractLink):
    """A link with 1 - F(x) = F(-x), which gives both probabilities from one evaluation."""

    def stretching_core(self) -> AbstractLink:
        return self

    def log_tails(self, size: Float[Array, "..."]) -> tuple[Array, Array]:
        """log F(-size) and log F(size) for size >= 0. Override this to make a link faster."""
        return self.log_cdf(-size), self.log_cdf(size)

    @compiled
    def log_probabilities(self, eta: ArrayLike) -> tuple[Float[Array, "..."], Float[Array, "..."]]:
        eta = as_float(eta)
        return _swap_unless(eta < 0, *self.log_tails(magnitude(eta)))

    @compiled
    def binomial_log_likelihood(
        self, eta: ArrayLike, successes: ArrayLike, failures: ArrayLike
    ) -> Float[Array, "..."]:
        eta = as_float(eta)
        log_rare, log_common = self.log_tails(magnitude(eta))
        rare, common = _swap_unless(eta < 0, successes, failures)
        return rare * _above_minus_infinity(log_rare) + common * log_common


class AbstractScaleMixtureLink(AbstractSymmetricLink):
    """A link whose error is e = N(0, 1) / sqrt(lambda), for a random precision lambda."""

    @abc.abstractmethod
    def sample_precision(
        self, key: PRNGKeyArray, residual: Float[Array, " trial"]
    ) -> Float[Array, " trial"]:
        """Draw lambda given e = `residual`."""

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
        log_mass = stage(self.log_probabilities(margin)[0])
        log_above = stage(log_mass + jnp.log(open_uniform(key, margin.shape)).astype(eta.dtype))
        error = self.from_log_odds(stage(jnp.log(-jnp.expm1(log_above)) - log_above))
        # Rounding must not put z on the wrong side of 0.
        distance = jnp.maximum(margin + error, jnp.finfo(eta.dtype).tiny)
        return jnp.where(success, distance, -distance)


def as_float(x: ArrayLike) -> Float[Array, "..."]:
    """`x` as an array that keeps its float dtype, or takes the default one."""
    return jnp.asarray(x, jnp.result_type(x, float))


def magnitude(x: Float[Array, "..."]) -> Float[Array, "..."]:
    """|x|, differentiated at 0 as on the side x >= 0, so that every derivative agrees there."""
    return jnp.where(x < 0, -x, x)


def with_slopes(
    tails: Callable[[Array], tuple[Array, Array, Array, Array]],
) -> Callable[[Array], tuple[Array, Array]]:
    """Make a `log_tails` whose derivative reuses the work of its value.

    `tails(a)` gives, for a >= 0: log F(-a), log F(a), F'(a) / F(-a) and F'(a) / F(a).
    """

    @jax.custom_jvp
    def log_tails(size: Array) -> tuple[Array, Array]:
        return tails(size)[:2]

    @log_tails.defjvp
    def _(primals: tuple[Array], tangents: tuple[Array]) -> Any:
        log_rare, log_common, fall, rise = tails(*primals)
        return (log_rare, log_common), (-fall * tangents[0], rise * tangents[0])

    return log_tails


def _above_minus_infinity(log_probability: Array) -> Array:
    """A count of 0 must give 0 even if its outcome is impossible."""
    lowest = jnp.finfo(log_probability.dtype).min
    return jnp.where(log_probability < lowest, lowest, log_probability)


def _swap_unless(keep: Array, first: ArrayLike, second: ArrayLike) -> tuple[Array, Array]:
    return jnp.where(keep, first, second), jnp.where(keep, second, first)
