"""The logit link."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from jdiff.binary.links.base import AbstractSymmetricLink, as_float, compiled, with_slopes
from jdiff.runtime.elementary import log1p_of_fraction


def _tails(a: Array) -> tuple[Array, Array, Array, Array]:
    odds = jnp.exp(-a)
    log_large = -log1p_of_fraction(odds)
    large = 1 / (1 + odds)
    return log_large - a, log_large, large, odds * large


_log_tails = with_slopes(_tails)


class Logit(AbstractSymmetricLink):
    """The logistic CDF, 1 / (1 + exp(-x))."""

    log_concave = True

    def log_tails(self, size: Float[Array, "..."]) -> tuple[Array, Array]:
        return _log_tails(size)

    def log_cdf(self, x: ArrayLike) -> Float[Array, "..."]:
        return self.log_probabilities(x)[0]

    @compiled
    def cdf(self, x: ArrayLike) -> Float[Array, "..."]:
        return lax.logistic(as_float(x))

    def log_odds(self, eta: ArrayLike) -> Float[Array, "..."]:
        return as_float(eta)

    def from_log_odds(self, log_odds: ArrayLike) -> Float[Array, "..."]:
        return as_float(log_odds)

    def log_pdf(self, x: ArrayLike) -> Float[Array, "..."]:
        log_success, log_failure = self.log_probabilities(x)
        return log_success + log_failure
