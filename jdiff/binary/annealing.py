"""Weighted runs whose mean weight is the evidence.

Independent runs start from the Gaussian approximation. Where its importance weights are even, that
is all. Where they would degenerate, each run is annealed to the posterior by Hamiltonian moves,
over as many temperatures as a pilot shows to be needed. Either way each weight is an unbiased
estimate of the evidence, so their spread gives the standard error.
"""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp
from jaxtyping import Array, Float, PRNGKeyArray

from jdiff.binary.blocks.base import choose
from jdiff.binary.blocks.whitened import draw_noise, hamiltonian_move
from jdiff.binary.evidence_gradient import KeptRuns
from jdiff.binary.laplace.approximation import Approximation, propose
from jdiff.binary.laplace.parameter_map import fit_parameter_map
from jdiff.binary.laplace.tuning import approximate, lanes_for
from jdiff.binary.results.evidence import Evidence
from jdiff.binary.target import Target
from jdiff.programs import program

PILOT_RUNS, LEAST_RUNS, MAX_RUNS = 256, 512, 2**22
MAX_PILOTS, MAX_TEMPERATURES = 6, 512
LEAST_KEPT_RUNS, MOST_KEPT_VALUES = 64, 2**24
_PILOTING, _FINAL, _DONE = range(3)


class _Plan(NamedTuple):
    approximation: Approximation
    temperatures: Array
    step: Array


class _Runs(NamedTuple):
    log_weight: Float[Array, "... run"]
    parameters: Float[Array, "... run parameter"]
    noise: Float[Array, "... run noise"]
    acceptance: Float[Array, "... run"]


