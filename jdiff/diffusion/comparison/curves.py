"""Why one series got its verdict: the evidence by half-life, and in parts of the series."""

import math
from typing import Any

import jax
import numpy as np

from jdiff.diffusion.comparison.assumptions import CLOCKS, Assumptions
from jdiff.diffusion.comparison.batches import (
    MOST_DETAILED,
    join,
    padded,
    padded_size,
    weigh_in_chunks,
)
from jdiff.diffusion.comparison.evidence import Evidence, weigh
from jdiff.diffusion.comparison.panel import MOST_POINTS, Panel, gather
from jdiff.diffusion.comparison.series import Observations
from jdiff.errors import InputError
from jdiff.programs import program

_POINTS_AT_ONCE = 2**24


def observations(panel: Panel, size: int | None = None) -> Observations:
    """A panel's only series as `weigh` takes it, padded to `size` increments."""
    (sheet,) = panel.sheets
    size = int(sheet.data.count[0]) if size is None else size
    return jax.tree.map(lambda x: x[0], padded(sheet, np.zeros(1, int), size, 1))


@program
def _at_rates(data: Observations, assumptions: Assumptions, rates: Any) -> dict[str, Any]:
    return jax.vmap(lambda x: weigh(data, assumptions.replace(alpha=x)).log_bayes_factor)(rates)


def by_half_life(
    panel: Panel, assumptions: Assumptions, clock: int, half_lives: np.ndarray
) -> dict[str, np.ndarray]:
    """The log factors with the half-life fixed at each of `half_lives`."""
    fixed = assumptions.replace(
        alpha=None, shortest_half_life=None, longest_half_life=None, clock=CLOCKS[clock]
    )
    data = observations(panel, int(padded_size(panel.collect("count")[0])))
    return jax.device_get(_at_rates(data, fixed, math.log(2) / half_lives))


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
        # For few windows, reuse the detailed program that the whole series compiled.
        detailed = len(ends) <= MOST_DETAILED
        found = weigh_in_chunks(parts, assumptions, detailed=detailed, least_count=longest - 1)
        chunks += [(first + places, each._replace(posterior=None)) for places, each in found]
    return join(chunks)
