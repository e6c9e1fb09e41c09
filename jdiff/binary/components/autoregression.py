"""A stationary autoregression."""

import math
from typing import Self

import jax.numpy as jnp
from jaxtyping import Array

from jdiff.binary.components.base import AbstractComponent, Scales
from jdiff.binary.components.steps import Steps
from jdiff.binary.distributions import HalfStudentT, TanhNormal
from jdiff.binary.priors import (
    POSITIVE,
    Parameter,
    Support,
    Values,
    check_parameter,
    is_prior,
    log_normal,
)
from jdiff.errors import InputError
from jdiff.statespace.processes import autoregression, ornstein_uhlenbeck
from jdiff.statespace.system import System

# The default time scale is this share of the span, give or take this sd in its logarithm. Single
# outcomes cannot refute fast noise, so with any more weight on it a fair coin's curve is ragged.
_SHARE_OF_SPAN, _TIMESCALE_LOG_SD = 0.25, 1.8
_STATIONARY_SD = 1.0


class AR1(AbstractComponent):
    """θ_t = phi θ_{t-1} + N(0, sd²), around 0, started in its stationary law.

    Args:
        phi: The correlation over one step.
        sd: The standard deviation of one step's shock.
        stationary_sd: That of θ itself, in place of `sd`. It is the one that has a default prior.
        timescale: -1 / log(phi), in place of `phi`. It has the default prior where the times lie
            on no grid.
    """

    name = "ar"
    follows_time = True
    phi: Parameter | None = None
    sd: Parameter | None = None
    stationary_sd: Parameter | None = None
    timescale: Parameter | None = None

    def __check_init__(self) -> None:
        check_parameter("phi", self.phi, low=-1, high=1)
        for name in ("sd", "stationary_sd", "timescale"):
            check_parameter(name, getattr(self, name), low=0)
        if isinstance(self.phi, int | float) and abs(self.phi) == 1:
            raise InputError("phi = ±1 is not stationary. For a random walk, use LocalLevel.")
        for one, other in (("sd", "stationary_sd"), ("phi", "timescale")):
            if getattr(self, one) is not None and getattr(self, other) is not None:
                raise InputError(f"Give {one} or {other}, not both.")

    def with_defaults(self, scales: Scales) -> Self:
        defaults: dict[str, Parameter] = {}
        if self.sd is None and self.stationary_sd is None:
            defaults["stationary_sd"] = HalfStudentT(_STATIONARY_SD)
        if self.phi is None and self.timescale is None:
            typical = _SHARE_OF_SPAN * scales.span
            if scales.whole:
                # atanh(phi) is close to log(2 timescale) / 2, and goes on to negative phi.
                defaults["phi"] = TanhNormal(math.log(2 * typical) / 2, _TIMESCALE_LOG_SD / 2)
            else:
                defaults["timescale"] = log_normal(typical, _TIMESCALE_LOG_SD)
        return self.replace(**defaults)

    def parameters(self) -> dict[str, Parameter]:
        memory = "phi" if self.timescale is None else "timescale"
        size = "sd" if self.stationary_sd is None else "stationary_sd"
        return {f"ar_{name}": getattr(self, name) for name in (memory, size)}

    def supports(self) -> dict[str, Support]:
        return super().supports() | {"ar_phi": Support(-1.0, 1.0), "ar_timescale": POSITIVE}

    def system(self, values: Values, time: Steps) -> System:
        phi, fresh = _memory(values)
        spread = values["ar_stationary_sd"] if self.sd is None else values["ar_sd"] / fresh
        if self.timescale is None:
            return autoregression(len(time), time.lengths, phi, spread)
        rate = 1 / values["ar_timescale"]
        return ornstein_uhlenbeck(len(time), time.lengths, rate, spread * jnp.sqrt(2 * rate))

    def estimates(self, values: Values, start: Array) -> Values:
        phi, fresh = _memory(values)
        # A number that follows from fixed ones alone is not an estimate.
        found = {"ar_phi": phi} if is_prior(self.timescale) else {}
        if self.sd is None and any(map(is_prior, self.parameters().values())):
            found["ar_sd"] = values["ar_stationary_sd"] * fresh
        return found


def _memory(values: Values) -> tuple[Array, Array]:
    """phi, and sqrt(1 - phi²)."""
    if "ar_phi" in values:
        phi = values["ar_phi"]
        return phi, jnp.sqrt((1 - phi) * (1 + phi))
    rate = 1 / values["ar_timescale"]
    return jnp.exp(-rate), jnp.sqrt(-jnp.expm1(-2 * rate))