@partial(program, static_argnames=("runs",))
def sample_runs(
    key: PRNGKeyArray, target: Target, share: Array, runs: int | None
) -> tuple[Evidence, KeptRuns]:
    """Pilots, then the runs that count. One loop serves both, so that a run is compiled once.

    A `share` below 1 cuts the default number of runs, and compiles nothing.
    """
    lanes, outline = lanes_for(target), target.outline()
    most = runs or int(np.clip(2**26 // outline.pass_size, LEAST_RUNS, 16384))
    room = max(MOST_KEPT_VALUES // outline.noise_size, LEAST_KEPT_RUNS)
    keep = math.ceil(min(most, room) / lanes)
    pilot, rows = PILOT_RUNS // lanes, math.ceil(max(most, PILOT_RUNS) / lanes)
    tuning_key, run_key = jax.random.split(key)

    def final_batches(plan: _Plan) -> Array:
        cost = 1 + plan.temperatures * jnp.ceil(1.5 / plan.step) / 4
        count = most if runs else jnp.maximum(share * most / cost, LEAST_RUNS)
        return jnp.ceil(count / lanes).astype(int)

    def round_(state: tuple[Array, Array, _Plan, _Runs]) -> tuple[Array, Array, _Plan, _Runs]:
        number, stage, plan, done = state

        def fill(index: Array, done: _Runs) -> _Runs:
            batch = _run_batch(jax.random.fold_in(run_key, number * rows + index), target, plan)
            return jax.tree.map(lambda old, new: old.at[index].set(new, mode="drop"), done, batch)

        final = stage == _FINAL
        done = jax.lax.fori_loop(0, jnp.where(final, final_batches(plan), pilot), fill, done)
        good, better = _improve(plan, jax.tree.map(lambda a: a[:pilot], done), number)
        stage += final | good | (number + 1 >= MAX_PILOTS)
        return number + 1, stage, choose(final | good, plan, better), done

    empty = _Runs(
        jnp.zeros((rows, lanes)),
        jnp.zeros((max(keep, pilot), lanes, target.parameter_count)),
        jnp.zeros((keep, lanes, outline.noise_size)),
        jnp.zeros((pilot, lanes)),
    )
    start = jnp.array(0), jnp.array(_PILOTING), _first_plan(*approximate(tuning_key, target)), empty
    *_, plan, done = jax.lax.while_loop(lambda state: state[1] < _DONE, round_, start)

    batches = final_batches(plan)
    log_weights = jnp.where(jnp.arange(rows)[:, None] < batches, done.log_weight, -jnp.inf)
    count = batches * lanes
    efficiency = _efficiency(log_weights, count)
    value = logsumexp(log_weights) - jnp.log(count) + target.data.log_binomial_coefficients().sum()
    error = jnp.sqrt(jnp.maximum(1 / efficiency - 1, 0) / (count - 1))
    weights = jax.nn.softmax(log_weights[:keep], None)
    kept = KeptRuns(plan.approximation.expansion, weights, done.parameters[:keep], done.noise)
    return Evidence(value, error, efficiency, count, plan.temperatures), kept


def _first_plan(approximation: Approximation, roughness: Array) -> _Plan:
    temperatures = jnp.where(roughness > 0.7, jnp.ceil(2 * roughness**2), 0)
    temperatures = jnp.minimum(temperatures, MAX_TEMPERATURES).astype(int)
    return _Plan(approximation, temperatures, jnp.minimum(1.0, 1.5 / jnp.sqrt(1 + roughness)))


def _improve(plan: _Plan, pilot: _Runs, number: Array) -> tuple[Array, _Plan]:
    """Whether a pilot's weights are even; if not, more temperatures and a refitted proposal."""
    log_weights, acceptance = pilot.log_weight.ravel(), pilot.acceptance.mean()
    efficiency, count = _efficiency(log_weights, PILOT_RUNS), pilot.parameters.shape[-1]
    good = efficiency > 0.55 - 0.05 * number - 0.03 * min(count, 6)
    # Without annealing, weights that are only fairly even have a tail that a pilot cannot see.
    good &= (plan.temperatures > 0) | (efficiency > 0.75 ** max(count, 1))
    # A power of the weights moves the proposal part of the way, which is steadier.
    weights = jax.nn.softmax(jnp.where(efficiency > 0.15, 1, 0.6) * log_weights)
    refitted = fit_parameter_map(pilot.parameters.reshape(PILOT_RUNS, count), weights)
    old_map = plan.approximation.parameter_map
    wider = jax.tree.map(lambda old, new: (old + new) / 2, old_map, refitted)
    moving = (plan.temperatures == 0) | (acceptance > 0.6)
    temperatures = jnp.where(
        moving, jnp.maximum(2 * plan.temperatures + 4, 16), plan.temperatures + 2
    )
    return good, _Plan(
        plan.approximation._replace(parameter_map=wider),
        jnp.minimum(temperatures, MAX_TEMPERATURES),
        plan.step * jnp.where(moving, 1, jnp.maximum(acceptance, 0.3)),
    )


def _run_batch(key: PRNGKeyArray, target: Target, plan: _Plan) -> _Runs:
    def run(white: Array, noise: Array, key: PRNGKeyArray) -> _Runs:
        point, log_weight = propose(target, plan.approximation, white, noise)

        def power(index: Array) -> Array:
            # The posterior's tails are the prior's, and open up only as the sites fade out.
            return 1 - (1 - index / (plan.temperatures + 1)) ** 2

        def anneal(index: Array, carry: tuple) -> tuple:
            moving, total, accepted = carry
            moved, acceptance = hamiltonian_move(
                jax.random.fold_in(key, index),
                target,
                moving._replace(slice=point.slice),
                plan.step,
                power(index + 1),
            )
            rise = power(index + 2) - power(index + 1)
            total += rise * (moved.log_correction - point.log_correction)
            return moved._replace(slice=None), total, accepted + acceptance  # type: ignore[arg-type]

        carry = point._replace(slice=None), 0.0, 0.0  # type: ignore[arg-type]
        last, total, accepted = jax.lax.fori_loop(0, plan.temperatures, anneal, carry)
        log_weight += total
        # A run of no weight must not put NaN into the gradient.
        alive = jnp.isfinite(log_weight)
        return _Runs(
            jnp.where(alive, log_weight, -jnp.inf),
            jnp.where(alive, point.slice.parameters, plan.approximation.parameter_map.median),
            jnp.where(alive, last.noise, 0),
            accepted / jnp.maximum(plan.temperatures, 1),
        )

    lanes, size = lanes_for(target), target.outline().noise_size
    keys = jax.random.split(key, lanes + 1)
    white, noise, _ = draw_noise(keys[0], target.parameter_count, size, (lanes,))
    return jax.vmap(run, (1, 1, 0))(white, noise, keys[1:])


def _efficiency(log_weights: Array, count: Array | int) -> Array:
    return jnp.exp(2 * logsumexp(log_weights) - logsumexp(2 * log_weights)) / count
