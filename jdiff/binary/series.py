"""A user's rows put in the order of time, and padded so that similar lengths share programs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jdiff.binary.model import Model
from jdiff.binary.observations import Observations, observe, padded_length
from jdiff.binary.target import Target
from jdiff.binary.timeline import MAX_STEPS, Timeline, numbered, timeline_of
from jdiff.binary.units import rate_range
from jdiff.errors import InputError
from jdiff.runtime.precision import is_traced
from jdiff.timeaxis import as_times

Name = TypeVar("Name")
MAX_STATES = 200
MAX_PASS_SIZE = 50_000_000
# Steps times fixed coefficients. A fit holds a dozen copies of that matrix, and more on many cores.
MAX_DESIGN_SIZE = 10_000_000


class Rows(NamedTuple):
    """The arguments of `lay_out`, checked, with the model's defaults filled in."""

    model: Model
    y: Any
    trials: Any
    offset: Any
    times: Any


@dataclass(frozen=True, eq=False)
class LaidOut:
    """One series, ready to sample.

    Attributes:
        target: The model and data at every step, then missing steps as padding.
        steps: The number of steps without the padding.
        shown: The steps that results report: all, unless covariates are unknown in a gap.
        time: The label of each shown step.
        timeline: Where the steps fall, and the future ones.
        rows: What `lay_out` needs to make this series again.
    """

    target: Target
    steps: int
    shown: slice | np.ndarray
    time: Any
    timeline: Timeline
    rows: Rows

    @property
    def data(self) -> Observations:
        """The observations at the shown steps."""
        return jax.tree.map(lambda column: column[self.shown], self.target.data)

    @property
    def width(self) -> int:
        """About how many numbers one draw's paths hold."""
        return self.target.data.steps * len(self.target.model.components)

    def with_model(self, model: Model) -> "LaidOut":
        """The same rows, times and padding under another model."""
        return lay_out(model, *self.rows[1:], self.target.data.steps, self.timeline.step)


def lay_out(
    model: Model,
    y: Any,
    trials: Any = None,
    offset: Any = None,
    times: Any = None,
    padded_steps: int = 0,
    step: str | None = None,
    by_outcomes: bool = True,
) -> LaidOut:
    """Check the data and put them in time order. A pandas `y` brings its index as the times.

    A saved fit gives its grid's `step`, and opens whatever the limits on a model's size are now.
    Without `by_outcomes`, default priors do not look at the overall rate.
    """
    if not isinstance(model, Model):
        raise InputError("The first argument must be a Model, such as Model(LocalLevel()).")
    if hasattr(y, "__len__") and getattr(y, "ndim", None) != 0 and len(y) > MAX_STEPS:
        raise InputError(f"A series may have up to {MAX_STEPS:,} steps, not {len(y):,}.")
    model.check_aligned(y=y, trials=trials, offset=offset, times=times)
    data = observe(y, trials, offset)
    if times is None and hasattr(y, "iloc"):
        times = y.index
    if times is not None and len(times) != data.steps:
        raise InputError(f"There are {len(times)} times, but y has {data.steps} rows.")
    timeline = numbered(data.steps) if times is None else timeline_of(times, step)
    row_at, clock = timeline.row_at, timeline.clock
    steps = len(row_at)
    covariates: list[Any] = [part.covariates() for part in model.components]
    columns = sum(np.shape(x)[1] for x in covariates if x is not None)
    if step is None:
        # The covariates alone, before they are spread over the grid.
        _check_size(steps, states=0, shocks=0, coefficients=columns)
    if clock is not None:
        _check_follows_time(model)
    whole, log_odds = clock is None or clock.whole, rate_range(data if by_outcomes else None)
    model = model.for_series(steps, data.steps, log_odds, span=timeline.span, whole=whole)
    times = timeline.labels if times is None else as_times(times)
    rows = Rows(model, data.successes, data.trials, data.offset, times)

    shown: slice | np.ndarray = slice(steps)
    if steps > data.steps and (columns or (not is_traced(data.offset) and np.ptp(data.offset) > 0)):
        shown = np.flatnonzero(row_at >= 0)
    row_at = np.append(row_at, np.full(max(padded_steps, padded_length(steps)) - steps, -1))
    seen = row_at >= 0
    data = Observations(
        data.successes[row_at] * seen, data.failures[row_at] * seen, data.offset[row_at]
    )
    parts = tuple(
        part if x is None else part.with_covariates(x[row_at])
        for part, x in zip(model.components, covariates, strict=True)
    )
    clock, sessions = (
        timeline.clock_for(len(row_at)),
        _sessions_at(model.sessions, row_at, timeline),
    )
    laid_out = model.replace(components=parts, clock=clock, sessions=sessions)
    leaves, structure = jax.tree.flatten(Target(laid_out, data))
    target = jax.tree.unflatten(structure, map(_in_double, leaves))
    if step is None:
        system = target.outline()
        _, states, shocks = system.noise_root.shape
        _check_size(steps, states, shocks, system.design.shape[-1])
    return LaidOut(target, steps, shown, timeline.labels[shown], timeline, rows)


def alike(named: Mapping[Name, LaidOut]) -> list[dict[Name, LaidOut]]:
    """The series in groups, each of which can share a compiled program."""
    groups: dict[Any, dict[Name, LaidOut]] = {}
    for name, series in named.items():
        leaves, structure = jax.tree.flatten(series.target)
        groups.setdefault((structure, *map(np.shape, leaves)), {})[name] = series
    return list(groups.values())


def _sessions_at(sessions: Any, row_at: np.ndarray, timeline: Timeline) -> Any:
    """Each step's session. A gap belongs to the session before it."""
    if sessions is None:
        return None
    laid_out = sessions[row_at[np.maximum.accumulate(np.arange(len(row_at)) * (row_at >= 0))]]
    if timeline.clock is not None and not is_traced(sessions):
        shared = np.diff(np.asarray(timeline.clock.elapsed)) == 0
        if np.sum(shared & (np.diff(laid_out)[: len(shared)] != 0)) > sessions.max():
            raise InputError(
                "The sessions overlap in time. If time starts again in each, leave it out "
                "(--time none), so that the rows are taken in order."
            )
    return laid_out


def _check_follows_time(model: Model) -> None:
    for part in model.components:
        if not part.follows_time:
            raise InputError(
                f"{type(part).__name__} moves one step a row, so it needs times on a regular grid, "
                "each no more than once."
            )


def _in_double(leaf: Any) -> Any:
    return (
        jnp.asarray(leaf, float) if isinstance(leaf, jax.core.Tracer) else np.asarray(leaf, float)
    )


def _check_size(steps: int, states: int, shocks: int, coefficients: int) -> None:
    size = states + coefficients
    if size > MAX_STATES:
        raise InputError(
            f"A model may have up to {MAX_STATES} states and coefficients, not {size}."
        )
    if steps * coefficients > MAX_DESIGN_SIZE or steps * (1 + shocks) * (2 + size) > MAX_PASS_SIZE:
        raise InputError(
            f"{size} states and coefficients over {steps:,} steps are past the limit on a model's "
            "size. Use fewer covariates or drifting terms, or count outcomes over longer periods."
        )
