"""One model's log evidence and its gradient, as functions of the model's numbers."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from jdiff.binary.evidence import fraction_of, weigh
from jdiff.binary.importance.derivatives import KeptRuns, with_derivatives
from jdiff.binary.sensitivity.numbers import numbers_of, with_numbers
from jdiff.binary.sensitivity.scores import prior_scores, prior_support
from jdiff.binary.target import Target
from jdiff.runtime.precision import in_float64
from jdiff.runtime.programs import ONE_THREAD, UNOPTIMISED, WIDE_VECTORS, program
from jdiff.runtime.threads import map_on_threads

# Runs stand in for those under another prior only if that barely moves their weights. Where the
# data are weak, a wider prior adds mass that no run has visited.
MOST_WEIGHT_VARIANCE = 0.1
_ROUGH_BATCHES = 8


class Point(NamedTuple):
    """The log evidence, NaN where it is unreliable, and its gradient, each with its error."""

    value: float
    error: float
    slopes: np.ndarray
    slope_errors: np.ndarray
    runs: KeptRuns


class Surface:
    """Every value comes from one key, and from a `share` of the usual runs.

    With `rough_slopes`, gradients come from a few of those runs, which is enough to steer by.
    """

    def __init__(self, target: Target, key: Any, share: float, rough_slopes: bool = False) -> None:
        self._target, self._key, self._share = target, key, share
        self._sloped_batches = _ROUGH_BATCHES if rough_slopes else None
        numbers = numbers_of(target).values()
        self.start = np.array([number.value for number in numbers])
        self._of_prior = np.array([float(number.of_prior) for number in numbers])
        self._known: dict[tuple, Point] = {}

    def sampled(self, numbers: np.ndarray) -> Point:
        """From runs of its own."""
        if (name := tuple(numbers)) not in self._known:
            self._known[name] = self._sample(numbers)
        return self._known[name]

    def __call__(self, numbers: np.ndarray) -> tuple[float, np.ndarray]:
        """The value and the gradient, from the runs under another prior where that is safe.

        The slopes in the numbers that are no prior's are then those under the other prior.
        """
        if tuple(numbers) not in self._known:
            for anchor in map(np.array, self._known):
                alike = np.all(self._only_weighs | (anchor == numbers))
                if alike and (found := self._reweighted(anchor, numbers)):
                    return found
        point = self.sampled(numbers)
        return point.value, point.slopes

    def _reweighted(self, anchor: np.ndarray, numbers: np.ndarray) -> tuple | None:
        """Z(numbers) / Z(anchor) is the posterior mean, at `anchor`, of the priors' ratio."""
        point = self.sampled(anchor)
        old, new = (
            np.asarray(_scores(self._target, at, self._of_prior, point.runs))
            for at in (anchor, numbers)
        )
        weights, gain = point.runs.weights.ravel(), new[:, 0] - old[:, 0]
        used = weights > 0
        if not (np.isfinite(point.value) and np.isfinite(gain[used]).all()):
            return None
        weights, gain, scores = weights[used], gain[used], new[used, 1:]
        ratios = np.exp(gain - gain.max())
        mean = weights @ ratios
        if not weights @ (ratios - mean) ** 2 < MOST_WEIGHT_VARIANCE * mean**2:
            return None
        slopes = np.where(self._only_weighs, (weights * ratios / mean) @ scores, point.slopes)
        return point.value + gain.max() + np.log(mean), slopes

    @functools.cached_property
    def _only_weighs(self) -> np.ndarray:
        """Which numbers belong to a prior, and leave its support where it is."""
        moves, _ = jax.device_get(prior_support(self._target, self.start))
        rows = [np.zeros(len(self.start)), *(slopes.any((0, 1)) for slopes in moves.values())]
        return (self._of_prior > 0) & ~np.any(rows, axis=0)

    def _sample(self, numbers: np.ndarray) -> Point:
        moved = jax.device_get(_with_numbers(self._target, numbers))
        evidence, kept = jax.device_get(weigh(self._key, moved, None, self._share))
        target = jax.device_put(self._target)

        @in_float64
        def slopes_of(batch: np.int64) -> np.ndarray:
            own = KeptRuns(kept.approximation, *jax.tree.map(lambda a: a[batch][None], kept[1:]))
            return np.asarray(_gradient(target, numbers, own))

        used = np.flatnonzero(kept.weights.sum(1) > 0)[: self._sloped_batches]
        masses = kept.weights[used].sum(1) / kept.weights[used].sum()
        rows = np.reshape(map_on_threads(slopes_of, used), (len(used), len(numbers)))
        slopes = masses @ rows
        spread = masses**2 @ (rows - slopes) ** 2
        errors = np.sqrt(spread * len(used) / max(len(used) - 1, 1))
        value = float(evidence.value) if evidence.reliable else np.nan
        small = KeptRuns(None, kept.weights, kept.points._replace(noise=None))  # type: ignore[arg-type]
        return Point(value, float(evidence.standard_error), slopes, errors, small)


class FractionalSurface(Surface):
    """The same for the fractional evidence, up to a constant."""

    def __init__(
        self, target: Target, b: float, key: Any, share: float, rough_slopes: bool = False
    ) -> None:
        super().__init__(target, key, share, rough_slopes)
        targets = target, fraction_of(target, b)
        self._whole, self._training = (Surface(x, key, share, rough_slopes) for x in targets)

    def sampled(self, numbers: np.ndarray) -> Point:
        whole, training = self._whole.sampled(numbers), self._training.sampled(numbers)
        return whole._replace(
            value=whole.value - training.value,
            error=whole.error + training.error,
            slopes=whole.slopes - training.slopes,
            slope_errors=whole.slope_errors + training.slope_errors,
        )

    def __call__(self, numbers: np.ndarray) -> tuple[float, np.ndarray]:
        whole, training = self._whole(numbers), self._training(numbers)
        return whole[0] - training[0], whole[1] - training[1]


_with_numbers = program(with_numbers, compiler_options=UNOPTIMISED)


@functools.partial(program, compiler_options=WIDE_VECTORS | ONE_THREAD)
def _gradient(target: Target, numbers: Array, kept: KeptRuns) -> Array:
    return jax.grad(lambda x: with_derivatives(0.0, with_numbers(target, x), kept))(numbers)


@program
def _scores(target: Target, numbers: Array, of_prior: Array, runs: KeptRuns) -> Array:
    """Each run's log prior density, followed by its gradient."""
    parameters, start = (jax.lax.collapse(field, 0, 2) for field in runs.points[1:3])
    values, _ = jax.vmap(with_numbers(target, numbers).constrain)(parameters)
    return prior_scores(target, numbers, of_prior, values, start)
