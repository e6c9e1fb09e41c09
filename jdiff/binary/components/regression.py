"""Regression on covariates, with fixed or time-varying coefficients."""

import math
from collections.abc import Sequence
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jdiff.binary.components.base import AbstractComponent
from jdiff.binary.observations import as_numbers, refuse_rows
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
from jdiff.statespace.system import System, make_system
from jdiff.timeaxis.alignment import RowLabels

# The recursions square a covariate, and sum the squares. Between the inverse of this size and this
# size that is safe in float64; any other covariate is measured in a unit near its own size.
_SAFE_SIZE = 1e100
# Past this size, or its inverse, float64 has no room for a coefficient and its posterior's tails.
_GREATEST_SIZE = 1e290


class Regression(AbstractComponent):
    """x_t'β, for covariates `x` with a row for each observation. No intercept is added.

    `prior` is that of each coefficient. With `varying=True`, or an `sd`, the coefficients are
    random walks with steps of standard deviation `sd`, and `prior` is that of their first values.

    The default prior is N(0, 2²) for the effect of a typical change in each covariate. Where a
    level or a constant column also has its default prior, that prior describes the series at the
    covariates' means, so that their origins do not matter either. The level, or an intercept in
    another component, is then reported at those means.
    """

    x: Float[Array, "time covariate"]
    prior: Parameter | None
    sd: Parameter | None
    centre: Float[Array, " covariate"]
    intercept: Float[Array, " covariate"]
    varying: bool = eqx.field(static=True)
    names: tuple[str, ...] = eqx.field(static=True)
    row_labels: RowLabels | None = eqx.field(static=True, default=None)
    unit: Float[ArrayLike, " #covariate"] = 1.0

    def __init__(
        self,
        x: Any,
        prior: Parameter | None = None,
        *,
        varying: bool = False,
        sd: Parameter | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        self.x, self.names = covariate_matrix(x, names)
        self.row_labels = RowLabels.of(x)
        self.unit = np.ones(len(self.names)) if is_traced(self.x) else _units(self.x, self.names)
        self.prior, self.sd, self.varying = prior, sd, varying or sd is not None
        self.centre = self.intercept = np.zeros(len(self.names))  # type: ignore[assignment]
        check_parameter("prior", prior, size=len(self.names))
        check_parameter("sd", sd, low=0, size=len(self.names))
        for given in (prior, sd):
            if given is not None and not is_traced((self.x, given)) and np.max(self.unit) > 1:
                _check_effects(given, self.unit, self.names)

    @property
    def name(self) -> str:
        return "varying_regression" if self.varying else "regression"

    @property
    def _coefficients(self) -> str:
        return "coefficient_start" if self.varying else "coefficients"

    def labelled_names(self) -> list[str]:
        """What is reported with one entry for each covariate."""
        drifting = ["coefficient_sd", "varying_coefficients"] if self.varying else []
        return [self._coefficients, *drifting]

    def check_steps(self, steps: int) -> None:
        if len(self.x) != steps:
            raise InputError(f"The covariates have {len(self.x)} rows, but y has {steps}.")

    def has_free_level(self) -> bool:
        if self.prior is not None or is_traced(self.x):
            return False
        return bool(np.any((np.ptp(self.x, axis=0) == 0) & (self.x[0] != 0)))

    def with_defaults(self, steps: int, has_free_level: bool) -> Self:
        xp: Any = jnp if is_traced(self.x) else np
        centred, x = self, self.x / self.unit
        if self.prior is None and has_free_level:
            constant = xp.ptp(self.x, axis=0) == 0
            carrier = constant & (self.x[0] != 0)
            carrier &= xp.cumsum(carrier) == 1
            centred = self.replace(
                centre=xp.where(constant, 0.0, x.mean(0) * self.unit),
                intercept=carrier / xp.where(carrier, self.x[0], 1.0),
            )
        spread = self.unit * xp.sqrt(xp.mean((x - centred.centre / self.unit) ** 2, axis=0))
        spread = xp.where(spread > 0, spread, 1.0)
        sd = or_default(self.sd, half_normal(2 / math.sqrt(steps) / spread))
        return centred.replace(
            prior=or_default(self.prior, normal(np.zeros(len(self.names)), 2 / spread)),
            sd=sd if self.varying else None,
            row_labels=None,
        )

    def parameters(self) -> dict[str, Parameter]:
        size = len(self.names)
        drift = {"coefficient_sd": repeated(self.sd, size)} if self.varying else {}
        return drift | unless_normal(**{self._coefficients: repeated(self.prior, size)})

    def system(self, values: Values, time: range) -> System:
        x = jnp.asarray(self.x)[time.start : time.stop] - self.centre
        mean, sd = start_moments(self.prior, self._coefficients, values)
        drift_sd = values["coefficient_sd"] * self.unit if self.varying else None
        return regression_system(x / self.unit, (mean * self.unit, sd * self.unit), drift_sd)

    def estimates(self, start: Array) -> Values:
        return {} if self.varying else {"coefficients": self._uncentred(start)}

    def paths(self, states: Array) -> Values:
        return {"varying_coefficients": self._uncentred(states)} if self.varying else {}

    def _uncentred(self, coefficients: Array) -> Array:
        coefficients = coefficients / self.unit
        shift = (coefficients * self.centre).sum(-1, keepdims=True)
        return coefficients - self.intercept * shift


def regression_system(x: Array, start: tuple[Any, Any], drift_sd: Array | None) -> System:
    """The system of x_t'β_t, for β_t that is fixed or takes random steps of size `drift_sd`."""
    mean, sd = start
    if drift_sd is None:
        return make_system(len(x), design=x, start_mean=mean, start_sd=sd)
    identity = jnp.eye(x.shape[1])
    return make_system(len(x), x, identity, identity * drift_sd, start_mean=mean, start_sd=sd)


def _units(x: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """What each covariate is divided by inside the system."""
    sizes = np.maximum(x.max(0), -x.min(0))
    sizes = np.where(sizes > 0, sizes, 1.0)
    for name, size in zip(names, sizes, strict=True):
        if not 1 / _GREATEST_SIZE <= size <= _GREATEST_SIZE:
            raise InputError(
                f"The covariate {name!r} reaches {size:g}, so float64 cannot hold its "
                "coefficient. Give it in other units."
            )
    return np.where((sizes > _SAFE_SIZE) | (sizes < 1 / _SAFE_SIZE), sizes, 1.0)


def _check_effects(given: Any, unit: Any, names: Sequence[str]) -> None:
    """Refuse a prior of the user's under which a huge covariate's effect overflows."""
    typical = given.sample(jax.random.key(0)) if is_prior(given) else given
    if (wild := np.abs(typical) > _SAFE_SIZE / unit).any():
        raise InputError(
            f"Under this prior, the covariate {names[wild.argmax()]!r} has effects too large for "
            "float64. Give it in other units, or leave the prior to its default."
        )


def default_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{column}" for column in range(count))


def covariate_matrix(x: Any, names: Sequence[str] | None = None) -> tuple[Any, tuple[str, ...]]:
    """Checked covariates as a matrix, and a name for each column."""
    matrix = as_numbers(x, "The covariates")
    if matrix.ndim not in (1, 2) or not matrix.size:
        raise InputError(f"The covariates must be (rows, columns), not of shape {matrix.shape}.")
    matrix = matrix.reshape(len(matrix), -1)
    if names is None:
        names = getattr(x, "columns", None if getattr(x, "name", None) is None else [x.name])
    labels = tuple(map(str, default_names(matrix.shape[1]) if names is None else names))
    if len(set(labels)) != len(labels) or len(labels) != matrix.shape[1]:
        raise InputError(f"The {matrix.shape[1]} covariates need as many different names.")
    if not is_traced(matrix):
        for label, column in zip(labels, matrix.T, strict=True):
            refuse_rows(~np.isfinite(column), f"the covariate {label!r} is missing or infinite")
    return matrix, labels
