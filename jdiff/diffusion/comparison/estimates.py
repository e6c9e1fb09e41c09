"""Posterior intervals from the quadrature's tables, in NumPy, for many series at once.

Given α and the blemish, θ and the level are Student-t and σ² is inverse gamma. The posterior is
a mixture of those, which an evenly spaced sample of its components stands for.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from jdiff.diffusion.comparison.assumptions import MODELS, Assumptions
from jdiff.diffusion.comparison.evidence import Evidence
from jdiff.diffusion.comparison.marginals import CHANNELS
from jdiff.diffusion.comparison.quadrature import to_coefficients

# The models in which each quantity exists.
HOMES = {
    "half_life": ("mean_reverting", "stationary"),
    "drift": ("drift", "mean_reverting"),
    "level": ("mean_reverting", "stationary"),
    "sigma": MODELS,
}
_CELLS = (16, 64)  # over a blemish's parameter, and over the half-life
_COMPONENTS = 200


class Interval(NamedTuple):
    """A posterior median and a central interval, supposing that `model` is true."""

    median: Any
    lower: Any
    upper: Any
    model: Any


def estimate(
    evidence: Evidence,
    count: np.ndarray,
    first_value: np.ndarray,
    assumptions: Assumptions,
    model: str | None,
    coverage: float,
) -> dict[str, Interval]:
    """Each quantity under `model`, or else under the most probable model that has it."""
    levels = np.array([0.5, (1 - coverage) / 2, (1 + coverage) / 2])
    chosen, results = {}, {}
    for quantity, homes in HOMES.items():
        names = [name for name in homes if name in ((model,) if model else assumptions.models)]
        if names:
            odds = [_rank(evidence, assumptions, name) for name in names]
            best = np.array(names)[np.argmax(odds, axis=0)]
            chosen[quantity] = np.where(evidence.status == 0, best, "")
            results[quantity] = np.full((len(count), 3), np.nan)
    for name in MODELS:
        wanted = {quantity: best == name for quantity, best in chosen.items()}
        rows = np.flatnonzero(np.any(list(wanted.values()), axis=0))
        if rows.size:
            mixture = _Mixture(evidence, rows, name, count[rows], assumptions)
            for quantity, mask in wanted.items():
                if mask.any():
                    results[quantity][mask] = getattr(mixture, quantity)(levels, mask[rows])
    if "level" in results and assumptions.level is None:
        results["level"] += first_value[:, None]
    return {name: Interval(*x.T, chosen[name]) for name, x in results.items()}  # type: ignore[call-arg]


def _rank(evidence: Evidence, assumptions: Assumptions, name: str) -> np.ndarray:
    """The log posterior odds, which still rank models whose probabilities underflow."""
    return evidence.log_bayes_factor[name] + np.log(assumptions.model_prior[name] + 1e-300)


class _Mixture:
    """One model's posterior for some rows of a detailed `Evidence`."""

    def __init__(
        self, evidence: Any, rows: np.ndarray, name: str, count: np.ndarray, given: Assumptions
    ) -> None:
        posterior, drifts = evidence.posterior, name in HOMES["drift"]
        integrals = posterior.reverting if name in HOMES["level"] else posterior.walks
        table, support, window = (
            x[rows, :, int(drifts)] for x in (integrals.table, integrals.support, integrals.window)
        )
        starts = table.shape[2]
        if starts > 1:
            far = window[:, :, 1, 1]
            np.minimum(far, posterior.far_reach[rows, None, None], out=far)
        table, support, window = (
            x.reshape(len(rows), -1, *x.shape[3:]) for x in (table, support, window)
        )
        shares = posterior.shares[rows, MODELS.index(name), :, :starts].reshape(len(rows), -1)

        # Interpolate to cell centres, as (series, part, half-life, blemish's parameter).
        across, along = (_spreader(table, support, window, axis) for axis in (0, 1))
        log_density = along @ (across @ table[:, :, 0]).swapaxes(2, 3)
        weights = np.exp(log_density - log_density.max(axis=(2, 3), keepdims=True))
        weights *= (shares / weights.sum(axis=(2, 3)))[..., None, None]

        targets = (np.arange(_COMPONENTS) + 0.5) / _COMPONENTS
        running = weights.reshape(len(rows), -1).cumsum(axis=1)
        picks = np.array([np.searchsorted(x, targets * x[-1]) for x in running])
        part, column, row = np.unravel_index(picks, weights.shape[1:])
        self._picks = (np.arange(len(rows))[:, None], part, row, column)
        self._table, self._across, self._along = table, across, along
        self._cells, self._window = weights.sum(axis=3), window[:, :, 1]
        self._range = np.log(evidence.half_life_range[rows])
        self._scale, self._step = posterior.scale[rows, None], posterior.step[rows, None]
        self._degrees = (count - drifts)[:, None].astype(float)
        self._given = given

    def _channel(self, name: str, mask: np.ndarray) -> np.ndarray:
        series, part, row, column = self._picks
        by_row = self._across @ self._table[:, :, CHANNELS.index(name)]
        return (by_row[series, part, row] * self._along[series, part, column]).sum(axis=-1)[mask]

    def half_life(self, levels: np.ndarray, mask: np.ndarray) -> np.ndarray:
        cells, window, ends = self._cells[mask], self._window[mask], self._range[mask]
        low, width = window[:, None, :, 0], np.diff(window)[:, None, :, 0] / cells.shape[-1]
        before = cells.cumsum(axis=-1) - cells
        series, part = np.arange(len(cells))[:, None, None], np.arange(cells.shape[1])

        def share_below(place: np.ndarray) -> np.ndarray:
            at = np.clip((place[..., None] - low) / width, 0, cells.shape[-1] - 1e-9)
            index = (series, part, at.astype(int))
            return (before[index] + at % 1 * cells[index]).sum(axis=-1)

        zero = np.zeros((len(cells), levels.size))
        place = _solve(share_below, levels, zero, zero + 1, rounds=24)
        return np.exp(ends[:, :1] + place * np.diff(ends))

    def drift(self, levels: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return self._location("drift", levels, mask) * (self._scale / self._step)[mask]

    def level(self, levels: np.ndarray, mask: np.ndarray) -> Any:
        if self._given.level is not None:
            return self._given.level
        return self._location("level", levels, mask) * self._scale[mask]

    def sigma(self, levels: np.ndarray, mask: np.ndarray) -> Any:
        from scipy.special import chdtri, ndtr

        if self._given.sigma is not None:
            return self._given.sigma
        degrees, log_squares = self._degrees[mask], self._channel("log_squares", mask)
        each = log_squares[:, None] - np.log(chdtri(degrees, levels))[..., None]
        nu = degrees[..., None]

        def share_below(log_variance: np.ndarray) -> np.ndarray:
            # Wilson and Hilferty: the cube root of a chi-square is nearly normal.
            root = np.exp((log_squares[:, None] - log_variance[..., None] - np.log(nu)) / 3)
            return ndtr((1 - 2 / (9 * nu) - root) * np.sqrt(4.5 * nu)).mean(axis=-1)

        # Aiming where the approximation puts the exact quantile cancels most of its error.
        root = np.cbrt(chdtri(degrees, levels) / degrees)
        aims = ndtr((1 - 2 / (9 * degrees) - root) * np.sqrt(4.5 * degrees))
        log_variance = _solve(share_below, aims, each.min(axis=-1), each.max(axis=-1))
        return np.exp(log_variance / 2) * (self._scale / np.sqrt(self._step))[mask]

    def _location(self, name: str, levels: np.ndarray, mask: np.ndarray) -> np.ndarray:
        from scipy.special import ndtr, ndtri, stdtrit

        centre, log_spread = (self._channel(x, mask) for x in (name, f"{name}_scale"))
        degrees = self._degrees[mask]
        if self._given.sigma is None:
            log_spread += (self._channel("log_squares", mask) - np.log(degrees)) / 2
            standard = stdtrit(degrees, levels)
        else:
            log_spread += np.log(self._given.sigma * np.sqrt(self._step) / self._scale)[mask]
            degrees, standard = np.full_like(degrees, 1e12), ndtri(levels) + 0 * degrees
        centre, spread = centre[:, None], np.exp(log_spread)[:, None]

        def student(t: np.ndarray, nu: np.ndarray) -> np.ndarray:
            # Wallace's normalising transformation of Student's t.
            z = (8 * nu + 1) / (8 * nu + 3) * np.sqrt(nu * np.log1p(t * t / nu))
            return ndtr(np.copysign(z, t))

        def share_below(x: np.ndarray) -> np.ndarray:
            return student((x[..., None] - centre) / spread, degrees[..., None]).mean(axis=-1)

        each = centre + spread * standard[..., None]
        return _solve(share_below, student(standard, degrees), each.min(-1), each.max(-1))


def _spreader(table: np.ndarray, support: np.ndarray, window: np.ndarray, axis: int) -> np.ndarray:
    """The matrices that take one axis of the tables to cell centres across the windows."""
    nodes = table.shape[3 + axis]
    cells = _CELLS[axis] if nodes > 1 else 1
    (low, high), (start, end) = (np.split(x[..., axis, :], 2, axis=-1) for x in (support, window))
    centres = start + (end - start) * (np.arange(cells) + 0.5) / cells
    basis = chebyshev.chebvander(2 * (centres - low) / (high - low) - 1, nodes - 1)
    return (basis.reshape(-1, nodes) @ to_coefficients(nodes)).reshape(basis.shape)


def _solve(
    rising: Callable[[np.ndarray], np.ndarray], aims: Any, low: Any, high: Any, rounds: int = 8
) -> np.ndarray:
    """Where a rising function meets `aims`: by bisection, then along the last chord."""
    below, above = rising(low) - aims, rising(high) - aims
    for _ in range(rounds):
        middle = (low + high) / 2
        miss = rising(middle) - aims
        short = miss < 0
        low, below = np.where(short, middle, low), np.where(short, miss, below)
        high, above = np.where(short, high, middle), np.where(short, above, miss)
    return low + (high - low) * np.clip(-below / np.maximum(above - below, 1e-300), 0, 1)
