"""The complementary log-log link."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jdiff.binary.links.base import AbstractLink, as_float, compiled

# Below this, F(x) is exp(x) to rounding. Above the other, exp(x) goes on as a straight line, which
# keeps sums of likelihoods finite: 1 - F is under exp(-1e13) there.
_SMALL, _LARGE = -36.0, 30.0


class CLogLog(AbstractLink):
    """1 - exp(-exp(x)): the chance of at least one event, where x is the log of their rate."""

    log_concave = True

    @compiled
    def log_probabilities(self, eta: ArrayLike) -> tuple[Float[Array, "..."], Float[Array, "..."]]:
        eta = as_float(eta)
        rate = jnp.exp(jnp.minimum(eta, _LARGE)) * (1 + jnp.maximum(eta - _LARGE, 0))
        small = eta < _SMALL
        return jnp.where(
            small, eta, jax.nn.log1mexp(jnp.where(small, 1, jnp.minimum(rate, 80)))
        ), -rate

    def log_cdf(self, x: ArrayLike) -> Float[Array, "..."]:
        return self.log_probabilities(x)[0]

    def log_pdf(self, x: ArrayLike) -> Float[Array, "..."]:
        return as_float(x) - jnp.exp(as_float(x))

    @compiled
    def from_log_odds(self, log_odds: ArrayLike) -> Float[Array, "..."]:
        log_odds = as_float(log_odds)
        return jnp.where(
            log_odds < _SMALL, log_odds, jnp.log(jax.nn.softplus(jnp.maximum(log_odds, _SMALL)))
        )
