"""Maximum likelihood within bounds, with standard errors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from jdiff.report import Report, Table
from jdiff.runtime.precision import in_float64
from jdiff.sensitivity.objective import Names, Objective, position
from jdiff.sensitivity.search import Bounds, Box, descend, signed

if TYPE_CHECKING:
    from matplotlib.figure import Figure


STATUSES = ("converged", "on a bound", "not converged", "flat")
_WARNINGS = {
    "on a bound": "ON A BOUND: the maximum in {} lies at a bound or beyond, so it has no error.",
    "not converged": "NOT CONVERGED: the search stopped where the slope is not 0.",
    "flat": "NOT CONVERGED: the function does not curve down here, so it singles out no maximum.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Maximum(Report):
    """The highest point found of a log likelihood.

    Attributes:
        standard_error: From the curvature there. NaN on a bound, or without convergence.
        status: "converged", "on a bound", "not converged" or "flat".
        on_bound: The numbers that ended on a bound. The others' errors take them as known.
    """

    quantity: str
    value: float
    estimate: dict[str, float]
    standard_error: dict[str, float]
    status: str
    on_bound: list[str]

    @property
    def converged(self) -> bool:
        """Whether this is a maximum inside the bounds."""
        return self.status == "converged"

    def plot(self) -> "Figure":
        """Each estimate with its error."""
        from jdiff.report.figures.sensitivity import estimates_figure

        pairs = {name: (x, self.standard_error[name]) for name, x in self.estimate.items()}
        return estimates_figure(f"The highest {self.quantity} ({self.status})", pairs)

    def blocks(self) -> list[str | Table]:
        rows = [[name, x, self.standard_error[name]] for name, x in self.estimate.items()]
        title = f"The highest {self.quantity} found is {self.value:.5g}:"
        table = Table(["", "estimate", "standard error"], rows, title)
        if self.converged:
            return [table]
        return [_WARNINGS[self.status].format(", ".join(self.on_bound)), table]


@in_float64
def maximise(
    function: Callable[[Any], Any],
    start: Any,
    wrt: Names = None,
    *,
    bounds: Bounds | None = None,
    noise: float = 0.0,
    most_steps: int = 200,
    quantity: str = "value",
) -> Maximum:
    """Climb the log likelihood `function` from the pytree `start`, in the numbers `wrt` or in all.

    Args:
        bounds: (low, high) by name. A positive lower bound puts the search on the log scale.
        noise: The Monte Carlo error of `function`, if it has one.
    """
    return climb(Objective.of(function, start, wrt, noise), bounds or {}, quantity, most_steps)


def climb(objective: Objective, bounds: Bounds, quantity: str, most_steps: int = 200) -> Maximum:
    """`maximise` for an objective that is already compiled."""
    names = objective.names
    for name in bounds:
        position(names, name)
    box = Box(objective, bounds)
    loss = signed(box, -1)
    point = descend(loss, box.origin(), box, most_steps).point
    if (found := _assess(box, point, quantity)).converged:
        return found
    # A slope that fades towards a bound, as in the log of a vanishing scale, stalls any descent.
    for axis, slope in enumerate(loss(point)[1]):
        edge = point.copy()
        edge[axis] = box.low[axis] if slope > 0 else box.high[axis]
        if slope and np.isfinite(edge[axis]) and loss(edge)[0] <= loss(point)[0]:
            point = edge
    return _assess(box, point, quantity)


def _assess(box: Box, point: np.ndarray, quantity: str) -> Maximum:
    """Whether `point` is a maximum, and its standard errors if so."""
    objective, names = box.objective, box.objective.names
    free = np.flatnonzero((box.low < point) & (point < box.high))
    errors, status = np.full(len(names), np.nan), "flat"
    information = _information(box, point, free)
    if np.isfinite(information).all() and np.all(np.linalg.eigvalsh(information) > 0):
        covariance, slope = np.linalg.inv(information), box(point)[1][free]
        status = "not converged"
        # The squared distance to the top, in standard errors.
        if slope @ covariance @ slope < max(4 * objective.noise, 1e-6) * len(names):
            status = "flat"
        if status == "flat" and _falls_all_round(box, point, free, covariance):
            status = "converged" if len(free) == len(names) else "on a bound"
            errors[free] = np.sqrt(np.diag(covariance)) * box.stretch(point)[free]
    estimate, error = (
        dict(zip(names, x.tolist(), strict=True)) for x in (box.numbers(point), errors)
    )
    on_bound = [name for axis, name in enumerate(names) if axis not in free]
    return Maximum(quantity, box(point)[0], estimate, error, status, on_bound)


def _falls_all_round(box: Box, point: np.ndarray, free: np.ndarray, covariance: Any) -> bool:
    """Whether one standard error away is lower. On a slope that only levels off, it is not."""
    moves = np.zeros((len(free), len(point)))
    moves[:, free] = covariance / np.sqrt(np.diag(covariance))[:, None]
    probes = (np.clip(point + move, box.low, box.high) for move in (*moves, *-moves))
    with np.errstate(over="ignore", invalid="ignore"):
        return not any(box(probe)[0] >= box(point)[0] for probe in probes)


def _information(box: Box, point: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Minus the Hessian, by differences of gradients, which need no further compilation."""
    noise, rows = box.objective.noise, np.zeros((len(free), len(free)))
    for row, axis in enumerate(free):
        # Near a tenth of the number itself for a noisy function; far less for an exact one.
        size = max(abs(box.numbers(point)[axis]), 0.0 if box.in_logs[axis] else 1e-3)
        step = max(noise**0.5, 1e-5) * min(size / box.stretch(point)[axis], 1)
        shift = step * np.eye(len(point))[axis]
        below, above = (np.clip(point + x, box.low, box.high) for x in (-shift, shift))
        rows[row] = (box(below)[1] - box(above)[1])[free] / (above - below)[axis]
    return (rows + rows.T) / 2
