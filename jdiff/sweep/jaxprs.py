"""What a traced program tells without being compiled: who it is, and how large its arrays are."""

import hashlib
import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.extend.core
import numpy as np


def fingerprint(traced: Any) -> str:
    """A hash of a program and of the data that it closes over."""
    digest = hashlib.sha256(traced.lower().as_text().encode())
    # Newer versions of JAX pass large constants as arguments, so the text does not hold them.
    for constant in _constants(traced.jaxpr):
        is_key = isinstance(constant, jax.Array) and jax.dtypes.issubdtype(
            constant.dtype, jax.dtypes.prng_key
        )
        digest.update(np.asarray(jax.random.key_data(constant) if is_key else constant).tobytes())
    return digest.hexdigest()


def largest_array(traced: Any) -> int:
    """The most bytes that one operation gives."""
    equations = (equation for jaxpr in _nested(traced.jaxpr) for equation in jaxpr.eqns)
    return max((size_in_bytes([var.aval for var in e.outvars]) for e in equations), default=0)


def size_in_bytes(arrays: Any) -> int:
    """The size of a pytree of arrays, or of their shapes."""
    shaped = [leaf for leaf in jax.tree.leaves(arrays) if hasattr(leaf, "dtype")]
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in shaped)


def _nested(jaxpr: Any) -> Iterator[Any]:
    """A jaxpr, then those of its loops, branches and calls."""
    yield jaxpr
    for equation in jaxpr.eqns:
        for parameter in equation.params.values():
            for inner in parameter if isinstance(parameter, tuple | list) else [parameter]:
                if hasattr(inner, "eqns"):
                    yield from _nested(inner)


def _constants(program: Any) -> Iterator[Any]:
    for jaxpr in _nested(program):
        yield from getattr(jaxpr, "consts", ())
        used = [var for equation in jaxpr.eqns for var in equation.invars]
        for var in (*used, *getattr(jaxpr, "jaxpr", jaxpr).outvars):
            if isinstance(var, jax.extend.core.Literal):
                yield var.val
