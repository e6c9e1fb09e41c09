"""Maximum marginal likelihood."""

from typing import Any

import numpy as np

from jdiff.binary.keys import Keys
from jdiff.binary.model import Model
from jdiff.binary.sensitivity.numbers import (
    Number,
    check_bounds,
    free_numbers,
    numbers_of,
)
from jdiff.binary.sensitivity.surface import Surface
from jdiff.binary.series import lay_out
from jdiff.errors import InputError
from jdiff.report.progress import progress
from jdiff.runtime.precision import in_float64
from jdiff.sensitivity import Maximum
from jdiff.sensitivity.maximum import climb
from jdiff.sensitivity.objective import Names, Objective, select
from jdiff.sensitivity.search import Bounds

# The share of the usual runs in each evaluation, and how far a size may move by default.
FITTING_SHARE, FITTING_FACTOR = 1 / 4, 1000.0


@in_float64
def maximise_evidence(
    model: Model,
    y: Any,
    trials: Any = None,
    *,
    wrt: Names = None,
    bounds: Bounds | None = None,
    offset: Any = None,
    times: Any = None,
    key: Any = None,
) -> Maximum:
    """Maximum marginal likelihood, starting from the numbers in `model`.

    The states, and any parameter that has a prior, are integrated out.

    Args:
        wrt: The numbers to fit, such as "level_sd", "nu" or a prior's "level_sd.scale". By
            default, every parameter that is given as a number, except a seasonal period.
        bounds: (low, high) by name. A positive number stays within a factor of 1,000 by default.
    """
    target = lay_out(model, y, trials, offset, times).target
    numbers, surface = numbers_of(target), Surface(target, Keys(key)(), FITTING_SHARE)
    fixed = [n for n in free_numbers(numbers) if not (numbers[n].of_prior or numbers[n].known)]
    if not (names := fixed if wrt is None else select(list(numbers), wrt)):
        raise InputError(
            "Give the parameters to fit as starting numbers, as in LocalLevel(sd=0.1)."
        )
    check_bounds(numbers, bounds or {})
    widest = {name: _widest_bounds(numbers[name]) for name in names}

    def evaluate(at: np.ndarray) -> tuple[float, np.ndarray]:
        point = surface.sampled(at)
        return point.value, point.slopes

    with progress("Climbing"):
        noise = surface.sampled(surface.start).error
        objective = Objective(list(numbers), surface.start, evaluate, noise)
        return climb(objective.only(names), widest | dict(bounds or {}), "log evidence")


def _widest_bounds(number: Number) -> tuple[float, float]:
    if number.is_size:
        return number.within_factor(FITTING_FACTOR)
    low, high = np.multiply(number.limits, 1 - 1e-4)
    return min(low, number.value), max(high, number.value)
