"""How surprising each outcome is, given all the others.

Leaving a time out by reweighting the draws fails just where it matters, at a spike or with large
counts. So for each of a few draws, the likelihood is replaced by Gaussian sites around that draw.
Removing a time's own site leaves the law of its predictor given the rest, and the binomial's exact
tail is averaged over that.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from jdiff.binary.priors import Values
from jdiff.binary.series import LaidOut
from jdiff.binary.target import Target
from jdiff.runtime.precision import in_float64
from jdiff.runtime.programs import QUICK_COMPILE, program
from jdiff.statespace.information import condition
from jdiff.statespace.system import Sites

# An outlier's two-sided tail probability is under 1 in 500.
OUTLIER_SURPRISE = float(special.ndtri(1 - 0.001))
MOST_DRAWS, _MOST_VALUES = 16, 2**21
# A spike makes its neighbours look odd too, so the worst outlier within this many rows is set
# aside and the rest are judged again, for a few rounds.
_NEIGHBOURS, _ROUNDS = 5, 4
# Removing a sharper site than this from a marginal would leave only rounding.
_MOST_PRECISION = 1e7
_SMALLEST_TAIL = 1e-300


class _LeftOut(NamedTuple):
    """For each draw and time: the predictor given the rest and given all, and the link there."""

    mean: np.ndarray
    variance: np.ndarray
    smoothed: np.ndarray
    log_success: np.ndarray
    log_failure: np.ndarray
    log_slope: np.ndarray


def draw_count(series: LaidOut) -> int:
    """How many draws `surprise` should get."""
    return int(np.clip(_MOST_VALUES // series.target.data.steps, 2, MOST_DRAWS))


@in_float64
def surprise(series: LaidOut, values: dict[str, np.ndarray], predictor: np.ndarray) -> np.ndarray:
    """Each shown time's tail probability as a normal score, above 0 for too many successes.

    Args:
        values: A few draws of the parameters.
        predictor: The same draws' predictors, as (draw, time).
    """
    data = series.target.data
    around, aside = np.zeros((len(predictor), data.steps)), np.zeros(data.steps, bool)
    around[:, series.shown] = predictor
    for _ in range(_ROUNDS):
        rest = _LeftOut(*map(np.asarray, _leave_out(series.target, values, around, ~aside)))
        gap, logs = rest.mean - around, (rest.log_success, rest.log_failure)
        high = _score(data.successes, data.failures, *logs, rest.log_slope, gap, rest.variance)
        low = _score(
            data.failures, data.successes, *logs[::-1], rest.log_slope, -gap, rest.variance
        )
        scores = np.where(high > low, np.maximum(high, 0), -np.maximum(low, 0))
        size = np.where(aside, 0, np.abs(scores))
        if np.sum(size > OUTLIER_SURPRISE) <= 1 - aside.any():
            break
        near = sliding_window_view(np.pad(size, _NEIGHBOURS), 2 * _NEIGHBOURS + 1)
        aside |= (size > OUTLIER_SURPRISE) & (size == near.max(1))
        around = np.where(aside, around, rest.smoothed)
    return np.where(data.trials > 0, scores, np.nan)[series.shown]


def _score(
    hits: Array,
    misses: Array,
    log_hit: np.ndarray,
    log_miss: np.ndarray,
    log_slope: np.ndarray,
    gap: np.ndarray,
    variance: np.ndarray,
) -> np.ndarray:
    """The normal score whose upper tail is the chance of at least `hits`, given the rest.

    At a known predictor that score is exact. It is close to linear in the predictor, which is
    normal, `gap` from the known one.
    """
    y, others = np.maximum(hits, 1), np.asarray(misses)
    tail = special.betainc(y, others + 1, np.exp(log_hit))
    known = -special.ndtri(np.clip(tail, _SMALLEST_TAIL, 1 - 1e-12))
    log_density = (y - 1) * log_hit + others * log_miss - special.betaln(y, others + 1)
    log_rate = log_density + log_slope + known**2 / 2 + np.log(2 * np.pi) / 2
    # Where the tail underflows, the signed root of the deviance takes over.
    n, far = y + others, tail < _SMALLEST_TAIL
    deviance = y * (np.log(y / n) - log_hit) + special.xlogy(others, others / n) - others * log_miss
    known = np.where(far, np.sqrt(2 * np.abs(deviance)), known)
    rate = np.exp(np.where(far, log_slope + (np.log(n) - log_hit - log_miss) / 2, log_rate))
    scores = (known - rate * gap) / np.sqrt(1 + rate**2 * variance)
    # The parameters have seen this outcome too. A harmonic mean over their draws takes it out.
    log_tail = np.log(len(scores)) - special.logsumexp(-special.log_ndtr(-scores), 0)
    return np.where(hits > 0, -special.ndtri_exp(np.minimum(log_tail, 0)), -np.inf)


def _leave_each_out(target: Target, values: Values, around: Array, heeded: Array) -> tuple:
    data = target.data

    def one(draw: tuple[Values, Array]) -> tuple:
        values, around = draw
        link = target.link(values)
        logs, (rise, fall) = jax.jvp(link.log_probabilities, (around,), (jnp.ones_like(around),))
        # The expected information, since the observed one is negative in a heavy tail.
        precision = -data.trials * rise * fall
        weight = heeded * _MOST_PRECISION / jnp.maximum(precision, _MOST_PRECISION)
        score = data.successes * rise + data.failures * fall
        sites = Sites(weight * precision, weight * (score + precision * around))
        mean, variance = condition(target.system(values), sites).moments()
        left = jnp.maximum(1 - variance * sites.precision, 1e-12)
        log_slope = jnp.where(logs[0] < logs[1], logs[0] + jnp.log(rise), logs[1] + jnp.log(-fall))
        rest = mean + variance * (sites.precision * mean - sites.shift) / left
        return rest, jnp.maximum(variance, 0) / left, mean, *logs, log_slope

    return jax.lax.map(one, (values, around))


_leave_out = program(_leave_each_out, compiler_options=QUICK_COMPILE)
