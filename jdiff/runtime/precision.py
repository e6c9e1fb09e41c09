"""Float64 inside jdiff's entry points, whatever the caller's setting."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def in_float64(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Run `function` with JAX's float64 switch on. The switch belongs to the calling thread."""

    @functools.wraps(function)
    def scoped(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        with jax.enable_x64(True):
            return function(*args, **kwargs)

    return scoped


def is_traced(tree: Any) -> bool:
    """Whether any leaf is under jit, vmap or grad, so that its value cannot be checked."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def is_staged() -> bool:
    """Whether this code runs under jit, where even constants cannot be brought to the host."""
    return is_traced(jax.lax.stop_gradient(np.float32(0)))
