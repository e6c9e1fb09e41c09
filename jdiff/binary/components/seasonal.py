"""A Fourier seasonal pattern."""

import math
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jdiff.binary.components.base import AbstractComponent, Scales
from jdiff.binary.components.regression import regression_system
from jdiff.binary.components.steps import Steps
from jdiff.binary.components.trends import default_walk_sd
from jdiff.binary.priors import (
    Parameter,
    Support,
    Values,
    check_parameter,
    is_prior,
    normal,
    or_default,
    repeated,
    start_of,
)
from jdiff.errors import InputError
from jdiff.runtime.precision import is_traced
from jdiff.statespace.system import System

DEFAULT_HARMONICS = 3


class Seasonal(AbstractComponent):
    """Cosines and sines of the first `harmonics` multiples of 2π / `period`.

    Args:
        period: In steps. It need not be whole.
        harmonics: By default 3, or as many as a short period has.
        prior: That of each term's coefficient.
        drifting: Whether the coefficients are random walks.
        sd: The standard deviation of their change over one step. It implies `drifting`.
    """

    name = "seasonal"
    follows_time = True
    period: Parameter
    prior: Parameter | None
    sd: Parameter | None
    drifting: bool = eqx.field(static=True)
    terms: int = eqx.field(static=True)

    def __init__(
        self,
        period: Parameter,
        harmonics: int | None = None,
        *,
        prior: Parameter | None = None,
        drifting: bool = False,
        sd: Parameter | None = None,
    ) -> None:
        check_parameter("period", period, low=2)
        unknown = is_prior(period) or is_traced(period)
        longest = math.inf if unknown else float(np.asarray(period))
        if harmonics is None:
            harmonics = int(min(DEFAULT_HARMONICS, longest / 2))
        if not 1 <= harmonics <= longest / 2 or harmonics != int(harmonics):
            raise InputError(f"harmonics must be from 1 to half the period, not {harmonics}.")
        # At half the period the sine is 0 at every step.
        self.terms = 2 * int(harmonics) - (2 * harmonics == longest)
        self.period, self.prior, self.sd = period, prior, sd
        self.drifting = drifting or sd is not None
        check_parameter("prior", prior, size=self.terms)
        check_parameter("sd", sd, low=0)

    def with_defaults(self, scales: Scales) -> Self:
        # The pattern as a whole then has a prior sd near 1, however many harmonics it has.
        size = math.sqrt(2 / self.terms)
        return self.replace(
            prior=or_default(self.prior, normal(0.0, size)),
            sd=or_default(self.sd, default_walk_sd(scales, size)) if self.drifting else None,
        )

    def parameters(self) -> dict[str, Parameter]:
        return {"period": self.period} | ({"seasonal_sd": self.sd} if self.drifting else {})

    def starts(self) -> dict[str, Parameter]:
        return {"seasonal_start": repeated(self.prior, self.terms)}

    def supports(self) -> dict[str, Support]:
        return super().supports() | {"period": Support(2.0, known=True)}

    def system(self, values: Values, time: Steps) -> System:
        x, start = waves(time, values["period"], self.terms), start_of(values, "seasonal_start")
        sds = time.walk_sds(values["seasonal_sd"], None) if self.drifting else None
        return regression_system(x, start, sds)


def waves(time: Steps, period: Array, terms: int) -> Float[Array, "row term"]:
    """The cosine and the sine of each harmonic in turn."""
    term = np.arange(terms)
    turns = time.elapsed[:, None] * (term // 2 + 1) / period
    return jnp.cos(2 * np.pi * (turns - term % 2 / 4))
