"""What a ranking's verdict rests on."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from jdiff.binary.keys import Keys
from jdiff.binary.sensitivity.numbers import (
    Number,
    check_bounds,
    free_numbers,
    numbers_of,
    scales_of,
)
from jdiff.binary.sensitivity.surface import FractionalSurface, Surface
from jdiff.errors import InputError
from jdiff.report.progress import progress
from jdiff.runtime.precision import in_float64
from jdiff.sensitivity import Influence, Local, VerdictSensitivity
from jdiff.sensitivity.objective import Objective
from jdiff.sensitivity.posterior import batched, over_batches
from jdiff.sensitivity.search import Bounds
from jdiff.sensitivity.tipping import search
from jdiff.sensitivity.verdict import choose_pair, most_influential

# A search makes many evaluations, each from a share of the usual runs: a larger one if the noise
# asks for it.
LEAST_SHARE, SEARCH_NOISE = 1 / 16, 0.015
DEFAULT_FACTOR = 4.0


@in_float64
def ranking_sensitivity(
    entries: Mapping[str, Any],
    model: str | None,
    against: str | None,
    bounds: Bounds | None,
    threshold: float,
    b: float | None,
) -> VerdictSensitivity:
    """See `Ranking.sensitivity`. Each entry has a `fit`, an `evidence` and a `probability`."""
    model, rivals = choose_pair({n: e.probability for n, e in entries.items()}, model, against)
    targets = {name: entries[name].fit.series.target for name in (model, *rivals)}
    numbers, places = _pool({name: numbers_of(target) for name, target in targets.items()})
    at = np.array([number.value for number in numbers.values()])
    key, free = Keys(entries[model].fit.seed)(), free_numbers(numbers)
    movable = {name: numbers[name] for name in free}
    check_bounds(movable, bounds or {})

    def pooled(name: str, own: np.ndarray) -> np.ndarray:
        return np.bincount(places[name], own, len(at))

    def surface_of(name: str, share: float, rough_slopes: bool = False) -> Surface:
        if b is None:
            return Surface(targets[name], key, share, rough_slopes)
        return FractionalSurface(targets[name], b, key, share, rough_slopes)

    pair = model, rivals[0]
    points = {name: surface_of(name, 1).sampled(at[places[name]]) for name in pair}
    if not all(np.isfinite([x.value, *x.slopes]).all() for x in points.values()):
        raise InputError("The evidence is too unreliable for its derivatives to be estimated.")
    evidences: Any = [entries[name].evidence for name in pair]
    value, columns = (
        float(evidences[0].value - evidences[1].value),
        [list(numbers).index(n) for n in free],
    )
    error = float(np.hypot(*(evidence.standard_error for evidence in evidences)))
    local = Local.of(
        f"log Bayes factor of {model} against {rivals[0]}",
        free,
        at[columns],
        value,
        np.subtract(*(pooled(name, x.slopes) for name, x in points.items()))[columns],
        scales=scales_of(numbers),
        errors=np.hypot(*(pooled(name, x.slope_errors) for name, x in points.items()))[columns],
        value_error=error,
    )
    if bounds is None:
        sizes = {n: x for n, x in movable.items() if x.is_size and not x.known}
        bounds = most_influential(
            local, {n: x.within_factor(DEFAULT_FACTOR) for n, x in sizes.items()}
        )

    share = float(np.clip(2 * (error / SEARCH_NOISE) ** 2, LEAST_SHARE, 1))
    starts: Any = {name: entries[name].evidence.value for name in targets}
    surfaces = {name: surface_of(name, share, rough_slopes=True) for name in targets}

    def factor(x: np.ndarray) -> tuple[float, np.ndarray]:
        """The search keeps one key, so it follows changes from the better known start."""
        found = {}
        for name, surface in surfaces.items():
            height, slopes = surface(x[places[name]])
            height += starts[name] - surface.sampled(surface.start).value
            found[name] = height, pooled(name, slopes)
        own, rival = found[model], found[rivals[np.argmax([found[name][0] for name in rivals])]]
        return own[0] - rival[0], own[1] - rival[1]

    tipping = None
    if bounds:
        others = "the best other" if len(rivals) > 1 else rivals[0]
        quantity = f"log Bayes factor of {model} against {others}"
        with progress("Searching"):
            errors = [surfaces[name].sampled(at[places[name]]).error for name in pair]
            objective = Objective(list(numbers), at, factor, 2**0.5 * math.hypot(*errors))
            tipping = search(objective, bounds, threshold, quantity)
    influence = _influence(entries[model].fit, entries[rivals[0]].fit, b is not None)
    return VerdictSensitivity.of(model, rivals, local, influence, tipping, threshold)


def _influence(fit: Any, rival: Any, fractional: bool) -> Influence:
    """The derivative of a log evidence in a time's weight is its posterior mean log likelihood."""
    own, other = (
        over_batches(batched(each.log_likelihood).mean(1)[:, each.data.trials > 0])
        for each in (fit, rival)
    )
    meaning = "the derivative of the log Bayes factor in one's weight"
    meaning += ", outside the training fraction" * fractional
    time = fit.time[fit.data.trials > 0]
    return Influence(meaning, time, own.value - other.value, np.hypot(own.error, other.error))


def _pool(each: Mapping[str, Mapping[str, Number]]) -> tuple[dict[str, Number], dict[str, Any]]:
    """One list of all the models' numbers, and each model's places in it.

    Models that agree on a number share it. Otherwise each has its own, as in "t:4.nu".
    """
    pooled: dict[str, Number] = {}
    places = {}
    for model, numbers in each.items():
        own = {}
        for name, number in numbers.items():
            agreed = all(other.get(name, number) == number for other in each.values())
            own[name if agreed else f"{model}.{name}"] = number
        pooled |= own
        places[model] = np.array([list(pooled).index(name) for name in own])
    return pooled, places
