"""A seeded generator of awkward binary models, each small enough for a dense grid."""

from typing import NamedTuple

import numpy as np
from scipy import special

ROWS, DAYS = 24, 16


class Case(NamedTuple):
    """A regression on `x` with normal priors, or else a local level with a prior on its sd.

    Attributes:
        nu: Of a Student-t link; None for the probit.
        prior_sd: Of the two coefficients, or of the level's start.
        sd_prior: A half-normal's scale, or each log-normal's weight, median and spread.
    """

    y: np.ndarray
    trials: np.ndarray
    nu: float | None
    x: np.ndarray | None
    prior_sd: np.ndarray
    sd_prior: float | np.ndarray | None


def log_cdf(x: np.ndarray, nu: float | None) -> np.ndarray:
    """Closed forms of the probit and of Student's t with 1, 2 or 4 degrees of freedom."""
    if nu is None:
        return special.log_ndtr(x)
    size = np.abs(x)
    if nu == 1:
        tail = np.arctan2(1, size) / np.pi
    else:
        root = np.sqrt(nu + x**2)
        gap = nu / (root * (root + size))
        tail = gap / 2 if nu == 2 else gap**2 * (3 - gap) / 4
    return np.where(x < 0, np.log(tail), np.log1p(-tail))


def generate(seed: int) -> Case:
    random = np.random.default_rng(seed)
    nu = random.choice([None, 1.0, 2.0, 4.0])
    trials = np.round(10 ** random.choice([0, random.uniform(0, 2), random.uniform(0, 8)]))
    return (_regression if seed % 2 else _level)(random, nu, trials)


def _between(random: np.random.Generator, low: float, high: float, size: int | None = None):  # noqa: ANN202
    return np.exp(random.uniform(np.log(low), np.log(high), size))


def _outcomes(
    random: np.random.Generator, predictor: np.ndarray, nu: float | None, trials: float
) -> tuple[np.ndarray, np.ndarray]:
    """Counts from the model, but for up to two wild days."""
    probability = np.exp(log_cdf(predictor, nu))
    wild = random.choice(len(predictor), random.choice([0, 0, 1, 2]), replace=False)
    probability[wild] = random.choice([0, 1, random.random()], len(wild))
    counts = np.full(len(predictor), trials)
    return 1.0 * random.binomial(counts.astype(int), probability), counts


def _regression(random: np.random.Generator, nu: float | None, trials: float) -> Case:
    x = random.normal(size=ROWS)
    y, counts = _outcomes(random, random.normal(0, 1.5) + random.normal(0, 2) * x, nu, trials)
    wild = random.choice(ROWS, random.choice([0, 1, 1, 2, 3]), replace=False)
    x[wild] = random.choice([-1, 1], len(wild)) * _between(random, 5, 1000, len(wild))
    prior_sd = random.choice([2, 2, _between(random, 0.01, 1), _between(random, 10, 1e4)], 2)
    return Case(y, counts, nu, x, prior_sd, None)


def _level(random: np.random.Generator, nu: float | None, trials: float) -> Case:
    sd = random.choice([0, _between(random, 0.01, 2)])
    predictor = random.normal(0, 1.5) + sd * random.normal(size=DAYS).cumsum()
    y, counts = _outcomes(random, predictor, nu, trials)
    start_sd = random.choice([2, 2, 2, _between(random, 0.1, 100)])
    if random.random() < 0.6:
        sd_prior = random.choice([0.5, _between(random, 1e-3, 0.1), _between(random, 10, 1e4)])
    else:
        weight = random.uniform(0.1, 0.9)
        medians, spreads = _between(random, 1e-3, 3, 2), _between(random, 0.05, 0.7, 2)
        sd_prior = np.array([[weight, 1 - weight], medians, spreads])
    return Case(y, counts, nu, None, np.array([start_sd]), sd_prior)
