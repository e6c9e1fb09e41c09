"""Training samples, and the correction factors of the intrinsic Bayes factors.

A training sample s with mean θμ has the marginal 1/|μ| under a flat prior, whatever its variance.
So its Bayes factor for M0 against any model is |μ| times its density under M0.
"""

import functools
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.special import logsumexp
from jaxtyping import Array, ArrayLike, Float

from jdiff.diffusion.checks import require_choice, require_positive
from jdiff.diffusion.likelihood import LOG_2PI
from jdiff.diffusion.models import AbstractDiffusion, Brownian, Diffusion, MeanReverting
from jdiff.diffusion.path import Path
from jdiff.errors import InputError
from jdiff.statespace.decay import mean_decay

TRAINING_SAMPLES = ("integral", "raw", "differences", "w")


class LogMean(eqx.Module):
    """A weighted mean held as a log. Those of successive blocks add up, with `+`."""

    log_total: Any
    weight: Any

    @staticmethod
    def empty(dtype: Any = float) -> "LogMean":
        return LogMean(jnp.full((), -jnp.inf, dtype), jnp.zeros((), dtype))

    @property
    def value(self) -> Array:
        return self.log_total - jnp.log(self.weight)

    def __add__(self, other: "LogMean") -> "LogMean":
        return LogMean(jnp.logaddexp(self.log_total, other.log_total), self.weight + other.weight)


class TrainingFactors(NamedTuple):
    """Each training sample's log Bayes factor for M0, and its weight; 0 leaves it out."""

    log_factors: Float[Array, " samples"]
    weights: Float[Array, " samples"]

    def mean(self) -> LogMean:
        used = self.weights > 0
        terms = self.log_factors + jnp.log(jnp.where(used, self.weights, 1))
        return LogMean(logsumexp(jnp.where(used, terms, -jnp.inf)), self.weights.sum())

    def log_median(self) -> Array:
        """The log of the weighted median; midway between two factors that share the middle."""
        order = jnp.argsort(self.log_factors)
        below = jnp.cumsum(self.weights[order])
        sides = [jnp.searchsorted(below, below[-1] / 2, side=side) for side in ("left", "right")]
        lower, upper = (self.log_factors[order[side]] for side in sides)
        return jnp.where(below[-1] > 0, jnp.logaddexp(lower, upper) - jnp.log(2.0), jnp.nan)


def log_normal_density(x: ArrayLike, variance: ArrayLike) -> Array:
    return -0.5 * (LOG_2PI + jnp.log(variance) + x**2 / variance)


def log_training_factor(
    sample: ArrayLike, slope: ArrayLike, variance: ArrayLike, sigma: ArrayLike
) -> Array:
    """log B0i of one sample, whose mean is θ·`slope` and whose M0 variance is σ²·`variance`."""
    informative = slope != 0
    log_slope = jnp.where(informative, jnp.log(jnp.abs(jnp.where(informative, slope, 1))), -jnp.inf)
    return log_slope + log_normal_density(sample, sigma**2 * variance)


def w_coefficients(alpha: ArrayLike, earlier: ArrayLike, later: ArrayLike) -> tuple[Array, Array]:
    """For two successive steps, the c of U = z − c·z_earlier, and U's mean over θ."""
    rate = jnp.asarray(alpha * earlier)
    rho, first, second = jnp.exp(-rate), mean_decay(rate), mean_decay(alpha * later)
    c = rho * (later * second.kept) / (earlier * first.kept)
    # later − c·earlier, as a sum of two positive terms.
    gap = jnp.where(rate < 1, rate * first.kept - first.lost, first.kept - rho)
    return c, later * (gap + rho * second.lost) / first.kept


def training_factors(
    model: AbstractDiffusion, path: Path, *, sigma: ArrayLike, training: str
) -> TrainingFactors:
    """The factors for M0 against `model` from every training sample that ends in `path`.

    `training` is "integral" (4.7), "raw" (4.8), "differences" (4.10) or "w" (4.17). The last takes
    its α from a `MeanReverting` model, and gives the same factors for M1 as for M2.
    """
    require_choice("training", training, TRAINING_SAMPLES)
    require_positive("sigma", sigma)
    if training == "w" and not isinstance(model, MeanReverting):
        raise InputError('The training sample "w" needs the alpha of a MeanReverting model.')
    if isinstance(model, Diffusion) and training != "differences":
        raise InputError('A Diffusion with its own f and g trains on "differences" only.')
    return _training_factors(model, path, sigma, training)


@functools.partial(jax.jit, static_argnames="training")
def _training_factors(model: Any, path: Path, sigma: ArrayLike, training: str) -> TrainingFactors:
    start, steps, z = path.start, path.steps, path.increments
    if training == "differences":
        slope = model.transitions(path).slope if isinstance(model, Diffusion) else steps
        used = start.count + jnp.arange(z.size) > 0  # the paper drops z_1
        return TrainingFactors(log_training_factor(z, slope, steps, sigma), used.astype(z.dtype))
    if training == "w":
        # W_k ends on increment 2k + 1, counted from 1 at the start of the whole path.
        later = start.count % 2 + 2 * jnp.arange((z.size + 1) // 2)
        used = (later < z.size) & (start.count + later > 0)
        later = jnp.minimum(later, z.size - 1)
        before = jnp.append(start.last_step, steps)[later]
        c, slope = w_coefficients(model.alpha, before, steps[later])
        w = z[later] - c * jnp.append(start.last_increment, z)[later]
        factors = log_training_factor(w, slope, steps[later] + c**2 * before, sigma)
        return TrainingFactors(factors, used.astype(z.dtype))
    times = path.times[1:]
    moved = start.deviation - start.origin + start.trend * start.time + jnp.cumsum(z)
    factors = log_training_factor(moved, times, times, sigma)
    # The integral is a sum over right-hand points, since its integrand is undefined at t = 0.
    return TrainingFactors(factors, steps if training == "integral" else jnp.ones_like(steps))


def log_cfi(
    model: AbstractDiffusion,
    path: Path,
    *,
    sigma: ArrayLike,
    training: str | None = None,
    summary: str = "mean",
) -> Array:
    """log CFI_0i: the mean or median factor for M0 against `model` over the training samples.

    `training` defaults to the paper's choice: "w" for `MeanReverting`, else "differences".
    """
    require_choice("summary", summary, ("mean", "median"))
    if isinstance(model, Brownian):
        return jnp.zeros((), path.steps.dtype)
    training = training or ("w" if isinstance(model, MeanReverting) else "differences")
    factors = training_factors(model, path, sigma=sigma, training=training)
    if path.steps.size < (fewest := {"differences": 2, "w": 3}.get(training, 1)):
        raise InputError(f'The training sample "{training}" needs {fewest + 1} points or more.')
    return _summarise(factors, summary)


@functools.partial(jax.jit, static_argnames="summary")
def _summarise(factors: TrainingFactors, summary: str) -> Array:
    return factors.mean().value if summary == "mean" else factors.log_median()
