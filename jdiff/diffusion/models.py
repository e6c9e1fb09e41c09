"""The diffusions dX = (θf + g) dt + σ dB, each as the law of its increments."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jdiff.diffusion.checks import require_positive
from jdiff.diffusion.path import Path, State
from jdiff.statespace.decay import reversion


class Transitions(NamedTuple):
    """Given the past, an increment is N(mean + (θ − reference)·slope, σ²·variance)."""

    reference: Float[Array, ""]
    mean: Float[Array, " n"]
    slope: Float[Array, " n"]
    variance: Float[Array, " n"]
    shortfall: Float[Array, " n"]  # 1 − variance / step, without cancellation


class AbstractDiffusion(eqx.Module):
    """A model whose only unknown is θ."""

    @abc.abstractmethod
    def transitions(self, path: Path) -> Transitions:
        """The law of each increment of `path`, expanded about a θ near the best fit."""

    @abc.abstractmethod
    def drive(self, start: State, steps: Array, shocks: Array, theta: ArrayLike) -> Path:
        """The path that follows `start`, given independent N(0, σ²) `shocks`."""


class Brownian(AbstractDiffusion):
    """M0: dX = σ dB. It has no θ."""

    def transitions(self, path: Path) -> Transitions:
        zeros = jnp.zeros_like(path.steps)
        return Transitions(jnp.zeros_like(path.start.trend), zeros, zeros, path.steps, zeros)

    def drive(self, start: State, steps: Array, shocks: Array, theta: ArrayLike) -> Path:
        return Drift().drive(start, steps, shocks, 0.0)


class Drift(AbstractDiffusion):
    """M1: dX = θ dt + σ dB."""

    def transitions(self, path: Path) -> Transitions:
        trend, steps = path.start.trend, path.steps
        return Transitions(trend, trend * steps, steps, steps, jnp.zeros_like(steps))

    def drive(self, start: State, steps: Array, shocks: Array, theta: ArrayLike) -> Path:
        start = start.about(theta)
        return Path.after(start, steps, start.trend * steps + jnp.sqrt(steps) * shocks)


class MeanReverting(AbstractDiffusion):
    """M2: dX = (θ − α(X − θt)) dt + σ dB, which reverts to the line θt through the origin."""

    alpha: Any

    def __check_init__(self) -> None:
        require_positive("alpha", self.alpha, or_zero=True)

    def transitions(self, path: Path) -> Transitions:
        pull, variance, shortfall = reversion(self.alpha, path.steps)
        mean = path.start.trend * path.steps - pull * path.deviations[:-1]
        slope = path.steps + pull * path.times[:-1]
        return Transitions(path.start.trend, mean, slope, variance, shortfall)

    def drive(self, start: State, steps: Array, shocks: Array, theta: ArrayLike) -> Path:
        start = start.about(theta)
        pull, variance, _ = reversion(self.alpha, steps)

        def step(deviation: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
            change = inputs[1] - inputs[0] * deviation
            return deviation + change, change

        _, changes = jax.lax.scan(step, start.deviation, (pull, jnp.sqrt(variance) * shocks))
        return Path.after(start, steps, start.trend * steps + changes)


def _as_pytree(function: Callable[..., Any] | None) -> Any:
    if function is None or isinstance(function, eqx.Module | jax.tree_util.Partial):
        return function
    return jax.tree_util.Partial(function)


class Diffusion(AbstractDiffusion):
    """Your own dX = (θ f(t, X) + g(t, X)) dt + σ dB, by left-point sums and Euler steps.

    `f` and `g` take a time and a value, both scalars. To differentiate in their parameters,
    close over traced numbers, or pass an Equinox module or a `jax.tree_util.Partial`.
    """

    f: Any = eqx.field(converter=_as_pytree)
    g: Any = eqx.field(converter=_as_pytree, default=None)

    def _terms(self, time: Array, value: Array) -> tuple[Array, Array]:
        g = 0.0 if self.g is None else self.g(time, value)
        return jnp.asarray(self.f(time, value), value.dtype), jnp.asarray(g, value.dtype)

    def transitions(self, path: Path) -> Transitions:
        f, g = jax.vmap(self._terms)(path.times[:-1], path.values[:-1])
        steps = path.steps
        weight = jnp.sum(f**2 * steps)
        estimate = jnp.sum(f * (path.increments - g * steps)) / jnp.where(weight > 0, weight, 1)
        mean = (estimate * f + g) * steps
        return Transitions(estimate, mean, f * steps, steps, jnp.zeros_like(steps))

    def drive(self, start: State, steps: Array, shocks: Array, theta: ArrayLike) -> Path:
        start = start.about(0.0)

        def step(now: tuple[Array, Array], inputs: tuple[Array, Array]) -> tuple[Any, Array]:
            (time, value), (length, shock) = now, inputs
            f, g = self._terms(time, value)
            change = (theta * f + g) * length + jnp.sqrt(length) * shock
            return (time + length, value + change), change

        _, increments = jax.lax.scan(step, (start.time, start.deviation), (steps, shocks))
        return Path.after(start, steps, increments)
