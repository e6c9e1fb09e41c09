"""What the draws say about single observations."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jdiff.binary.links import AbstractHeavyTailedLink
from jdiff.binary.observations import Observations
from jdiff.binary.priors import Values
from jdiff.binary.target import Target
from jdiff.runtime.precision import in_float64
from jdiff.runtime.programs import program

OUTLIER_DRAWS = 256
_VALUES_A_CALL = 2**20


def log_likelihood(
    target: Target, data: Observations, values: dict[str, np.ndarray], predictor: np.ndarray
) -> np.ndarray:
    """Each time's log likelihood in each draw, binomial coefficient included."""
    return over_draws(partial(_log_likelihood, target, data), values, predictor)


def outlier_weights(
    target: Target, data: Observations, values: dict[str, np.ndarray], predictor: np.ndarray
) -> np.ndarray:
    """The relative precision of each time's most surprising trial; NaN at a missing time."""
    weights = np.ones(data.steps)
    if isinstance(target.model.link, AbstractHeavyTailedLink):
        some = np.s_[:, :: max(predictor[..., 0].size // OUTLIER_DRAWS, 1)]
        values = {name: draws[some] for name, draws in values.items()}
        logs = over_draws(partial(_log_precisions, target), values, predictor[some]).mean((0, 1))
        seen = np.stack([data.successes, data.failures], 1) > 0
        weights = np.exp(np.where(seen, logs, np.inf).min(1))
    return np.where(data.trials > 0, weights, np.nan)


@in_float64
def over_draws(function: Callable, values: dict[str, np.ndarray], predictor: np.ndarray) -> Any:
    """Apply a function of a batch of draws to all, in batches of one size, so it compiles once."""
    leading, steps = predictor.shape[:2], predictor.shape[2]
    flat = jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:]), (values, predictor))
    count, size = len(flat[1]), int(np.clip(_VALUES_A_CALL // steps, 1, 128))
    batches = (
        np.arange(first, first + size).clip(max=count - 1) for first in range(0, count, size)
    )
    parts = [function(*jax.tree.map(lambda a, rows=rows: a[rows], flat)) for rows in batches]
    whole = np.concatenate(parts)[:count]
    return whole.reshape(*leading, *whole.shape[1:])


@program
def _log_likelihood(target: Target, data: Observations, values: Values, predictor: Array) -> Array:
    def one(values: Values, predictor: Array) -> Array:
        link = target.link(values)
        return link.binomial_log_likelihood(predictor, data.successes, data.failures)

    return jax.vmap(one)(values, predictor) + data.log_binomial_coefficients()


@program
def _log_precisions(target: Target, values: Values, predictor: Array) -> Array:
    def one(values: Values, predictor: Array) -> Array:
        link: Any = target.model.link_given(values)
        margins = jnp.stack([predictor, -predictor], 1).ravel()
        precisions = link.relative_precision(margins, jnp.ones(margins.shape, bool))
        return jnp.log(precisions).reshape(-1, 2)

    return jax.vmap(one)(values, predictor)
