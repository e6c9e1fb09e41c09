"""Running until the weights are even and there are enough of them.

The first runs are a pilot. If their weights are even they count, and more are added. If not, or if
a later one is far too heavy, all are dropped, and the runs start again under a better plan.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jdiff.binary.approximation.coordinates import Approximation, choose
from jdiff.binary.approximation.parameter_map import ParameterMap, fit_parameter_map
from jdiff.binary.approximation.search import approximate, proposed_shares
from jdiff.binary.importance.annealing import AbstractRecorder, Plan, Run, run_batch
from jdiff.binary.target import Target
from jdiff.runtime import loops
from jdiff.runtime.programs import UNOPTIMISED, program

PILOT_RUNS, REFITTED_RUNS, MAX_RUNS = 256, 4096, 2**22
MOST_ATTEMPTS, MOST_REFITS, MOST_TEMPERATURES = 7, 2, 512
WALLED, TEMPERATURES_A_VARIANCE = 0.3, 10
LEAST_ESS, LEAST_EVENNESS, MOST_FAILED = 50, 0.3, 0.02
# The share that an attempt must reach. Annealing cannot mend every unevenness, so each attempt
# asks for less than the one before, and runs that have passed their pilot are given up less soon.
WANTED_EFFICIENCY, PATIENCE, AFTER_PILOT = 0.25, 0.85, 0.65


class Goal(NamedTuple):
    """When to stop.

    Attributes:
        width: The runs in a batch.
        least: The fewest runs.
        usual: The fewest without annealing. With it they fall as their cost rises.
        most: The budget.
        kept: How many are recorded.
        ess: The effective number to reach.
        evenness: The least that the states may leave of it, or else they are annealed.
    """

    width: int
    least: int
    usual: int
    most: int
    kept: int
    ess: float
    evenness: float

    def batches(self, runs: float) -> int:
        return math.ceil(runs / self.width)


class Runs(NamedTuple):
    """Weighted draws of the posterior, by batch and lane.

    Attributes:
        weights: Those of the recorded runs. They add up to 1, and are 0 where there is no run.
        log_evidence: The log of all runs' mean weight, with the binomial coefficients.
        efficiency: The share of the runs that is effective.
        reliable: Whether every mode is covered, by weights even enough to trust the error.
    """

    plan: Plan
    total: Int[Array, ""]
    weights: Float[Array, "batch lane"]
    records: tuple
    log_evidence: Float[Array, ""]
    standard_error: Float[Array, ""]
    efficiency: Float[Array, ""]
    reliable: Bool[Array, ""]


class _Round(NamedTuple):
    """The batches to run next, of which there are none at the end."""

    attempt: Any
    start: Any
    stop: Any
    plan: Plan
    plain_efficiency: Any


def sample_runs(
    key: PRNGKeyArray, target: Target, goal: Goal, recorders: tuple[AbstractRecorder, ...] = ()
) -> Runs:
    """Runs that meet `goal`, or else the last attempt's."""

    def batch(now: _Round, index: Any) -> tuple[Run, tuple]:
        number = now.attempt * MAX_RUNS + index
        return run_batch(key, number, target, now.plan, recorders, width=goal.width)

    def advance(state: tuple[_Round, Any]) -> tuple[_Round, Any]:
        now, tables = state
        tables = loops.fill(partial(batch, now), now.start, now.stop, tables)
        return _review(now, tables[0], goal=goal), tables

    none, one = np.int64(0), np.float64(1)
    plan = Plan(approximate(key, target), none, one)  # type: ignore[arg-type]
    first = _Round(none, none, none + goal.batches(PILOT_RUNS), plan, one)
    lengths = goal.batches(max(goal.most, PILOT_RUNS)), goal.batches(goal.kept)
    state = first, loops.tables_for(partial(batch, first), lengths)
    last, (runs, records) = loops.while_loop(lambda s: s[0].start < s[0].stop, advance, state)
    count, weights, *evidence = _weigh(target, runs, last, kept=lengths[1])
    return Runs(last.plan, count, weights, records, *evidence)


@partial(program, static_argnames=("goal",), compiler_options=UNOPTIMISED)
def _review(now: _Round, runs: Run, goal: Goal) -> _Round:
    """The round after `now`."""
    efficiency, evenness = _spread(runs.log_weight, now.stop)
    leniency = PATIENCE**now.attempt * jnp.where(now.start > 0, AFTER_PILOT, 1)
    # Annealing cannot mend the part that the parameters' proposal brings.
    marginals = jnp.where(runs.mode == 0, runs.log_marginal, -jnp.inf)
    allowed = leniency * jnp.stack(_spread(marginals, now.stop))
    least = jnp.maximum(allowed[0] * WANTED_EFFICIENCY, goal.ess / goal.most)
    rough = ~((efficiency > least) & (evenness > allowed[1] * goal.evenness))
    poor = (efficiency < leniency * WANTED_EFFICIENCY) & (now.attempt < MOST_REFITS)
    again = (rough | poor | (evenness < LEAST_EVENNESS)) & (now.attempt < MOST_ATTEMPTS)
    pilot_batches, annealed = goal.batches(PILOT_RUNS), now.plan.temperatures > 0
    plain_efficiency = jnp.where(annealed, now.plain_efficiency, efficiency)

    def start_again() -> _Round:
        # Whichever heavy run ended this attempt is the one that the next must cover.
        masked = runs._replace(log_weight=_first(runs.log_weight, now.stop))
        seen = jax.tree.map(
            lambda a: jax.lax.collapse(a[: goal.batches(REFITTED_RUNS)], 0, 2), masked
        )
        acceptance = runs.acceptance[:pilot_batches].mean()
        plan = choose(rough, _anneal_more(now.plan, efficiency, acceptance, seen), now.plan)
        plan = plan._replace(approximation=_refit(plan.approximation, seen, efficiency))
        # Where the states swing far wider than the link, outcomes are walls. They stop the moves,
        # but only kill a share of the plain runs.
        walled = annealed & (acceptance < WALLED) & (plain_efficiency * goal.most > goal.ess)
        plan = plan._replace(temperatures=jnp.where(walled, 0, plan.temperatures))
        attempt = jnp.where(walled, MOST_ATTEMPTS, now.attempt) + 1
        return _Round(attempt, jnp.array(0), jnp.array(pilot_batches), plan, plain_efficiency)

    def go_on() -> _Round:
        cost = 1 + now.plan.temperatures * jnp.ceil(1.5 / now.plan.step) / 4
        wanted = jnp.fmax(jnp.maximum(goal.usual / cost, goal.least), goal.ess / efficiency)
        stop = jnp.ceil(jnp.minimum(wanted, goal.most) / goal.width).astype(int)
        return now._replace(start=now.stop, stop=jnp.maximum(stop, now.stop))

    return jax.lax.cond(again, start_again, go_on)


