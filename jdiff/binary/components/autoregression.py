"""A stationary autoregression."""

from typing import Self

import jax.numpy as jnp
import numpyro.distributions as dist

from jdiff.binary.components.base import AbstractComponent
from jdiff.binary.priors import Parameter, Values, check_parameter, half_normal, or_default
from jdiff.errors import InputError
from jdiff.statespace.system import System, make_system


class AR1(AbstractComponent):
    """θ_t = phi θ_{t-1} + N(0, sd²), around 0, started in its stationary law."""

    name = "ar"
    phi: Parameter | None = None
    sd: Parameter | None = None

    def __check_init__(self) -> None:
        check_parameter("phi", self.phi, low=-1, high=1)
        check_parameter("sd", self.sd, low=0)
        if isinstance(self.phi, int | float) and abs(self.phi) == 1:
            raise InputError("phi = ±1 is not stationary. For a random walk, use LocalLevel.")

    def with_defaults(self, steps: int, has_free_level: bool) -> Self:
        return self.replace(
            phi=or_default(self.phi, dist.Uniform(-1.0, 1.0, validate_args=False)),
            sd=or_default(self.sd, half_normal(1.0)),
        )

    def parameters(self) -> dict[str, Parameter]:
        return {"ar_phi": self.phi, "ar_sd": self.sd}

    def system(self, values: Values, time: range) -> System:
        phi, sd = values["ar_phi"], values["ar_sd"]
        stationary_sd = sd / jnp.sqrt((1 - phi) * (1 + phi))
        return make_system(len(time), [1], [[phi]], [[sd]], start_sd=stationary_sd)
