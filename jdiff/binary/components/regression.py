"""Regression on covariates, with fixed or time-varying coefficients."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jdiff.binary.components.base import AbstractComponent, Contrast, Scales
from jdiff.binary.components.steps import Steps
from jdiff.binary.components.trends import LEVEL_REACH, START_SD, default_walk_sd, jump_sd
from jdiff.binary.observations import as_numbers, refuse_rows
from jdiff.binary.priors import (
    Parameter,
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
from jdiff.statespace.system import System, make_system
from jdiff.timeaxis.alignment import RowLabels

# The recursions square a covariate, and sum the squares. Between the inverse of this size and this
# size that is safe in float64; any other covariate is measured in a unit near its own size.
_SAFE_SIZE = 1e100
# Past this size, or its inverse, float64 has no room for a coefficient and its posterior's tails.
_GREATEST_SIZE = 1e290
# In probit units, the prior sd of the effect of a typical change; a constant column is a level.
COEFFICIENT_SD, _DRIFT = START_SD, LEVEL_REACH / START_SD
# A value is wild past this many median distances from the median: 6.7 sds of a normal.
_WILD = 10
# A change in the predictor over which any link is straight.
_NUDGE = 1e-3


class Regression(AbstractComponent):
    """x_t'β, for covariates `x` with a row for each observation. No intercept is added.

    The default prior is N(0, 2²) for the effect of a typical change in each covariate. Where a
    level or a constant column also has its default prior, that prior describes the series at the
    covariates' means, so that their origins do not matter either. The level, or an intercept in
    another component, is then reported at those means.

    Args:
        x: An array or a DataFrame, with a column for each covariate.
        prior: That of each coefficient, or of its first value if it varies.
        varying: Whether the coefficients are random walks.
        sd: The standard deviation of their change over one step. It implies `varying`.
        jump: That of their further change between sessions. It implies `varying` too.
        names: The covariates' names, if `x` has none.
    """

    follows_time = True
    x: Float[Array, "time covariate"]
    prior: Parameter | None
    sd: Parameter | None
    centre: Float[Array, " covariate"]
    intercept: Float[Array, " covariate"]
    varying: bool = eqx.field(static=True)
    names: tuple[str, ...] = eqx.field(static=True)
    row_labels: RowLabels | None = eqx.field(static=True, default=None)
    unit: Float[ArrayLike, " #covariate"] = 1.0
    jump: Parameter | None = None

    def __init__(
        self,
        x: Any,
        prior: Parameter | None = None,
        *,
        varying: bool = False,
        sd: Parameter | None = None,
        jump: Parameter | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        self.x, self.names = covariate_matrix(x, names)
        self.row_labels = RowLabels.of(x)
        self.unit = np.ones(len(self.names)) if is_traced(self.x) else _units(self.x, self.names)
        self.prior, self.sd, self.jump = prior, sd, jump
        self.varying = varying or sd is not None or jump is not None
        check_parameter("jump", jump, low=0, size=len(self.names))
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
    def follows_sessions(self) -> bool:  # type: ignore[override]
        return self.varying

    @property
    def _coefficients(self) -> str:
        return "coefficient_start" if self.varying else "coefficients"

    def labels(self) -> dict[str, tuple[str, ...]]:
        drifting = [*self.parameters(), "varying_coefficients"] if self.varying else []
        return dict.fromkeys([self._coefficients, *drifting], self.names)

    def covariates(self) -> Float[ArrayLike, "row covariate"]:
        return self.x

    def covariate_index(self) -> RowLabels | None:
        return self.row_labels

    def with_covariates(self, x: Float[ArrayLike, "row covariate"]) -> Self:
        return self.replace(x=x)

    def read_covariates(self, x: Any, rows: int) -> Float[ArrayLike, "row covariate"]:
        """A table's columns are found by name, and a constant one may be left out."""
        constant = np.ptp(self.x, axis=0) == 0
        if x is None and not constant.all():
            raise InputError("The model has a Regression, so x must hold the future covariates.")
        if x is None:
            return np.repeat(self.x[:1], rows, 0)
        if hasattr(x, "columns"):
            named = x.rename(columns=str)
            fixed = {n: v for n, v, c in zip(self.names, self.x[0], constant, strict=True) if c}
            missing = [name for name in self.names if name not in named and name not in fixed]
            if not missing:
                x = named.assign(**{n: v for n, v in fixed.items() if n not in named})[
                    list(self.names)
                ]
            elif self.names != default_names(len(self.names)):
                raise InputError(f"The future covariates lack {missing[0]!r}.")
        return covariate_matrix(x)[0]

    def wild_rows(self) -> np.ndarray:
        x = np.asarray(self.x / self.unit)
        return (_tamed(np, x) != x).any(1)

    def contrasts(self, x: np.ndarray, draws: Mapping[str, np.ndarray]) -> Iterator[Contrast]:
        slopes = draws["varying_coefficients"] if self.varying else draws["coefficients"][:, None]
        for name, column, slope in zip(self.names, x.T, np.moveaxis(slopes, -1, 0), strict=True):
            if np.ptp(column) == 0:
                continue
            if np.isin(column, (0, 1)).all():
                yield Contrast(name, -slope * column, slope * (1 - column), 1.0)
            else:
                nudge = _NUDGE / np.abs(slope).mean()
                yield Contrast(name, -slope * nudge, slope * nudge, 2 * nudge)

    def free_level(self) -> dict[str, ArrayLike]:
        if self.prior is not None:
            return {}
        weights = _intercept(self.x)
        return {self._coefficients: weights} if is_traced(weights) or weights.any() else {}

    def with_defaults(self, scales: Scales) -> Self:
        if self.prior is not None and not self.varying:
            return self.replace(row_labels=None)
        xp: Any = jnp if is_traced((self.x, scales.centred)) else np
        x, centre, intercept = _tamed(xp, self.x / self.unit), self.centre, self.intercept
        if self.prior is None:
            varies = (self.x != self.x[0]).any(0)
            centre = xp.where(varies & scales.centred, x.mean(0) * self.unit, 0.0)
            intercept = _intercept(self.x)
        square = xp.mean((x - centre / self.unit) ** 2, axis=0)
        size = COEFFICIENT_SD / xp.where(square > 0, self.unit, 1)
        size = size / xp.sqrt(xp.where(square > 0, square, 1))
        return self.replace(
            prior=or_default(self.prior, normal(np.zeros(len(self.names)), size)),
            sd=or_default(self.sd, default_walk_sd(scales, size * _DRIFT))
            if self.varying
            else None,
            jump=jump_sd(self.jump, scales, size * _DRIFT) if self.varying else None,
            centre=centre,
            intercept=intercept,
            row_labels=None,
        )

    def parameters(self) -> dict[str, Parameter]:
        sds = {"coefficient_sd": self.sd} if self.varying else {}
        sds |= {} if self.jump is None else {"coefficient_jump_sd": self.jump}
        return {name: repeated(sd, len(self.names)) for name, sd in sds.items()}

    def starts(self) -> dict[str, Parameter]:
        return {self._coefficients: repeated(self.prior, len(self.names))}

    def system(self, values: Values, time: Steps) -> System:
        x = jnp.asarray(self.x)[time.start : time.stop] - self.centre
        mean, sd = start_of(values, self._coefficients)
        sds = {name: values[name] * self.unit for name in self.parameters()}
        steps = (
            time.walk_sds(sds["coefficient_sd"], sds.get("coefficient_jump_sd")) if sds else None
        )
        return regression_system(x / self.unit, (mean * self.unit, sd * self.unit), steps)

    def estimates(self, values: Values, start: Array) -> Values:
        return {} if self.varying else {"coefficients": self._uncentred(start)}

    def paths(self, states: Array) -> Values:
        return {"varying_coefficients": self._uncentred(states)} if self.varying else {}

    def _uncentred(self, coefficients: Array) -> Array:
        coefficients = coefficients / self.unit
        shift = (coefficients * self.centre).sum(-1, keepdims=True)
        return coefficients - self.intercept * shift


