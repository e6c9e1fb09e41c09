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
from jdiff.binary.results.summaries import DEFAULT_MASS, Band, band, band_columns
from jdiff.binary.sampling.store import Draws
from jdiff.binary.series import LaidOut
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
    """Draws of the future probabilities and counts, each of shape (draw, time).

    Attributes:
        underlying_draws: The probabilities without each time's noise, for a model that has any.
    """

    time: Any
    trials: np.ndarray
    probability_draws: np.ndarray
    y_draws: np.ndarray
    underlying_draws: np.ndarray | None = None

    @cached_property
    def probability(self) -> Band:
        """The probability of success, with its 90% interval."""
        return band(self.probability_draws[None])

    @cached_property
    def median(self) -> np.ndarray:
        """The probability's median. Far ahead of a rare outcome, the mean is well above it."""
        return np.median(self.probability_draws, 0)

    @cached_property
    def underlying(self) -> Band | None:
        """The probability without each time's noise, for a model that has any."""
        return None if self.underlying_draws is None else band(self.underlying_draws[None])

    @cached_property
    def y(self) -> Band:
        """The expected count, and whole numbers that hold it with at least 90% probability."""
        tails = [(1 - DEFAULT_MASS) / 2, (1 + DEFAULT_MASS) / 2]
        ends = np.quantile(self.y_draws, tails, axis=0, method="inverted_cdf")
        return Band(self.trials * self.probability.mean, *ends)

    @cached_property
    def y_median(self) -> np.ndarray:
        """The median count."""
        return np.quantile(self.y_draws, 0.5, axis=0, method="inverted_cdf")

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        names = ["probability", "lower", "upper", "trials", "y", "y_lower", "y_upper"]
        columns = dict(zip(names, (*self.probability, self.trials, *self.y), strict=True))
        columns |= {"median": self.median, "y_median": self.y_median}
        columns |= band_columns("underlying", self.underlying)
        return pd.DataFrame(columns, index=pd.Index(self.time, name="time"))

    def plot(self) -> "Figure":
        from jdiff.report.figures.probability import panels_figure

        curves = {"Forecast": self.probability, "Without each time's noise": self.underlying}
        return panels_figure({name: (self.time, x) for name, x in curves.items() if x})

    def blocks(self) -> list[str | Table]:
        mean, lower, upper = self.probability
        chances = {"probability": mean, "median": self.median, "5%": lower, "95%": upper}
        if self.underlying is not None:
            chances["underlying"] = self.underlying.mean
        header = ["time", *chances]
        columns = [list(map(describe_time, self.time)), *_readable(list(chances.values()))]
        if np.any(self.trials != 1):
            header += ["trials", "count", "median", "5%", "95%"]
            decimals = int(np.clip(2 - np.floor(np.log10(self.y.mean.max() + 1e-300)), 0, 6))
            counts = self.trials, self.y.mean, self.y_median, self.y.lower, self.y.upper
            columns += [[f"{x:,.{decimals * (c is self.y.mean)}f}" for x in c] for c in counts]
        return [Table(header, list(zip(*columns, strict=True)), "Forecast", max_rows=20)]


def _readable(columns: list[np.ndarray]) -> list[list[str]]:
    """Probabilities to the decimals that the first column needs, and never as 0 or 1."""
    rarest = np.minimum(columns[0], 1 - columns[0]).min()
    decimals = int(np.clip(2 - np.floor(np.log10(rarest + 1e-300)), 3, 12))
    least = 10.0**-decimals

    def cell(value: float) -> str:
        sign = "<" if value < least / 2 else ">" if value > 1 - least / 2 else ""
        return f"{sign}{np.clip(value, least, 1 - least):.{decimals}f}"

    return [list(map(cell, column)) for column in columns]


def check_horizon(steps: Any) -> None:
    if not (isinstance(steps, Integral) and 1 <= int(steps) <= MAX_FORECAST_STEPS):
        raise InputError(f"A forecast takes from 1 to {MAX_FORECAST_STEPS:,} steps, not {steps}.")


@in_float64
def forecast(
    series: LaidOut, draws: Draws, steps: int, x: Any, trials: Any, offset: Any, keys: Keys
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
    probability, underlying = jax.device_get(
        _run_forward(keys(_DRAWS), target, values, start, last_step=series.steps - 1)
    )
    counts = keys.generator.binomial(trials.astype(np.int64), probability)
    return Forecast(time, trials, probability, counts, underlying)


def _continued(series: LaidOut, steps: int, x: Any) -> AbstractModel:
    """The model, with the future covariates and times after the past ones."""
    model = series.target.model
    needed = sum(part.covariates() is not None for part in model.components)
    # One table serves all the components, which find their columns in it by name.
    given = [x] * needed if x is None or hasattr(x, "columns") else [x]
    given = list(x) if needed > 1 and isinstance(x, list | tuple) else given
    if len(given) != needed or (x is not None and not needed):
        raise InputError(
            f"The model has {needed} components with covariates, so x must be a table or hold the "
            "future covariates of as many."
        )
    parts = []
    for part in model.components:
        if part.covariates() is not None:
            past, rows = np.asarray(part.covariates()), part.read_covariates(given.pop(0), steps)
            if np.shape(rows) != (wanted := (steps, past.shape[1])):
                raise InputError(
                    f"The future covariates have shape {np.shape(rows)}, not {wanted}."
                )
            part = part.with_covariates(np.concatenate([past[: series.steps], rows]))
        part.check_steps(series.steps + steps)
        parts.append(part)
    clock = series.timeline.clock_for(series.steps + steps)
    sessions = model.sessions
    if sessions is not None:
        sessions = np.pad(np.asarray(sessions)[: series.steps], (0, steps), "edge")
    return model.replace(components=tuple(parts), clock=clock, sessions=sessions)


@partial(program, static_argnames=("last_step",))
def _run_forward(
    keys: Array, target: Target, values: Values, start: Array, last_step: int
) -> tuple[Array, Array | None]:
    model, rows = target.model, range(last_step, last_step + 1 + target.data.steps)

    def one(draw: tuple[Array, Values, Array]) -> tuple[Array, Array | None]:
        key, values, start = draw
        system, link = model.system(values, rows), target.link(values)
        trajectory = system.continued(start, standard_normal(key, (system.noise_size,)))
        predictor = trajectory.predictor[1:] + target.data.offset
        if not model.noise_names():
            return link.cdf(predictor), None
        _, paths = model.report(values, trajectory, rows)
        noise = sum(paths[name][1:] for name in model.noise_names())
        return link.cdf(predictor), link.cdf(predictor - noise)

    return jax.lax.map(one, (keys, values, start), batch_size=64)
