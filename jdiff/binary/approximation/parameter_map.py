"""An invertible map from standard normal coordinates to the parameters' approximate posterior."""

from statistics import NormalDist
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jdiff.statespace.algebra import dot, matrix_root, solve_lower

KNOTS = np.array([-2.0, -1.0, 0.0, 1.0, 2.0])
# Coordinates are stretched by sinh beyond about this many sd, so that a proposal's tails are
# heavier than the posterior's. A log standard deviation has an exponential left tail.
TAIL_START = 3.0


class ParameterMap(NamedTuple):
    """A normal copula with piecewise linear marginals, through `quantiles` at the `KNOTS`."""

    quantiles: Float[Array, "parameter knot"]
    correlation_root: Float[Array, "parameter parameter"]

    @property
    def median(self) -> Float[Array, " parameter"]:
        return self.quantiles[:, len(KNOTS) // 2]

    @property
    def spread(self) -> Float[Array, " parameter"]:
        return (self.quantiles[:, -1] - self.quantiles[:, 0]) / (KNOTS[-1] - KNOTS[0])

    def moved(self, change: Float[Array, " parameter"]) -> "ParameterMap":
        return self._replace(quantiles=self.quantiles + change[:, None])

    def widened(self, factor: Array | float) -> "ParameterMap":
        """The map that is `factor` times as wide, in all the parameters or in each."""
        median = self.median[:, None]
        stretch = jnp.asarray(factor)[..., None]
        return self._replace(quantiles=median + stretch * (self.quantiles - median))

    def forward(self, white: Float[Array, " parameter"]) -> tuple[Array, Array]:
        """The parameters at `white`, and the approximation's log density there."""
        parameters, slopes = self.along_axes(TAIL_START * jnp.sinh(white / TAIL_START))
        stretch = slopes * jnp.diagonal(self.correlation_root) * jnp.cosh(white / TAIL_START)
        return parameters, -jnp.sum(0.5 * white**2 + jnp.log(np.sqrt(2 * np.pi) * stretch))

    def inverse(self, parameters: Float[Array, " parameter"]) -> tuple[Array, Array]:
        """The coordinates of `parameters`, and the approximation's log density there."""
        white = TAIL_START * jnp.arcsinh(self.distances(parameters) / TAIL_START)
        return white, self.forward(white)[1]

    def along_axes(self, distances: Float[Array, " parameter"]) -> tuple[Array, Array]:
        """The parameters at these distances along uncorrelated axes, and the marginals' slopes."""
        return _polyline(dot(self.correlation_root, distances), KNOTS, self.quantiles)

    def distances(self, parameters: Float[Array, " parameter"]) -> Float[Array, " parameter"]:
        """The inverse of `along_axes`."""
        scores, _ = _polyline(parameters, self.quantiles, KNOTS)
        return solve_lower(self.correlation_root, scores[:, None])[:, 0]

    def first(self, count: int) -> "ParameterMap":
        """The map of the first `count` parameters alone."""
        return ParameterMap(self.quantiles[:count], self.correlation_root[:count, :count])

    def halfway_to(self, other: "ParameterMap") -> "ParameterMap":
        return jax.tree.map(lambda own, others: (own + others) / 2, self, other)


def normal_map(draws: Float[Array, "draw parameter"]) -> ParameterMap:
    """Independent normals with the draws' means and standard deviations."""
    quantiles = draws.mean(0)[:, None] + (draws.std(0)[:, None] + 1e-9) * KNOTS
    return ParameterMap(quantiles, jnp.eye(draws.shape[1]))


def fit_parameter_map(
    draws: Float[Array, "draw parameter"],
    weights: Float[Array, " draw"],
    least_ratio: Array | float = 0.5,
) -> ParameterMap:
    """The map that matches the draws' quantiles and rank correlations. The weights sum to 1."""
    levels = np.array([NormalDist().cdf(knot) for knot in KNOTS])

    def column_quantiles(column: Array) -> Array:
        # A draw of no weight must not stretch the piece that it lies in.
        column = jnp.where(weights > 0, column, column[jnp.argmax(weights)])
        column, mass = jax.lax.sort_key_val(column, weights)
        below = jnp.cumsum(mass) - mass / 2
        # `jnp.interp`, without the search that takes it long to compile.
        passed = jnp.clip((levels[:, None] - below[:-1]) / (jnp.diff(below) + 1e-300), 0, 1)
        return column[0] + jnp.sum(passed * jnp.diff(column), 1)

    quantiles = jax.vmap(column_quantiles, 1)(draws)
    # Where one draw carries much of the weight, quantiles coincide and would cut a tail off.
    # So each piece is at least `least_ratio` times as steep as its neighbours.
    floors = least_ratio ** np.abs(np.subtract.outer(KNOTS[1:], KNOTS[1:]))
    rises = ((jnp.diff(quantiles)[:, None] + 1e-9) * floors).max(2)
    rises = jnp.cumsum(jnp.pad(rises, ((0, 0), (1, 0))), 1)
    middle = slice(len(KNOTS) // 2, len(KNOTS) // 2 + 1)
    quantiles = quantiles[:, middle] + rises - rises[:, middle]
    count = draws.shape[1]
    if count < 2:
        return ParameterMap(quantiles, jnp.eye(count))
    scores = jnp.clip(_polyline(draws, quantiles, KNOTS)[0], -4, 4)
    moments = (weights * scores.T) @ scores + 1e-4 * jnp.eye(count)
    scale = jnp.sqrt(jnp.diagonal(moments))
    return ParameterMap(quantiles, matrix_root(moments / jnp.outer(scale, scale)))


def _polyline(x: Array, xs: Array | np.ndarray, ys: Array | np.ndarray) -> tuple[Array, Array]:
    """The line through (xs, ys), continued straight past both ends, and its slope."""
    slopes = (ys[..., 1:] - ys[..., :-1]) / (xs[..., 1:] - xs[..., :-1])
    piece = jnp.sum(x[..., None] > xs[..., 1:-1], -1, keepdims=True) == np.arange(len(KNOTS) - 1)
    lines = ys[..., :-1] + slopes * (x[..., None] - xs[..., :-1])
    return dot(lines, piece), dot(slopes, piece)
