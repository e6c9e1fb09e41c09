"""Parameters that are either a fixed number or a NumPyro prior."""

import inspect
import math
from functools import partial
from typing import Any, NamedTuple, Self, TypeAlias

import equinox as eqx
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

# Arguments that a distribution keeps under another name, or that repeat another argument.
_ATTRIBUTES = {"base_distribution": "base_dist"}
_REDUNDANT = {"validate_args", "covariance_matrix", "precision_matrix", "args", "kwargs"}


class Replaceable(eqx.Module):
    """A module whose parameters can be swapped, also for traced ones."""

    # Equinox builds a module for every method that is looked up, which would be half the cost of
    # laying a series out.
    __getattribute__ = object.__getattribute__

    def replace(self, **changes: Any) -> Self:
        """A copy with the given fields changed. Nothing is checked again."""
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), **changes)
        return changed


class Support(NamedTuple):
    """The values that a parameter may take.

    Attributes:
        known: Whether a fixed value is a fact, as a period is, which searches leave alone.
        scaled: Whether it is in the predictor's units or, for a link's, changes them.
    """

    low: float = -math.inf
    high: float = math.inf
    known: bool = False
    scaled: bool = False


ANY, POSITIVE, SD = Support(), Support(0.0), Support(0.0, scaled=True)


def log(x: Any) -> Any:
    """The logarithm, on the host unless `x` is traced."""
    return jnp.log(x) if is_traced(x) else np.log(x)


def log_normal(median: ArrayLike, log_sd: float) -> dist.LogNormal:
    return dist.LogNormal(log(median), log_sd, validate_args=False)


def is_prior(value: Any) -> bool:
    return isinstance(value, dist.Distribution)


def or_default(value: Parameter | None, default: Parameter) -> Parameter:
    return default if value is None else value


def repeated(value: Parameter, size: int) -> Parameter:
    """A parameter with `size` entries, from one that may have a single entry."""
    if isinstance(value, dist.Distribution) and not value.shape():
        return value.expand((size,))
    return value


def start_values(name: str, mean: ArrayLike, sd: ArrayLike) -> dict[str, Any]:
    """How a start's law given the parameters enters the values that a component gets."""
    return {name: mean, f"{name}.sd": sd}


def start_of(values: Values, name: str) -> tuple[Array, Array]:
    """The mean and sd of one of a component's `starts`. The sd is 0 unless its prior is normal."""
    return values[name], values[f"{name}.sd"]


def constructor_arguments(law: Any) -> dict[str, Any]:
    """What builds a NumPyro distribution, transform or constraint again.

    Raises `AttributeError` for one that does not keep its arguments.
    """
    names = [name for name in inspect.signature(type(law)).parameters if name not in _REDUNDANT]
    return {name: getattr(law, _ATTRIBUTES.get(name, name)) for name in names}


def rebuilt(prior: dist.Distribution, **changes: Any) -> dist.Distribution:
    """`prior` built anew with other arguments, so that its support and its inner parts follow."""
    if "validate_args" in inspect.signature(type(prior)).parameters:
        changes["validate_args"] = False
    return type(prior)(**constructor_arguments(prior) | changes)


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


def as_normal(value: Parameter) -> dist.Normal | None:
    """The normal law that `value` is, or repeats."""
    while isinstance(value, dist.ExpandedDistribution | dist.Independent):
        value = value.base_dist
    return value if isinstance(value, dist.Normal) else None
