"""Answers about the curve, from its draws."""

from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from jdiff.binary.priors import Values
from jdiff.binary.results.pointwise import over_draws
from jdiff.binary.results.summaries import Band, band
from jdiff.binary.series import LaidOut
from jdiff.binary.target import Target
from jdiff.errors import InputError, quoted
from jdiff.runtime.programs import program
from jdiff.timeaxis import describe_time

EFFECT_DRAWS = 512


def first_above(time: Any, draws: np.ndarray, level: float, certainty: float) -> Any:
    """See `Fit.first_above`. `draws` is (chain, draw, time)."""
    if not (0 < level < 1 and 0 < certainty < 1):
        raise InputError("The level and the certainty must lie between 0 and 1.")
    doubtful = np.flatnonzero(np.mean(draws > level, (0, 1)) < certainty)
    first = doubtful.max(initial=-1) + 1
    return time[first] if first < len(time) else None


def probability_higher(time: Any, draws: np.ndarray, at: Any, than: Any) -> float:
    """See `Fit.probability_higher`."""
    first, second = (draws[..., rows_at(time, each)].mean(-1) for each in (at, than))
    return float(np.mean(first > second))


def rows_at(time: Any, wanted: Any) -> np.ndarray:
    """The rows at a time, which is given as it is in `time` or as it is printed."""
    rows = np.flatnonzero(time == wanted)
    if not rows.size and isinstance(wanted, str):
        rows = np.flatnonzero([describe_time(each) == wanted for each in time])
    if not rows.size:
        first, last = describe_time(time.min()), describe_time(time.max())
        raise InputError(
            f"There is no row at the time {quoted(wanted)}. The times run from {first} to {last}."
        )
    return rows


def average_effects(
    series: LaidOut, draws: dict[str, np.ndarray], predictor: np.ndarray
) -> dict[str, Band]:
    """See `Fit.effects`. `draws` holds constants and paths, with one axis of draws."""
    model, seen = series.target.model, np.asarray(series.data.trials > 0)
    values = {name: draws[name][None] for name in model.learned_link_parameters()}
    probability = partial(probabilities, series.target, values)
    effects = {}
    for part, suffix in model.suffixed():
        if (x := part.covariates()) is None:
            continue
        own = {n: draws[n + suffix] for n in (part.name, *part.labels()) if n + suffix in draws}
        for label, *shifts, size in part.contrasts(np.asarray(x)[series.shown], own):
            low, high = (probability((predictor + shift)[None]) for shift in shifts)
            effects[label] = band((high - low)[..., seen].mean(-1) / size)
    return effects


def probabilities(
    target: Target, constants: dict[str, np.ndarray], predictor: np.ndarray
) -> np.ndarray:
    """Each draw's link at its `predictor`, which is (chain, draw, time)."""
    values = {name: constants[name] for name in target.model.learned_link_parameters()}
    return over_draws(partial(_probabilities, target), values, predictor)


@program
def _probabilities(target: Target, values: Values, predictor: Array) -> Array:
    return jax.vmap(lambda values, predictor: target.link(values).cdf(predictor))(values, predictor)
