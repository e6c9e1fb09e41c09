"""An observed or simulated path, kept as increments so that large offsets cost no digits."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jdiff.errors import InputError
from jdiff.runtime.precision import is_traced
from jdiff.timeaxis.alignment import check_aligned


class State(NamedTuple):
    """Where a path stands: all that its next block needs to know of the past.

    The value is `trend * time + deviation`. Kept apart, the deviation stays small, and so
    accurate in float32, however far the trend has carried the path.
    """

    time: Any  # since the very first observation
    deviation: Any
    trend: Any
    origin: Any  # X_0
    count: Any  # increments so far
    last_step: Any
    last_increment: Any

    @staticmethod
    def initial(x0: ArrayLike = 0.0, dtype: Any = float) -> "State":
        """The state at time 0, with the value `x0`."""
        x0, zero = jnp.asarray(x0, dtype), jnp.zeros((), dtype)
        return State(zero, x0, zero, x0, jnp.zeros((), int), zero + 1, zero)

    def about(self, trend: ArrayLike) -> "State":
        """The same state, measured from another trend."""
        trend = jnp.asarray(trend, self.deviation.dtype)
        shift = (self.trend - trend) * self.time
        return self._replace(trend=trend, deviation=self.deviation + shift)


class Path(eqx.Module):
    """Values of one series at increasing times. Time is measured from the first of them.

    Host arrays are differenced before any cast, so Unix timestamps survive float32. For many
    series, build the path inside the function given to `jax.vmap`.
    """

    steps: Float[Array, " n"]
    increments: Float[Array, " n"]
    start: State

    def __init__(self, times: Any, values: Any) -> None:
        check_aligned(times=times, values=values)
        times, values = (x if is_traced(x) else np.asarray(x) for x in (times, values))
        _check(times, values)
        steps, increments = _differences(times), _differences(values)
        floats = [x.dtype for x in (times, values) if jnp.issubdtype(x.dtype, jnp.floating)]
        dtype = jnp.result_type(*map(jax.dtypes.canonicalize_dtype, floats), float)
        trend, x0 = increments.sum() / steps.sum(), values[0]
        start = State(0, x0, trend, x0, 0, 1, 0)
        self.steps, self.increments = _cast(steps, dtype), _cast(increments, dtype)
        self.start = State(*(_cast(x, dtype) for x in start))._replace(
            count=_cast(0, jnp.result_type(int))
        )

    @classmethod
    def after(
        cls, start: State, steps: Float[Array, " n"], increments: Float[Array, " n"]
    ) -> "Path":
        """The block of a longer path that follows the state `start`."""
        path = object.__new__(cls)
        for name, value in {"steps": steps, "increments": increments, "start": start}.items():
            object.__setattr__(path, name, value)
        return path

    @property
    def times(self) -> Float[Array, " n+1"]:
        return _running(self.start.time, self.steps)

    @property
    def deviations(self) -> Float[Array, " n+1"]:
        """The values less `start.trend * times`."""
        return _running(self.start.deviation, self.increments - self.start.trend * self.steps)

    @property
    def values(self) -> Float[Array, " n+1"]:
        return self.deviations + self.start.trend * self.times

    @property
    def end(self) -> State:
        """The state from which the next block goes on."""
        start = self.start
        return start._replace(
            time=start.time + self.steps.sum(),
            deviation=start.deviation + (self.increments - start.trend * self.steps).sum(),
            count=start.count + self.steps.size,
            last_step=self.steps[-1],
            last_increment=self.increments[-1],
        )


def _running(first: Array, changes: Array) -> Array:
    return first + jnp.concatenate([jnp.zeros(1, changes.dtype), jnp.cumsum(changes)])


def _differences(x: Any) -> Any:
    if not is_traced(x) and x.dtype.kind in "iub":
        x = x.astype(np.int64)  # unsigned and narrow integers would wrap round
    return x[1:] - x[:-1]


def _cast(x: Any, dtype: Any) -> Array:
    return jnp.asarray(x, dtype) if is_traced(x) else jnp.asarray(np.asarray(x, dtype))


def _check(times: Any, values: Any) -> None:
    if times.ndim != 1 or times.shape != values.shape or times.size < 2:
        raise InputError(
            "A path needs times and values of one length, at least 2; "
            f"got shapes {times.shape} and {values.shape}."
        )
    for name, x in {"times": times, "values": values}.items():
        if not is_traced(x) and (x.dtype.kind not in "iubf" or not np.isfinite(x).all()):
            raise InputError(
                f"A path's {name} must be finite numbers. `compare` takes dates and gaps."
            )
    if not is_traced(times) and (wrong := np.flatnonzero(times[1:] <= times[:-1])).size:
        raise InputError(f"A path's times must increase, but index {wrong[0] + 1} does not.")
