"""A Fourier seasonal pattern."""

import math
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from jdiff.binary.components.base import AbstractComponent
from jdiff.binary.components.regression import regression_system
from jdiff.binary.priors import (
    Parameter,
    Values,
    check_parameter,
    half_normal,
    is_prior,
    normal,
    or_default,
    repeated,
    start_moments,
    unless_normal,
)
from jdiff.errors import InputError
from jdiff.runtime.precision import is_traced
from jdiff.statespace.system import System

DEFAULT_HARMONICS = 3


class Seasonal(AbstractComponent):
    """Cosines and sines of the first `harmonics` multiples of 2π / `period`.

    The period is in steps and need not be whole. `prior` is that of each term's coefficient.
    With `drifting=True`, or an `sd`, the coefficients are random walks with one common `sd`.
    """

    name = "seasonal"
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

    def with_defaults(self, steps: int, has_free_level: bool) -> Self:
        # The pattern as a whole then has a prior sd near 1, however many harmonics it has.
        scale = math.sqrt(2 / self.terms)
        sd = or_default(self.sd, half_normal(scale / math.sqrt(steps)))
        prior = or_default(self.prior, normal(0.0, scale))
        return self.replace(prior=prior, sd=sd if self.drifting else None)

    def parameters(self) -> dict[str, Parameter]:
        drift = {"seasonal_sd": self.sd} if self.drifting else {}
        starts = unless_normal(seasonal_start=repeated(self.prior, self.terms))
        return {"period": self.period} | drift | starts

    def system(self, values: Values, time: range) -> System:
        term = np.arange(self.terms)
        turns = jnp.arange(time.start, time.stop)[:, None] * (term // 2 + 1) / values["period"]
        waves = jnp.cos(2 * np.pi * (turns - term % 2 / 4))
        start = start_moments(self.prior, "seasonal_start", values)
        return regression_system(waves, start, values.get("seasonal_sd"))
