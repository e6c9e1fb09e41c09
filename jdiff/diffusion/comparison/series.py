"""One series as the compiled code takes it, and the same series with its units removed."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

BLOCK = 256  # steps that one round of a pass over the series holds in memory
UNROLL = 4


class Observations(NamedTuple):
    """The known values of a series in order of time, then any number of copies of the last."""

    values: Any
    times: Any  # since the first value; None when the steps are equal
    count: Any  # of increments: one less than the known values
    duration: Any
    median_step: Any
    resolution: Any  # the most that rounding can have moved an increment of an exact line

    @staticmethod
    def evenly(values: Any, step: Any = 1.0) -> "Observations":
        """From values one `step` apart and without gaps, which is the fastest case to weigh."""
        values = jnp.asarray(values)
        count, resolution = values.size - 1, _resolution(values, values.dtype)
        return Observations(values.astype(float), None, count, count * step, step, resolution)

    @staticmethod
    def of(values: Any, times: Any = None) -> "Observations":
        """From arrays that may be traced. NaN values are gaps; `times` must increase."""
        values = jnp.asarray(values)
        dtype, known = values.dtype, ~jnp.isnan(values)
        count, index = known.sum() - 1, jnp.arange(values.size)
        order = jnp.argsort(~known, stable=True)[jnp.minimum(index, count)]
        values = values.astype(float)[order]
        times = index[order] if times is None else jnp.asarray(times)[order]
        times = (times - times[0]).astype(float)
        steps = jnp.where(index[:-1] < count, jnp.diff(times), jnp.inf)
        middle = jnp.sort(steps)[jnp.stack([(count - 1) // 2, count // 2])].mean()
        duration = jnp.where(steps.min() > 0, times[-1], jnp.nan)
        return Observations(values, times, count, duration, middle, _resolution(values, dtype))


def _resolution(values: Array, dtype: Any) -> Array:
    eps = float(jnp.finfo(jnp.result_type(dtype, float)).eps)
    return 8 * eps * jnp.maximum(jnp.abs(values[0]), jnp.abs(values[-1]))


class Steps(NamedTuple):
    """Increments, with where each began. Those that only pad have `used` 0."""

    length: Float[Array, " n"]
    change: Float[Array, " n"]
    value: Float[Array, " n"]
    time: Float[Array, " n"]
    used: Float[Array, " n"]


class Series(NamedTuple):
    """A series less the line through its ends, in mean steps and in its largest increment.

    Removing the line before anything is squared keeps a strong trend from costing digits.
    """

    values: Float[Array, " n+1"]
    times: Float[Array, " n+1"] | None
    count: Any  # of increments, as a float
    trend: Float[Array, ""]  # the slope of the removed line, in these units
    scale: Float[Array, ""]  # one unit of value, in the user's units
    step: Float[Array, ""]  # one unit of time, in the user's units

    @staticmethod
    def of(data: Observations, by_observation: Any = False) -> "Series":
        """With `by_observation`, every step counts as one mean step."""
        size = data.values.size - 1
        padding = (0, -size % (BLOCK if size > BLOCK else UNROLL))
        count = jnp.asarray(data.count, float)
        step = data.duration / count
        values = jnp.pad(data.values - data.values[0], padding, mode="edge")
        times = jnp.minimum(jnp.arange(values.size, dtype=float), count)
        if data.times is not None:
            elapsed = jnp.pad(data.times, padding, mode="edge") / step
            times = jnp.where(by_observation, times, elapsed)
        slope = values[-1] / count
        values -= slope * times
        # No result depends on the scale, so it needs no gradient.
        scale = jax.lax.stop_gradient(jnp.abs(jnp.diff(values)).max())
        unequal = None if data.times is None else times
        return Series(values / scale, unequal, count, slope / scale, scale, step)

    @property
    def size(self) -> int:
        return self.values.size - 1

    def steps(self, first: Any = 0, size: int | None = None) -> Steps:
        """`size` increments from the index `first`; all of them by default."""
        size = self.size if size is None else size
        index = first + jnp.arange(size, dtype=float)
        values = jax.lax.dynamic_slice_in_dim(self.values, first, size + 1)
        used = index < self.count
        if self.times is None:
            length, time = jnp.ones(1), index
        else:
            times = jax.lax.dynamic_slice_in_dim(self.times, first, size + 1)
            length, time = jnp.where(used, times[1:] - times[:-1], 1), times[:-1]
        return Steps(length, values[1:] - values[:-1], values[:-1], time, used.astype(float))

    def fold(self, add: Any, total: Any, reverse: bool = False) -> Any:
        """Call `add(total, steps, first index)` on each block that is not all padding."""
        if self.size <= BLOCK:
            return add(total, self.steps(), 0)

        def visit(total: Any, first: Array) -> tuple[Any, None]:
            def with_block(total: Any) -> Any:
                return add(total, self.steps(first, BLOCK), first)

            return jax.lax.cond(first < self.count, with_block, lambda same: same, total), None

        firsts = jnp.arange(0, self.size, BLOCK)
        return jax.lax.scan(jax.checkpoint(visit), total, firsts, reverse=reverse)[0]
