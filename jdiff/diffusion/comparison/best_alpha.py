"""The rate of reversion that the data favour."""

import math

import numpy as np

from jdiff.diffusion.checks import require_choice
from jdiff.diffusion.comparison.assumptions import Assumptions
from jdiff.diffusion.comparison.curves import by_half_life
from jdiff.diffusion.comparison.estimates import HOMES
from jdiff.diffusion.comparison.evidence import FAR_START_CAP, Evidence
from jdiff.diffusion.comparison.panel import Panel
from jdiff.errors import InputError
from jdiff.runtime.precision import in_float64
from jdiff.sensitivity import Maximum
from jdiff.sensitivity.maximum import climb
from jdiff.sensitivity.objective import Objective

_STARTING_RATES, _STEP, LN2 = 16, 1e-4, math.log(2)


@in_float64
def fit_alpha(
    panel: Panel,
    assumptions: Assumptions,
    evidence: Evidence,
    model: str,
    bounds: tuple[float, float] | None,
) -> Maximum:
    """See `Comparison.fit_alpha`."""
    require_choice("model", model, HOMES["half_life"])
    if bounds is None and assumptions.alpha is not None:
        bounds = assumptions.alpha / 100, assumptions.alpha * 100
    elif bounds is None:
        longest, shortest = evidence.half_life_range[0, ::-1].tolist()
        bounds = LN2 / longest, LN2 / shortest
    if np.shape(bounds) != (2,) or not 0 < bounds[0] < bounds[1] < math.inf:
        raise InputError(f"The bounds of alpha must be two rising positive numbers, not {bounds}.")
    if model not in assumptions.models:
        assumptions = assumptions.replace(model_prior={"brownian": 1.0, model: 1.0})

    def heights(rates: np.ndarray) -> np.ndarray:
        return by_half_life(panel, assumptions, int(evidence.clock[0]), LN2 / rates)[model]

    def evaluate(rate: np.ndarray) -> tuple[float, np.ndarray]:
        """In one number, a difference costs less than compiling a gradient."""
        below, value, above = heights(rate * (1 + _STEP * np.arange(-1, 2)))
        return value, (above - below) / (2 * _STEP * rate)

    # The function jumps at the slowest rate that allows a far start, so that is a bound too.
    jump = LN2 / (FAR_START_CAP * panel.collect("duration")[0])
    slow, fast = jump * (1 - 2 * _STEP), jump * (1 + 2 * _STEP)
    pieces = [bounds]
    if assumptions.allows_far_start:
        sides = (bounds[0], min(slow, bounds[1])), (max(fast, bounds[0]), bounds[1])
        pieces = [(low, high) for low, high in sides if low < high] or pieces
    rates = np.array([np.geomspace(*piece, _STARTING_RATES) for piece in pieces])
    piece, place = divmod(np.nanargmax(heights(rates.ravel())), _STARTING_RATES)
    quantity = f"log Bayes factor of {model} against brownian"
    return climb(
        Objective(["alpha"], rates[piece, place, None], evaluate),
        {"alpha": pieces[piece]},
        quantity,
    )
