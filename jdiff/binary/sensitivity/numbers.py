"""A model's assumptions by name: "level_sd.scale" for a prior's number, "nu" for a fixed one."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from numpyro.distributions import constraints

from jdiff.binary.composition import AbstractModel
from jdiff.binary.priors import ANY, POSITIVE, Support, constructor_arguments, is_prior, rebuilt
from jdiff.binary.target import Target
from jdiff.errors import InputError, quoted
from jdiff.sensitivity.objective import position


class Number(NamedTuple):
    """One assumption.

    Attributes:
        scale: The natural step of a location, and None for any other.
        known: Whether it is a fact, as a period is, which searches leave alone by default.
    """

    value: float
    limits: tuple[float, float]
    scale: float | None
    of_prior: bool
    known: bool

    @property
    def is_size(self) -> bool:
        """Whether it is positive by nature, so that it is varied by factors."""
        return self.limits[0] >= 0 and self.value > 0 and self.scale is None

    def within_factor(self, factor: float) -> tuple[float, float]:
        return max(self.value / factor, self.limits[0]), min(self.value * factor, self.limits[1])


class _Place(NamedTuple):
    name: str
    labels: tuple[str, ...]
    support: Support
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
            low, high, known, _ = place.support
            found[place.name + entry] = Number(number, (low, high), scale, place.of_prior, known)
        return value

    _visit(target.model, record)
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

    changes = {name: build() for name, build in _visit(target.model, take).items()}
    return Target(target.model.with_assumptions(changes), target.data)


def _visit(model: AbstractModel, change: Callable[[_Place, Any], Any]) -> dict[str, Any]:
    """Each assumption after `change` has seen its numbers: a function that builds it."""

    def visit(place: _Place, value: Any) -> Callable[[], Any]:
        if not is_prior(value):
            changed = change(place, value)
            return lambda: changed
        try:
            arguments = constructor_arguments(value)
        except AttributeError:
            return lambda: value
        inner = {
            field: visit(place if is_prior(x) else _place_in_prior(place, value, field), x)
            for field, x in arguments.items()
            if is_prior(x) or field in value.arg_constraints
        }
        return lambda: rebuilt(value, **{field: build() for field, build in inner.items()})

    labels, supports = model.labels(), model.supports()
    return {
        name: visit(_Place(name, labels.get(name, ()), supports[name]), value)
        for name, value in model.assumptions().items()
    }


def _place_in_prior(place: _Place, prior: Any, field: str) -> _Place:
    positive = prior.arg_constraints[field] == constraints.positive
    support, scale = POSITIVE if positive else ANY, None
    if field in ("low", "high"):
        support = place.support
    elif field == "loc":
        scale = getattr(prior, "scale", None)
    support = support._replace(known=place.support.known)
    return _Place(f"{place.name}.{field}", place.labels, support, scale, of_prior=True)
