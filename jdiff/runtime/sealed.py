"""Float64 inside a caller's `jax.jit` that has it off.

The switch is scoped, but JAX lowers a traced program later, under the caller's setting, and then
fails on its 64-bit parts. So the function is lowered at once, and enters the caller's program as
one sealed call whose inputs and outputs are in the caller's precision.
"""

import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import sequential_vmap
from jax.custom_derivatives import zero_from_primal

from jdiff.runtime.precision import is_staged, is_traced
from jdiff.runtime.tangents import what_moves


def call_in_float64(function: Callable[[Any], tuple[Any, Any]], arguments: Any) -> tuple[Any, Any]:
    """`function(arguments)` in float64, under any of JAX's transformations.

    It returns a pair: a few numbers, which have derivatives of any order, and the rest, which has
    none. Every traced input must be among `arguments`.
    """
    if jax.enable_x64.value or not is_staged():
        with jax.enable_x64(True):
            return function(arguments)
    traced, known = eqx.partition(arguments, is_traced)
    return _differentiable(lambda traced: function(eqx.combine(traced, known)))(traced)


def call_apart(
    function: Callable[[Any], tuple[Any, Any]], arguments: Any, jacobian: Callable = jax.jacrev
) -> tuple[Any, Any]:
    """`call_in_float64`, for a function whose loops last as long as its arguments ask.

    A `vmap` of it takes them in turn, since side by side each would wait for the slowest.
    `jacobian` is `jax.jacfwd` where there are more numbers than moving arguments.
    """
    sealed = is_staged() and not jax.enable_x64.value
    traced, known = eqx.partition(arguments, is_traced)
    with jax.enable_x64(not sealed):
        if not (is_traced(traced) or is_staged()):
            return function(arguments)
        return _differentiable(lambda x: function(eqx.combine(x, known)), jacobian, sealed)(traced)


def _differentiable(
    function: Callable, jacobian: Callable = jax.jacrev, sealed: bool = True
) -> Callable:
    def jvp(primals: tuple, tangents: tuple) -> Any:
        moves = what_moves(tangents[0])

        def with_slopes(arguments: Any) -> Any:
            moving, fixed = eqx.partition(arguments, moves)

            def numbers_and_all(moving: Any) -> Any:
                both = function(eqx.combine(moving, fixed))
                return both[0], both

            slopes, (numbers, rest) = jacobian(numbers_and_all, has_aux=True)(moving)
            return (numbers, slopes), rest

        def change(number: Any, slopes: Any) -> Any:
            # In the tangents' precision, since this is transposed under the caller's setting.
            pairs = map(jax.tree.leaves, (slopes, eqx.filter(tangents[0], moves)))
            terms = (
                jnp.tensordot(s.astype(t.dtype), t, t.ndim) for s, t in zip(*pairs, strict=True)
            )
            return jnp.asarray(sum(terms), number.dtype)

        (numbers, slopes), rest = _differentiable(with_slopes, jacobian, sealed)(*primals)
        changes = jax.tree.map(change, numbers, slopes)
        return (numbers, rest), (changes, zero_from_primal(rest, symbolic_zeros=True))

    call = jax.custom_jvp(
        sequential_vmap(functools.partial(_sealed, function) if sealed else function)
    )
    call.defjvp(jvp, symbolic_zeros=True)
    return call


def _sealed(function: Callable, arguments: Any) -> Any:
    leaves, structure = jax.tree.flatten(arguments)
    narrow, outputs = {"float64": np.float32, "int64": np.int32}, []

    def flat(*leaves: Any) -> list:
        results, shape = jax.tree.flatten(function(jax.tree.unflatten(structure, leaves)))
        outputs.append(shape)
        return [x.astype(narrow.get(x.dtype.name, x.dtype)) for x in map(jnp.asarray, results)]

    with jax.enable_x64(True):
        shapes = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves]
        exported = jax.export.export(jax.jit(flat))(*shapes)
    return jax.tree.unflatten(outputs[0], exported.call(*leaves))
