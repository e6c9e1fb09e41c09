"""A skewed heavy-tailed link."""

import math

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jdiff.binary.links.base import AbstractLink, as_float, compiled
from jdiff.binary.links.student_t import StudentT
from jdiff.binary.links.wrapping import AbstractWrappingLink
from jdiff.binary.priors import Parameter, Support, check_parameter, log_normal, or_default

_LEAST_SKEW, _SKEW_LOG_SD = 0.01, 0.5


class SkewT(AbstractWrappingLink):
    """Student's t with its upper half stretched by `skew`, and its lower half shrunk by as much.

    This is the two-piece law of Fernández and Steel.

    Args:
        nu: The degrees of freedom: a number, or a prior as for `StudentT`.
        skew: A number or a prior, by default LogNormal(0, 0.5). Above 1, the probability nears 1
            more slowly than it leaves 0.
    """

    link: AbstractLink
    skew: Parameter

    def __init__(self, nu: Parameter | None = None, skew: Parameter | None = None) -> None:
        learned = hasattr(skew, "log_prob")
        check_parameter("skew", skew, *((0,) if learned else (_LEAST_SKEW, 1 / _LEAST_SKEW)))
        self.link, self.skew = StudentT(nu), or_default(skew, log_normal(1.0, _SKEW_LOG_SD))

    def own_supports(self) -> dict[str, Support]:
        return {"skew": Support(_LEAST_SKEW, 1 / _LEAST_SKEW, scaled=True)}

    def stretching_core(self) -> AbstractLink:
        return self

    @compiled
    def log_probabilities(self, eta: ArrayLike) -> tuple[Float[Array, "..."], Float[Array, "..."]]:
        eta = as_float(eta)
        stretch, log_mass = self._half(eta < 0)
        log_tail = (
            log_mass + self.link.log_probabilities(jnp.where(eta < 0, eta, -eta) / stretch)[0]
        )
        log_rest = jnp.log1p(-jnp.exp(log_tail))
        return jnp.where(eta < 0, log_tail, log_rest), jnp.where(eta < 0, log_rest, log_tail)

    @compiled
    def log_pdf(self, x: ArrayLike) -> Float[Array, "..."]:
        x = as_float(x)
        stretch, log_mass = self._half(x < 0)
        return log_mass - jnp.log(stretch) + self.link.log_pdf(x / stretch)

    @compiled
    def from_log_odds(self, log_odds: ArrayLike) -> Float[Array, "..."]:
        log_odds = as_float(log_odds)
        lower = log_odds < -2 * jnp.log(as_float(self.skew))  # type: ignore[arg-type]
        stretch, log_mass = self._half(lower)
        log_tail = -jnp.logaddexp(0, jnp.where(lower, -log_odds, log_odds)) - log_mass
        inner = self.link.from_log_odds(log_tail - jnp.log1p(-jnp.exp(log_tail)))
        return jnp.where(lower, inner, -inner) * stretch

    def _half(self, lower: Array) -> tuple[Array, Array]:
        """How far each point's half is stretched, and the log of twice that half's mass."""
        skew = as_float(self.skew)  # type: ignore[arg-type]
        log_masses = math.log(2) - jnp.log1p(skew**2), math.log(2) - jnp.log1p(skew**-2)
        return jnp.where(lower, 1 / skew, skew), jnp.where(lower, *log_masses)
