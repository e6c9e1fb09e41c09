"""A user's rows laid on a regular time grid, and padded so that similar lengths share programs."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jdiff.binary.components import Regression, Sum
from jdiff.binary.model import Model
from jdiff.binary.observations import Observations, observe, padded_length
from jdiff.binary.target import Target
from jdiff.errors import InputError
from jdiff.runtime.precision import is_traced
from jdiff.timeaxis import as_times, regular_grid

MAX_STEPS = 1_000_000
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
class Series:
    """One series, ready to sample.

    Attributes:
        target: The model and data over the whole grid, then missing steps as padding.
        steps: The length of the grid without the padding.
        shown: The steps that results report: all, unless covariates are unknown in a gap.
        time: The label of each shown step.
        grid: The grid, which labels future steps.
        rows: What `lay_out` needs to make this series again.
    """

    target: Target
    steps: int
    shown: slice | np.ndarray
    time: Any
    grid: Any
    rows: Rows

    @property
    def data(self) -> Observations:
        """The observations at the shown steps."""
        return jax.tree.map(lambda column: column[self.shown], self.target.data)

    @property
    def width(self) -> int:
        """About how many numbers one draw's paths hold."""
        return self.target.data.steps * len(self.target.model.components)


def lay_out(
    model: Model,
    y: Any,
    trials: Any = None,
    offset: Any = None,
    times: Any = None,
    padded_steps: int = 0,
    step: str | None = None,
) -> Series:
    """Check the data and put them on their grid. A pandas `y` brings its index as the times.

    A saved fit gives its grid's `step`, and opens whatever the limits on a model's size are now.
    """
    if not isinstance(model, Model):
        raise InputError("The first argument must be a Model, such as Model(LocalLevel()).")
    if hasattr(y, "__len__") and getattr(y, "ndim", None) != 0 and len(y) > MAX_STEPS:
        raise InputError(f"A series may have up to {MAX_STEPS:,} steps, not {len(y):,}.")
    model.check_aligned(y=y, trials=trials, offset=offset, times=times)
    data = observe(y, trials, offset)
    if times is None:
        times = y.index if hasattr(y, "iloc") else np.arange(data.steps)
    if len(times) != data.steps:
        raise InputError(f"There are {len(times)} times, but y has {data.steps} rows.")
    grid = regular_grid(times, MAX_STEPS, step)
    if step is None:
        # The covariates alone, before they are spread over the grid.
        columns = sum(part.x.shape[1] for part in model.components if isinstance(part, Regression))
        _check_size(grid.size, states=0, shocks=0, coefficients=columns)
    row_at = grid.spread(np.arange(data.steps), fill=-1)
    model = model.for_series(grid.size, data.steps)
    rows = Rows(model, data.successes, data.trials, data.offset, as_times(times))

    varies = not is_traced(data.offset) and np.ptp(data.offset) > 0
    needs_rows = varies or any(isinstance(part, Regression) for part in model.components)
    shown = np.flatnonzero(row_at >= 0) if needs_rows and row_at.min() < 0 else slice(grid.size)
    row_at = np.pad(
        row_at, (0, max(padded_steps, padded_length(grid.size)) - grid.size), constant_values=-1
    )
    seen = row_at >= 0
    data = Observations(
        data.successes[row_at] * seen, data.failures[row_at] * seen, data.offset[row_at]
    )
    parts = (p.replace(x=p.x[row_at]) if isinstance(p, Regression) else p for p in model.components)
    target = jax.tree.map(_in_double, Target(Model(Sum(tuple(parts)), model.link), data))
    if step is None:
        system = target.outline()
        _, states, shocks = system.noise_root.shape
        _check_size(grid.size, states, shocks, system.design.shape[-1])
    return Series(target, grid.size, shown, grid.labels()[shown], grid, rows)


def _in_double(leaf: Any) -> Any:
    return jnp.asarray(leaf, float) if is_traced(leaf) else np.asarray(leaf, float)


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
