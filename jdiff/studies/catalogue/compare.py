"""`kind = "compare"`: `jdiff.compare` on your own series, over its assumptions."""

from typing import Annotated, Any, Literal

from jdiff.diffusion import MODELS, compare
from jdiff.errors import InputError
from jdiff.studies.sources import ValueSource
from jdiff.studies.study import Study, Table
from jdiff.studies.values import Positive, Real, choices, numbers
from jdiff.sweep import Sweep
from jdiff.tables import Series


class Grid(Table):
    """`[grid]`: the arguments of `compare`, and `points`, to use only the first so many values."""

    plain: bool | list[bool] = False
    method: Annotated[Any, choices(Literal["intrinsic", "fractional"])] = "intrinsic"
    clock: Annotated[Any, choices(Literal["elapsed", "observations"])] = None
    alpha: Positive = None
    sigma: Positive = None
    level: Real = None
    shortest_half_life: Positive = None
    longest_half_life: Positive = None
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
plain = true      # false allows for noise, momentum and other blemishes
"""

    replicates: None = None
    summary: None = None
    data: ValueSource
    grid: Grid = Grid()

    @property
    def headline(self) -> str:
        return "probability"

    def build(self) -> Sweep:
        loaded = self.data.load()
        return self.sweep_over(
            _cell,
            {"series": loaded.series} | dict(self.grid),
            vectorize=False,
            dims={"probability": ["model"], "log_bayes_factor": ["model"]},
            coords={"model": list(MODELS)},
            data=loaded.arrays(),
            source=loaded.description,
        )


def _cell(series: Series, points: int | None, **assumed: Any) -> dict[str, Any]:
    if points is not None and points > len(series.values):
        raise InputError(f"The series has {len(series.values)} points, not {points}.")
    result = compare(series.values[:points], series.times[:points], **assumed)
    return {
        "probability": [result.probability[model] for model in MODELS],
        "log_bayes_factor": [result.log_bayes_factor[model] for model in MODELS],
    }


STUDY = CompareStudy