def _anneal_more(plan: Plan, efficiency: Array, acceptance: Array, seen: Run) -> Plan:
    """Shorter steps if the moves were refused, and else enough temperatures to even the weights."""
    moving = (plan.temperatures == 0) | (acceptance > 0.6)
    # The log weights' variance is about -log(efficiency), and should fall to a third.
    factor = jnp.where(moving, jnp.fmax(-3 * jnp.log(efficiency), 2), 1.25)
    temperatures = jnp.minimum((plan.temperatures + 1) * factor, MOST_TEMPERATURES)
    # Beyond what the states' own variance asks for, more temperatures would mend nothing.
    variance = jnp.nansum(jax.nn.softmax(seen.log_weight / 2) * seen.variance) / acceptance
    useful = jnp.where(plan.temperatures > 0, variance, plan.approximation.roughness**2)
    useful = jnp.fmax(TEMPERATURES_A_VARIANCE * useful, jnp.maximum(plan.temperatures, 1))
    temperatures = jnp.ceil(jnp.minimum(temperatures, useful))
    step = plan.step * jnp.where(moving, 1, jnp.maximum(acceptance, 0.3))
    return Plan(plan.approximation, temperatures.astype(int), step)


def _refit(approximation: Approximation, seen: Run, efficiency: Array) -> Approximation:
    """Each mode's share, and its parameter map moved halfway to what the runs saw of it."""
    # A power of the weights moves the proposal part of the way, which is steadier.
    logs = jnp.where(efficiency > 0.15, 1, 0.6) * seen.log_weight
    logs = jnp.where(seen.mode == jnp.arange(approximation.slots)[:, None], logs, -jnp.inf)

    def halfway(mode: tuple[ParameterMap, Array]) -> ParameterMap:
        old, logs = mode
        return jax.lax.cond(
            jnp.isfinite(logs).any(),
            lambda: old.halfway_to(fit_parameter_map(seen.parameters, jax.nn.softmax(logs))),
            lambda: old,
        )

    return approximation._replace(
        parameter_map=jax.lax.map(halfway, (approximation.parameter_map, logs)),
        log_shares=proposed_shares(logsumexp(logs, 1), approximation.log_shares > -jnp.inf),
    )


@partial(program, static_argnames=("kept",), compiler_options=UNOPTIMISED)
def _weigh(target: Target, runs: Run, last: _Round, kept: int) -> tuple:
    """The fields of `Runs` that come from the weights."""
    data, log_weights = target.data, _first(runs.log_weight, last.stop)
    count, (efficiency, evenness) = (
        last.stop * log_weights.shape[1],
        _spread(log_weights, last.stop),
    )
    value = logsumexp(log_weights) - jnp.log(count) + data.log_binomial_coefficients().sum()
    error = jnp.sqrt(jnp.maximum(1 / efficiency - 1, 0) / (count - 1))
    failures = jnp.sum(runs.failed, where=jnp.arange(len(log_weights))[:, None] < last.stop)
    # Traced counts cannot be refused.
    sound = jnp.all((data.successes >= 0) & (data.failures >= 0)) & (failures < MOST_FAILED * count)
    reliable = are_even(count * efficiency, evenness) & last.plan.approximation.complete & sound
    return count, jax.nn.softmax(log_weights[:kept], None), value, error, efficiency, reliable


def are_even(ess: Any, evenness: Any) -> Any:
    """Whether the weights' own spread measures their error."""
    return (ess > LEAST_ESS) & (evenness > LEAST_EVENNESS)


def _first(log_weights: Array, batches: Array) -> Array:
    return jnp.where(jnp.arange(len(log_weights))[:, None] < batches, log_weights, -jnp.inf)


def _spread(log_weights: Array, batches: Array) -> tuple[Array, Array]:
    """The weights' efficiency, and their evenness.

    The evenness E[w²]² / (E[w³] E[w]) is the same for log-normal weights. But it feels a heavy
    tail sooner, and is blind to runs of no weight, which cost time and do no harm.
    """
    weights = jax.nn.softmax(_first(log_weights, batches), None)
    squares = jnp.sum(weights**2)
    return 1 / (squares * batches * log_weights.shape[1]), squares**2 / jnp.sum(weights**3)
