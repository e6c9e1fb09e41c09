"""Minimising within bounds, by optax's L-BFGS, in coordinates where all numbers are alike."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from jdiff.errors import InputError, quoted
from jdiff.sensitivity.objective import Objective

Bounds = Mapping[str, Any]
Slopes = Callable[[np.ndarray], tuple[float, np.ndarray]]


class Box:
    """An objective in coordinates that are 0 at its start and move by 1 across its bounds.

    A number with a positive lower bound moves in its log. Every evaluation is remembered.
    """

    def __init__(self, objective: Objective, bounds: Bounds) -> None:
        self.objective, start = objective, objective.start
        ends = [_checked(n, bounds.get(n), x) for n, x in zip(objective.names, start, strict=True)]
        self.ends = np.array(ends).T
        self.in_logs = self.ends[0] > 0
        self._origin = self._bend(start)
        width = np.diff(self._bend(self.ends), axis=0)[0]
        own_size = np.where(self.in_logs | (start == 0), 1, np.abs(start))
        self._unit = np.where(np.isfinite(width), width, own_size)
        self.low, self.high = (self._bend(self.ends) - self._origin) / self._unit
        self.seen: dict[tuple[float, ...], tuple[float, np.ndarray]] = {}

    def _bend(self, numbers: np.ndarray) -> np.ndarray:
        return np.where(self.in_logs, np.log(np.where(self.in_logs, numbers, 1)), numbers)

    def numbers(self, point: Any) -> np.ndarray:
        """The numbers at `point`. The start and the bounds come back exactly."""
        start, move = self.objective.start, np.multiply(point, self._unit)
        numbers = np.where(self.in_logs, start * np.exp(move * self.in_logs), start + move)
        return np.select([point <= self.low, point >= self.high], list(self.ends), numbers)

    def stretch(self, point: np.ndarray) -> np.ndarray:
        """The derivative of each number in its coordinate."""
        return self._unit * np.where(self.in_logs, self.numbers(point), 1)

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The value and the gradient in these coordinates."""
        if (key := tuple(point)) not in self.seen:
            value, gradient = self.objective.evaluate(self.numbers(point))
            self.seen[key] = float(value), np.asarray(gradient) * self.stretch(point)
        return self.seen[key]

    def origin(self) -> np.ndarray:
        """The start, at which the objective must have a value and a gradient."""
        point = np.zeros(len(self.low))
        if not np.isfinite(np.append(*self(point))).all():
            raise InputError("The function or its gradient is not finite at the starting values.")
        return point

    def blocked(self, point: np.ndarray, slope: np.ndarray) -> np.ndarray:
        """The coordinates in which a step against `slope` would leave the box."""
        return np.where(slope > 0, point <= self.low, (point >= self.high) & (slope < 0))


def _checked(name: str, ends: Any, start: float) -> tuple[float, float]:
    if ends is None:
        return -np.inf, np.inf
    try:
        low, high = map(float, ends)
    except (TypeError, ValueError):
        raise InputError(f"The bounds of {quoted(name)} must be two numbers.") from None
    if not low < high:
        raise InputError(f"The lower bound of {quoted(name)} must be below the upper one.")
    if not low <= start <= high:
        raise InputError(
            f"The bounds of {quoted(name)}, {low:g} to {high:g}, must hold its value, {start:.6g}."
        )
    return low, high


class Descent(NamedTuple):
    point: np.ndarray
    steps: int


def descend(function: Slopes, point: np.ndarray, box: Box, most_steps: int = 100) -> Descent:
    """Go downhill from `point` until a step gains nothing. A value of NaN counts as a wall.

    The loop runs on the host: a line search under jit would compile `function` several times more.
    """
    begin, update = _lbfgs()
    noise = box.objective.noise
    (value, slope), state, blocked = function(point), None, np.zeros(len(point), bool)
    for step in range(most_steps):
        before, blocked = blocked, box.blocked(point, slope)
        free = np.where(blocked, 0, slope)
        if not free.any():
            return Descent(point, step)
        fresh = state is None or not np.array_equal(before, blocked)
        turned, state = update(free, begin(point) if fresh else state, point)
        direction = np.where(blocked, 0, turned)
        if fresh or not direction @ free > 0:
            direction, fresh = free * 0.25 / np.abs(free).max(), True
        direction /= max(np.abs(direction).max(), 1)
        least = max(noise / 10, 1e-14 * (1 + abs(value)))
        while direction @ free > least:
            trial = np.clip(point - direction, box.low, box.high)
            new_value, new_slope = function(trial)
            if new_value < value - 1e-4 * free @ (point - trial) and np.isfinite(new_slope).all():
                point, value, slope = trial, new_value, new_slope
                break
            direction /= 3
        else:
            if fresh:
                return Descent(point, step)
            state = None
    return Descent(point, most_steps)


@functools.cache
def _lbfgs() -> tuple[Callable, Callable]:
    import optax

    method = optax.scale_by_lbfgs()
    return jax.jit(method.init), jax.jit(method.update)


def signed(box: Box, sign: float, offset: float = 0.0) -> Slopes:
    """sign · (objective − offset), with its gradient."""

    def function(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = box(point)
        return sign * (value - offset), sign * slope

    return function
