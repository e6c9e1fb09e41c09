"""Simulate a path on equal steps and keep only its running sums, read at every horizon.

The path is X = θt + σ·s·w, where w' = ρw + e, e is standard normal and σs is the noise of one
step. So θ and σ never enter the loop, and three sums of w give the likelihood at every assumed α.
Only the training samples of the intrinsic factors need more. Derivatives go in forward mode.
"""

import functools
import itertools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jdiff.diffusion.likelihood import Quadratic
from jdiff.diffusion.training import log_training_factor, w_coefficients
from jdiff.runtime.streams import BLOCK, normal_at, normal_block, stream
from jdiff.statespace.decay import reversion


class Truth(NamedTuple):
    """The process that is simulated. `alpha` is 0 for a walk, and `theta` is 0 without drift."""

    alpha: Any
    theta: Any
    sigma: Any
    x0: Any
    step: Any


class Sums(NamedTuple):
    """A path after k steps. The sums run over those steps, with w taken where each begins."""

    level: Any  # w
    lagged: Any  # Σ w·w'
    moment: Any  # Σ k·w
    shocks: Any  # Σ e²
    increment: Any  # the last z/σ
    last_w: Any  # the last two training samples W/σ
    earlier_w: Any
    factors: dict[str, tuple[Any, Any]]  # the largest log factor, and Σ exp(log factor − largest)


