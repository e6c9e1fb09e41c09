"""A smooth trend whose end meets its start."""

import math
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike

from jdiff.binary.components.base import AbstractComponent, Scales
from jdiff.binary.components.seasonal import waves
from jdiff.binary.components.steps import Steps
from jdiff.binary.components.trends import SLOPE_LOG_SD, START_SD
from jdiff.binary.priors import (
    Parameter,
    Support,
    Values,
    check_parameter,
    log_normal,
    normal,
    or_default,
    start_of,
)
from jdiff.errors import InputError
from jdiff.statespace.system import System, make_system

# The waves past these hold under a ten-thousandth of the curve's prior variance.
DEFAULT_HARMONICS = 16


class CyclicTrend(AbstractComponent):
    """A `SmoothTrend` on a circle: a second-order random walk that repeats after `period` steps.

    It is written as waves whose sds fall as the square of their frequency.

    Args:
        period: In steps. By default the span of the series.
        sd: The standard deviation of the slope's change over one step.
        start: The mean level.
        harmonics: How many waves to keep: 16, or as many as a short period has.
    """

    name = "trend"
    follows_time = True
    period: float | None = None
    sd: Parameter | None = None
    start: Parameter | None = None
    harmonics: int | None = eqx.field(static=True, default=None)

    def __check_init__(self) -> None:
        check_parameter("period", self.period, low=3)
        check_parameter("sd", self.sd, low=0)
        check_parameter("start", self.start)
        if self.harmonics is not None and not (
            isinstance(self.harmonics, int) and self.harmonics > 0
        ):
            raise InputError(f"harmonics must be a whole number from 1, not {self.harmonics}.")

    def with_defaults(self, scales: Scales) -> Self:
        period = scales.span if self.period is None else self.period
        most = (scales.span - 1) / 2 if scales.whole and self.period is None else math.inf
        # At this sd the curve's own is 1.
        sd = log_normal(math.sqrt(720) / period**1.5, SLOPE_LOG_SD)
        return self.replace(
            period=period,
            sd=or_default(self.sd, sd),
            start=or_default(self.start, normal(0.0, START_SD)),
            harmonics=self.harmonics or int(min(DEFAULT_HARMONICS, max(most, 1))),
        )

    def free_level(self) -> dict[str, ArrayLike]:
        return {"trend_start": 1.0} if self.start is None else {}

    def level_name(self) -> str:
        return "trend_start"

    def parameters(self) -> dict[str, Parameter]:
        return {"period": self.period, "slope_sd": self.sd}

    def starts(self) -> dict[str, Parameter]:
        return {"trend_start": self.start}

    def supports(self) -> dict[str, Support]:
        return super().supports() | {"period": Support(0.0, known=True)}

    def system(self, values: Values, time: Steps) -> System:
        period, terms = values["period"], 2 * (self.harmonics or 0)
        frequencies = 2 * np.pi * (np.arange(terms) // 2 + 1) / period
        sds = values["slope_sd"] * jnp.sqrt(2 / period) / frequencies**2
        mean, sd = start_of(values, "trend_start")
        return make_system(
            len(time),
            design=jnp.concatenate([jnp.ones((len(time), 1)), waves(time, period, terms)], 1),
            start_mean=jnp.append(mean, 0 * sds),
            start_sd=jnp.append(sd, sds),
        )
