"""A stationary autoregression."""

from typing import Self

import jax.numpy as jnp
from jaxtyping import Array
from numpyro.distributions import Uniform

from jdiff.binary.components.base import AbstractComponent, Scales
from jdiff.binary.components.steps import Steps
from jdiff.binary.distributions import TanhNormal
from jdiff.binary.priors import (
    POSITIVE,
    Parameter,
    Support,
    Values,
    check_parameter,
    half_normal,
    is_prior,
    log,
    log_normal,
    or_default,
)
from jdiff.errors import InputError
from jdiff.statespace.processes import autoregression, ornstein_uhlenbeck, safe_sqrt
from jdiff.statespace.system import System

# The default time scale is this share of the span or of a session, give or take this sd in its
# logarithm. Single outcomes cannot refute fast noise, so with any more weight on it a fair coin's
# curve is ragged.
_SHARE_OF_SPAN, _TIMESCALE_LOG_SD = 0.25, 1.8
# A light tail: with single outcomes, fast noise and the coefficients could grow together for ever.
_STATIONARY_SD = 1.0


class AR1(AbstractComponent):
    """θ_t = phi θ_{t-1} + N(0, sd²), around 0, started in its stationary law.

    Args:
        phi: The correlation over one step.
        sd: The standard deviation of one step's shock.
        stationary_sd: That of θ itself, in place of `sd`. It is the one that has a default prior.
        timescale: -1 / log(phi), in place of `phi`. It has the default prior where the times lie
            on no grid.
        carry: The share of θ that is kept between sessions; by default uniform from 0 to 1.
    """

    name = "ar"
    follows_time = follows_sessions = True
    phi: Parameter | None = None
    sd: Parameter | None = None
    stationary_sd: Parameter | None = None
    timescale: Parameter | None = None
    carry: Parameter | None = None

    def __check_init__(self) -> None:
        check_parameter("phi", self.phi, low=-1, high=1)
        check_parameter("carry", self.carry, low=0, high=1)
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
            defaults["stationary_sd"] = half_normal(_STATIONARY_SD)
        if self.phi is None and self.timescale is None:
            typical = _SHARE_OF_SPAN * scales.span / or_default(scales.sessions, 1)
            if scales.whole:
                # atanh(phi) is close to log(2 timescale) / 2, and goes on to negative phi.
                defaults["phi"] = TanhNormal(log(2 * typical) / 2, _TIMESCALE_LOG_SD / 2)
            else:
                defaults["timescale"] = log_normal(typical, _TIMESCALE_LOG_SD)
        carry = scales.between_sessions(
            self.carry, lambda _: Uniform(0.0, 1.0, validate_args=False)
        )
        return self.replace(**defaults, carry=carry)

    def parameters(self) -> dict[str, Parameter]:
        memory = "phi" if self.timescale is None else "timescale"
        size = "sd" if self.stationary_sd is None else "stationary_sd"
        carry = () if self.carry is None else ("carry",)
        return {f"ar_{name}": getattr(self, name) for name in (memory, size, *carry)}

    def supports(self) -> dict[str, Support]:
        own = {
            "ar_phi": Support(-1.0, 1.0),
            "ar_timescale": POSITIVE,
            "ar_carry": Support(0.0, 1.0),
        }
        return super().supports() | own

    def system(self, values: Values, time: Steps) -> System:
        phi, fresh = _memory(values)
        spread = values["ar_stationary_sd"] if self.sd is None else values["ar_sd"] / fresh
        if self.timescale is None:
            system = autoregression(len(time), time.lengths, phi, spread)
        else:
            rate = 1 / values["ar_timescale"]
            system = ornstein_uhlenbeck(len(time), time.lengths, rate, spread * jnp.sqrt(2 * rate))
        if self.carry is None:
            return system
        lost = jnp.reshape(time.breaks, (-1, 1, 1)) * (1 - values["ar_carry"])
        fresh = lost * (2 - lost) * (spread * system.transition) ** 2
        root = safe_sqrt(system.noise_root**2 + fresh)
        return system._replace(transition=system.transition * (1 - lost), noise_root=root)

    def estimates(self, values: Values, start: Array) -> Values:
        phi, fresh = _memory(values)
        # A number that follows from fixed ones alone is not an estimate.
        found = {"ar_phi": phi} if is_prior(self.timescale) else {}
        learned = map(is_prior, (self.phi, self.timescale, self.stationary_sd))
        if self.sd is None and any(learned):
            found["ar_sd"] = values["ar_stationary_sd"] * fresh
        return found


def _memory(values: Values) -> tuple[Array, Array]:
    """phi, and sqrt(1 - phi²)."""
    if "ar_phi" in values:
        phi = values["ar_phi"]
        return phi, jnp.sqrt((1 - phi) * (1 + phi))
    rate = 1 / values["ar_timescale"]
    return jnp.exp(-rate), jnp.sqrt(-jnp.expm1(-2 * rate))
