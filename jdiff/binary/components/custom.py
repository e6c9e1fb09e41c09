"""A component from the user's own F, G and W."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jaxtyping import Array

from jdiff.binary.components.base import AbstractComponent, Scales
from jdiff.binary.components.steps import Steps
from jdiff.binary.components.trends import START_SD
from jdiff.binary.observations import as_numbers
from jdiff.binary.priors import (
    Parameter,
    Values,
    check_parameter,
    normal,
    or_default,
    repeated,
    start_of,
)
from jdiff.errors import InputError
from jdiff.runtime.precision import is_traced
from jdiff.statespace.algebra import matrix_root
from jdiff.statespace.system import System, make_system

RANKS = {"F": 1, "G": 2, "W": 2}


class Custom(AbstractComponent):
    """F_t'θ_t, with θ_t = G_t θ_{t-1} + N(0, W_t) and each entry of the first state from `start`.

    Each of `F`, `G` and `W` is an array, or a function from a dict of the `parameters`' values to
    one. W may be singular. An array that varies has a leading axis with a row for each time step,
    gaps included; any further rows serve forecasts. The first rows of G and W are not used.
    """

    arrays: dict[str, Array]
    own: dict[str, Parameter]
    start: Parameter | None
    functions: tuple[tuple[str, Callable], ...] = eqx.field(static=True)
    label: str = eqx.field(static=True)
    size: int = eqx.field(static=True)
    rows: int | None = eqx.field(static=True)

    def __init__(
        self,
        F: Any,
        G: Any,
        W: Any,
        *,
        parameters: Mapping[str, Parameter] | None = None,
        start: Parameter | None = None,
        name: str = "custom",
    ) -> None:
        given = {"F": F, "G": G, "W": W}
        self.functions = tuple((key, value) for key, value in given.items() if callable(value))
        self.arrays = {key: as_numbers(v, key) for key, v in given.items() if not callable(v)}
        self.own, self.label = dict(parameters or {}), name
        self.start = start
        examples = {
            k: np.zeros(v.shape()) if isinstance(v, dist.Distribution) else v
            for k, v in self.own.items()
        }
        shapes = {
            key: v.shape for key, v in jax.eval_shape(lambda v: self._matrices(v), examples).items()
        }
        self.size = size = shapes["F"][-1] if shapes["F"] else 1
        for key, rank in RANKS.items():
            if shapes[key][-rank:] != (size,) * rank or len(shapes[key]) > rank + 1:
                wanted = (size,) * rank
                raise InputError(f"{key} must have shape {wanted}, or a time axis before that.")
        self.rows = min((shapes[k][0] for k in RANKS if len(shapes[k]) > RANKS[k]), default=None)
        check_parameter("start", self.start, size=size)
        if not is_traced(self.arrays):
            _check_values(self.arrays)

    @property
    def name(self) -> str:
        return self.label

    def check_steps(self, steps: int) -> None:
        if self.rows is not None and self.rows < steps:
            raise InputError(f"F, G and W cover {self.rows} time steps, but {steps} are needed.")

    def parameters(self) -> dict[str, Parameter]:
        return self.own

    def starts(self) -> dict[str, Parameter]:
        return {f"{self.name}_start": repeated(self.start, self.size)}

    def with_defaults(self, scales: Scales) -> Self:
        return self.replace(start=or_default(self.start, normal(0.0, START_SD)))

    def system(self, values: Values, time: Steps) -> System:
        def rows(key: str, ahead: int) -> Array:
            matrix = matrices[key]
            if matrix.ndim == RANKS[key]:
                return matrix[None]
            return matrix[np.minimum(np.arange(time.start, time.stop) + ahead, len(matrix) - 1)]

        matrices = self._matrices(values)
        mean, sd = start_of(values, f"{self.name}_start")
        root = jax.vmap(matrix_root)(rows("W", 1))
        return make_system(
            len(time), rows("F", 0), rows("G", 1), root, start_mean=mean, start_sd=sd
        )

    def paths(self, states: Array) -> Values:
        return {f"{self.name}_states": states}

    def _matrices(self, values: Values) -> Values:
        computed = {key: function(values) for key, function in self.functions}
        return {key: jnp.asarray(v, float) for key, v in (self.arrays | computed).items()}


def _check_values(arrays: dict[str, Array]) -> None:
    for key, array in arrays.items():
        if not np.isfinite(np.asarray(array)).all():
            raise InputError(f"{key} has a missing or infinite entry.")
    if "W" in arrays:
        w = np.asarray(arrays["W"])
        slack = 1e-12 * np.abs(w).max()
        if np.abs(w - np.swapaxes(w, -1, -2)).max() > slack or np.linalg.eigvalsh(w).min() < -slack:
            raise InputError("W must be symmetric and positive semi-definite.")
