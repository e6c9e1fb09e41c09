"""Polynomials and logarithms for inner loops.

XLA's own float64 logarithm is not vectorised on CPUs in JAX 0.10. These are, and they are no
slower on later versions.
"""

import functools
import math
from collections.abc import Iterable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike

Tree = TypeVar("Tree")

_BITS_OF_SQRT_HALF = 0x3FE6A09E667F3BCD
# 2 atanh(s) / s in powers of s², highest first, for |s| <= 1/3.
_ATANH = (
    np.polynomial.Chebyshev.interpolate(lambda z: 2 * np.arctanh(z**0.5) / z**0.5, 8, (0, 1 / 9))
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .tolist()
)


def horner(coefficients: Iterable[ArrayLike], x: Array) -> Array:
    """The polynomial with these coefficients, highest power first."""
    return jnp.asarray(functools.reduce(lambda total, term: total * x + term, coefficients))


def log1p_of_fraction(x: Array) -> Array:
    """log(1 + x) for -1/2 <= x <= 1."""
    s = x / (2 + x)
    return s * horner(_ATANH, s * s)


@jax.custom_jvp
def log_of_positive(x: Array) -> Array:
    """log(x) for a finite x > 0."""
    if x.dtype != jnp.float64:
        return jnp.log(x)
    bits = lax.bitcast_convert_type(x, jnp.int64)
    exponent = (bits - _BITS_OF_SQRT_HALF) >> 52
    mantissa = lax.bitcast_convert_type(bits - (exponent << 52), jnp.float64)
    return exponent.astype(x.dtype) * math.log(2) + log1p_of_fraction(mantissa - 1)


log_of_positive.defjvps(lambda tangent, _, x: tangent / x)


def stage(x: Tree) -> Tree:
    """`x`, stored before it is used.

    Left alone, the compiler joins a long formula into one loop, where each operation waits for the
    one before. Several short loops keep the processor busy.
    """
    return lax.optimization_barrier(x)


def stored(x: Tree, always: Array) -> Tree:
    """Like `stage`, which JAX 0.10 ignores, but at the cost of a branch on a traced truth."""
    return lax.cond(always, lambda: x, lambda: jax.tree.map(jnp.zeros_like, x))
