"""Exponential decay over one step, in forms that keep their digits and gradients near α = 0."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jdiff.runtime.elementary import horner

_SERIES_BELOW = 0.1
_SERIES = [(-1) ** k / math.factorial(k + 2) for k in reversed(range(10))]


class MeanDecay(NamedTuple):
    """The mean of exp(−s) over 0 ≤ s ≤ x, and one minus that mean."""

    kept: Float[Array, "..."]
    lost: Float[Array, "..."]


@jax.jit
def mean_decay(x: ArrayLike) -> MeanDecay:
    x = jnp.asarray(x)
    small = x < _SERIES_BELOW
    # Each branch gets an input that is safe for it, or the unused one spoils the gradient.
    near, far = jnp.where(small, x, 0), jnp.where(small, 1, x)
    lost = near * horner(_SERIES, near)
    kept = -jnp.expm1(-far) / far
    return MeanDecay(jnp.where(small, 1 - lost, kept), jnp.where(small, lost, 1 - kept))


class Reversion(NamedTuple):
    """The exact transition of dU = −αU dt + σ dB over one step Δ.

    U moves by −`pull`·U plus noise of variance σ²·`variance`.
    """

    pull: Float[Array, "..."]  # 1 − exp(−αΔ)
    variance: Float[Array, "..."]  # (1 − exp(−2αΔ)) / 2α
    shortfall: Float[Array, "..."]  # 1 − variance / Δ


def reversion(alpha: ArrayLike, steps: ArrayLike) -> Reversion:
    """The transition over each step, at the rate `alpha`, which may be 0."""
    rate = jnp.asarray(alpha * steps)
    kept, lost = mean_decay(rate)
    pull = rate * kept
    return Reversion(pull, steps * kept * (1 - pull / 2), lost + kept * pull / 2)
