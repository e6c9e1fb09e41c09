"""`kind = "compare"`: `jdiff.compare` on your own series, over its assumptions."""

from typing import Annotated, Any, Literal

import numpy as np

from jdiff.diffusion import MODELS, compare
from jdiff.errors import InputError
from jdiff.runtime.precision import is_traced
from jdiff.studies.sources import ValueSource
from jdiff.studies.study import Study, Table
from jdiff.studies.values import Positive, Real, choices, listed, numbers
from jdiff.sweep import Sweep
from jdiff.tables import Series

_BATCH = 1024  # comparisons


class CompareGrid(Table):
    """`[grid]`: the arguments of `compare`, and `points`, to use only the first so many values."""

    plain: bool | list[bool] = False
    method: Annotated[Any, choices(Literal["intrinsic", "fractional"])] = "intrinsic"
    clock: Annotated[Any, choices(Literal["elapsed", "observations"])] = None
    alpha: Positive = None
    sigma: Positive = None
    level: Real = None
    shortest_half_life: Positive = None
    longest_half_life: Positive = None
    period: Positive = None
    season_weight: Real = None
    shift_weight: Real = None
    slope_weight: Real = None
    shock_weight: Real = None
    wild_weight: Real = None
    wander_weight: Real = None
    far_start_weight: Real = None
    noise_weight: Real = None
    correlated_weight: Real = None
    momentum_weight: Real = None
    cycle_weight: Real = None
    volatility_weight: Real = None
    points: Annotated[Any, numbers(above=3, integer=True)] = None


class CompareStudy(Study):
    """The four models' probabilities in each cell. A series that has no answer fails alone."""

    starter = """\
# Run this with `jdiff run FILE`. In [grid], one value is fixed; a list or a range is an axis.
kind = "compare"
title = "The Nile: how the verdict builds up"

[data]
dataset = "nile"  # or file = "prices.csv", with time, value, by and log = true if needed

[grid]
points = { from = 20, to = 100, count = 5 }
longest_half_life = [5, 100]
plain = true      # false allows for seasons, breaks, noise and momentum
"""

    replicates: None = None
    summary: None = None
    data: ValueSource
    grid: CompareGrid = CompareGrid()

    @property
    def headline(self) -> str:
        return "probability"

    def build(self) -> Sweep:
        loaded = self.data.load()
        return self.sweep_over(
            _Cells(list(loaded.series.values()), listed(self.grid.points) or [None]),
            {"series": {name: place for place, name in enumerate(loaded.series)}} | dict(self.grid),
            vectorize=False,
            dims={"probability": ["model"], "log_bayes_factor": ["model"]},
            coords={"model": list(MODELS)},
            data=loaded.arrays(),
            source=loaded.description,
        )


class _Cells:
    """The first cell to ask for some assumptions compares a whole batch of series under them."""

    def __init__(self, series: list[Series], lengths: list[int | None]) -> None:
        self._series, self._lengths = series, lengths
        self._batches: dict[Any, dict[Any, Any]] = {}

    def __call__(self, series: int, points: int | None, **assumed: Any) -> dict[str, Any]:
        own = self._series[series]
        if points is not None and points > len(own.values):
            raise InputError(f"The series has {len(own.values)} points, not {points}.")
        if not is_traced(assumed):
            size = max(_BATCH // len(self._lengths), 1)
            key = series // size, *assumed.values()
            if key not in self._batches:
                places = range(len(self._series))[key[0] * size :][:size]
                self._batches[key] = self._compare(places, assumed)
            if (series, points) in self._batches[key]:
                return self._batches[key][series, points]
        # Alone, a series that has no answer raises its own error.
        return _outputs(compare(own.values[:points], own.times[:points], **assumed), ...)

    def _compare(self, places: range, assumed: dict[str, Any]) -> dict[Any, Any]:
        cells = [(place, points) for place in places for points in self._lengths]
        values = [self._series[place].values[:points] for place, points in cells]
        times = [self._series[place].times[:points] for place, points in cells]
        try:
            result = compare(values, times, **assumed)
        except InputError:
            return {}
        return {cells[row]: _outputs(result, row) for row in np.flatnonzero(result.status == "ok")}


def _outputs(result: Any, row: Any) -> dict[str, Any]:
    return {
        name: [x[model] if row is ... else x[model][row] for model in MODELS]
        for name, x in [
            ("probability", result.probability),
            ("log_bayes_factor", result.log_bayes_factor),
        ]
    }


STUDY = CompareStudy
