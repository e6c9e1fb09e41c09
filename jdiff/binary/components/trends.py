"""Levels and trends."""

import math
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpyro.distributions as dist
from jaxtyping import Array

from jdiff.binary.components.base import AbstractComponent
from jdiff.binary.priors import (
    Parameter,
    Values,
    check_parameter,
    half_normal,
    normal,
    or_default,
    start_moments,
    unless_normal,
)
from jdiff.statespace.system import System, make_system

LEVEL_SD_SCALE = 0.5
START_SD = 2.0


class LocalLevel(AbstractComponent):
    """A random walk with steps of standard deviation `sd`, whose first value is `start`."""

    name = "level"
    sd: Parameter | None = None
    start: Parameter | None = None

    def __check_init__(self) -> None:
        check_parameter("sd", self.sd, low=0)
        check_parameter("start", self.start)

    def with_defaults(self, steps: int, has_free_level: bool) -> Self:
        return self.replace(
            sd=or_default(self.sd, half_normal(LEVEL_SD_SCALE)),
            start=or_default(self.start, normal(0.0, START_SD)),
        )

    def has_free_level(self) -> bool:
        return self.start is None

    def parameters(self) -> dict[str, Parameter]:
        return {"level_sd": self.sd, **unless_normal(level_start=self.start)}

    def system(self, values: Values, time: range) -> System:
        mean, sd = start_moments(self.start, "level_start", values)
        root = [[values["level_sd"]]]
        return make_system(len(time), [1], [[1]], root, start_mean=mean, start_sd=sd)


class AbstractTrend(AbstractComponent):
    """A level that grows by a slope, which is itself a random walk."""

    name = "trend"
    start: eqx.AbstractVar[Parameter | None]
    start_slope: eqx.AbstractVar[Parameter | None]

    def __check_init__(self) -> None:
        check_parameter("start", self.start)
        check_parameter("start_slope", self.start_slope)

    def has_free_level(self) -> bool:
        return self.start is None

    def paths(self, states: Array) -> Values:
        return {"slope": states[:, 1]}

    def _with_default_starts(self, steps: int) -> Self:
        return self.replace(
            start=or_default(self.start, normal(0.0, START_SD)),
            start_slope=or_default(self.start_slope, normal(0.0, 5.0 / steps)),
        )

    def _starts(self) -> dict[str, Parameter]:
        return {"trend_start": self.start, "slope_start": self.start_slope}

    def _system(self, values: Values, time: range, root: list) -> System:
        moments = [start_moments(start, name, values) for name, start in self._starts().items()]
        mean, sd = jnp.array(moments, float).T
        return make_system(len(time), [1, 0], [[1, 1], [0, 1]], root, start_mean=mean, start_sd=sd)


def _default_slope_sd(steps: int) -> dist.Distribution:
    # The trend wanders by sd * steps^1.5 / sqrt(3). How often it should turn is not known even
    # to an order of magnitude, hence a wide prior on the log scale.
    return dist.LogNormal(math.log(5.0 / steps**1.5), 1.5, validate_args=False)


class SmoothTrend(AbstractTrend):
    """An integrated random walk: only the slope gets shocks, of standard deviation `sd`."""

    sd: Parameter | None = None
    start: Parameter | None = None
    start_slope: Parameter | None = None

    def __check_init__(self) -> None:
        check_parameter("sd", self.sd, low=0)

    def with_defaults(self, steps: int, has_free_level: bool) -> Self:
        sd = or_default(self.sd, _default_slope_sd(steps))
        return self._with_default_starts(steps).replace(sd=sd)

    def parameters(self) -> dict[str, Parameter]:
        return {"slope_sd": self.sd, **unless_normal(**self._starts())}

    def system(self, values: Values, time: range) -> System:
        return self._system(values, time, [[0], [values["slope_sd"]]])


class LocalLinearTrend(AbstractTrend):
    """A trend whose level and slope both get shocks."""

    level_sd: Parameter | None = None
    slope_sd: Parameter | None = None
    start: Parameter | None = None
    start_slope: Parameter | None = None

    def __check_init__(self) -> None:
        check_parameter("level_sd", self.level_sd, low=0)
        check_parameter("slope_sd", self.slope_sd, low=0)

    def with_defaults(self, steps: int, has_free_level: bool) -> Self:
        return self._with_default_starts(steps).replace(
            level_sd=or_default(self.level_sd, half_normal(LEVEL_SD_SCALE)),
            slope_sd=or_default(self.slope_sd, _default_slope_sd(steps)),
        )

    def parameters(self) -> dict[str, Parameter]:
        scales = {"level_sd": self.level_sd, "slope_sd": self.slope_sd}
        return scales | unless_normal(**self._starts())

    def system(self, values: Values, time: range) -> System:
        return self._system(values, time, [[values["level_sd"], 0], [0, values["slope_sd"]]])
