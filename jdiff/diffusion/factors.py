"""Marginals and the conventional, intrinsic and fractional Bayes factors, with α and σ known.

Everything is a natural log, with the flat prior's constant set to 1.
"""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jdiff.diffusion.checks import require_fraction, require_positive
from jdiff.diffusion.likelihood import Normal, Quadratic, quadratic
from jdiff.diffusion.models import AbstractDiffusion, Brownian, Diffusion, MeanReverting
from jdiff.diffusion.path import Path
from jdiff.diffusion.training import log_cfi
from jdiff.errors import InputError


def log_marginal(
    model: AbstractDiffusion, path: Path, *, sigma: ArrayLike, b: ArrayLike = 1.0
) -> Array:
    """log ∫ L(θ)^b dθ (3.1), with L relative to σB; so it is 0 for `Brownian`.

    A `b` outside (0, 1] is an error, or gives NaN where it is traced.
    """
    require_fraction(b)
    return quadratic(model, path, sigma=sigma).log_marginal(b)


def log_cbf(
    model: AbstractDiffusion, other: AbstractDiffusion, path: Path, *, sigma: ArrayLike, prior: Any
) -> Array:
    """The conventional factor for `model` against `other`, with one `Normal` prior or a pair."""
    priors = (prior, prior) if hasattr(prior, "scale") else prior
    marginals = []
    for each, law in zip((model, other), priors, strict=True):
        require_positive("The prior's scale", law.scale)
        likelihood = quadratic(each, path, sigma=sigma)
        marginals.append(likelihood.log_marginal_under(Normal(law.loc, law.scale)))
    return marginals[0] - marginals[1]


def log_ibf(
    model: AbstractDiffusion,
    other: AbstractDiffusion,
    path: Path,
    *,
    sigma: ArrayLike,
    training: str | None = None,
    summary: str = "mean",
) -> Array:
    """The intrinsic Bayes factor for `model` against `other`.

    By default a pair gets the paper's training samples: differences for M1 and M0 (4.11), W for
    M2 and M0 (4.20), and no correction for M1 and M2 (4.14). These three do not multiply to 1,
    so take model probabilities from `simultaneous_log_ibf` instead.

    Args:
        training: "integral", "raw", "differences" or "w".
        summary: "mean" or "median" of the training samples' factors.
    """
    cancels = not any(isinstance(each, Brownian | Diffusion) for each in (model, other))
    if cancels and training is None and summary == "mean":
        return log_marginal(model, path, sigma=sigma) - log_marginal(other, path, sigma=sigma)
    both = simultaneous_log_ibf(
        (model, other), path, sigma=sigma, training=training, summary=summary
    )
    return both[0] - both[1]


def simultaneous_log_ibf(
    models: Sequence[AbstractDiffusion],
    path: Path,
    *,
    sigma: ArrayLike,
    training: str | None = None,
    summary: str = "mean",
) -> Float[Array, " models"]:
    """Each model's intrinsic factor against M0, all from one set of training samples.

    That set is W, at the α of the first `MeanReverting` model, when there is one and no
    `Diffusion`; otherwise it is the differences. The softmax of the result is coherent.
    """
    reverting = [model for model in models if isinstance(model, MeanReverting)]
    if training is None:
        own = any(isinstance(model, Diffusion) for model in models)
        training = "w" if reverting and not own else "differences"
    factors = []
    for model in models:
        shares_w = training == "w" and reverting and not isinstance(model, Brownian | Diffusion)
        trained = reverting[0] if shares_w else model
        correction = log_cfi(trained, path, sigma=sigma, training=training, summary=summary)
        factors.append(log_marginal(model, path, sigma=sigma) + correction)
    return jnp.stack(factors)


def log_fbf(
    model: AbstractDiffusion,
    other: AbstractDiffusion,
    path: Path,
    *,
    sigma: ArrayLike,
    b: Any = None,
    training_time: ArrayLike | None = None,
) -> Array:
    """The fractional Bayes factor (3.2) for `model` against `other`.

    Args:
        b: one common fraction, or a pair in the order of the models. Left out, each model gets
            its own b = τ/(σ²A), which is stable as the path grows; a `Diffusion` gets 1/n.
        training_time: τ, by default the mean step. The paper's is 1.
    """
    both = simultaneous_log_fbf((model, other), path, sigma=sigma, b=b, training_time=training_time)
    return both[..., 0] - both[..., 1]


def simultaneous_log_fbf(
    models: Sequence[AbstractDiffusion],
    path: Path,
    *,
    sigma: ArrayLike,
    b: Any = None,
    training_time: ArrayLike | None = None,
) -> Float[Array, "... models"]:
    """Each model's fractional factor against M0. A tuple or list `b` has one entry a model."""
    if b is not None and training_time is not None:
        raise InputError("Give either b or training_time, since each determines the other.")
    fractions = b if isinstance(b, tuple | list) else [b] * len(models)
    if len(fractions) != len(models):
        raise InputError(f"b has {len(fractions)} entries for {len(models)} models.")
    factors = []
    for model, fraction in zip(models, fractions, strict=True):
        likelihood = quadratic(model, path, sigma=sigma)
        if fraction is None:
            fraction = _own_fraction(model, likelihood, path, sigma, training_time)
        require_fraction(fraction, " Shorten training_time." if b is None else "")
        factors.append(likelihood.log_fractional_factor(fraction))
    return jnp.stack(jnp.broadcast_arrays(*factors), axis=-1)


def _own_fraction(
    model: AbstractDiffusion,
    likelihood: Quadratic,
    path: Path,
    sigma: ArrayLike,
    training_time: ArrayLike | None,
) -> ArrayLike:
    if training_time is not None:
        return likelihood.fraction(training_time, sigma)
    if isinstance(model, Diffusion):
        return 1 / path.steps.size
    return likelihood.fraction(path.steps.mean(), sigma)
