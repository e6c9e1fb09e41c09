"""Paths from the models, whole or block by block."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jdiff.diffusion.checks import require_positive
from jdiff.diffusion.models import AbstractDiffusion
from jdiff.diffusion.path import Path, State


@jax.jit
def advance(
    model: AbstractDiffusion,
    start: State,
    steps: Float[Array, " n"],
    noise: Float[Array, " n"],
    *,
    sigma: ArrayLike,
    theta: ArrayLike = 0.0,
) -> Path:
    """The block that follows `start`, from standard normal `noise`. Go on from its `end`.

    It is exact for the three named models, and differentiable in everything at fixed noise.
    """
    return model.drive(start, steps, noise * sigma, theta)


def simulate(
    model: AbstractDiffusion,
    times: Any,
    *,
    key: PRNGKeyArray,
    sigma: ArrayLike,
    theta: ArrayLike = 0.0,
    x0: ArrayLike = 0.0,
) -> Path:
    """One path at `times`, which starts at `x0` at the first of them."""
    require_positive("sigma", sigma)
    steps = Path(times, np.zeros(np.shape(times), int)).steps
    noise = jax.random.normal(key, steps.shape, steps.dtype)
    start = State.initial(jnp.asarray(x0), steps.dtype)
    return advance(model, start, steps, noise, sigma=sigma, theta=theta)