def regression_system(x: Array, start: tuple[Any, Any], step_sds: Array | None) -> System:
    """The system of x_t'β_t, for β_t that is fixed or takes random steps of these sizes."""
    mean, sd = start
    if step_sds is None:
        return make_system(len(x), design=x, start_mean=mean, start_sd=sd)
    identity = jnp.eye(x.shape[1])
    return make_system(len(x), x, identity, identity * step_sds, start_mean=mean, start_sd=sd)


def _intercept(x: Any) -> Any:
    """The coefficients that give 1 in every row, by the first constant column; 0 without one."""
    constant = (x == x[0]).all(0) & (x[0] != 0)
    first = constant & (constant.cumsum() == 1)
    return first / (x[0] * first + ~first)


def _tamed(xp: Any, x: Any) -> Any:
    """The covariates with their wild values pulled in, so that none decides a default prior."""
    rows, columns = len(x), np.arange(x.shape[1])
    median = xp.sort(x, axis=0)[rows // 2]
    distances = xp.sort(xp.abs(x - median), axis=0)
    # Ties with the median are left out, or a rare indicator would have no spread.
    ties = (distances == 0).sum(0)
    reach = _WILD * distances[xp.minimum((rows + ties) // 2, rows - 1), columns]
    return xp.clip(x, median - reach, median + reach)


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
