"""Algebra on small matrices. A library call in each step of a recursion would cost far more."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

_MOST_UNROLLED, _LONG = 8, 100
# In a loop, JAX 0.12 holds memory for each fused sum of this many products until the program ends.
_LARGE = 4096


def dot(left: Array, right: Array) -> Array:
    """Sum of products over the last axis. Unlike `@`, it fuses into a loop's body."""
    size = np.broadcast_shapes(left.shape, right.shape)[-1]
    if size > _MOST_UNROLLED and left.ndim == 2 and right.ndim == 1 and left.size >= _LARGE:
        return jnp.matmul(left, right, precision="highest")
    if not 0 < size <= _MOST_UNROLLED or max(left.size, right.size) < _LONG:
        return (left * right).sum(-1)
    # The compiler's reduction along a short axis of a long array is ten times slower than this.
    left, right = (jnp.broadcast_to(a, (*a.shape[:-1], size)) for a in (left, right))
    terms = [
        a * b for a, b in zip(jnp.unstack(left, axis=-1), jnp.unstack(right, axis=-1), strict=True)
    ]
    return sum(terms[1:], terms[0])


def matmul(left: Array, right: Array) -> Array:
    """A product of small matrices that fuses into a loop's body."""
    if left.size * right.shape[1] >= _LARGE:
        return jnp.matmul(left, right, precision="highest")
    return (left[:, :, None] * right[None, :, :]).sum(1)


def matrix_root(matrix: Float[ArrayLike, "n n"]) -> Float[Array, "n n"]:
    """The lower Cholesky factor of a positive semi-definite matrix, with a finite gradient.

    A pivot that is zero to rounding gives a column of zeros. A negative one gives NaN.
    """
    matrix = jnp.asarray(matrix, float)
    size = len(matrix)
    if not size:
        return matrix
    rounding, scale = jnp.finfo(matrix.dtype).eps, jnp.abs(jnp.diagonal(matrix))

    def eliminate(rest: Array, index: Array) -> tuple[Array, Array]:
        pivot = rest[index, index]
        # Earlier small pivots magnify rounding, so only a clearly negative one is an error.
        live = (pivot > 1e3 * rounding * scale[index]) | (pivot < -(rounding**0.25) * scale[index])
        column = rest[index] / jnp.sqrt(jnp.where(live, pivot, 1.0))
        column = jnp.where(live & (jnp.arange(size) >= index), column, 0.0)
        return rest - jnp.outer(column, column), column

    return jax.lax.scan(eliminate, matrix, jnp.arange(size), unroll=size <= 2)[1].T


def solve_lower(factor: Float[Array, "n n"], right: Float[Array, "n m"]) -> Float[Array, "n m"]:
    """Forward substitution."""
    if not len(factor):
        return right

    def eliminate(rest: Array, index: Array) -> tuple[Array, Array]:
        row = rest[index] / factor[index, index]
        return rest - jnp.outer(factor[:, index], row), row

    return jax.lax.scan(eliminate, right, jnp.arange(len(factor)), unroll=len(factor) <= 2)[1]
