"""From a blemish's sums to marginal likelihoods, with the level, θ and σ integrated out.

All is in the units of a `Series`. With σ unknown, a factor Γ(degrees/2)/2 is left out: it cancels
between marginals with the same degrees of freedom.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln, logsumexp
from jaxtyping import Array
from numpy.polynomial import legendre

from jdiff.diffusion.comparison.blemishes import Sums
from jdiff.diffusion.likelihood import LOG_2PI, Normal, Quadratic

FAR_WIDTHS = (3.0, 10.0, 30.0, 300.0)  # a far start's sd, in stationary sds; equally likely
# What a detailed table holds. Scales are logs, at σ = 1.
CHANNELS = ("log_marginal", "drift", "drift_scale", "level", "level_scale", "log_squares")


class Known(NamedTuple):
    """The numbers that a marginal needs beside the sums. None marks an unknown."""

    count: Any
    trend: Any
    sigma: Any
    level: Any  # above the first value


class Fit(NamedTuple):
    """The model at σ = 1 with the level integrated out or given, as a function of θ.

    Given θ, g is N(g_mean − (θ − trend)·g_slope, σ²·g_variance).
    """

    likelihood: Quadratic  # minus half the sum of squares
    log_determinant: Any
    determinant: Any  # a further factor, kept apart to save a log
    g_mean: Any = 0.0
    g_slope: Any = 0.0
    g_variance: Any = 0.0

    def squares(self, drifts: bool) -> Array:
        """The sum of squares at the best θ, or at 0. Rounding must not take it to zero."""
        value = self.likelihood.peak if drifts else self.likelihood(0.0)
        return jnp.maximum(-2 * value, -1e-15 * self.likelihood.value + 1e-30)


def walk_fit(sums: Sums, known: Known) -> Fit:
    """At α = 0, where the level plays no part."""
    return Fit(Quadratic(known.trend, -0.5 * sums.yy, sums.yt, sums.tt), sums.log_determinant, 1.0)


def reverting_fit(sums: Sums, alpha: Array, widths: Any, known: Known) -> Fit:
    """With a flat level and a start `widths` times the stationary one, or with a given level."""
    if known.level is None:
        # Seen from the first value, the start's law is a prior for g.
        gain = 1 + alpha * sums.start_d
        g_mean, g_slope = alpha * sums.start_y / gain, alpha * sums.start_t / gain
        spread = alpha * (widths**2 * sums.start_spread / 2 + alpha * sums.start_noise) / gain**2
    else:
        gain, g_mean, g_slope, spread = 1.0, alpha * known.level, 0.0, 0.0 * widths
    yd, td = sums.yd - g_mean * sums.dd, sums.td - g_slope * sums.dd
    growth = 1 + spread * sums.dd
    g_variance = spread / growth
    yy = sums.yy - g_mean * (sums.yd + yd) - g_variance * yd * yd
    yt = sums.yt - g_mean * sums.td - g_slope * yd - g_variance * yd * td
    tt = sums.tt - g_slope * (sums.td + td) - g_variance * td * td
    return Fit(
        Quadratic(known.trend, -0.5 * yy, yt, tt),
        sums.log_determinant,
        growth * gain**2,
        g_mean + g_variance * yd,
        g_slope + g_variance * td,
        g_variance,
    )


def _log_kernel(squares: Array, degrees: Any, sigma: Any) -> Array:
    """(2πσ²)^(−degrees/2)·exp(−squares/2σ²) at a given σ, or integrated over dσ/σ."""
    if sigma is None:
        return -0.5 * degrees * jnp.log(math.pi * squares)
    return -0.5 * (degrees * (LOG_2PI + 2 * jnp.log(sigma)) + squares / sigma**2)


def flat_marginal(fit: Fit, drifts: bool, known: Known) -> tuple[Array, Array]:
    """With a flat θ or with θ = 0, as (e, v) in exp(e)/√v. Mixing several then needs one log."""
    kernel = _log_kernel(fit.squares(drifts), known.count - drifts, known.sigma)
    volume = fit.determinant * (fit.likelihood.information if drifts else 1.0)
    return kernel - 0.5 * fit.log_determinant, volume


def log_fractional_marginal(fit: Fit, drifts: bool, known: Known, b: Any) -> Array:
    """A walk's marginal with a flat θ or with θ = 0, and the density raised to the power `b`."""
    kernel = _log_kernel(b * fit.squares(drifts), b * known.count - drifts, known.sigma)
    volume = jnp.log(b * fit.likelihood.information) if drifts else 0.0
    return kernel - 0.5 * (b * fit.log_determinant + volume)


def log_intrinsic_marginal(fit: Fit, known: Known, training_time: Any) -> Array:
    """A walk's marginal with σ unknown and θ | σ ~ N(0, 2σ²/τ)."""
    information = fit.likelihood.information
    growth = 1 + 2 * information / training_time
    squares = fit.squares(True) + information * fit.likelihood.estimate**2 / growth
    return _log_kernel(squares, known.count, None) - 0.5 * (fit.log_determinant + jnp.log(growth))


def log_conventional_marginal(fit: Fit, known: Known, prior: Normal) -> Array:
    """A walk's marginal under a normal prior for θ that does not scale with σ."""
    information, squares = fit.likelihood.information, fit.squares(True)
    distance = fit.likelihood.estimate - prior.loc

    def given(variance: Array) -> Array:
        centred = Quadratic(distance, 0.0, 0.0, information / variance)
        kernel = _log_kernel(squares, known.count, jnp.sqrt(variance))
        return kernel + centred.log_marginal_under(Normal(0.0, prior.scale))

    if known.sigma is not None:
        return given(known.sigma**2) - 0.5 * fit.log_determinant

    # σ has one mode that trusts the data's drift and one that trusts the prior's. They often
    # coincide. Find each by EM, and integrate log σ² around both without overlap.
    def improve(_: int, variance: Array) -> Array:
        kept = 1 / (1 + information * prior.scale**2 / variance)
        misfit = information * (kept * distance) ** 2 + variance * (1 - kept)
        return (squares + misfit) / known.count

    extremes = jnp.stack([squares, squares + information * distance**2]) / known.count
    modes = jnp.log(jax.lax.fori_loop(0, 100, improve, extremes))
    radius = 8 * jnp.sqrt(2 / known.count) + 30 / known.count
    between = modes.mean(axis=0)
    lows = jnp.stack([modes[0] - radius, jnp.maximum(modes[1] - radius, between)])
    widths = jnp.stack([jnp.minimum(modes[0] + radius, between), modes[1] + radius]) - lows
    points, weights = (x.reshape(-1, *(1,) * modes.ndim) for x in legendre.leggauss(40))
    terms = given(jnp.exp(lows + widths * (1 + points) / 2)) + jnp.log(widths * weights / 2)
    return logsumexp(terms, axis=(0, 1)) - gammaln(known.count / 2) - 0.5 * fit.log_determinant


def describe(fit: Fit, drifts: bool, alpha: Any) -> list[Any]:
    """The channels after the first: the conditional posterior of θ, the level and σ."""
    theta = fit.likelihood.estimate if drifts else 0.0
    theta_variance = 1 / fit.likelihood.information
    g = fit.g_mean - (theta - fit.likelihood.reference) * fit.g_slope
    g_variance = fit.g_variance + drifts * fit.g_slope**2 * theta_variance
    level_scale = 0.5 * jnp.log(g_variance / alpha**2 + 1e-300)
    squares = jnp.log(fit.squares(drifts))
    return [theta, 0.5 * jnp.log(theta_variance), g / alpha, level_scale, squares]
