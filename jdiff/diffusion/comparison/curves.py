"""Why one series got its verdict: the evidence by half-life, and in parts of the series."""

import math

import jax
import numpy as np

from jdiff.diffusion.checks import require_choice
from jdiff.diffusion.comparison.assumptions import Assumptions
from jdiff.diffusion.comparison.batches import SMALL, join, padded, weigh_panel
from jdiff.diffusion.comparison.estimates import HOMES
from jdiff.diffusion.comparison.evidence import Evidence
from jdiff.diffusion.comparison.panel import MOST_POINTS, Panel, gather
from jdiff.diffusion.comparison.series import Observations
from jdiff.errors import InputError
from jdiff.runtime.precision import in_float64
from jdiff.runtime.threads import map_on_threads
from jdiff.sensitivity import Maximum
from jdiff.sensitivity.maximum import climb
from jdiff.sensitivity.objective import Objective

_POINTS_AT_ONCE, _SHORT_UNEVEN = 2**24, 2**12
_STARTING_RATES, _STEP, LN2 = 24, 1e-4, math.log(2)


def observations(panel: Panel) -> Observations:
    """A panel's only series as `weigh` takes it."""
    (sheet,) = panel.sheets
    size = int(sheet.data.count[0])
    return jax.tree.map(lambda x: x[0], padded(sheet, np.zeros(1, int), size, 1))


def by_half_life(
    panel: Panel, assumptions: Assumptions, half_lives: np.ndarray
) -> dict[str, np.ndarray]:
    """The log factors with the half-life fixed at each of `half_lives`."""
    (sheet,) = panel.sheets
    is_short = sheet.data.count[0] <= (SMALL if sheet.regular[0] else _SHORT_UNEVEN)

    def at(half_life: float) -> dict[str, np.ndarray]:
        if is_short and assumptions.alpha is None:
            # A range with no width needs no program but the one that is already compiled.
            fixed = assumptions.replace(
                shortest_half_life=half_life, longest_half_life=half_life * (1 + 1e-10)
            )
        else:
            fixed = assumptions.replace(
                alpha=math.log(2) / half_life, shortest_half_life=None, longest_half_life=None
            )
        return weigh_panel(panel, fixed).log_bayes_factor

    rows = map_on_threads(at, half_lives.tolist())
    return {name: np.concatenate([row[name] for row in rows]) for name in assumptions.models}


def in_windows(
    panel: Panel, assumptions: Assumptions, starts: np.ndarray, ends: np.ndarray
) -> Evidence:
    """The evidence from the values in each `start:end` alone."""
    if (total := int((ends - starts).sum())) > MOST_POINTS:
        raise InputError(
            f"These windows hold {total:,} points in all, and the limit is {MOST_POINTS:,}. "
            "Use a longer stride."
        )
    (sheet,) = panel.sheets
    values, times = sheet.data.values[0], sheet.data.times[0]
    if sheet.regular[0]:
        times = np.linspace(0, times[-1], times.size)
    longest = int((ends - starts).max())
    at_once, chunks = max(_POINTS_AT_ONCE // longest, 1), []
    for first in range(0, len(ends), at_once):
        group = slice(first, first + at_once)
        windows = [slice(*x) for x in zip(starts[group], ends[group], strict=True)]
        parts = gather([values[x] for x in windows], [times[x] for x in windows])
        found = weigh_panel(parts, assumptions, least_count=longest - 1)
        chunks.append((np.arange(len(ends))[group], found))
    return join(chunks)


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
        return by_half_life(panel, assumptions, LN2 / rates)[model]

    def evaluate(rate: np.ndarray) -> tuple[float, np.ndarray]:
        """In one number, a difference costs less than compiling a gradient."""
        below, value, above = heights(rate * (1 + _STEP * np.arange(-1, 2)))
        return value, (above - below) / (2 * _STEP * rate)

    rates = np.geomspace(*bounds, _STARTING_RATES)
    start = Objective(["alpha"], rates[np.nanargmax(heights(rates)), None], evaluate)
    return climb(start, {"alpha": bounds}, f"log Bayes factor of {model} against brownian")
