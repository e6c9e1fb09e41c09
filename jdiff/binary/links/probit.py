"""The probit link."""

import math

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray
from scipy.special import erfcx

from jdiff.binary.links.base import (
    AbstractScaleMixtureLink,
    as_float,
    compiled,
    magnitude,
    with_slopes,
)
from jdiff.binary.links.special import LOG_SQRT_2PI
from jdiff.runtime.elementary import horner, log1p_of_fraction, stage

_PIVOT = 5.0


def _fit_mills_ratio() -> list[float]:
    """(a + pivot) Phi(-a) exp(a²/2) as a polynomial in (a - pivot) / (a + pivot), for a >= 0."""

    def scaled_tail(t: np.ndarray) -> np.ndarray:
        a = _PIVOT * (1 + t) / (1 - t)
        return (a + _PIVOT) * erfcx(a / math.sqrt(2)) / 2

    series = np.polynomial.Chebyshev.interpolate(scaled_tail, 20)
    return series.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()


_MILLS_RATIO = _fit_mills_ratio()


def _tails(a: Array) -> tuple[Array, Array, Array, Array]:
    shifted = a + _PIVOT
    # The compiler repeats cheap operations for each of their users, but not a final division.
    scaled_tail = stage(horner(_MILLS_RATIO, 1 - 2 * _PIVOT / shifted) / shifted)
    exponent = -0.5 * a * a
    tail = scaled_tail * jnp.exp(exponent)
    hazard = math.exp(-LOG_SQRT_2PI) / scaled_tail
    return exponent + jnp.log(scaled_tail), jnp.log1p(-tail), hazard, hazard * tail / (1 - tail)


_log_tails = with_slopes(_tails)


class Probit(AbstractScaleMixtureLink):
    """The standard normal CDF. Its precision lambda is always 1."""

    log_concave = True

    def log_tails(self, size: Float[Array, "..."]) -> tuple[Array, Array]:
        return _log_tails(size)

    def log_cdf(self, x: ArrayLike) -> Float[Array, "..."]:
        return self.log_probabilities(x)[0]

    @compiled
    def cdf(self, x: ArrayLike) -> Float[Array, "..."]:
        return 0.5 * lax.erfc(as_float(x) * -math.sqrt(0.5))

    def log_pdf(self, x: ArrayLike) -> Float[Array, "..."]:
        return -0.5 * as_float(x) ** 2 - LOG_SQRT_2PI

    @compiled
    def from_log_odds(self, log_odds: ArrayLike) -> Float[Array, "..."]:
        log_odds = as_float(log_odds)
        size = magnitude(log_odds)
        log_tail = stage(-size - log1p_of_fraction(jnp.exp(-size)))
        # Hastings' rational guess is within 5e-4, and one step of Halley's method cubes that.
        root = jnp.sqrt(-2 * log_tail)
        numerator = horner([0.010328, 0.802853, 2.515517], root)
        a = stage(root - numerator / horner([0.001308, 0.189269, 1.432788, 1.0], root))
        reached, _, hazard, _ = _tails(a)
        step = (reached - log_tail) / hazard
        a = a + step / (1 + 0.5 * step * jnp.clip(hazard - a, 0, 2 / root))
        return jnp.where(log_odds < 0, -a, a)

    def sample_precision(
        self, key: PRNGKeyArray, residual: Float[Array, " trial"]
    ) -> Float[Array, " trial"]:
        return jnp.ones_like(as_float(residual))

    def relative_precision(
        self, eta: Float[Array, " trial"], success: Bool[Array, " trial"]
    ) -> Float[Array, " trial"]:
        return jnp.ones_like(as_float(jnp.where(success, eta, -eta)))
