"""A model's assumptions by name: "level_sd.scale" for a prior's number, "nu" for a fixed one."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import constraints

from jdiff.binary.components import Regression
from jdiff.binary.links.tabulated import LARGEST_NU, SMALLEST_NU
from jdiff.binary.model import Model
from jdiff.binary.priors import is_prior
from jdiff.binary.target import Target
from jdiff.errors import InputError, quoted
from jdiff.sensitivity.objective import position

ANY, POSITIVE = (-math.inf, math.inf), (0.0, math.inf)
_LIMITS = dict.fromkeys(("sd", "level_sd", "slope_sd"), POSITIVE)
_LIMITS |= {"phi": (-1.0, 1.0), "nu": (SMALLEST_NU, LARGEST_NU), "period": (2.0, math.inf)}
_START_NAMES = {"trend_start_slope": "slope_start", "seasonal_prior": "seasonal_start"}
_START_NAMES |= {
    "regression_prior": "coefficients",
    "varying_regression_prior": "coefficient_start",
}


class Number(NamedTuple):
    """One assumption. `scale` is the natural step of a location, and None for any other."""

    value: float
    limits: tuple[float, float]
    scale: float | None
    of_prior: bool

    @property
    def is_size(self) -> bool:
        """Whether it is positive by nature, so that it is varied by factors."""
        return self.limits[0] >= 0 and self.value > 0 and self.scale is None

    def within_factor(self, factor: float) -> tuple[float, float]:
        return max(self.value / factor, self.limits[0]), min(self.value * factor, self.limits[1])


class _Place(NamedTuple):
    name: str
    labels: tuple[str, ...]
    limits: tuple[float, float]
    scale: Any = None
    of_prior: bool = False


def numbers_of(target: Target) -> dict[str, Number]:
    """Every number of the model but its covariates, in the order that `with_numbers` takes."""
    found = {}

    def record(place: _Place, value: Any) -> Any:
        for index in np.ndindex(np.shape(value)):
            labelled = np.shape(value) == (len(place.labels),)
            entry = f"[{place.labels[index[0]]}]" if labelled else str(list(index)) if index else ""
            scale = place.scale
            if scale is not None:
                scale = float(
                    scale[index] if np.shape(scale) == np.shape(value) else np.mean(scale)
                )
            number = float(np.asarray(value)[index])
            found[place.name + entry] = Number(number, place.limits, scale, place.of_prior)
        return value

    _visit(target.model, record, rebuild=False)
    return found


def free_numbers(numbers: Mapping[str, Number]) -> list[str]:
    """Those that can move both ways: not a prior's bound that is the parameter's own limit."""
    return [name for name, x in numbers.items() if x.limits[0] < x.value < x.limits[1]]


def scales_of(numbers: Mapping[str, Number]) -> dict[str, float]:
    return {name: x.scale for name, x in numbers.items() if x.scale is not None}


def check_bounds(numbers: Mapping[str, Number], bounds: Mapping[str, Any]) -> None:
    """Refuse bounds that reach values for which there is no model."""
    for name, ends in bounds.items():
        position(list(numbers), name)
        low, high = numbers[name].limits
        if np.shape(ends) == (2,) and (ends[0] < low or ends[0] == low == 0 or ends[1] > high):
            raise InputError(f"The bounds of {quoted(name)} must lie between {low:g} and {high:g}.")


def with_numbers(target: Target, values: Any) -> Target:
    """`target` with other numbers. Each prior is built anew, so that its support follows."""
    used = 0

    def take(_: _Place, old: Any) -> Any:
        nonlocal used
        used += math.prod(jnp.shape(old))
        return values[used - math.prod(jnp.shape(old)) : used].reshape(jnp.shape(old))

    return Target(_visit(target.model, take, rebuild=True), target.data)


def _visit(model: Model, change: Callable[[_Place, Any], Any], rebuild: bool) -> Model:
    def visit_part(part: Any, parameters: dict[str, Any], suffix: str) -> Any:
        labels = part.names if isinstance(part, Regression) else ()

        def visit_leaf(path: Any, leaf: Any) -> Any:
            field = jax.tree_util.keystr(path, simple=True, separator=".")
            own = (
                n for n, v in parameters.items() if leaf is v or leaf is getattr(v, "base_dist", 0)
            )
            if name := next(own, None):
                del parameters[name]
            elif field in ("start", "start_slope", "prior"):
                name = _START_NAMES.get(f"{part.name}_{field}", f"{part.name}_{field}")
            else:
                return leaf
            place = _Place(name + suffix, labels, _LIMITS.get(field, ANY))
            return visit_prior(place, leaf) if is_prior(leaf) else change(place, leaf)

        return jax.tree.map_with_path(visit_leaf, part, is_leaf=is_prior)

    def visit_prior(place: _Place, prior: Any) -> Any:
        fields = inspect.signature(type(prior).__init__).parameters.keys() - {"self"}
        homes = {field: field.replace("base_distribution", "base_dist") for field in sorted(fields)}
        if not all(hasattr(prior, homes[field]) for field in fields - {"validate_args"}):
            return prior
        arguments = {}
        for field, home in homes.items():
            value = False if field == "validate_args" else getattr(prior, home)
            if is_prior(value):
                value = visit_prior(place, value)
            elif field in prior.arg_constraints:
                value = change(_place_in_prior(place, prior, field), value)
            arguments[field] = value
        return type(prior)(**arguments) if rebuild else prior

    parts = tuple(visit_part(p, dict(p.parameters()), suffix) for p, suffix in model.suffixed())
    link = visit_part(model.link, model.link_parameters(), "")
    return eqx.tree_at(lambda m: (m.components, m.link), model, (parts, link))


def _place_in_prior(place: _Place, prior: Any, field: str) -> _Place:
    limits, scale = POSITIVE if prior.arg_constraints[field] == constraints.positive else ANY, None
    if field in ("low", "high"):
        limits = place.limits
    elif field == "loc":
        scale = getattr(prior, "scale", None)
    return _Place(f"{place.name}.{field}", place.labels, limits, scale, of_prior=True)
