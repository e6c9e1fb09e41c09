"""The linear Gaussian prior of the predictor, and the algebra that all its users share."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jdiff.statespace.algebra import dot

# On several cores, XLA makes a recursion that fills very long arrays five times slower.
_BLOCK = 4096


class Sites(NamedTuple):
    """Gaussian pseudo-observations: time t contributes shift * eta - precision * eta² / 2.

    Both are 0 at a missing time.
    """

    precision: Float[Array, " time"]
    shift: Float[Array, " time"]

    def log_value(self, predictor: Float[Array, "*batch time"]) -> Float[Array, "*batch time"]:
        return predictor * (self.shift - 0.5 * self.precision * predictor)


class Trajectory(NamedTuple):
    """One realisation of a `System`.

    `innovations` determines the rest, and is standard normal under the prior: first one entry
    for each of `start`, then each step's noise. Unlike the states it has a density when W is
    singular.
    """

    innovations: Float[Array, " noise"]
    start: Float[Array, " state+coefficient"]
    states: Float[Array, "time state"]
    predictor: Float[Array, " time"]


class System(NamedTuple):
    """eta_t = offset_t + F_t' theta_t + x_t' beta, and theta_{t+1} = G_t theta_t + R_t xi_t.

    The xi_t are standard normal, so W = R R' may be singular. The first state and the fixed
    coefficients beta are independent normals. Keeping beta out of the state keeps the
    recursions small. A time axis of length 1 means the same value at every step.
    """

    loading: Float[Array, "#time state"]
    transition: Float[Array, "#time state state"]
    noise_root: Float[Array, "#time state shock"]
    design: Float[Array, "time coefficient"]
    offset: Float[Array, " time"]
    start_mean: Float[Array, " state+coefficient"]
    start_sd: Float[Array, " state+coefficient"]

    @property
    def steps(self) -> int:
        return self.offset.shape[-1]

    @property
    def state_size(self) -> int:
        return self.loading.shape[-1]

    @property
    def noise_size(self) -> int:
        return self.start_sd.shape[-1] + self.steps * self.noise_root.shape[-1]

    @property
    def pass_size(self) -> int:
        """About how many numbers a pass over the series keeps."""
        return self.steps * (1 + self.noise_root.shape[-1]) * (2 + self.start_sd.size)

    def split(
        self, noise: Float[Array, " noise"]
    ) -> tuple[Float[Array, " state+coefficient"], Float[Array, "time shock"]]:
        """The part of a noise vector that moves the start, and each step's part."""
        size = self.start_sd.size
        return noise[:size], noise[size:].reshape(self.steps, self.noise_root.shape[-1])

    def scan(self, step: Callable, carry: Any, inputs: Any, reverse: bool = False) -> Any:
        """`lax.scan` of step(carry, F_t, G_t, R_t, inputs_t), slicing only what varies."""
        matrices = (self.loading, self.transition, self.noise_root)
        varying = [matrix if len(matrix) > 1 else None for matrix in matrices]

        def body(carry: Any, row: Any) -> Any:
            now = [
                all_[0] if one is None else one for all_, one in zip(matrices, row[0], strict=True)
            ]
            return step(carry, *now, row[1])

        length = math.gcd(self.steps, _BLOCK) if self.steps > 3 * _BLOCK else self.steps
        inner = partial(jax.lax.scan, body, length=length, reverse=reverse)
        if length == self.steps:
            return inner(carry, (varying, inputs))
        count = self.steps // length
        blocks = jax.tree.map(lambda a: a.reshape(count, length, *a.shape[1:]), (varying, inputs))
        carry, outputs = jax.lax.scan(inner, carry, blocks, length=count, reverse=reverse)
        return carry, jax.tree.map(lambda a: a.reshape(self.steps, *a.shape[2:]), outputs)

    def predictor(
        self, states: Float[Array, "time state"], coefficients: Float[Array, " coefficient"]
    ) -> Float[Array, " time"]:
        return self.offset + dot(self.loading, states) + dot(self.design, coefficients)

    def trajectory(self, innovations: Float[Array, " noise"]) -> Trajectory:
        """Run the state equation on the given innovations."""
        first, shocks = self.split(innovations)
        start = self.start_mean + self.start_sd * first

        def step(state: Array, _: Array, transition: Array, root: Array, shock: Array) -> Any:
            return dot(transition, state) + dot(root, shock), state

        _, states = self.scan(step, start[: self.state_size], shocks)
        predictor = self.predictor(states, start[self.state_size :])
        return Trajectory(innovations, start, states, predictor)

    def continued(
        self, start: Float[Array, " state+coefficient"], noise: Float[Array, " noise"]
    ) -> Trajectory:
        """A forecast's draw: the run from a known first state and known coefficients."""
        known = self._replace(start_mean=start, start_sd=jnp.zeros_like(start))
        return known.trajectory(noise)

    def without_coefficients(self) -> "System":
        """The same model, with the fixed coefficients as states that never move."""
        count = self.design.shape[1]
        if not count:
            return self
        fixed = make_system(self.steps, self.design, np.eye(count), np.zeros((count, 0)))
        moving = self._replace(design=self.design[:, :0])
        return add([moving, fixed])._replace(start_mean=self.start_mean, start_sd=self.start_sd)


def make_system(
    steps: int,
    loading: Any = (),
    transition: Any = (),
    noise_root: Any = (),
    *,
    design: Any = None,
    start_mean: Any = 0.0,
    start_sd: Any = 0.0,
) -> System:
    """A `System` from F, G and R, each with or without a time axis, and a design matrix."""

    def timed(value: Any, rank: int) -> Array:
        array = jnp.asarray(value, float)
        if array.shape == (0,):
            return jnp.zeros((1,) + (0,) * rank)
        return array[None] if array.ndim == rank else array

    loading = timed(loading, 1)
    design = jnp.zeros((steps, 0)) if design is None else jnp.asarray(design, float)
    size = loading.shape[-1] + design.shape[-1]
    mean, sd = (jnp.broadcast_to(jnp.asarray(v, float), size) for v in (start_mean, start_sd))
    return System(
        loading, timed(transition, 2), timed(noise_root, 2), design, jnp.zeros(steps), mean, sd
    )


def add(parts: Sequence[System]) -> System:
    """The system whose predictor is the sum of independent parts'."""
    if len(parts) == 1:
        return parts[0]

    def side_by_side(arrays: Sequence[Array]) -> Array:
        rows = max(len(array) for array in arrays)
        return jnp.concatenate([jnp.broadcast_to(a, (rows, *a.shape[1:])) for a in arrays], -1)

    def diagonal(blocks: Sequence[Array]) -> Array:
        edges: Any = np.cumsum([0] + [block.shape[1] for block in blocks])
        margins = zip(blocks, edges[:-1], edges[-1] - edges[1:], strict=True)
        return side_by_side([jnp.pad(b, ((0, 0), (up, down), (0, 0))) for b, up, down in margins])

    def states_first(field: str) -> Array:
        halves = [jnp.split(getattr(part, field), [part.state_size]) for part in parts]
        return jnp.concatenate([half[0] for half in halves] + [half[1] for half in halves])

    return System(
        side_by_side([part.loading for part in parts]),
        diagonal([part.transition for part in parts]),
        diagonal([part.noise_root for part in parts]),
        side_by_side([part.design for part in parts]),
        sum((part.offset for part in parts[1:]), parts[0].offset),
        states_first("start_mean"),
        states_first("start_sd"),
    )
