"""A comparison in the series' own units, and its log integrands as `quadrature` takes them."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jdiff.diffusion.comparison import blemishes, marginals
from jdiff.diffusion.comparison.assumptions import (
    Assumptions,
)
from jdiff.diffusion.comparison.marginals import FAR_WIDTHS, Known
from jdiff.diffusion.comparison.series import Observations, Series
from jdiff.diffusion.likelihood import Normal


class Problem(NamedTuple):
    """A series and the assumptions, in the series' units."""

    series: Series
    products: Any
    known: Known
    log_half_lives: Array
    training: Any  # τ, b or the prior, as the method needs
    blemish: Any = None


def pose(data: Observations, assumptions: Assumptions, by_observation: Any) -> Problem:
    series = Series.of(data, by_observation)
    scale, step, given = series.scale, series.step, assumptions
    sigma = None if given.sigma is None else given.sigma * jnp.sqrt(step) / scale
    level = None if given.level is None else (given.level - data.values[0]) / scale
    ends = given.shortest_half_life, given.longest_half_life
    if given.alpha is not None:
        ends = (math.log(2) / given.alpha,) * 2
    half_lives = jnp.array([jnp.nan if end is None else end for end in ends], float)
    usual = jnp.stack([jnp.where(by_observation, step, data.median_step) / 4, data.duration])
    half_lives = jnp.where(jnp.isnan(half_lives), usual, half_lives)

    training = 1.0 if given.training_time is None else given.training_time / step
    if given.prior is not None:
        training = Normal(given.prior.loc * step / scale, given.prior.scale * step / scale)
    elif given.method == "fractional":
        unknowns = 2 if sigma is None else 1
        training = unknowns * training / series.count if given.b is None else given.b
    products = blemishes.clean_products(series, jnp.ones(1)) if series.times is None else None
    known = Known(series.count, series.trend, sigma, level)
    return Problem(series, products, known, jnp.log(half_lives / step), training)


def _sums(problem: Problem, alpha: Array, positions: Array) -> blemishes.Sums:
    return blemishes.blemished_sums(
        problem.blemish, problem.series, alpha, positions[:, None], problem.products
    )


def _stack(channels: list[Any]) -> Array:
    return jnp.stack(jnp.broadcast_arrays(*channels), axis=-3)


def walk_table(method: str, detailed: bool, problem: Problem, positions: Array, _: Array) -> Array:
    """Groups: no drift, a flat drift, then the marginals that the method's correction needs."""
    known, training = problem.known, problem.training
    fit = marginals.walk_fit(_sums(problem, jnp.zeros(1), positions), known)
    logs = [marginals.log_fractional_marginal(fit, drifts, known, 1.0) for drifts in (False, True)]
    if method == "fractional":
        logs += [marginals.log_fractional_marginal(fit, d, known, training) for d in (False, True)]
    elif method == "conventional":
        logs.append(marginals.log_conventional_marginal(fit, known, training))
    elif known.sigma is None:
        logs.append(marginals.log_intrinsic_marginal(fit, known, training))
    rest = [marginals.describe(fit, drifts, 1.0) if detailed else [] for drifts in (False, True)]
    return jnp.stack([_stack([log, *rest[min(i, 1)]]) for i, log in enumerate(logs)])[:, None]


def reverting_table(
    far_start: bool, detailed: bool, problem: Problem, positions: Array, places: Array
) -> Array:
    """Groups: no drift, a flat drift. Parts: the stationary start, and a far one."""
    shortest, longest = problem.log_half_lives
    alpha = math.log(2) * jnp.exp(-shortest - places * (longest - shortest))
    widths = np.array([1.0, *(FAR_WIDTHS if far_start else ())])[:, None, None]
    fit = marginals.reverting_fit(_sums(problem, alpha, positions), alpha, widths, problem.known)
    groups = []
    for drifts in (False, True):
        exponent, volume = marginals.flat_marginal(fit, drifts, problem.known)
        others = marginals.describe(fit, drifts, alpha) if detailed else []
        others = [jnp.broadcast_to(x, exponent.shape) for x in others]
        starts = [[exponent[0] - 0.5 * jnp.log(volume[0]), *(x[0] for x in others)]]
        if far_start:
            highest = jax.lax.stop_gradient(functools.reduce(jnp.maximum, exponent[1:]))
            terms = jnp.exp(exponent[1:] - highest) / jnp.sqrt(volume[1:])
            total = sum(terms)
            averages = (sum(terms * x[1:]) / total for x in others)
            starts.append([highest + jnp.log(total / len(FAR_WIDTHS)), *averages])
        table = jnp.stack([_stack(channels) for channels in starts])
        groups.append(table)
    return jnp.stack(groups)
