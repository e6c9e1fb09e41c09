"""Derivatives of the log evidence and of posterior means, from the runs that estimated them.

With the whitened points of the runs held fixed, the evidence at nearby numbers is the weighted mean
of the change in the joint density. Any proposal gives the same answer, so the fitted one, and the
optimum that it was fitted at, need no derivative of their own.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jdiff.binary.approximation.coordinates import (
    Approximation,
    Whitened,
    colour,
    log_weight,
    slice_of,
)
from jdiff.binary.importance.annealing import AbstractRecorder
from jdiff.binary.target import Target
from jdiff.runtime.precision import in_float64
from jdiff.runtime.tangents import what_moves


class Points(NamedTuple):
    """Where runs ended, in their modes' coordinates. `start` is the first state and the β."""

    mode: Int[Array, "..."]
    parameters: Float[Array, "... parameter"]
    start: Float[Array, "... start"]
    noise: Float[Array, "... noise"]


class KeepPoints(AbstractRecorder):
    def __call__(self, target: Target, point: Whitened) -> Points:
        return Points(point.slice.mode, point.slice.parameters, point.trajectory.start, point.noise)


class KeptRuns(NamedTuple):
    """Weighted points of the posterior, by batch and lane."""

    approximation: Approximation
    weights: Float[Array, "batch lane"]
    points: Points


def reweigh(
    target: Target, kept: KeptRuns, follow_link: bool
) -> tuple[Float[Array, " lane"], Whitened]:
    """One batch's weights and points, as functions of `target`, at whose value nothing changes."""

    def one(at: Points) -> tuple[Array, Whitened]:
        slice_ = slice_of(target, kept.approximation, at.mode, at.parameters, follow_link)
        point = colour(target, slice_, at.noise)
        return log_weight(target, kept.approximation, point, jnp.zeros(())), point

    # A run of no weight stands in for the heaviest, where every derivative is finite.
    lanes = jnp.where(kept.weights > 0, jnp.arange(len(kept.weights)), jnp.argmax(kept.weights))
    logs, points = jax.vmap(one)(jax.tree.map(lambda a: a[lanes], kept.points))
    logs += target.data.log_binomial_coefficients().sum()
    return kept.weights * jnp.exp(logs - jax.lax.stop_gradient(logs)), points


def sum_over_batches(term: Callable[[KeptRuns], Any], kept: KeptRuns, nothing: Any) -> Any:
    """The sum of `term` over the batches that have weight, in the memory of one."""

    def add(total: Any, batch: tuple) -> tuple[Any, None]:
        def with_batch() -> Any:
            return jax.tree.map(jnp.add, total, term(KeptRuns(kept.approximation, *batch)))

        return jax.lax.cond(batch[0].any(), with_batch, lambda: total), None

    return jax.lax.scan(jax.checkpoint(add), nothing, kept[1:])[0]


@jax.custom_jvp
def with_derivatives(log_evidence: Any, target: Target, kept: KeptRuns) -> Array:
    """`log_evidence` itself, with its derivatives in `target`."""
    return log_evidence


@in_float64
def _with_derivatives_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    _, target, kept = primals
    # Only the numbers that move are differentiated: a prior's scale needs no pass over the series.
    moves = what_moves(tangents[1])
    slopes = _gradient(*eqx.partition(target, moves), kept)
    pairs = zip(*map(jax.tree.leaves, (slopes, eqx.filter(tangents[1], moves))), strict=True)
    change = sum((jnp.sum(slope * tangent) for slope, tangent in pairs), jnp.zeros(()))
    return with_derivatives(*primals), change


with_derivatives.defjvp(_with_derivatives_jvp, symbolic_zeros=True)


@jax.jit
def _gradient(moving: Any, fixed: Any, kept: KeptRuns) -> Any:
    """The gradient in `moving`. The weights follow it too, so its own derivatives are right."""

    @jax.value_and_grad
    def mass(moving: Any, batch: KeptRuns) -> Array:
        follow_link = bool(jax.tree.leaves(moving.packed_model.link))
        return reweigh(eqx.combine(moving, fixed), batch, follow_link)[0].sum()

    nothing = jax.tree.map(lambda a: jnp.zeros(jnp.shape(a)), (0.0, moving))
    whole, slopes = sum_over_batches(lambda batch: mass(moving, batch), kept, nothing)
    return jax.tree.map(lambda slope: slope / whole, slopes)
