"""`kind = "series"`: the first paper's Bayes factors for your own series, over α, σ, b and T."""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jdiff.diffusion import Drift, MeanReverting, Path, quadratic, training_factors
from jdiff.diffusion.reduced import ReducedPath
from jdiff.errors import InputError, quoted
from jdiff.studies.factor_grid import FactorGrid, log_bayes_factors
from jdiff.studies.sources import ValueSource
from jdiff.studies.study import Study
from jdiff.studies.values import Positive, Real, listed
from jdiff.sweep import Sweep, limits
from jdiff.tables import Series
from jdiff.timeaxis import elapsed

MOST_HORIZONS = 100


class SeriesGrid(FactorGrid):
    """`[grid]`. M2 reverts to a line that starts at `level`, by default the first value."""

    alpha: Positive
    sigma: Positive
    level: Real = None
    T: Positive = None


class _Observed(NamedTuple):
    times: np.ndarray
    values: np.ndarray
    counts: list[int]


class SeriesStudy(Study):
    """Each series is one value of the `series` axis. With `T`, it is also read up to each T."""

    starter = """\
# Run this with `jdiff run FILE`. In [grid], one value is fixed; a list or a range is an axis.
kind = "series"
title = "Does US GDP revert to a trend?"

[data]
dataset = "gdp"  # or file = "prices.csv", with time = "date" and value = "close" if needed
log = true

[grid]
alpha = { from = 0.005, to = 0.5, count = 25, scale = "log" }  # per year here; per day with dates
sigma = [0.015, 0.018, 0.021]
method = ["fractional", "intrinsic"]
pair = "mean_reverting:drift"
"""

    replicates: None = None
    summary: None = None
    data: ValueSource
    grid: SeriesGrid

    def build(self) -> Sweep:
        loaded = self.data.load()
        horizons = sorted(set(listed(self.grid.T)))
        limits.refuse_past(MOST_HORIZONS, len(horizons), "values of T")
        observed = {name: _observe(name, each, horizons) for name, each in loaded.series.items()}
        trainings = sorted(self.grid.trainings())

        def cell(series: _Observed, T: Any, b: Any, **values: Any) -> dict[str, Any]:
            model = {
                name: values.pop(name) for name in ("alpha", "sigma", "level", "training_time")
            }
            reduced = _reduce(series, trainings, **model)
            factors = log_bayes_factors(reduced, b=b[:, None] if np.ndim(b) else b, **values)
            return {"log_bayes_factor": factors if horizons else factors[..., 0]}

        grid = {"series": observed} | self.grid.axes() | {"T": horizons or None}
        wholes = [name for name in ("method", "pair", "b", "T") if isinstance(grid[name], list)]
        return self.sweep_over(
            cell,
            grid,
            wholes=wholes,
            dims={"log_bayes_factor": wholes},
            data=loaded.arrays(),
            source=loaded.description,
        )


def _observe(name: str, series: Series, horizons: list[float]) -> _Observed:
    seen = ~np.isnan(series.values)
    times, values = elapsed(series.times).values[seen], series.values[seen]
    if len(times) < 4:
        raise InputError(f"The series {quoted(name)} has fewer than 4 values.")
    times = times - times[0]
    ends = np.array(horizons or times[-1:])
    counts = np.searchsorted(times, ends * (1 + 1e-12), side="right") - 1
    if counts[0] < 3 or ends[-1] > times[-1] * (1 + 1e-12):
        raise InputError(
            f"grid.T: for {quoted(name)}, T must lie from {times[3]:g} to {times[-1]:g}."
        )
    return _Observed(times, values, counts.tolist())


def _reduce(
    series: _Observed, trainings: list[str], alpha: Any, sigma: Any, level: Any, training_time: Any
) -> ReducedPath:
    """One pass: each stretch between two horizons adds to what the earlier ones gave."""
    path = Path(series.times, series.values - series.values[0])
    x0 = jnp.asarray(0.0 if level is None else series.values[0] - level)
    state = path.start._replace(deviation=x0, origin=x0)
    models = {"drift": Drift(), "mean_reverting": MeanReverting(alpha)}
    totals: list[dict[str, Any]] = []
    for first, last in itertools.pairwise([0, *series.counts]):
        if first == last:
            totals.append(totals[-1])
            continue
        block = Path.after(state, path.steps[first:last], path.increments[first:last])
        state = block.end
        parts: dict[str, Any] = {n: quadratic(m, block, sigma=sigma) for n, m in models.items()}
        for training in trainings:
            factors = training_factors(
                models["mean_reverting"], block, sigma=sigma, training=training
            )
            parts[training] = factors.mean()
        totals.append({n: totals[-1][n] + part for n, part in parts.items()} if totals else parts)

    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *totals)
    duration = series.times[series.counts]
    return ReducedPath(
        likelihoods={name: stacked[name] for name in models},
        log_cfi={training: stacked[training].value for training in trainings},
        duration=duration,
        training_time=duration / series.counts if training_time is None else training_time,
        sigma=sigma,
    )


STUDY = SeriesStudy
