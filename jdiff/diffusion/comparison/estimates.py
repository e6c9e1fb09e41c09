"""Posterior intervals and expected paths from the draws, in NumPy, for many series at once.

Given an error model, θ and the level are Student-t and σ² is inverse gamma. The posterior is the
mixture of those over the draws.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jdiff.diffusion.comparison.assumptions import MODELS, Assumptions
from jdiff.diffusion.comparison.error_models import ErrorModel
from jdiff.diffusion.comparison.events import EVENTS
from jdiff.diffusion.comparison.evidence import Evidence

# The models in which each quantity exists.
HOMES = {
    "half_life": ("mean_reverting", "stationary"),
    "drift": ("drift", "mean_reverting"),
    "level": ("mean_reverting", "stationary"),
    "sigma": MODELS,
}
_LOOK_BACK = 48  # steps: more than half of the slowest cycle


class Interval(NamedTuple):
    """A posterior median and a central interval, supposing that `model` is true."""

    median: Any
    lower: Any
    upper: Any
    model: Any


def estimate(
    evidence: Evidence,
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
            results[quantity] = np.full((len(best), 3), np.nan)
    for name in MODELS:
        wanted = {quantity: best == name for quantity, best in chosen.items()}
        rows = np.flatnonzero(np.any(list(wanted.values()), axis=0))
        if rows.size:
            mixture = _Mixture(evidence.details, rows, name, assumptions)
            for quantity, mask in wanted.items():
                if mask.any():
                    results[quantity][mask] = getattr(mixture, quantity)(levels, mask[rows])
    return {name: Interval(*x.T, chosen[name]) for name, x in results.items()}  # type: ignore[call-arg]


def _rank(evidence: Evidence, assumptions: Assumptions, name: str) -> np.ndarray:
    """The log posterior odds, which still rank models whose probabilities underflow."""
    return evidence.log_bayes_factor[name] + np.log(assumptions.model_prior[name] + 1e-300)


def shock_half_life(model: ErrorModel) -> np.ndarray:
    """The steps after which a shock's effect stays below half of its first size.

    The effect after k steps is (a^(k+1) − b^(k+1))/(a − b), for the two roots a and b.
    """
    steps = math.log(2) / model.alpha
    cycles = model.frequency > 0
    two_roots = cycles | (model.momentum != 0)
    turn = np.exp(1j * model.frequency[two_roots])
    a = np.exp(-model.alpha[two_roots]) * turn
    b = np.where(cycles[two_roots], a.conj(), model.momentum[two_roots])
    size, gap = np.abs(a), np.abs(a - b)
    # Once the effect's envelope is below a half it stays there. Look back from that step.
    envelope = np.where(cycles[two_roots], 2, 1) * size / gap
    last = np.maximum(np.ceil(steps[two_roots] * np.log2(2 * envelope)), 0) + 3
    k = np.maximum(last - _LOOK_BACK, 0)
    rising, falling = a ** (k + 1) / (a - b), b ** (k + 1) / (a - b)
    found, effect = k, np.abs(rising - falling)
    for step in range(_LOOK_BACK):
        rising, falling = rising * a, falling * b
        after = np.abs(rising - falling) + 1e-300
        with np.errstate(divide="ignore", invalid="ignore"):
            part = np.log(2 * effect) / np.log(effect / after)
        found, effect = np.where((effect >= 0.5) & (after < 0.5), k + step + part, found), after
    steps[two_roots] = found
    return steps


def expected_paths(details: Any, times: np.ndarray, values: np.ndarray, at: np.ndarray) -> Any:
    """Each model's posterior mean of its line, event and wandering drift, at the indexes `at`.

    `details` are one series', `times` those of its clock, and `values` are cleaned.
    """
    draws, times = details.draws, times / details.step
    now, paths = times[at], {}
    for index, name in enumerate(MODELS):
        own = draws.alpha, draws.wander, draws.event, draws.event_index
        alpha, wander, event, date = (x[index][:, None] for x in own)
        theta, level, size = draws.coefficients.mean[index][..., None]
        turn = times[date]
        bend = np.maximum(now - turn, 0) - now * (1 - turn / times[-1])
        shapes = {"shift": at > date, "slope_change": bend, "far_start": np.exp(-alpha * now)}
        since = np.maximum(now - times[date + 1], 0)
        shapes["large_shock"] = (at > date) * np.exp(-alpha * since)
        moves = sum(np.where(event == EVENTS.index(x), size * shapes[x], 0) for x in shapes)
        each = details.origin + details.scale * (level + theta * now + moves)
        if (wanders := wander[:, 0] > 0).any():
            each[wanders] = _smooth_trend(now, values[at], np.median(wander[wanders]))
        paths[name] = each.mean(axis=0)
    return paths


def _smooth_trend(times: np.ndarray, values: np.ndarray, wander: float) -> np.ndarray:
    """The sum of the smoothed slopes of a walk whose slope is a walk."""
    from scipy.linalg import solveh_banded

    lengths = np.diff(times)
    ties = np.concatenate([[0], 1 / (wander * lengths[1:]), [0]])
    slopes = solveh_banded([-ties[:-1], lengths + ties[:-1] + ties[1:]], np.diff(values))
    return values[0] + np.append(0, np.cumsum(slopes * lengths))


class _Mixture:
    """One model's posterior for some rows of a panel's `Details`."""

    def __init__(self, details: Any, rows: np.ndarray, name: str, given: Assumptions) -> None:
        self._draws = jax.tree.map(lambda x: x[rows, MODELS.index(name)], details.draws)
        self._log_squares = np.log(self._draws.coefficients.squares)
        self._scale, self._step = details.scale[rows, None], details.step[rows, None]
        self._origin, self._knots = details.origin[rows, None], details.knots[rows]
        self._degrees = details.degrees[rows, None] - (name in HOMES["drift"])
        self._given = given

    def half_life(self, levels: np.ndarray, mask: np.ndarray) -> np.ndarray:
        steps = shock_half_life(jax.tree.map(lambda x: x[mask], self._draws.error_model))
        logs = np.quantile(np.log(steps), levels, axis=1, method="hazen").T
        return np.exp(
            [np.interp(x, *knots) for x, knots in zip(logs, self._knots[mask], strict=True)]
        )

    def drift(self, levels: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return self._location(0, levels, mask) * (self._scale / self._step)[mask]

    def level(self, levels: np.ndarray, mask: np.ndarray) -> Any:
        if self._given.level is not None:
            return self._given.level
        return self._origin[mask] + self._location(1, levels, mask) * self._scale[mask]

    def sigma(self, levels: np.ndarray, mask: np.ndarray) -> Any:
        from scipy.special import chdtri, ndtr

        if self._given.sigma is not None:
            return self._given.sigma
        degrees, log_squares = self._degrees[mask], self._log_squares[mask]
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

    def _location(self, which: int, levels: np.ndarray, mask: np.ndarray) -> np.ndarray:
        from scipy.special import ndtr, ndtri, stdtrit

        centre, variance = (x[mask, which] for x in self._draws.coefficients[:2])
        log_spread = np.log(variance) / 2
        degrees = self._degrees[mask]
        if self._given.sigma is None:
            log_spread += (self._log_squares[mask] - np.log(degrees)) / 2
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
