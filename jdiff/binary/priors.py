"""Parameters that are either a fixed number or a NumPyro prior."""

from functools import partial
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jaxtyping import Array, ArrayLike

from jdiff.errors import InputError
from jdiff.runtime.precision import is_traced

Parameter: TypeAlias = ArrayLike | dist.Distribution
Values: TypeAlias = dict[str, Array]

# Default priors are valid as built, and NumPyro's check of that would compile several programs.
normal = partial(dist.Normal, validate_args=False)
half_normal = partial(dist.HalfNormal, validate_args=False)


def is_prior(value: Any) -> bool:
    return isinstance(value, dist.Distribution)


def or_default(value: Parameter | None, default: Parameter) -> Parameter:
    return default if value is None else value


def repeated(value: Parameter, size: int) -> Parameter:
    """A parameter with `size` entries, from one that may have a single entry."""
    if isinstance(value, dist.Distribution) and not value.shape():
        return value.expand((size,))
    return value


def unless_normal(**starts: Parameter) -> dict[str, Parameter]:
    """The starting values that must be sampled as parameters. Normal ones join the states."""
    return {name: v for name, v in starts.items() if is_prior(v) and _normal(v) is None}


def start_moments(start: Parameter, name: str, values: Values) -> tuple[Any, Any]:
    """The mean and sd of a starting value, given the parameters."""
    gaussian = _normal(start)
    if gaussian is not None:
        return gaussian.loc, gaussian.scale
    return values[name] if is_prior(start) else start, 0.0


def check_parameter(
    name: str,
    value: Parameter | None,
    low: float = -np.inf,
    high: float = np.inf,
    size: int | None = None,
) -> None:
    """Refuse a number, or a prior's support, outside [low, high], and a wrong shape."""
    if value is None:
        return
    shape = value.shape() if isinstance(value, dist.Distribution) else jnp.shape(value)
    if shape not in ((), (size,)):
        wanted = "one value" if size is None else f"one value or {size}"
        raise InputError(f"{name} takes {wanted}, but has shape {shape}.")
    if is_traced(value):
        return
    if isinstance(value, dist.Distribution):
        support = getattr(value.support, "base_constraint", value.support)
        if support.is_discrete:
            raise InputError(f"The prior of {name} must be continuous.")
        ends = getattr(support, "lower_bound", -np.inf), getattr(support, "upper_bound", np.inf)
        if np.any(np.asarray(ends[0]) < low) or np.any(np.asarray(ends[1]) > high):
            kind = type(value).__name__
            raise InputError(f"{name} lies in [{low:g}, {high:g}], but its {kind} prior does not.")
        return
    number = np.asarray(value, float)
    if not np.all(np.isfinite(number) & (number >= low) & (number <= high)):
        raise InputError(f"{name} must be a finite number in [{low:g}, {high:g}], not {value}.")


def _normal(value: Parameter) -> dist.Normal | None:
    while isinstance(value, dist.ExpandedDistribution | dist.Independent):
        value = value.base_dist
    return value if isinstance(value, dist.Normal) else None
