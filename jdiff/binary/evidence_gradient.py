"""Derivatives of the log evidence, from the runs that estimated it.

With the whitened points of the runs held fixed, the evidence at nearby numbers is the weighted mean
of the change in the joint density. Any proposal gives the same evidence, so the fitted one, and the
optimum that it was fitted at, need no derivative of their own.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jdiff.binary.approximation.coordinates import Expansion, colour, slice_at
from jdiff.binary.target import Target
from jdiff.runtime.precision import in_float64
from jdiff.runtime.tangents import what_moves


class KeptRuns(NamedTuple):
    """Weighted points of the posterior, in the coordinates of `expansion`."""

    expansion: Expansion
    weights: Float[Array, "batch run"]
    parameters: Float[Array, "batch run parameter"]
    start: Float[Array, "batch run start"]
    noise: Float[Array, "batch run noise"]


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

    def mass(moving: Any, weights: Array, parameters: Array, noise: Array) -> Array:
        target = eqx.combine(moving, fixed)
        follow_link = bool(jax.tree.leaves(moving.packed_model.link))

        def log_joint(parameters: Array, noise: Array) -> Array:
            slice_ = slice_at(target, kept.expansion, parameters, follow_link)
            return slice_.log_marginal + colour(target, slice_, noise).log_correction

        logs = jax.vmap(log_joint, (0, 1))(parameters, noise.T)
        logs += target.data.log_binomial_coefficients().sum()
        return weights @ jnp.exp(logs - jax.lax.stop_gradient(logs))

    def add(total: Any, batch: tuple[Array, Array, Array]) -> tuple[Any, None]:
        def with_batch() -> Any:
            return jax.tree.map(jnp.add, total, jax.value_and_grad(mass)(moving, *batch))

        return jax.lax.cond(batch[0].any(), with_batch, lambda: total), None

    nothing = jax.tree.map(lambda a: jnp.zeros(jnp.shape(a)), (0.0, moving))
    batches = kept.weights, kept.parameters, kept.noise
    (whole, slopes), _ = jax.lax.scan(jax.checkpoint(add), nothing, batches)
    return jax.tree.map(lambda slope: slope / whole, slopes)
