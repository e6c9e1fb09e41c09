"""Which outputs of a simulation jump as its numbers move, read off its traced program.

Differentiating a simulation with its noise held fixed gives the derivative of its mean only if it
is continuous. It jumps where something that depends on both a number and the noise is compared,
rounded or chosen. The same done to a number alone, as where a formula switches to its series,
leaves the derivative right almost everywhere.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal
from jaxtyping import Array, PRNGKeyArray

from jdiff.errors import InputError, quoted

Simulation = Callable[[list[Array], PRNGKeyArray | None], dict[str, Array]]
"""Outputs by name, from a change in each number and a key."""

_ROUNDINGS = {"floor", "ceil", "round", "sign", "rem"}


class _Sources(NamedTuple):
    """What a value follows, with a bit for each number."""

    smoothly: int = 0
    in_fixed_steps: int = 0
    in_random_jumps: int = 0
    noise: int = 0

    def discrete(self) -> "_Sources":
        """The sources of a comparison or a rounding of this value."""
        field = "in_random_jumps" if self.noise else "in_fixed_steps"
        return self._replace(smoothly=0, **{field: getattr(self, field) | self.smoothly})


def find_jumps(
    simulation: Simulation, names: Sequence[str], key: PRNGKeyArray | None
) -> list[list[str]]:
    """For each number, the outputs that jump. One that moves only in fixed steps is refused."""
    program, shapes = jax.make_jaxpr(simulation, return_shape=True)([0.0] * len(names), key)
    inputs = [_Sources(smoothly=1 << place) for place in range(len(names))]
    inputs += [_Sources(noise=1)] * (key is not None)
    outputs = dict(zip(sorted(shapes), _follow(program, inputs), strict=True))
    for output, sources in outputs.items():
        if stepwise := sources.in_fixed_steps & ~(sources.smoothly | sources.in_random_jumps):
            raise InputError(
                f"{quoted(output)} follows {quoted(names[stepwise.bit_length() - 1])} only in "
                "steps that no noise from `key` smooths, so it has no useful derivative. Compare "
                "its values over a grid, or draw the noise from `key`."
            )
    return [
        [output for output, sources in outputs.items() if sources.in_random_jumps >> place & 1]
        for place in range(len(names))
    ]


def _joined(sources: Sequence[_Sources]) -> _Sources:
    return _Sources(*(functools.reduce(operator.or_, bits) for bits in zip(*sources, strict=True)))


def _follow(program: Any, inputs: Sequence[_Sources]) -> list[_Sources]:
    """The sources of a jaxpr's outputs."""
    jaxpr = getattr(program, "jaxpr", program)
    known = dict(zip(jaxpr.invars, inputs, strict=True))

    def read(variable: Any) -> _Sources:
        sources = _Sources() if isinstance(variable, Literal) else known.get(variable, _Sources())
        is_key = jax.dtypes.issubdtype(variable.aval.dtype, jax.dtypes.prng_key)
        return sources._replace(noise=1) if is_key else sources

    for equation in jaxpr.eqns:
        found = _through(equation, list(map(read, equation.invars)))
        known.update(zip(equation.outvars, found, strict=True))
    return list(map(read, jaxpr.outvars))


def _through(equation: Any, inputs: list[_Sources]) -> list[_Sources]:
    name, params = equation.primitive.name, equation.params
    if name == "cond":
        branches = [_follow(branch, inputs[1:]) for branch in params["branches"]]
        return [_joined([inputs[0], *column]) for column in zip(*branches, strict=True)]
    if name in ("scan", "while"):
        return (_scan if name == "scan" else _while)(params, inputs)
    if name in ("jit", "remat2", "closed_call", "custom_vmap_call"):
        return _follow(next(x for x in params.values() if hasattr(x, "eqns")), inputs)

    # Any other operation, and a function with a derivative rule of its own, is continuous.
    sources = _joined(inputs)
    if _tests_for_failure(equation):
        return [sources._replace(smoothly=0)]
    floats = [jnp.issubdtype(variable.aval.dtype, jnp.inexact) for variable in equation.outvars]
    continuous = 0 if name in _ROUNDINGS else params["num_keys"] if name == "sort" else len(floats)
    return [
        sources if is_float and place < continuous else sources.discrete()
        for place, is_float in enumerate(floats)
    ]


def _tests_for_failure(equation: Any) -> bool:
    """Whether this only looks for NaN or infinity."""
    if equation.primitive.name not in ("eq", "ne"):
        return equation.primitive.name == "is_finite"
    left, right = equation.invars
    return left is right or (isinstance(right, Literal) and not np.isfinite(right.val).any())


def _scan(params: dict[str, Any], inputs: list[_Sources]) -> list[_Sources]:
    if "ft_in" in params:  # From JAX 0.11 on.
        constants, carried, _ = map(len, params["ft_in"].unpack())
    else:
        constants, carried = params["num_consts"], params["num_carry"]
    return _repeat(params["jaxpr"], inputs, slice(constants, constants + carried))


def _while(params: dict[str, Any], inputs: list[_Sources]) -> list[_Sources]:
    own, rest = inputs[: params["cond_nconsts"]], inputs[params["cond_nconsts"] :]
    carry = _repeat(params["body_jaxpr"], rest, slice(params["body_nconsts"], len(rest)))
    (goes_on,) = _follow(params["cond_jaxpr"], own + carry)
    return [_joined([goes_on, sources]) for sources in carry]


def _repeat(body: Any, inputs: list[_Sources], carry: slice) -> list[_Sources]:
    """A loop's outputs, once another turn adds no source to what it carries."""
    inputs = list(inputs)
    while True:
        outputs = _follow(body, inputs)
        grown = list(map(_joined, zip(inputs[carry], outputs, strict=False)))
        if grown == inputs[carry]:
            return grown + outputs[len(grown) :]
        inputs[carry] = grown
