"""Derivatives beside the values of a sweep."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jdiff.errors import InputError, quoted


def gradient_name(output: str, name: str) -> str:
    return f"d_{output}_d_{name}"


def with_gradients(function: Callable[..., Any], names: str | Sequence[str]) -> Callable[..., Any]:
    """`function`, with each output's derivative in the keywords `names` beside it.

    It is made for `jdiff.sweep`. The derivative of the output `x` in `alpha` is `d_x_d_alpha`. A
    lone output is called `value`.
    """
    names = [names] if isinstance(names, str) else list(dict.fromkeys(names))

    @functools.wraps(function)
    def extended(**given: Any) -> dict[str, Any]:
        arguments = getattr(function, "keywords", {}) | given

        def outputs(changes: Any) -> Any:
            # A whole axis moves as one, which gives each entry's own derivative.
            moved = {name: arguments[name] + changes[i] for i, name in enumerate(names)}
            found = function(**given | moved)
            found = found if isinstance(found, Mapping) else {"value": found}
            found = {name: jnp.asarray(value, float) for name, value in found.items()}
            return found, found

        for name in names:
            if arguments.get(name) is None:
                raise InputError(f"There is no number {quoted(name)} to differentiate in.")
        slopes, values = jax.jacfwd(outputs, has_aux=True)(jnp.zeros(len(names)))
        return values | {
            gradient_name(output, name): slope[..., i]
            for output, slope in slopes.items()
            for i, name in enumerate(names)
        }

    return extended