class StreamedPath:
    """One path, seen after each number of steps in `counts`, which must not decrease.

    Its draws depend on the key alone, so the other horizons do not change what is seen at one.

    Args:
        trainings: The training samples to keep factors for: "raw", "differences" or "w".
        w_alpha: The α that W is made with.
    """

    def __init__(
        self,
        key: PRNGKeyArray,
        truth: Truth,
        counts: Int[ArrayLike, " horizons"] | list[int],
        trainings: Collection[str] = (),
        w_alpha: ArrayLike = 0.0,
    ) -> None:
        self.truth, self.counts = truth, jnp.asarray(counts)
        self._pull, variance, _ = reversion(truth.alpha, truth.step)
        self._scale = jnp.sqrt(variance)
        self._start = truth.x0 / (truth.sigma * self._scale)
        self._w_weight, self._w_slope = w_coefficients(w_alpha, truth.step, truth.step)
        self.sums = self._simulate(stream(key), trainings)

    def likelihood(self, alpha: ArrayLike) -> Quadratic:
        """The log likelihood of M2 at an assumed `alpha`, and so of M1 at 0, by horizon."""

        def at_horizon(seen: tuple[Array, Sums]) -> tuple[Array, Array, Array]:
            likelihood = self._likelihood(alpha, *seen)
            return likelihood.estimate, likelihood.peak, likelihood.information

        # A loop stores its results. Without one, XLA would work them out again for every b.
        estimate, peak, information = jax.lax.map(at_horizon, (self.counts, self.sums))
        return Quadratic(estimate, peak, 0.0, information)

    def _likelihood(self, alpha: ArrayLike, count: Array, sums: Sums) -> Quadratic:
        theta, sigma, step = self.truth.theta, self.truth.sigma, self.truth.step
        n, scale = count.astype(float), self._scale
        first, last = scale * self._start, scale * sums.level
        squares, changes = (scale**2 * total for total in self._squares_and_changes(sums))
        pull, variance, shortfall = reversion(alpha, step)

        # With u = s·w, an increment's residual is Δu + pull·u and its slope in θ is Δ(1 + pull·k).
        # Σ u·Δu and Σ k·Δu follow from the ends of the path, by parts.
        added = pull * (last**2 - first**2 - changes) + pull**2 * squares
        drift = theta / sigma
        gain = (
            drift * (2 * (last - first) + drift * step * n)
            - (shortfall * changes + added) / variance
        )
        along = last - first + pull * ((n - 1) * last + first) + pull**2 * scale * sums.moment
        slopes = n * (1 + pull * (n - 1) * (1 + pull * (2 * n - 1) / 6))
        return Quadratic(
            reference=theta,
            value=0.5 * (gain - n * jnp.log1p(-shortfall)),
            score=step * along / (variance * sigma),
            information=step**2 * slopes / (variance * sigma**2),
        )

    def log_cfi(self, training: str) -> Float[Array, " horizons"]:
        """The log of the mean factor for M0 over one kind of training sample."""
        n = self.counts
        samples = {"raw": n, "differences": n - 1, "w": (n - 1) // 2}[training]
        largest, total = self.sums.factors[training]
        return largest + jnp.log(total / (samples * self.truth.sigma))

    def _squares_and_changes(self, sums: Sums) -> tuple[Array, Array]:
        """Σ w² and Σ (Δw)². Summing the square of w' − ρw = e gives them without cancelling."""
        pull, rho = self._pull, 1 - self._pull
        ends = sums.level**2 - self._start**2
        squares = (sums.shocks + 2 * rho * sums.lagged - ends) / (1 + rho**2)
        return squares, sums.shocks - 2 * pull * (sums.lagged - rho * squares) + pull**2 * squares

    def _simulate(self, seed: Array, trainings: Collection[str]) -> Sums:
        def whole_block(block: Array, sums: Sums) -> Sums:
            return self._advance(sums, block * BLOCK, normal_block(seed, block))

        def one_step(done: Array, sums: Sums) -> Sums:
            return self._advance(sums, done, [normal_at(seed, done)])

        def to_horizon(carry: tuple[Array, Sums], count: Array) -> tuple[Any, Sums]:
            blocks = count // BLOCK
            sums = jax.lax.fori_loop(carry[0], blocks, whole_block, carry[1])
            # The steps that do not fill a block go on a copy, so that the blocks stay aligned.
            return (blocks, sums), jax.lax.fori_loop(blocks * BLOCK, count, one_step, sums)

        zero = jnp.zeros(())
        factors = dict.fromkeys(trainings, (zero - 1e300, zero))
        sums = Sums(zero + self._start, zero, zero, zero, zero, zero, zero, factors)
        return jax.lax.scan(to_horizon, (jnp.zeros_like(self.counts[0]), sums), self.counts)[1]

    def _advance(self, sums: Sums, done: Array, noise: Sequence[Array]) -> Sums:
        """Take one step, or a whole block of them. Unrolled, each sum is one vectorised loop."""
        counts = done + jnp.arange(len(noise))
        weights, rho, levels = counts.astype(float), 1 - self._pull, [sums.level]
        lagged, moment, shocks = sums.lagged, sums.moment, sums.shocks
        for index, shock in enumerate(noise):
            levels.append(rho * levels[-1] + shock)
            lagged = lagged + levels[-2] * levels[-1]
            moment = moment + weights[index] * levels[-2]
            shocks = shocks + shock**2
        sums = sums._replace(level=levels[-1], lagged=lagged, moment=moment, shocks=shocks)
        return self._train(sums, counts, levels) if sums.factors else sums

    def _train(self, sums: Sums, done: Array, levels: list[Array]) -> Sums:
        step, drift = self.truth.step, self.truth.theta / self.truth.sigma
        z = [self._scale * (b - a) + drift * step for a, b in itertools.pairwise(levels)]
        factors = dict(sums.factors)
        if "raw" in factors:
            times = (done + 1) * step
            moved = [
                self._scale * (level - self._start) + drift * times[index]
                for index, level in enumerate(levels[1:])
            ]
            factors["raw"] = _add_factors(factors["raw"], moved, times, times, done >= 0)
        if "differences" in factors:
            factors["differences"] = _add_factors(factors["differences"], z, step, step, done > 0)
        if "w" in factors:
            # W ends on increments 3, 5, ... A block begins on an odd one.
            before = [sums.increment, *z][::2]
            w = [b - self._w_weight * a for a, b in zip(before, z[::2], strict=False)]
            used = ((done > 0) & (done % 2 == 0))[::2]
            variance = step * (1 + self._w_weight**2)
            factors["w"] = _add_factors(factors["w"], w, self._w_slope, variance, used)
            earlier_w = [sums.last_w, *w][-2]
            sums = sums._replace(
                increment=z[-1],
                last_w=jnp.where(used[-1], w[-1], sums.last_w),
                earlier_w=jnp.where(used[-1], earlier_w, sums.earlier_w),
            )
        return sums._replace(factors=factors)


def _add_factors(
    running: tuple[Array, Array], samples: list[Array], slope: Any, variance: Any, used: Array
) -> tuple[Array, Array]:
    """Add samples' factors to a sum that is scaled by its largest term, so cannot underflow."""
    at_zero = jnp.where(used, log_training_factor(0.0, slope, variance, 1.0), -jnp.inf)
    curvature = jnp.broadcast_to(-0.5 / variance, used.shape)
    logs = [at_zero[index] + curvature[index] * sample**2 for index, sample in enumerate(samples)]
    largest = functools.reduce(jnp.maximum, logs, running[0])
    total = sum(
        (jnp.exp(log - largest) for log in logs), running[1] * jnp.exp(running[0] - largest)
    )
    return largest, total
