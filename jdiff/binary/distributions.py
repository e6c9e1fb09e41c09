"""The laws of default priors that NumPyro lacks."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray
from numpyro.distributions import Distribution, constraints
from numpyro.distributions.util import validate_sample


class HalfStudentT(Distribution):
    """The size of a Student-t variable with three degrees of freedom.

    It is flat at 0, so that large counts can find a tiny sd, and its tail is heavy, so that long
    runs of one outcome can find a large one.

    Args:
        scale: The scale of that variable. The median is 0.76 of it.
    """

    arg_constraints = {"scale": constraints.positive}  # noqa: RUF012
    reparametrized_params = ["scale"]  # noqa: RUF012
    support = constraints.positive

    def __init__(self, scale: ArrayLike = 1.0, *, validate_args: bool | None = False) -> None:
        self.scale = scale
        super().__init__(np.shape(scale), validate_args=validate_args)

    @validate_sample
    def log_prob(self, value: ArrayLike) -> Array:
        peak = math.log(4 / (math.pi * math.sqrt(3))) - jnp.log(self.scale)
        return peak - 2 * jnp.log1p(jnp.divide(value, self.scale) ** 2 / 3)

    def sample(self, key: PRNGKeyArray, sample_shape: tuple[int, ...] = ()) -> Array:  # type: ignore[override]
        normals = jax.random.normal(key, (4, *self.shape(sample_shape)))
        return self.scale * jnp.abs(normals[0]) / jnp.sqrt(jnp.mean(normals[1:] ** 2, 0))

    @property
    def mean(self) -> Array:
        return jnp.multiply(self.scale, 2 * math.sqrt(3) / math.pi)

    @property
    def variance(self) -> Array:
        return 3 * jnp.square(self.scale) - self.mean**2


class TanhNormal(Distribution):
    """A correlation whose inverse hyperbolic tangent is normal.

    Args:
        loc: That normal's mean.
        scale: Its standard deviation.
    """

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}  # noqa: RUF012
    reparametrized_params = ["loc", "scale"]  # noqa: RUF012
    support = constraints.interval(-1.0, 1.0)

    def __init__(
        self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, *, validate_args: bool | None = False
    ) -> None:
        self.loc, self.scale = loc, scale
        shape = np.broadcast_shapes(np.shape(loc), np.shape(scale))
        super().__init__(shape, validate_args=validate_args)

    @validate_sample
    def log_prob(self, value: ArrayLike) -> Array:
        above, below = jnp.log1p(value), jnp.log1p(jnp.negative(value))
        log_normal = jax.scipy.stats.norm.logpdf((above - below) / 2, self.loc, self.scale)
        return jnp.where(jnp.abs(value) < 1, log_normal - above - below, -jnp.inf)

    def sample(self, key: PRNGKeyArray, sample_shape: tuple[int, ...] = ()) -> Array:  # type: ignore[override]
        return jnp.tanh(self.loc + self.scale * jax.random.normal(key, self.shape(sample_shape)))


class Tapered(Distribution):
    """A small share of a range: `room` times a Beta(1, 10) variable.

    Args:
        room: The upper end of the range, which starts at 0.
    """

    arg_constraints = {"room": constraints.positive}  # noqa: RUF012
    reparametrized_params = ["room"]  # noqa: RUF012
    _POWER = 10

    def __init__(self, room: ArrayLike = 1.0, *, validate_args: bool | None = False) -> None:
        self.room = room
        super().__init__(np.shape(room), validate_args=validate_args)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:  # type: ignore[override]
        return constraints.interval(0.0, self.room)

    @validate_sample
    def log_prob(self, value: ArrayLike) -> Array:
        log_peak = math.log(self._POWER) - jnp.log(self.room)
        return log_peak + (self._POWER - 1) * jnp.log1p(-jnp.divide(value, self.room))

    def sample(self, key: PRNGKeyArray, sample_shape: tuple[int, ...] = ()) -> Array:  # type: ignore[override]
        kept = jax.random.uniform(key, self.shape(sample_shape)) ** (1 / self._POWER)
        return jnp.multiply(self.room, 1 - kept)
