"""The logit link."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jdiff.binary.links.base import AbstractLink, as_float, both_sides


def _tails(a: Array) -> tuple[Array, Array, Array, Array]:
    odds = jnp.exp(-a)
    log_large = -jnp.log1p(odds)
    large = 1 / (1 + odds)
    return log_large - a, log_large, large, odds * large


_log_probabilities = both_sides(_tails)


class Logit(AbstractLink):
    """The logistic CDF, 1 / (1 + exp(-x))."""

    def log_probabilities(self, eta: ArrayLike) -> tuple[Float[Array, "..."], Float[Array, "..."]]:
        return _log_probabilities(as_float(eta))

    def log_cdf(self, x: ArrayLike) -> Float[Array, "..."]:
        return self.log_probabilities(x)[0]

    def log_pdf(self, x: ArrayLike) -> Float[Array, "..."]:
        log_success, log_failure = self.log_probabilities(x)
        return log_success + log_failure
