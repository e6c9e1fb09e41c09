"""The default prior of nu."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray
from numpyro.distributions import Distribution, constraints
from numpyro.distributions.util import validate_sample

from jdiff.binary.links.base import as_float
from jdiff.binary.links.rejection import sample_log_offset
from jdiff.binary.links.special import log_incomplete_gammas


class GammaAboveOne(Distribution):
    """Gamma(concentration, rate), cut to values above 1.

    Its log density can be differentiated in both parameters, any number of times.
    """

    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}  # noqa: RUF012
    support = constraints.greater_than(1.0)

    def __init__(
        self,
        concentration: ArrayLike = 2.0,
        rate: ArrayLike = 0.1,
        *,
        validate_args: bool | None = None,
    ) -> None:
        self.concentration, self.rate = concentration, rate
        batch_shape = jnp.broadcast_shapes(jnp.shape(concentration), jnp.shape(rate))
        super().__init__(batch_shape, validate_args=validate_args)

    def _log_integral(self, power: int) -> Array:
        """The log of the integral of value^power times the density before it is normalised."""
        rate = as_float(self.rate)
        return log_incomplete_gammas(as_float(self.concentration) + power, rate, jnp.log(rate))[1]

    @validate_sample
    def log_prob(self, value: ArrayLike) -> Array:
        kernel = (self.concentration - 1) * jnp.log(value) - self.rate * value
        return jnp.where(jnp.less(value, 1), -jnp.inf, kernel - self._log_integral(0))

    def sample(self, key: PRNGKeyArray, sample_shape: tuple[int, ...] = ()) -> Array:  # type: ignore[override]
        shape, rate = as_float(self.concentration), as_float(self.rate)
        mode = jnp.maximum(shape / rate, 1)
        offset = sample_log_offset(
            key,
            right=jnp.zeros_like(mode),
            left=rate * mode,
            slope=jnp.maximum(rate - shape, 0),
            limit=jnp.log(mode),
            shape=self.shape(sample_shape),
        )
        return mode * jnp.exp(-offset)

    @property
    def mean(self) -> Array:
        return jnp.exp(self._log_integral(1) - self._log_integral(0))

    @property
    def variance(self) -> Array:
        return jnp.exp(self._log_integral(2) - self._log_integral(0)) - self.mean**2
