"""Weighted runs whose mean weight is the evidence.

Independent runs start from the Gaussian approximation. Where its importance weights are even, that
is all. Where they would degenerate, each run is annealed to the posterior by Hamiltonian moves,
over as many temperatures as a pilot shows to be needed. Either way each weight is an unbiased
estimate of the evidence, so their spread gives the standard error.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp
from jaxtyping import Array, Float, PRNGKeyArray

from jdiff.binary.approximation.coordinates import Approximation, propose
from jdiff.binary.approximation.parameter_map import fit_parameter_map
from jdiff.binary.approximation.tuning import approximate, lanes_for
from jdiff.binary.blocks.base import choose
from jdiff.binary.blocks.whitened import draw_noise, hamiltonian_move
from jdiff.binary.evidence_gradient import KeptRuns
from jdiff.binary.results.evidence import Evidence
from jdiff.binary.target import Target
from jdiff.runtime.precision import in_float64, is_staged, is_traced
from jdiff.runtime.programs import ONE_THREAD, UNOPTIMISED, WIDE_VECTORS, program
from jdiff.runtime.threads import map_on_threads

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
    acceptance: Float[Array, "... run"]
    parameters: Float[Array, "... run parameter"]
    start: Float[Array, "... run start"]
    noise: Float[Array, "... run noise"]


class _Round(NamedTuple):
    """What to run next: a pilot, the runs that count, or nothing."""

    number: Any
    stage: Any
    batches: Any
    plan: _Plan


def sample_runs(
    key: PRNGKeyArray, target: Target, runs: int | None, share: float = 1.0, keep: bool = True
) -> tuple[Evidence, KeptRuns]:
    """Pilots, then the runs that count. A `share` below 1 cuts their default number.

    With `keep`, as many runs as 128 MB holds are kept for derivatives.
    """
    if is_traced((key, target)) or is_staged():
        return _sample_traced(key, target, runs, share, keep)
    return _sample(_loop_on_host, _fill_on_threads, np, key, target, runs, share, keep)


def _sample(
    loop: Callable,
    fill: Callable,
    xp: Any,
    key: PRNGKeyArray,
    target: Target,
    runs: int | None,
    share: float,
    keep: bool,
) -> tuple[Evidence, KeptRuns]:
    """One loop serves the pilots and the final runs, so that a trace holds a run only once."""
    width, outline = _batch_width(target), target.outline()
    most = runs or int(np.clip(2**26 // outline.pass_size, LEAST_RUNS, 16384))
    room = max(MOST_KEPT_VALUES // outline.noise_size, LEAST_KEPT_RUNS)
    kept = math.ceil(min(most, room) / width) if keep else 1
    pilot, rows = PILOT_RUNS // width, math.ceil(max(most, PILOT_RUNS) / width)
    wanted = np.array([runs, runs] if runs else [LEAST_RUNS, share * most]) / width
    on_device = jax.device_put(target)

    def advance(state: tuple[_Round, _Runs]) -> tuple[_Round, _Runs]:
        now, done = state
        done = fill(partial(_run_batch, key, on_device, now.plan, now.number), now.batches, done)
        seen = done.log_weight[:pilot], done.acceptance[:pilot], done.parameters[:pilot]
        return _review(now, *seen, wanted), done

    empty = _Runs(
        xp.zeros((rows, width)),
        xp.zeros((pilot, width)),
        xp.zeros((max(kept, pilot), width, target.parameter_count)),
        xp.zeros((kept, width, outline.start_sd.size)),
        xp.zeros((kept, width, outline.noise_size)),
    )
    number, stage, batches = np.array([0, _PILOTING, pilot])
    first = _Round(number, stage, batches, _first_plan(*approximate(key, target)))
    last, done = loop(lambda state: state[0].stage < _DONE, advance, (first, empty))
    evidence, weights = _summarise(on_device, done.log_weight, last, kept=kept)
    points = done.parameters[:kept], done.start, done.noise
    return evidence, KeptRuns(last.plan.approximation.expansion, weights, *points)


def _loop_on_host(goes_on: Callable, step: Callable, state: Any) -> Any:
    while goes_on(jax.device_get(state)):
        state = step(state)
    return state


def _fill_on_threads(run: Callable, count: Any, done: Any) -> _Runs:
    @in_float64
    def store(index: np.int64) -> None:
        for whole, batch in zip(done, jax.block_until_ready(run(index)), strict=True):
            if index < len(whole):
                whole[index] = batch

    map_on_threads(store, np.arange(int(count)))
    return done


def _fill_in_turn(run: Callable, count: Array, done: _Runs) -> _Runs:
    def store(index: Array, done: _Runs) -> _Runs:
        return jax.tree.map(lambda old, new: old.at[index].set(new, mode="drop"), done, run(index))

    return jax.lax.fori_loop(0, count, store, done)


_sample_traced = jax.jit(
    partial(_sample, jax.lax.while_loop, _fill_in_turn, jnp), static_argnums=(2, 3, 4)
)


def _batch_width(target: Target) -> int:
    """On a short series, a wider batch than the vector units need repays the cost of a call."""
    fitting = 2 ** (19 - math.ceil(math.log2(target.outline().pass_size)))
    return int(np.clip(fitting, lanes_for(target), 128))


@partial(program, compiler_options=UNOPTIMISED)
def _review(
    now: _Round, log_weights: Array, acceptance: Array, parameters: Array, wanted: Array
) -> _Round:
    """The round after `now`. `wanted` holds the fewest batches, and those without annealing."""
    good, better = _improve(
        now.plan, log_weights.ravel(), acceptance.mean(), parameters, now.number
    )
    final = now.stage == _FINAL
    stage = now.stage + (final | good | (now.number + 1 >= MAX_PILOTS))
    plan = choose(final | good, now.plan, better)
    cost = 1 + plan.temperatures * jnp.ceil(1.5 / plan.step) / 4
    batches = jnp.ceil(jnp.maximum(wanted[1] / cost, wanted[0])).astype(int)
    return _Round(now.number + 1, stage, jnp.where(stage == _PILOTING, now.batches, batches), plan)


@partial(program, static_argnames=("kept",), compiler_options=UNOPTIMISED)
def _summarise(target: Target, log_weights: Array, last: _Round, kept: int) -> tuple:
    """The evidence, and the weights of the first `kept` batches."""
    rows, width = log_weights.shape
    log_weights = jnp.where(jnp.arange(rows)[:, None] < last.batches, log_weights, -jnp.inf)
    count = last.batches * width
    efficiency = _efficiency(log_weights, count)
    value = logsumexp(log_weights) - jnp.log(count) + target.data.log_binomial_coefficients().sum()
    error = jnp.sqrt(jnp.maximum(1 / efficiency - 1, 0) / (count - 1))
    evidence = Evidence(value, error, efficiency, count, last.plan.temperatures)
    return evidence, jax.nn.softmax(log_weights[:kept], None)


@partial(program, compiler_options=UNOPTIMISED)
def _first_plan(approximation: Approximation, roughness: Array) -> _Plan:
    temperatures = jnp.where(roughness > 0.7, jnp.ceil(2 * roughness**2), 0)
    temperatures = jnp.minimum(temperatures, MAX_TEMPERATURES).astype(int)
    return _Plan(approximation, temperatures, jnp.minimum(1.0, 1.5 / jnp.sqrt(1 + roughness)))


def _improve(
    plan: _Plan, log_weights: Array, acceptance: Array, parameters: Array, number: Array
) -> tuple[Array, _Plan]:
    """Whether a pilot's weights are even; if not, more temperatures and a refitted proposal."""
    efficiency, count = _efficiency(log_weights, PILOT_RUNS), parameters.shape[-1]
    good = efficiency > 0.55 - 0.05 * number - 0.03 * min(count, 6)
    # Without annealing, weights that are only fairly even have a tail that a pilot cannot see.
    good &= (plan.temperatures > 0) | (efficiency > 0.75 ** max(count, 1))
    # A power of the weights moves the proposal part of the way, which is steadier.
    weights = jax.nn.softmax(jnp.where(efficiency > 0.15, 1, 0.6) * log_weights)
    refitted = fit_parameter_map(parameters.reshape(PILOT_RUNS, count), weights)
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


@partial(program, compiler_options=WIDE_VECTORS | ONE_THREAD)
def _run_batch(
    key: PRNGKeyArray, target: Target, plan: _Plan, number: Array, batch: Array
) -> _Runs:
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
            accepted / jnp.maximum(plan.temperatures, 1),
            jnp.where(alive, point.slice.parameters, plan.approximation.parameter_map.median),
            jnp.where(alive, last.trajectory.start, 0),
            jnp.where(alive, last.noise, 0),
        )

    lanes, size = _batch_width(target), target.outline().noise_size
    # Tuning has used the key itself, and its first children.
    keys = jax.random.split(jax.random.fold_in(key, 2**31 + number * MAX_RUNS + batch), lanes + 1)
    white, noise, _ = draw_noise(keys[0], target.parameter_count, size, (lanes,))
    return jax.vmap(run, (1, 1, 0))(white, noise, keys[1:])


def _efficiency(log_weights: Array, count: Array | int) -> Array:
    return jnp.exp(2 * logsumexp(log_weights) - logsumexp(2 * log_weights)) / count
