"""Any heavy-tailed link at nearly the cost of the logit.

The link's log odds L(x) = log(F(x) / F(-x)) is odd, and log(L(x) / x) is a slowly varying function
of w = log|x| however the tails fall. It is stored as polynomials on pieces of w that widen away
from the centre. Their coefficients are worked out once a process on a grid of nu, and interpolated.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, ArrayLike, Float

from jdiff.binary.links.base import AbstractSymmetricLink, as_float, compiled, magnitude
from jdiff.binary.links.logit import Logit
from jdiff.runtime.elementary import horner, log_of_positive, stage
from jdiff.runtime.precision import in_float64

# (nu, points in (0, 1), points from 1 up) -> the log odds at both sets of points, joined.
ExactLogOdds = Callable[[Array, Array, Array], Array]

SMALLEST_NU, LARGEST_NU = 0.01, 1e10

# Piece j starts at w = centre + spread * j / (per_side - |j|). They cover |x| from 1e-9 to 1e282.
_CENTRE, _SPREAD, _PER_SIDE, _FIRST_PIECE, _DEGREE = 1.0, 4.0, 32, -27, 7
_PIECES = np.arange(_FIRST_PIECE, _PER_SIDE)
_EDGES = np.append(_CENTRE + _SPREAD * _PIECES / (_PER_SIDE - np.abs(_PIECES)), 650.0)
# Below this the log odds are linear in x.
_SMALLEST_SIZE = math.exp(_EDGES[0])

# Rows are evenly spaced in asinh((log nu - 1) / 2), and each nu uses the nearest `_STENCIL`.
_ROW_STEP, _STENCIL = 0.03, 8
_ROWS = np.arange(-63, 109)
_OFFSETS = np.arange(_STENCIL) - (_STENCIL // 2 - 1)
_LAGRANGE = np.linalg.inv(np.vander(_OFFSETS))


class TabulatedLink(AbstractSymmetricLink):
    """What `prepared()` returns for a heavy-tailed link: its table for one nu.

    `rates` holds the coefficients' derivatives in nu. Gradients reach nu through it directly,
    which is far cheaper than gathering one for every coefficient.
    """

    nu: Float[Array, ""]
    coefficients: Float[Array, "power piece"]
    rates: Float[Array, "power piece"]

    def log_tails(self, size: Float[Array, "..."]) -> tuple[Array, Array]:
        return Logit().log_tails(_log_odds(self, size))

    @compiled
    def log_odds(self, eta: ArrayLike) -> Float[Array, "..."]:
        """log(F(eta) / F(-eta))."""
        eta = as_float(eta)
        log_odds = _log_odds(self, magnitude(eta))
        return jnp.where(eta < 0, -log_odds, log_odds)

    def log_cdf(self, x: ArrayLike) -> Float[Array, "..."]:
        return self.log_probabilities(x)[0]

    def cdf(self, x: ArrayLike) -> Float[Array, "..."]:
        return Logit().cdf(self.log_odds(x))

    @compiled
    def log_pdf(self, x: ArrayLike) -> Float[Array, "..."]:
        x = as_float(x)
        log_odds, slope = jax.jvp(self.log_odds, (x,), (jnp.ones_like(x),))
        return Logit().log_pdf(log_odds) + jnp.log(slope)

    def from_log_odds(self, log_odds: ArrayLike) -> Float[Array, "..."]:
        """The quantile function: the x whose log odds are given."""
        return _invert(self.coefficients, as_float(log_odds))


def tabulate(log_odds: ExactLogOdds, nu: Float[Array, ""]) -> TabulatedLink:
    """The table at `nu` of the family of links that has these exact log odds."""
    return TabulatedLink(nu, *_interpolate(log_odds, nu))


@functools.partial(jax.jit, static_argnums=0)
def _interpolate(log_odds: ExactLogOdds, nu: Array) -> tuple[Array, Array]:
    """The coefficients at nu, and their derivatives in it."""
    (first, weights), (_, weight_rates) = jax.jvp(_stencil, (nu,), (jnp.ones_like(nu),))
    table = jnp.asarray(_fit_rows(log_odds), nu.dtype)
    rows = lax.dynamic_slice_in_dim(table, first, _STENCIL)
    blend = functools.partial(jnp.tensordot, b=rows, axes=1, precision="highest")
    return stage(blend(weights)), stage(blend(weight_rates))


def _stencil(nu: Array) -> tuple[Array, Array]:
    """The first of the rows around nu, and the weights that interpolate between them."""
    position = jnp.arcsinh((jnp.log(_clamp(nu, SMALLEST_NU, LARGEST_NU)) - 1) / 2) / _ROW_STEP
    below = jnp.floor(position)
    first = below.astype(jnp.int32) + int(_OFFSETS[0] - _ROWS[0])
    return first, horner(_LAGRANGE.astype(nu.dtype), position - below)


@functools.cache
@in_float64
def _fit_rows(log_odds: ExactLogOdds) -> Float[np.ndarray, "row power piece"]:
    # Chebyshev's extreme points include both ends, so that neighbouring pieces meet.
    nodes = (1 - np.cos(np.pi * np.arange(_DEGREE + 1) / _DEGREE)) / 2
    widths = np.diff(_EDGES)
    x = np.exp(_EDGES[:-1, None] + widths[:, None] * nodes)
    points = x[x < 1], x[x >= 1]
    nus = np.exp(1 + 2 * np.sinh(_ROW_STEP * _ROWS))
    # Compiled ahead of time, so that it runs now even if the caller is being traced.
    evaluate = jax.jit(log_odds).lower(nus[0], *points).compile()
    exact = np.stack([evaluate(nu, *points) for nu in nus]).reshape(-1, *x.shape)
    values = np.log(exact / x).swapaxes(1, 2)
    coefficients = np.linalg.solve(np.vander(nodes), values - values[:, :1])
    coefficients[:, -1] = values[:, 0]
    return coefficients / widths ** np.arange(_DEGREE, -1, -1)[:, None]


def _clamp(x: Array, lowest: float, highest: float) -> Array:
    """Like `jnp.clip`, but with the full derivative at the bounds."""
    return jnp.where(x < lowest, lowest, jnp.where(x > highest, highest, x))


def _take(table: ArrayLike, index: Array) -> Array:
    return jnp.asarray(table).at[index].get(mode="clip", wrap_negative_indices=False)


def _locate(size: Array) -> tuple[Array, Array]:
    """The piece that holds w = log(size), and how far w lies into it."""
    largest = min(math.exp(_EDGES[-1]), float(jnp.finfo(size.dtype).max))
    w = log_of_positive(_clamp(size, _SMALLEST_SIZE, largest))
    centred = lax.stop_gradient(w) - _CENTRE
    piece = (_PER_SIDE * centred / (_SPREAD + jnp.abs(centred)) - _FIRST_PIECE).astype(jnp.int32)
    piece = stage(piece)
    return piece, w - _take(_EDGES[:-1].astype(size.dtype), piece)


def _evaluate(coefficients: Float[Array, "power piece"], piece: Array, offset: Array) -> Array:
    return horner([_take(row, piece) for row in coefficients.astype(offset.dtype)], offset)


def _derivative(coefficients: Float[Array, "power piece"]) -> Array:
    return coefficients[:-1] * np.arange(_DEGREE, 0, -1, dtype=coefficients.dtype)[:, None]


@jax.custom_jvp
def _log_odds(link: TabulatedLink, size: Array) -> Array:
    return size * jnp.exp(stage(_evaluate(link.coefficients, *_locate(size))))


def _log_odds_jvp(
    primals: tuple[TabulatedLink, Array], tangents: tuple[Any, Any]
) -> tuple[Array, Array]:
    # L = size exp(P(w)), so dL = exp(P) (1 + P'(w)) d size + L dP. Looking P' up in a table of its
    # own is faster than keeping P's coefficients for every element.
    (link, size), (link_tangent, size_tangent) = primals, tangents
    place = _locate(size)
    ratio = jnp.exp(stage(_evaluate(link.coefficients, *place)))
    change = jnp.zeros_like(size)
    if not isinstance(size_tangent, SymbolicZero):
        bend = _evaluate(_derivative(link.coefficients), *place)
        change += ratio * (1 + jnp.where(size < _SMALLEST_SIZE, 0, bend)) * size_tangent
    if not isinstance(link_tangent.nu, SymbolicZero):
        change += size * ratio * _evaluate(link.rates, *place) * link_tangent.nu.astype(size.dtype)
    return size * ratio, change


_log_odds.defjvp(_log_odds_jvp, symbolic_zeros=True)


@jax.jit
def _invert(coefficients: Float[Array, "power piece"], log_odds: Array) -> Array:
    """Solve w + polynomial(w) = log|log_odds|: bisection for the piece, then Newton's method."""
    edges = _EDGES.astype(log_odds.dtype)
    coefficients = coefficients.astype(log_odds.dtype).at[-1].add(edges[:-1]).at[-2].add(1)
    target = stage(jnp.log(jnp.abs(log_odds)))
    piece = stage(jnp.searchsorted(coefficients[-1, 1:], target, method="scan_unrolled"))
    terms = [_take(row, piece) for row in coefficients]
    slopes = [_take(row, piece) for row in _derivative(coefficients)]
    width = _take(np.diff(edges), piece)
    # Below the first edge this tangent is the answer: the CDF is a power of x there.
    tangent = (target - terms[-1]) / terms[-2]
    offset = jnp.clip(tangent, 0, width)
    for _ in range(4):
        step = (horner(terms, offset) - target) / horner(slopes, offset)
        offset = stage(jnp.clip(offset - step, 0, width))
    w = _take(edges[:-1], piece) + jnp.where(tangent < 0, tangent, offset)
    return jnp.sign(log_odds) * jnp.minimum(jnp.exp(w), jnp.finfo(w.dtype).max)
