"""Quantiles of weighted draws, by a search. XLA's sort would cost more than making the draws."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

# The search ends within this share of the Monte Carlo error of the mass below a cut. Where a heavy
# draw straddles the level, it ends within as small a part of the interval's width.
TOLERANCE, MOST_STEPS = 0.2, 60
_LEAST_SHRINKING = 0.1


class Scale(NamedTuple):
    """A monotone map of each column, to where its draws are not far from normal, and back."""

    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]


class _Bracket(NamedTuple):
    """Two ends for each level and column, on the `Scale`, and the mass below each."""

    ends: Float[Array, "2 level column"]
    masses: Float[Array, "2 level column"]


def weighted_interval(
    values: Float[Array, "batch lane column"],
    weights: Float[Array, "batch lane"],
    batches: Array,
    levels: np.ndarray,
    scale: Scale,
) -> Float[Array, "2 column"]:
    """The two quantiles at `levels`, over the first `batches` batches. The weights add up to 1."""
    wanted, columns = levels[:, None], values.shape[2]
    tail = 0.5 / (batches * values.shape[1])

    precision = TOLERANCE * jnp.sqrt(jnp.sum(weights**2))

    def widen(batch: Array, ends: Array) -> Array:
        # Runs of next to no weight may lie anywhere.
        counts = weights[batch][:, None] > 1e-3 * tail
        signed = jnp.stack([-values[batch], values[batch]])
        return jnp.maximum(ends, jnp.where(counts, signed, -jnp.inf).max(1))

    def mass_below(cuts: Array) -> Array:
        def add(batch: Array, totals: list[Array]) -> list[Array]:
            lanes = list(zip(weights[batch], values[batch], strict=True))
            return [
                sum((jnp.where(row <= cut, weight, 0) for weight, row in lanes), total)
                for cut, total in zip(cuts, totals, strict=True)
            ]

        return jnp.stack(jax.lax.fori_loop(0, batches, add, [jnp.zeros(columns)] * 2))

    def guess(bracket: _Bracket, margin: float) -> Array:
        low, high, goal = _normal_score(jnp.stack([*bracket.masses, wanted + 0 * bracket.ends[0]]))
        share = jnp.clip((goal - low) / (high - low), margin, 1 - margin)
        return bracket.ends[0] + share * (bracket.ends[1] - bracket.ends[0])

    def narrow(state: tuple[Array, _Bracket]) -> tuple[Array, _Bracket]:
        steps, bracket = state
        cuts = guess(bracket, _LEAST_SHRINKING)
        mass = jnp.clip(mass_below(scale.inverse(cuts)), tail, 1 - tail)
        moves = jnp.stack([mass < wanted, mass >= wanted])
        return steps + 1, _Bracket(
            jnp.where(moves, cuts, bracket.ends), jnp.where(moves, mass, bracket.masses)
        )

    def unsettled(state: tuple[Array, _Bracket]) -> Array:
        steps, (ends, masses) = state
        # A skewed interval's nearer end is also told apart from 0.
        size = jnp.minimum(ends[1, 1] - ends[0, 0], 10 * jnp.abs(ends).max(0))
        wide = ends[1] - ends[0] > precision / 2 * size
        far = jnp.abs(masses - wanted).min(0) > precision * np.sqrt(wanted * (1 - wanted))
        return (steps < 2) | ((steps < MOST_STEPS) & jnp.any(wide & far))

    lowest, highest = jax.lax.fori_loop(0, batches, widen, jnp.full((2, columns), -jnp.inf))
    ends = jnp.stack([scale.forward(jnp.stack([-lowest, highest]))] * 2, 1)
    masses = jnp.array([tail, 1 - tail])[:, None, None] + jnp.zeros_like(ends)
    last = jax.lax.while_loop(unsettled, narrow, (jnp.array(0), _Bracket(ends, masses)))[1]
    return scale.inverse(guess(last, 0))


def _normal_score(mass: Array) -> Array:
    """Up to a factor, close to the normal quantile function (Tukey's lambda at 1/8)."""
    return jnp.sqrt(jnp.sqrt(jnp.sqrt(mass))) - jnp.sqrt(jnp.sqrt(jnp.sqrt(1 - mass)))
