"""A batch of independent runs, each with a weight whose mean is the evidence.

A run starts from the approximation. Where the importance weights are even, that is all. Where they
would degenerate, it is annealed to the posterior by Hamiltonian moves.
"""

import abc
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jdiff.binary.approximation.coordinates import (
    Approximation,
    Whitened,
    log_claim,
    pick,
    propose,
)
from jdiff.binary.blocks.whitened import draw_noise, hamiltonian_move
from jdiff.binary.target import Target
from jdiff.runtime.programs import ONE_THREAD, WIDE_VECTORS, program


class Plan(NamedTuple):
    """How to run: from where, over how many temperatures, and by what leapfrog step."""

    approximation: Approximation
    temperatures: Int[Array, ""]
    step: Float[Array, ""]


class Run(NamedTuple):
    """What tuning looks at. `log_marginal` is the part of the weight that the parameters bring.

    `variance` is that of the log correction given the parameters, as annealing's moves show it.
    A run has `failed` if its weight is no number, and then counts as having none.
    """

    log_weight: Float[Array, "..."]
    log_marginal: Float[Array, "..."]
    acceptance: Float[Array, "..."]
    variance: Float[Array, "..."]
    failed: Bool[Array, "..."]
    mode: Int[Array, "..."]
    parameters: Float[Array, "... parameter"]


class AbstractRecorder(eqx.Module):
    """What to keep of the point where a run ends."""

    @abc.abstractmethod
    def __call__(self, target: Target, point: Whitened) -> Any: ...


@partial(program, static_argnames=("width",), compiler_options=WIDE_VECTORS | ONE_THREAD)
def run_batch(
    key: PRNGKeyArray,
    number: Array,
    target: Target,
    plan: Plan,
    recorders: tuple[AbstractRecorder, ...],
    width: int,
) -> tuple[Run, tuple]:
    """Batch `number` of `key`: `width` runs side by side, and what each recorder keeps of them."""
    approximation = plan.approximation
    # The search has used the key itself, and its first children.
    key = jax.random.fold_in(key, 2**31 + number)

    def power(index: Array) -> Array:
        # The posterior's tails are the prior's, and open up only as the sites fade out.
        return 1 - (1 - index / (plan.temperatures + 1)) ** 2

    def run(lane: Array, white: Array, noise: Array, log_uniform: Array) -> tuple[Run, tuple]:
        mode = pick(approximation.log_shares, jnp.exp(log_uniform))
        point, log_proposal = propose(target, approximation, mode, white, noise)
        fixed = point.slice

        def anneal(index: Array, carry: tuple) -> tuple:
            moving, total, sums = carry
            keys = jax.random.split(jax.random.fold_in(key, index))
            moved, acceptance = hamiltonian_move(
                # One path length serves the batch, so that no lane waits for another.
                (keys[0], jax.random.fold_in(keys[1], lane)),
                target,
                Whitened(fixed, *moving),
                plan.step,
                power(index + 1),
            )
            total += (power(index + 2) - power(index + 1)) * moved.log_correction
            change = moved.log_correction - moving[-1]
            return moved[1:], total, sums + jnp.stack([acceptance, change**2 / 2])

        carry = point[1:], power(jnp.array(1)) * point.log_correction, jnp.zeros(2)
        last, correction, sums = jax.lax.fori_loop(0, plan.temperatures, anneal, carry)
        point = Whitened(fixed, *last)
        marginal = fixed.log_marginal - log_proposal
        weight = marginal + correction + log_claim(target, approximation, point)
        # A run of no weight must not put NaN into a mean or a gradient.
        alive = jnp.isfinite(weight)
        kept = jax.tree.map(
            lambda value: jnp.where(alive, value, jnp.zeros_like(value)),
            (fixed.parameters, tuple(record(target, point) for record in recorders)),
        )
        acceptance, variance = sums / jnp.maximum(plan.temperatures, 1)
        failed = ~alive & (weight != -jnp.inf)
        weight, marginal = jnp.where(alive, jnp.stack([weight, marginal]), -jnp.inf)
        return Run(weight, marginal, acceptance, variance, failed, mode, kept[0]), kept[1]

    noise = draw_noise(key, target.parameter_count, target.outline().noise_size, (width,))
    return jax.vmap(run, (0, 1, 1, 0))(jnp.arange(width), *noise)
