"""Forecasts: each draw's last state, run forward."""

from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jaxtyping import Array

from jdiff.binary.composition import AbstractModel
from jdiff.binary.keys import Keys
from jdiff.binary.observations import checked_trials, observe
from jdiff.binary.priors import Values
from jdiff.binary.results.summaries import DEFAULT_MASS, Band, band
from jdiff.binary.sampling.store import Draws
from jdiff.binary.series import Series
from jdiff.binary.target import Target
from jdiff.errors import InputError
from jdiff.report import Report, Table
from jdiff.runtime.noise import standard_normal
from jdiff.runtime.precision import in_float64
from jdiff.runtime.programs import program
from jdiff.timeaxis import describe_time
from jdiff.timeaxis.alignment import RowLabels, check_aligned

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MAX_FORECAST_STEPS = 10_000
_DRAWS = 4096


@dataclass(frozen=True, eq=False, repr=False)
class Forecast(Report):
    """Draws of the future probabilities and counts, each of shape (draw, time)."""

    time: Any
    trials: np.ndarray
    probability_draws: np.ndarray
    y_draws: np.ndarray

    @cached_property
    def probability(self) -> Band:
        """The probability of success, with its 90% interval."""
        return band(self.probability_draws[None])

    @cached_property
    def y(self) -> Band:
        """The expected count, and whole numbers that hold it with at least 90% probability."""
        tails = [(1 - DEFAULT_MASS) / 2, (1 + DEFAULT_MASS) / 2]
        ends = np.quantile(self.y_draws, tails, axis=0, method="inverted_cdf")
        return Band(self.trials * self.probability.mean, *ends)

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        names = ["probability", "lower", "upper", "trials", "y", "y_lower", "y_upper"]
        columns = dict(zip(names, (*self.probability, self.trials, *self.y), strict=True))
        return pd.DataFrame(columns, index=pd.Index(self.time, name="time"))

    def plot(self) -> "Figure":
        from jdiff.report.figures.probability import panels_figure

        return panels_figure({"Forecast": (self.time, self.probability)})

    def blocks(self) -> list[str | Table]:
        header = ["time", "probability", "5%", "95%"]
        columns = [list(map(describe_time, self.time)), *self.probability]
        if np.any(self.trials != 1):
            header += ["trials", "count", "5%", "95%"]
            columns += [self.trials.astype(int), *self.y]
        return [Table(header, list(zip(*columns, strict=True)), "Forecast", max_rows=20)]


def check_horizon(steps: Any) -> None:
    if not (isinstance(steps, Integral) and 1 <= int(steps) <= MAX_FORECAST_STEPS):
        raise InputError(f"A forecast takes from 1 to {MAX_FORECAST_STEPS:,} steps, not {steps}.")


@in_float64
def forecast(
    series: Series, draws: Draws, steps: int, x: Any, trials: Any, offset: Any, keys: Keys
) -> Forecast:
    check_horizon(steps)
    past, time = series.data, series.timeline.future(steps)
    given = {"trials": trials, "offset": offset}
    given |= (
        {f"x[{i}]": each for i, each in enumerate(x)} if isinstance(x, list | tuple) else {"x": x}
    )
    check_aligned(**given)
    # Row numbers need not go on from the past ones, but dates must.
    dated = {name: v for name, v in given.items() if type(getattr(v, "index", 0)) is type(time)}
    check_aligned(**{"the forecast": RowLabels(time)}, **dated)
    if trials is None and past.trials.max() > 1:
        raise InputError("Give the future trials: the past ones were not all 1.")
    if offset is None and np.ptp(past.offset) > 0:
        raise InputError("Give the future offset: the past one varied.")
    trials = checked_trials(trials, steps)
    future = observe(np.zeros(steps), trials, past.offset[0] if offset is None else offset)
    target = Target(_continued(series, steps, x), future)

    pooled = draws.start.shape[0] * draws.start.shape[1]
    chosen = np.arange(_DRAWS) * pooled // _DRAWS
    values = {name: draws.constants[name] for name in target.model.priors()}
    values, start, last_state = jax.tree.map(
        lambda a: a.reshape(pooled, *a.shape[2:])[chosen], (values, draws.start, draws.last_state)
    )
    start[:, : last_state.shape[1]] = last_state
    probability = np.asarray(
        _run_forward(keys(_DRAWS), target, values, start, last_step=series.steps - 1)
    )
    counts = keys.generator.binomial(trials.astype(np.int64), probability)
    return Forecast(time, trials, probability, counts)


def _continued(series: Series, steps: int, x: Any) -> AbstractModel:
    """The model, with the future covariates and times after the past ones."""
    model = series.target.model
    needed = sum(part.covariates() is not None for part in model.components)
    given = [] if x is None else list(x) if needed > 1 and isinstance(x, list | tuple) else [x]
    if len(given) != needed:
        raise InputError(
            f"The model has {needed} Regression components, so x must hold the future covariates "
            f"of as many, not {len(given)}."
        )
    parts = []
    for part in model.components:
        if part.covariates() is not None:
            past, rows = np.asarray(part.covariates()), part.read_covariates(given.pop(0))
            if np.shape(rows) != (wanted := (steps, past.shape[1])):
                raise InputError(
                    f"The future covariates have shape {np.shape(rows)}, not {wanted}."
                )
            part = part.with_covariates(np.concatenate([past[: series.steps], rows]))
        part.check_steps(series.steps + steps)
        parts.append(part)
    clock = series.timeline.clock_for(series.steps + steps)
    return model.replace(components=tuple(parts), clock=clock)


@partial(program, static_argnames=("last_step",))
def _run_forward(
    keys: Array, target: Target, values: Values, start: Array, last_step: int
) -> Array:
    def one(draw: tuple[Array, Values, Array]) -> Array:
        key, values, start = draw
        system = target.model.system(values, range(last_step, last_step + 1 + target.data.steps))
        predictor = system.continued(start, standard_normal(key, (system.noise_size,))).predictor
        return target.link(values).cdf(predictor[1:] + target.data.offset)

    return jax.lax.map(one, (keys, values, start), batch_size=64)
