"""One series as the compiled code takes it, and the same series with its units removed."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jdiff.runtime.elementary import log_of_positive

_NO_MOVE = 1e-12  # of the largest increment
BLOCK = 256  # steps that one round of a pass over the series holds in memory
GROUP = 8  # the size of every block is a multiple of this


class Observations(NamedTuple):
    """The known values of a series in order of time, then any number of copies of the last."""

    values: Any
    times: Any  # since the first value; None when the steps are equal
    count: Any  # of increments: one less than the known values
    duration: Any
    median_step: Any
    resolution: Any  # the most that rounding can have moved an increment of an exact line
    year: Any = 0.0  # its length in the unit of time, if the times are dates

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

    index: Float[Array, " n"]  # type: ignore[assignment]
    length: Float[Array, " #n"]
    change: Float[Array, " n"]
    value: Float[Array, " n"]
    time: Float[Array, " n"]
    used: Float[Array, " n"]


class Standardised(NamedTuple):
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
    def of(data: Observations) -> "Standardised":
        size = data.values.size - 1
        padding = (0, -size % (BLOCK if size > BLOCK else GROUP))
        count = jnp.asarray(data.count, float)
        step = data.duration / count
        values = jnp.pad(data.values - data.values[0], padding, mode="edge")
        times = None if data.times is None else jnp.pad(data.times, padding, mode="edge") / step
        series = Standardised(values, times, count, jnp.zeros(()), jnp.ones(()), step).less(0.0)
        # No result depends on the scale, so it needs no gradient.
        scale = jax.lax.stop_gradient(series.largest_change)
        return series._replace(
            values=series.values / scale, trend=series.trend / scale, scale=scale
        )

    def less(self, part: Any) -> "Standardised":
        """Without `part`, and again measured from the line through its ends."""
        last = self.count.astype(int)
        values = self.values - part
        values = jnp.where(jnp.arange(values.size) < last, values, values[last]) - values[0]
        slope = values[-1] / self.count
        return self._replace(values=values - slope * self.all_times, trend=self.trend + slope)

    def on_clock(self, by_observation: Any) -> "Standardised":
        """With `by_observation`, every step counts as one mean step."""
        if self.times is None:
            return self
        times = jnp.where(by_observation, self._replace(times=None).all_times, self.times)
        return self._replace(values=self.values + self.trend * (self.times - times), times=times)

    @property
    def size(self) -> int:
        return self.values.size - 1

    @property
    def all_times(self) -> Array:
        even = jnp.minimum(jnp.arange(self.values.size, dtype=float), self.count)
        return even if self.times is None else self.times

    @property
    def largest_change(self) -> Array:
        return jnp.abs(jnp.diff(self.values)).max() * self.scale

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
        return Steps(index, length, values[1:] - values[:-1], values[:-1], time, used.astype(float))

    def by_block(self, x: Float[Array, " n"]) -> Array:
        """One number a step, as `scan` takes its inputs."""
        return x.reshape(-1, min(self.size, BLOCK))

    def scan(self, visit: Callable, carry: Any, inputs: Any = None, reverse: bool = False) -> Any:
        """`lax.scan` of visit(carry, steps, inputs) over blocks. Those that only pad give zeros."""
        if self.size <= BLOCK:
            carry, outputs = visit(carry, self.steps(), jax.tree.map(lambda x: x[0], inputs))
            return carry, jax.tree.map(lambda x: x[None], outputs)

        @jax.jit
        def used(carry: Any, row: Any) -> Any:
            return visit(carry, self.steps(row[0], BLOCK), row[1])

        def unused(carry: Any, row: Any) -> Any:
            return carry, jax.tree.map(jnp.zeros_like, used.eval_shape(carry, row)[1])

        def block(carry: Any, row: Any) -> Any:
            return jax.lax.cond(row[0] < self.count, jax.checkpoint(used), unused, carry, row)

        rows = jnp.arange(0, self.size, BLOCK), inputs
        return jax.lax.scan(block, carry, rows, reverse=reverse)


def robust_moments(x: Array, used: Array, clip: Any) -> tuple[Array, Array]:
    """A mean and an sd to which no value adds more than one `clip` sds from the mean would.

    It starts from the geometric mean size of the values that are not 0, so a series that seldom
    moves is measured by its moves.
    """
    size = used * jnp.abs(x)
    moves = size > _NO_MOVE
    count, moving = used.sum(), jnp.maximum(moves.sum(), 1)
    logs = log_of_positive(jnp.where(moves, size, 1))
    sd = 2 * jnp.exp(logs.sum() / moving)

    def improve(_: int, moments: tuple[Array, Array]) -> tuple[Array, Array]:
        mean, sd = moments
        clipped = used * jnp.clip(x - mean, -clip * sd, clip * sd)
        variance = (clipped**2).sum() / moving + _NO_MOVE**2
        return mean + clipped.sum() / count, jnp.sqrt(variance)

    return jax.lax.fori_loop(0, 3, improve, (jnp.zeros(()), sd))
