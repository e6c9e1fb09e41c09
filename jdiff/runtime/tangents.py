"""For derivative rules that do work only for the inputs that move."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
from jax.custom_derivatives import SymbolicZero


def what_moves(tangents: Any) -> Any:
    """True for each leaf of a rule's `tangents` that is not known to be 0."""
    return jax.tree.map(lambda tangent: not isinstance(tangent, SymbolicZero), tangents)


def jvp_in_what_moves(function: Callable, primals: tuple, tangents: tuple) -> Any:
    """`jax.jvp`, with the inputs that do not move left as constants."""
    moves = what_moves(tangents)
    moving, fixed = eqx.partition(primals, moves)
    changes = eqx.filter(tangents, moves)
    return jax.jvp(lambda x: function(*eqx.combine(x, fixed)), (moving,), (changes,))
