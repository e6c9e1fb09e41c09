"""Levels and trends."""

import math
from typing import Self

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jdiff.binary.components.base import AbstractComponent, Scales
from jdiff.binary.components.steps import Steps
from jdiff.binary.distributions import HalfStudentT
from jdiff.binary.priors import (
    Parameter,
    Values,
    check_parameter,
    log_normal,
    normal,
    or_default,
    start_of,
)
from jdiff.statespace.processes import integrated_walk, summed_walk
from jdiff.statespace.system import System, make_system

# In probit units: the sd of a first level, and how far a level and a slope carry it in the span.
START_SD, LEVEL_REACH, SLOPE_REACH = 2.0, 1.5, 5.0
# How often a trend should turn is not known even to an order of magnitude.
SLOPE_LOG_SD = 1.5


def default_walk_sd(scales: Scales, reach: ArrayLike) -> Parameter:
    """The prior of the sd of a walk that goes about `reach` probit units in the whole span."""
    return HalfStudentT(reach / math.sqrt(scales.span))


def jump_sd(given: Parameter | None, scales: Scales, reach: ArrayLike) -> Parameter | None:
    """The prior of the sd of jumps between sessions, which by default go as far as the walk."""
    return scales.between_sessions(given, lambda count: HalfStudentT(reach / count**0.5))


def if_given(**parameters: Parameter | None) -> dict[str, Parameter]:
    return {name: value for name, value in parameters.items() if value is not None}


def _default_slope_sd(scales: Scales) -> Parameter:
    # The trend wanders by sd * span^1.5 / sqrt(3).
    return log_normal(SLOPE_REACH / scales.span**1.5, SLOPE_LOG_SD)


class LocalLevel(AbstractComponent):
    """A random walk.

    Args:
        sd: The standard deviation of its change over one step.
        start: Its first value.
        jump: The standard deviation of its further change between sessions.
    """

    name = "level"
    follows_time = follows_sessions = True
    sd: Parameter | None = None
    start: Parameter | None = None
    jump: Parameter | None = None

    def __check_init__(self) -> None:
        check_parameter("jump", self.jump, low=0)
        check_parameter("sd", self.sd, low=0)
        check_parameter("start", self.start)

    def with_defaults(self, scales: Scales) -> Self:
        return self.replace(
            sd=or_default(self.sd, default_walk_sd(scales, LEVEL_REACH)),
            start=or_default(self.start, normal(0.0, START_SD)),
            jump=jump_sd(self.jump, scales, LEVEL_REACH),
        )

    def level_name(self) -> str:
        return "level_start"

    def free_level(self) -> dict[str, ArrayLike]:
        return {"level_start": 1.0} if self.start is None else {}

    def parameters(self) -> dict[str, Parameter]:
        return {"level_sd": self.sd} | if_given(level_jump_sd=self.jump)

    def starts(self) -> dict[str, Parameter]:
        return {"level_start": self.start}

    def system(self, values: Values, time: Steps) -> System:
        mean, sd = start_of(values, "level_start")
        root = time.walk_sds(values["level_sd"], values.get("level_jump_sd"))
        return make_system(len(time), [1], [[1]], root, start_mean=mean, start_sd=sd)


class AbstractTrend(AbstractComponent):
    """A level that grows by a slope, which is itself a random walk."""

    name = "trend"
    follows_time = follows_sessions = True
    start: eqx.AbstractVar[Parameter | None]
    start_slope: eqx.AbstractVar[Parameter | None]
    jump: eqx.AbstractVar[Parameter | None]

    def __check_init__(self) -> None:
        check_parameter("jump", self.jump, low=0)
        check_parameter("start", self.start)
        check_parameter("start_slope", self.start_slope)

    def level_name(self) -> str:
        return "trend_start"

    def free_level(self) -> dict[str, ArrayLike]:
        return {"trend_start": 1.0} if self.start is None else {}

    def starts(self) -> dict[str, Parameter]:
        return {"trend_start": self.start, "slope_start": self.start_slope}

    def paths(self, states: Array) -> Values:
        return {"slope": states[:, 1]}

    def _with_shared_defaults(self, scales: Scales) -> Self:
        slope = normal(0.0, SLOPE_REACH / scales.span)
        return self.replace(
            start=or_default(self.start, normal(0.0, START_SD)),
            start_slope=or_default(self.start_slope, slope),
            jump=jump_sd(self.jump, scales, LEVEL_REACH),
        )

    def system(self, values: Values, time: Steps) -> System:
        mean, sd = jnp.array([start_of(values, name) for name in self.starts()], float).T
        walk = summed_walk if time.whole else integrated_walk
        smooth = walk(len(time), time.lengths, values["slope_sd"], start_mean=mean, start_sd=sd)
        if "level_sd" not in values and self.jump is None:
            return smooth
        own = time.walk_sds(values.get("level_sd", 0.0), values.get("level_jump_sd")) * jnp.eye(
            2, 1
        )
        rows = max(len(own), len(smooth.noise_root))
        roots = [jnp.broadcast_to(x, (rows, *x.shape[1:])) for x in (own, smooth.noise_root)]
        return smooth._replace(noise_root=jnp.concatenate(roots, -1))


class SmoothTrend(AbstractTrend):
    """An integrated random walk: only the slope gets shocks.

    Args:
        sd: The standard deviation of the slope's change over one step.
        start: The first level.
        start_slope: The first slope, a step.
        jump: The standard deviation of the level's change between sessions.
    """

    sd: Parameter | None = None
    start: Parameter | None = None
    start_slope: Parameter | None = None
    jump: Parameter | None = None

    def __check_init__(self) -> None:
        check_parameter("sd", self.sd, low=0)

    def with_defaults(self, scales: Scales) -> Self:
        sd = or_default(self.sd, _default_slope_sd(scales))
        return self._with_shared_defaults(scales).replace(sd=sd)

    def parameters(self) -> dict[str, Parameter]:
        return {"slope_sd": self.sd} | if_given(level_jump_sd=self.jump)


class LocalLinearTrend(AbstractTrend):
    """A trend whose level and slope both get shocks.

    Args:
        level_sd: The standard deviation of the level's own change over one step.
        slope_sd: That of the slope's.
        start: The first level.
        start_slope: The first slope, a step.
        jump: The standard deviation of the level's change between sessions.
    """

    level_sd: Parameter | None = None
    slope_sd: Parameter | None = None
    start: Parameter | None = None
    start_slope: Parameter | None = None
    jump: Parameter | None = None

    def __check_init__(self) -> None:
        check_parameter("level_sd", self.level_sd, low=0)
        check_parameter("slope_sd", self.slope_sd, low=0)

    def with_defaults(self, scales: Scales) -> Self:
        return self._with_shared_defaults(scales).replace(
            level_sd=or_default(self.level_sd, default_walk_sd(scales, LEVEL_REACH)),
            slope_sd=or_default(self.slope_sd, _default_slope_sd(scales)),
        )

    def parameters(self) -> dict[str, Parameter]:
        sds = {"level_sd": self.level_sd, "slope_sd": self.slope_sd}
        return sds | if_given(level_jump_sd=self.jump)
