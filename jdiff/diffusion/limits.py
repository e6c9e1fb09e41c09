"""What the correction factors and fractional marginals tend to as T grows, as natural logs.

`truth` is the model that made the path: `Brownian`, `Drift` or `MeanReverting`. Steps are equal.
"""

import math

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jdiff.diffusion.likelihood import LOG_2PI
from jdiff.diffusion.models import Brownian, Drift, MeanReverting
from jdiff.diffusion.training import log_training_factor, w_coefficients
from jdiff.statespace.decay import mean_decay

Truth = Brownian | Drift | MeanReverting


def continuous_information(*, alpha: ArrayLike, duration: ArrayLike, sigma: ArrayLike) -> ArrayLike:
    """v(T)/σ² of (2.7): M2's information from a path seen throughout. At α = 0 it is M1's."""
    return duration * (1 + alpha * duration + (alpha * duration) ** 2 / 3) / sigma**2


def log_cfi_differences(
    truth: Truth, *, theta: ArrayLike, sigma: ArrayLike, step: ArrayLike
) -> Array:
    """The limit of (4.10) and (4.15). Under M0 and M1 it is the intrinsic prior N(θ; 2σ²/Δ)."""
    variance, _ = _increment_moments(truth, step)
    return log_training_factor(_drift(truth, theta) * step, step, step + variance, sigma)


def log_cfi_w(
    truth: Truth, *, alpha: ArrayLike, theta: ArrayLike, sigma: ArrayLike, step: ArrayLike
) -> Array:
    """The limit of (4.18), with W made at `alpha`, which need not be the true rate."""
    c, slope = w_coefficients(alpha, step, step)
    variance, covariance = _increment_moments(truth, step)
    spread = (step + variance) * (1 + c**2) - 2 * c * covariance
    return log_training_factor(_drift(truth, theta) * slope, slope, spread, sigma)


def log_raw_ibf_floor() -> float:
    """Theorem 4.1: under M0, IBF10 on raw values exceeds a bounded variable with this mean.

    The mean is ∫₀¹ √s E exp(−B_s²/2s) ds = √2/3, so the factor cannot go to 0.
    """
    return math.log(math.sqrt(2) / 3)


def log_m1_common(*, theta: ArrayLike, sigma: ArrayLike) -> Array:
    """The limit of m1 with b = 1/T under any of the models; θ is 0 under M0."""
    return jnp.log(sigma) + 0.5 * (LOG_2PI + (theta / sigma) ** 2)


def log_m2_common(
    *,
    alpha: ArrayLike,
    theta: ArrayLike,
    sigma: ArrayLike,
    duration: ArrayLike,
    step: ArrayLike = 0.0,
) -> Array:
    """The asymptote of m2 with b = 1/T under M2, which falls like 1/T."""
    rate = jnp.asarray(alpha * step)
    coarse = rate > 1e-4
    safe = jnp.where(coarse, rate, 1)
    gain = -0.5 * (jnp.log(mean_decay(2 * safe).kept) + mean_decay(safe).lost) / safe
    gain = jnp.where(coarse, gain, 0.25)
    m1 = log_m1_common(theta=theta, sigma=sigma)
    return m1 + alpha * gain + 0.5 * jnp.log(3 / _efficiency(rate)) - jnp.log(alpha * duration)


def log_m2_specific(*, sigma: ArrayLike, alpha: ArrayLike = 0.0, step: ArrayLike = 0.0) -> Array:
    """The limit of m2 with b = 1/v(T) under any of the models.

    Without `alpha` and `step` it is σ√(2π), which is also the limit with b = 1/(σ²A) at any step.
    """
    return jnp.log(sigma) + 0.5 * (LOG_2PI - jnp.log(_efficiency(alpha * step)))


def _efficiency(rate: ArrayLike) -> Array:
    """The share of v(T) that steps of αΔ = `rate` keep as T grows."""
    return mean_decay(rate).kept ** 2 / mean_decay(2 * rate).kept


def _drift(truth: Truth, theta: ArrayLike) -> ArrayLike:
    return 0 * theta if isinstance(truth, Brownian) else theta


def _increment_moments(truth: Truth, step: ArrayLike) -> tuple[Array, Array]:
    """The stationary variance and lag-one covariance of the increments, over σ²."""
    rate = (truth.alpha if isinstance(truth, MeanReverting) else 0.0) * step
    kept = mean_decay(rate).kept
    return step * kept, -0.5 * step * rate * kept**2
