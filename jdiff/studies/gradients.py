"""`gradients = [...]`: a study's sweep, with derivatives beside its values and its rates."""

import functools
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jdiff.errors import InputError, nearest, quoted
from jdiff.sensitivity.swept import gradient_name, with_gradients
from jdiff.studies.values import listed
from jdiff.sweep import Mean, Rate, Sweep
from jdiff.sweep.reducers import State

_Cell = Callable[..., dict[str, Array]]
_EXCEEDS, _RATE = "_exceeds", "_rate"


@dataclass(frozen=True)
class _RateSlope(Mean):
    """The mean of a threshold's derivatives, under the names that `Rate` would give."""

    def finish(self, state: State) -> dict[str, np.ndarray]:
        found = super().finish(state)
        return {"": found["mean"], "se": found["mean_se"]}


def check_gradients(names: list[str], grid: Mapping[str, Any], statics: Collection[str]) -> None:
    # T is rounded to whole steps, so nothing follows it smoothly.
    numeric = [name for name, v in grid.items() if all(type(x) is float for x in listed(v))]
    free = [name for name in numeric if grid[name] is not None and name not in (*statics, "T")]
    if wrong := [name for name in names if name not in free]:
        problem = f"gradients: {quoted(wrong[0])} is not a number in [grid] that can vary."
        raise InputError(f"{problem} {nearest(wrong[0], free)}")


def sweep_with_gradients(
    sweep_of: "functools.partial[Sweep]", cell: _Cell, names: list[str]
) -> Sweep:
    """`sweep_of(cell)`, where `d_x_d_alpha_rate` is the derivative of `x_rate`."""
    dims, reducers = dict(sweep_of.keywords.get("dims", {})), sweep_of.keywords["reduce"]
    slopes = {gradient_name(output, name): dims[output] for output in dims for name in names}
    extended = with_gradients(cell, names)
    if rate := next((reducer for reducer in reducers if isinstance(reducer, Rate)), None):
        extended = _with_rate_gradients(cell, names, np.ravel(rate.above))
        slopes |= {output + _RATE: [*own, "above"] for output, own in slopes.items()}
        reducers = [
            replace(reducer, outputs="(?!d_).*" if reducer is rate else f".*(?<!{_RATE})")
            for reducer in reducers
        ] + [_RateSlope(outputs=f"d_.*{_RATE}")]
    sweep = sweep_of(extended, dims=dims | slopes, reduce=reducers)
    # A traced sweep fails as it is planned. One that Python calls would fail in every cell.
    if (error := sweep.first_error()) and not sweep_of(cell).first_error():
        raise InputError(f"gradients: {error.removeprefix('InputError: ')}")
    return sweep


def _with_rate_gradients(cell: _Cell, names: list[str], levels: np.ndarray) -> _Cell:
    @functools.wraps(cell)
    def with_thresholds(**given: Any) -> dict[str, Array]:
        outputs = {name: jnp.asarray(x, float) for name, x in cell(**given).items()}
        return outputs | {
            name + _EXCEEDS: jnp.where(jnp.isfinite(x)[..., None], x[..., None] > levels, jnp.nan)
            for name, x in outputs.items()
        }

    @functools.wraps(cell)
    def extended(**given: Any) -> dict[str, Array]:
        found = with_gradients(with_thresholds, names)(**getattr(cell, "keywords", {}) | given)
        for output in [x.removesuffix(_EXCEEDS) for x in found if x.endswith(_EXCEEDS)]:
            del found[output + _EXCEEDS]
            for name in names:
                slope = found.pop(gradient_name(output + _EXCEEDS, name))
                found[gradient_name(output, name) + _RATE] = slope
        return found

    return extended
