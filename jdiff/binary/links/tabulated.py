"""Any heavy-tailed link at nearly the cost of the logit.

The link's log odds L(x) = log(F(x) / F(-x)) is odd, and log(L(x) / x) is a slowly varying function
of w = log|x| however the tails fall. It is stored as polynomials on pieces of w that widen away
from the centre. Their coefficients are worked out once a process on a grid of nu, and interpolated.
"""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from jdiff.binary.links.base import AbstractLink, as_float, magnitude
from jdiff.binary.links.logit import Logit
from jdiff.binary.links.special import horner
from jdiff.precision import in_float64

SMALLEST_NU, LARGEST_NU = 0.01, 1e10

# Piece j starts at w = centre + spread * j / (per_side - |j|). They cover |x| from 1e-9 to 1e282.
_CENTRE, _SPREAD, _PER_SIDE, _FIRST_PIECE, _DEGREE = 1.0, 4.0, 32, -27, 7
_PIECES = np.arange(_FIRST_PIECE, _PER_SIDE)
_EDGES = np.append(_CENTRE + _SPREAD * _PIECES / (_PER_SIDE - np.abs(_PIECES)), 650.0)

# Rows are evenly spaced in asinh((log nu - 1) / 2), and each nu uses the nearest `_STENCIL`.
_ROW_STEP, _STENCIL = 0.03, 8
_ROWS = np.arange(-63, 109)
_OFFSETS = np.arange(_STENCIL) - (_STENCIL // 2 - 1)
_LAGRANGE = np.linalg.inv(np.vander(_OFFSETS))


class TabulatedLink(AbstractLink):
    """What `prepared()` returns for a heavy-tailed link: its table for one nu."""

    coefficients: Float[Array, "power piece"]

    def log_probabilities(self, eta: ArrayLike) -> tuple[Float[Array, "..."], Float[Array, "..."]]:
        return Logit().log_probabilities(_log_odds(self.coefficients, as_float(eta)))

    def log_cdf(self, x: ArrayLike) -> Float[Array, "..."]:
        return self.log_probabilities(x)[0]

    def log_pdf(self, x: ArrayLike) -> Float[Array, "..."]:
        x = as_float(x)
        log_odds, slope = jax.jvp(
            functools.partial(_log_odds, self.coefficients), (x,), (jnp.ones_like(x),)
        )
        return Logit().log_pdf(log_odds) + jnp.log(slope)

    def from_log_odds(self, log_odds: ArrayLike) -> Float[Array, "..."]:
        """The quantile function: the x whose log odds are given."""
        return _invert(self.coefficients, as_float(log_odds))


def tabulate(log_odds: Callable[[Array, Array], Array], nu: Float[Array, ""]) -> TabulatedLink:
    """The table at `nu` of a family's `log_odds(nu, x)`, which is asked only about x > 0."""
    return TabulatedLink(_interpolate(log_odds, nu))


@functools.partial(jax.jit, static_argnums=0)
def _interpolate(log_odds: Callable[[Array, Array], Array], nu: Array) -> Array:
    rows = jnp.asarray(_fit_rows(log_odds), nu.dtype)
    nu = _clamp(nu, SMALLEST_NU, LARGEST_NU)
    position = jnp.arcsinh((jnp.log(nu) - 1) / 2) / _ROW_STEP
    below = jnp.floor(position)
    weights = horner(_LAGRANGE.astype(nu.dtype), position - below)
    first = below.astype(jnp.int32) + int(_OFFSETS[0] - _ROWS[0])
    return jnp.asarray(sum(weights[i] * _take(rows, first + i) for i in range(_STENCIL)))


@functools.cache
@in_float64
def _fit_rows(log_odds: Callable[[Array, Array], Array]) -> Float[np.ndarray, "row power piece"]:
    # Chebyshev's extreme points include both ends, so that neighbouring pieces meet.
    nodes = (1 - np.cos(np.pi * np.arange(_DEGREE + 1) / _DEGREE)) / 2
    widths = np.diff(_EDGES)
    x = np.exp(_EDGES[:-1] + nodes[:, None] * widths)
    nus = np.exp(1 + 2 * np.sinh(_ROW_STEP * _ROWS))
    # Compiled ahead of time, so that it runs now even if the caller is being traced.
    evaluate = jax.jit(log_odds).lower(nus[0], x).compile()
    values = np.log(np.stack([evaluate(nu, x) for nu in nus]) / x)
    coefficients = np.linalg.solve(np.vander(nodes), values - values[:, :1])
    coefficients[:, -1] = values[:, 0]
    return coefficients / widths ** np.arange(_DEGREE, -1, -1)[:, None]


def _clamp(x: Array, lowest: float, highest: float) -> Array:
    """Like `jnp.clip`, but with the full derivative at the bounds."""
    return jnp.where(x < lowest, lowest, jnp.where(x > highest, highest, x))


def _take(table: ArrayLike, index: Array) -> Array:
    return jnp.asarray(table).at[index].get(mode="clip", wrap_negative_indices=False)


@jax.jit
def _log_odds(coefficients: Float[Array, "power piece"], x: Array) -> Array:
    # Below the first edge the log odds are linear in x.
    smallest, largest = (
        math.exp(_EDGES[0]),
        min(math.exp(_EDGES[-1]), float(jnp.finfo(x.dtype).max)),
    )
    w = jnp.log(_clamp(magnitude(x), smallest, largest))
    centred = lax.stop_gradient(w) - _CENTRE
    piece = (_PER_SIDE * centred / (_SPREAD + jnp.abs(centred)) - _FIRST_PIECE).astype(jnp.int32)
    offset = w - _take(_EDGES[:-1].astype(x.dtype), piece)
    return x * jnp.exp(horner([_take(row, piece) for row in coefficients.astype(x.dtype)], offset))


@jax.jit
def _invert(coefficients: Float[Array, "power piece"], log_odds: Array) -> Array:
    """Solve w + polynomial(w) = log|log_odds|: bisection for the piece, then Newton's method."""
    edges = _EDGES.astype(log_odds.dtype)
    coefficients = coefficients.astype(log_odds.dtype).at[-1].add(edges[:-1]).at[-2].add(1)
    target = jnp.log(jnp.abs(log_odds))
    piece = jnp.zeros(target.shape, jnp.int32)
    for jump in 2 ** np.arange(len(_PIECES).bit_length(), dtype=np.int32)[::-1]:
        piece = jnp.where(_take(coefficients[-1], piece + jump) <= target, piece + jump, piece)
    terms = [_take(row, piece) for row in coefficients]
    slopes = [term * power for term, power in zip(terms, range(_DEGREE, 0, -1), strict=False)]
    width = _take(np.diff(edges), piece)
    # Below the first edge this tangent is the answer: the CDF is a power of x there.
    tangent = (target - terms[-1]) / terms[-2]
    offset = jnp.clip(tangent, 0, width)
    for _ in range(3):
        offset = jnp.clip(
            offset - (horner(terms, offset) - target) / horner(slopes, offset), 0, width
        )
    w = _take(edges[:-1], piece) + jnp.where(tangent < 0, tangent, offset)
    return jnp.sign(log_odds) * jnp.minimum(jnp.exp(w), jnp.finfo(w.dtype).max)
