"""From whitened sums to marginal likelihoods, with the coefficients and σ integrated out.

All is in the units of a `Standardised` series. With σ unknown, a factor Γ(degrees/2)/2 is left out:
it cancels between marginals with the same degrees of freedom.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln, logsumexp
from jaxtyping import Array
from numpy.polynomial import legendre

from jdiff.diffusion.comparison.whitening import Sums
from jdiff.diffusion.likelihood import LOG_2PI, Normal, Quadratic
from jdiff.runtime.elementary import log_of_positive, stage


class Known(NamedTuple):
    """The numbers that a marginal needs beside the sums. None marks an unknown."""

    degrees: Any  # the increments, less the columns of seasons and covariates
    trend: Any
    sigma: Any = None
    level: Any = None  # above the first value


class DriftLikelihood(NamedTuple):
    """The model at σ = 1 as a function of θ, with every other coefficient integrated out."""

    likelihood: Quadratic  # minus half the sum of squares
    log_determinant: Any
    determinant: Any = 1.0  # a further factor, kept apart to save a log

    def squares(self, drifts: Any) -> Array:
        """The sum of squares at the best θ, or at 0. Rounding must not take it to zero."""
        value = jnp.where(drifts, self.likelihood.peak, self.likelihood(0.0))
        return jnp.maximum(-2 * value, -1e-15 * self.likelihood.value + 1e-30)


class Marginal(NamedTuple):
    """exp(exponent)/√volume. In this form a mixture of several needs one log."""

    exponent: Any
    volume: Any

    def log_mean(self) -> Array:
        """Over the first axis, which is short. Written out, it compiles to vector code."""
        exponent, volume = jnp.broadcast_arrays(*self)
        if len(exponent) == 1:
            return exponent[0] - 0.5 * log_of_positive(volume[0])
        exponent = stage(exponent)
        highest = jax.lax.stop_gradient(functools.reduce(jnp.maximum, jnp.unstack(exponent)))
        terms = jnp.unstack(stage(jnp.exp(exponent - highest) / jnp.sqrt(volume)))
        return highest + log_of_positive(stage(functools.reduce(jnp.add, terms) / len(terms)))


def without_level(sums: Sums, known: Known) -> Sums:
    """With flat priors on the covariates and on a level that is not given: only y and t stay."""
    products, squares, log_determinant = sums
    shared = len(products)
    for column in reversed(range(2, shared)):
        row = products[column]
        if column == 2 and known.level is not None:
            products = products.at[0].add(-known.level * row)
            products = products.at[:, 0].add(-known.level * products[:, 2])
        else:
            products = products[:column] - (row[:column] / row[column])[:, None] * row
            squares -= row[shared:] ** 2 / row[column]
            log_determinant += log_of_positive(row[column])
    kept = jnp.concatenate([products[:2, :2], products[:2, shared:]], axis=1)
    return Sums(kept, squares, log_determinant)


def fit(sums: Sums, known: Known, event: Any = None, variance: Any = 0.0) -> DriftLikelihood:
    """From `without_level`. The coefficient of each `event`, by index, is N(0, σ²·variance)."""
    (yy, yt), tt, growth = sums.products[0, :2], sums.products[1, 1], 1.0
    if event is not None:
        ye, te = sums.products[0, 2:][event], sums.products[1, 2:][event]
        growth = 1 + variance * jnp.maximum(sums.event_squares[event], 0)
        left = variance / growth
        yy, yt, tt = yy - left * ye * ye, yt - left * ye * te, tt - left * te * te
    return DriftLikelihood(Quadratic(known.trend, -0.5 * yy, yt, tt), sums.log_determinant, growth)


def _log_kernel(squares: Array, degrees: Any, sigma: Any) -> Array:
    """(2πσ²)^(−degrees/2)·exp(−squares/2σ²) at a given σ, or integrated over dσ/σ."""
    if sigma is None:
        return -0.5 * degrees * log_of_positive(math.pi * squares)
    return -0.5 * (degrees * (LOG_2PI + 2 * jnp.log(sigma)) + squares / sigma**2)


def flat_marginal(fit: DriftLikelihood, drifts: Any, known: Known, b: Any = 1.0) -> Marginal:
    """With a flat θ or with θ = 0, and the density raised to the power `b`."""
    kernel = _log_kernel(b * fit.squares(drifts), b * known.degrees - drifts, known.sigma)
    volume = fit.determinant * jnp.where(drifts, b * fit.likelihood.information, 1.0)
    return Marginal(kernel - 0.5 * b * fit.log_determinant, volume)


def intrinsic_marginal(fit: DriftLikelihood, known: Known, training_time: Any) -> Marginal:
    """With σ unknown and θ | σ ~ N(0, 2σ²/τ)."""
    information = fit.likelihood.information
    growth = 1 + 2 * information / training_time
    squares = fit.squares(True) + information * fit.likelihood.estimate**2 / growth
    kernel = _log_kernel(squares, known.degrees, None)
    return Marginal(kernel - 0.5 * fit.log_determinant, fit.determinant * growth)


def conventional_marginal(fit: DriftLikelihood, known: Known, prior: Normal) -> Marginal:
    """Under a normal prior for θ that does not scale with σ."""
    information, squares = fit.likelihood.information, fit.squares(True)
    distance, count = fit.likelihood.estimate - prior.loc, known.degrees

    def given(variance: Array) -> Array:
        centred = Quadratic(distance, 0.0, 0.0, information / variance)
        kernel = _log_kernel(squares, count, jnp.sqrt(variance)) - 0.5 * fit.log_determinant
        return kernel + centred.log_marginal_under(Normal(0.0, prior.scale))

    if known.sigma is not None:
        return Marginal(given(known.sigma**2), fit.determinant)

    # σ has one mode that trusts the data's drift and one that trusts the prior's. They often
    # coincide. Find each by EM, and integrate log σ² around both without overlap.
    def improve(_: int, variance: Array) -> Array:
        kept = 1 / (1 + information * prior.scale**2 / variance)
        misfit = information * (kept * distance) ** 2 + variance * (1 - kept)
        return (squares + misfit) / count

    extremes = jnp.stack([squares, squares + information * distance**2]) / count
    modes = jnp.log(jax.lax.fori_loop(0, 100, improve, extremes))
    radius = 8 * jnp.sqrt(2 / count) + 30 / count
    between = modes.mean(axis=0)
    lows = jnp.stack([modes[0] - radius, jnp.maximum(modes[1] - radius, between)])
    widths = jnp.stack([jnp.minimum(modes[0] + radius, between), modes[1] + radius]) - lows
    points, weights = (x.reshape(-1, *(1,) * modes.ndim) for x in legendre.leggauss(40))
    terms = given(jnp.exp(lows + widths * (1 + points) / 2)) + jnp.log(widths * weights / 2)
    return Marginal(logsumexp(terms, axis=(0, 1)) - gammaln(count / 2), fit.determinant)


class Coefficients(NamedTuple):
    """The normal law of (θ, level, event) at σ = 1, and the sum of squares that they leave."""

    mean: Any
    variance: Any
    squares: Any


def coefficients(sums: Sums, known: Known, drifts: Any, event: Any, variance: Any) -> Coefficients:
    """For each error model, with its own `event` whose coefficient has that prior `variance`."""
    line = sums.products[:, :3]
    cross, own = jnp.zeros_like(line[0]), jnp.zeros(())
    if len(sums.event_squares):
        cross = jnp.take_along_axis(sums.products[:, 3:], event[None, None], axis=1)[:, 0]
        own = jnp.take_along_axis(sums.event_squares, event[None], axis=0)[0]
    # The event's column is scaled by its prior sd, which may be 0.
    sd = jnp.sqrt(variance) + 0 * cross[0]
    last = jnp.concatenate([sd * cross, (1 + sd**2 * own)[None]])
    matrix = jnp.concatenate([jnp.concatenate([line, last[:3, None]], axis=1), last[None]])
    free = [drifts, known.level is None, True]
    given = [-known.trend, 0.0 if known.level is None else known.level, 0.0]
    for k in (2, 3, 1):
        row, here = matrix[k], (np.arange(4) == k)[:, None]
        edge = here | here[:, None]
        # The sweep operator leaves the estimates in row 0, and minus their variances.
        pivot = jnp.where(free[k - 1], row[k], 1)
        border = jnp.where(here, -1, row)
        swept = jnp.where(edge, 0, matrix) - border[:, None] * border / pivot
        fixed = matrix.at[0].add(-given[k - 1] * row)
        fixed = jnp.where(edge, 0, fixed.at[:, 0].add(-given[k - 1] * fixed[:, k]))
        matrix = jnp.where(free[k - 1], swept, fixed.at[0, k].set(given[k - 1]))
    scale = jnp.stack([1 + 0 * sd, 1 + 0 * sd, sd])
    mean = (matrix[0, 1:] * scale).at[0].add(known.trend)
    variances = -jnp.stack([matrix[k, k] for k in (1, 2, 3)]) * scale**2
    return Coefficients(mean, variances, jnp.maximum(matrix[0, 0], 1e-15 * line[0, 0] + 1e-30))
