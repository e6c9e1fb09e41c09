"""Derivatives beside the values of a sweep."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jdiff.errors import InputError, quoted
from jdiff.sensitivity.differences import choose_window, difference
from jdiff.sensitivity.jumps import Simulation, find_jumps


def gradient_name(output: str, name: str) -> str:
    return f"d_{output}_d_{name}"


def with_gradients(
    function: Callable[..., Any],
    names: str | Sequence[str],
    *,
    scales: Mapping[str, float] | None = None,
) -> Callable[..., dict[str, Array]]:
    """`function` for `jdiff.sweep`, with each output's derivatives beside it.

    The derivative of the output `x` in `alpha` is `d_x_d_alpha`. A lone output is called `value`.
    Where an output jumps, as a threshold or a discrete draw does, each replicate's derivative is a
    difference on shared noise: only its mean has a meaning, the derivative of the output's mean.

    Args:
        function: Takes keywords, and draws any noise from the keyword `key`.
        names: The keywords to differentiate in.
        scales: For a number, the most that differences may move it. By default a quarter of it,
            unless it is a location near 0.
    """
    names = [names] if isinstance(names, str) else list(dict.fromkeys(names))

    @functools.wraps(function)
    def extended(**given: Any) -> dict[str, Array]:
        arguments, key = getattr(function, "keywords", {}) | given, given.get("key")
        for name in names:
            if arguments.get(name) is None:
                raise InputError(f"There is no number {quoted(name)} to differentiate in.")

        def simulation(changes: list[Array], key: PRNGKeyArray | None) -> dict[str, Array]:
            # A whole axis moves as one, which gives each entry's own derivative.
            moved = {name: arguments[name] + x for name, x in zip(names, changes, strict=True)}
            found = function(**given | moved | ({} if key is None else {"key": key}))
            found = found if isinstance(found, Mapping) else {"value": found}
            return {name: jnp.asarray(value, float) for name, value in found.items()}

        try:
            slopes, values = jax.jacfwd(
                lambda changes: (simulation(list(changes), key),) * 2, has_aux=True
            )(jnp.zeros(len(names)))
            jumps = _jumps(simulation, names, key)
        except InputError:
            raise
        except (TypeError, ValueError, NotImplementedError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"There is no derivative in {', '.join(names)}: {cause}") from error

        for place, (name, jumping) in enumerate(zip(names, jumps, strict=True)):
            own = {output: slope[..., place] for output, slope in slopes.items()}
            if jumping:
                moved = functools.partial(_along, simulation, len(names), place, jumping)
                window = choose_window(moved, arguments[name], (scales or {}).get(name))
                own |= difference(moved, given["key"], window)
            values |= {gradient_name(output, name): slope for output, slope in own.items()}
        return values

    return extended


def _jumps(simulation: Simulation, names: list[str], key: PRNGKeyArray | None) -> list[list[str]]:
    try:
        return find_jumps(simulation, names, key)
    except jax.errors.JAXTypeError:
        if key is not None:
            raise
        # Python code that looks at the numbers' values. Without noise, nothing jumps at random.
        return [[] for _ in names]


def _along(
    simulation: Simulation, count: int, place: int, outputs: list[str], change: Array, key: Array
) -> dict[str, Array]:
    found = simulation([change if at == place else jnp.zeros(()) for at in range(count)], key)
    return {output: found[output] for output in outputs}
