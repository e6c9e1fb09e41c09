"""What one set of posterior draws says about other priors, with no refit.

If the log of the posterior's density changes by `score` for a unit change of some number, the
posterior mean of f changes by the covariance of f and the score.
"""

from typing import NamedTuple

import numpy as np

from jdiff.errors import InputError

BATCHES = 32
POWER_STEP, SENSITIVE = 1.01, 0.05


class Estimated(NamedTuple):
    """Numbers with their Monte Carlo errors."""

    value: np.ndarray
    error: np.ndarray


def batched(draws: np.ndarray) -> np.ndarray:
    """(chain, draw, n) as (batch, draw, n). Batches are long enough to be nearly independent."""
    chains, count, size = draws.shape
    if chains * count < 4:
        raise InputError("A Monte Carlo error needs at least 4 draws.")
    each = min(-(-BATCHES // chains), count)
    return draws[:, count % each :].reshape(chains * each, count // each, size)


def over_batches(means: np.ndarray) -> Estimated:
    """The mean of each batch's estimate, and its error."""
    return Estimated(means.mean(0), means.std(0, ddof=1) / np.sqrt(len(means)))


def covariance(
    draws: np.ndarray, scores: np.ndarray, direct: np.ndarray | None = None
) -> Estimated:
    """The derivative of each quantity's posterior mean in each number: (quantity, number).

    Args:
        draws: The quantities, as (chain, draw, quantity).
        scores: The derivatives of the log joint density, as (chain, draw, number).
        direct: If the quantities depend on the numbers themselves, those derivatives' means over
            each of `batched(draws)`, as (batch, quantity, number).
    """
    draws, scores = batched(np.asarray(draws)), batched(np.asarray(scores))
    draws, scores = (x - x.mean((0, 1), float) for x in (draws, scores))
    products = draws.swapaxes(1, 2) @ scores / draws.shape[1]
    return over_batches(products if direct is None else products + direct)


def edge_score(distance: np.ndarray) -> np.ndarray:
    """What a bound of the prior adds to the score as it moves outwards, from each draw's distance.

    The mass that the bound lets in is a spike at the bound itself, where no draw lies. This kernel
    stands in for it, and is exact where the density near the bound is a quadratic.
    """
    width = min(1.5 * distance.std(), float(np.quantile(distance, 0.5)))
    share = distance / width
    return np.where(share < 1, 9 - 36 * share + 30 * share**2, 0) / width


class PowerScaling(NamedTuple):
    """How a quantity answers to raising the prior, or the likelihood, to a power.

    Attributes:
        prior, likelihood: The cumulative Jensen-Shannon distance that the posterior moves, for
            each doubling of the power (Kallioinen and others, 2024). From 0.05 on it is notable.
        prior_shift, likelihood_shift: The derivative of the posterior mean in the power.
    """

    prior: float
    likelihood: float
    prior_shift: float
    likelihood_shift: float

    @property
    def diagnosis(self) -> str:
        if self.prior < SENSITIVE:
            return "-"
        if self.likelihood < SENSITIVE:
            return "strong prior or weak likelihood"
        return "possible prior-data conflict"


def power_scale(
    draws: np.ndarray, log_prior: np.ndarray, log_likelihood: np.ndarray
) -> PowerScaling:
    """Power-scaling of one quantity. The three arrays have an entry for each draw."""
    order = np.argsort(draws, axis=None)
    draws, *logs = (np.ravel(x).astype(float)[order] for x in (draws, log_prior, log_likelihood))
    logs = [log - log.mean() for log in logs]
    distances = [
        sum(_distance(draws, (power - 1) * log) for power in (1 / POWER_STEP, POWER_STEP))
        / (2 * np.log2(POWER_STEP))
        for log in logs
    ]
    shifts = [np.mean((draws - draws.mean()) * log) for log in logs]
    return PowerScaling(*map(float, distances + shifts))


def _distance(ordered: np.ndarray, log_weights: np.ndarray) -> float:
    """Between the draws and the same draws weighted: the larger of that from either tail."""
    weights, widths = np.exp(log_weights - log_weights.max()), np.diff(ordered)
    plain, distances = np.arange(1, len(ordered)) / len(ordered), []
    for step in (1, -1) if widths.any() else ():
        tilted = np.maximum(np.cumsum(weights[::step])[:-1] / weights.sum(), 1e-300)
        middle = (plain + tilted) / 2
        divergence = plain * np.log2(plain / middle) + tilted * np.log2(tilted / middle)
        distances.append(max(widths[::step] @ divergence, 0) / (widths[::step] @ (2 * middle)))
    return float(np.sqrt(max(distances, default=0)))
