"""The comparison itself, as one JAX function of the data and the assumptions."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from jaxtyping import Array

from jdiff.diffusion.comparison.assumptions import (
    BLEMISHES,
    CLOCKS,
    DEFAULT_WEIGHTS,
    MODELS,
    Assumptions,
)
from jdiff.diffusion.comparison.integrands import Problem, pose, reverting_table, walk_table
from jdiff.diffusion.comparison.quadrature import Integrals, Rule, integrate
from jdiff.diffusion.comparison.series import Observations
from jdiff.diffusion.training import TrainingFactors, log_training_factor
from jdiff.errors import InputError

STATUSES = (
    "ok",
    "fewer than 4 points",
    "constant",
    "an exact line",
    "no half-life in the range",
    "training fraction out of range",
    "numerical failure",
    "an infinite value",
    "a missing time",
    "a repeated time",
)
# A start far from the line must have died out well within the series, or any trend would do.
FAR_START_CAP = 1 / 5
_ROUNDED_BELOW = 0.75  # the share of steps that change the value

_PLAIN = Rule(nodes=(1, 32), fine=(1, 64), tolerances=(2e-5,))
# The estimates are mostly ten times too high, but not for a far start, whose peak is pointed.
_MIXED = Rule(nodes=(8, 16), fine=(24, 32), tolerances=(0.25, 0.05))
_ONE_RATE = Rule(nodes=(16, 1), fine=(32, 1), tolerances=(0.01, 0.01))
_SINGLE = Rule(nodes=(1, 1), fine=(1, 1), tolerances=(1.0,))
# For each increment, since the log integrand is n/2 times the log of a sum of squares.
_SMOOTH_TAIL = 0.003


class Posterior(NamedTuple):
    """What intervals are made from. The integrals are by (blemish, drifts, start)."""

    walks: Integrals
    reverting: Integrals
    shares: Any  # by (model, blemish, start)
    far_reach: Any
    scale: Any
    step: Any


class Evidence(NamedTuple):
    """The outcome for one series. Numbers are NaN unless `status` is 0."""

    log_bayes_factor: dict[str, Array]  # against "brownian"
    probability: dict[str, Array]
    blemish_probability: Array  # in the order of BLEMISHES
    far_start_probability: Array
    clock: Array  # an index of CLOCKS
    half_life_range: Array
    error: Array  # the quadrature's own estimate for the log factors
    status: Array  # an index of STATUSES
    posterior: Posterior | None


def weigh(data: Observations, assumptions: Assumptions, *, detailed: bool = False) -> Evidence:
    """Weigh the models on one series. It works under jit, vmap and grad, and needs float64.

    Args:
        data: from `Observations.of(values, times)` or `Observations.evenly(values, step)`.
        detailed: also return the tables from which intervals are made.
    """
    if not jax.enable_x64.value:
        raise InputError(
            "weigh needs float64: put the whole call inside `with jax.enable_x64(True):`, "
            "or use compare, which works either way."
        )
    return weigh_on_clocks(data, assumptions, None, detailed=detailed)


@functools.partial(jax.jit, static_argnames="detailed")
def weigh_on_clocks(
    data: Observations, assumptions: Assumptions, allowed: Array | None, detailed: bool
) -> Evidence:
    """`weigh`. Where the data choose the clock, `allowed` says which of `CLOCKS` they may."""
    if data.times is None or assumptions.plain or assumptions.clock is not None:
        return _weigh_on_clock(data, assumptions, detailed, assumptions.clock == CLOCKS[1])[0]
    on_clock = jax.jit(functools.partial(_weigh_on_clock, data, assumptions, detailed))
    allowed = jnp.ones(2, bool) if allowed is None else allowed

    def skip(by_observation: Array) -> Any:
        return jax.tree.map(jnp.zeros_like, on_clock.eval_shape(by_observation))

    both, totals = jax.lax.map(
        lambda row: jax.lax.cond(row[0], on_clock, skip, row[1]), (allowed, np.array([False, True]))
    )
    # Equal steps make the clocks agree, up to rounding. An exact line is the best fit there is.
    line = both.status == STATUSES.index("an exact line")
    better = ~line[0] & (line[1] | (totals[1] > totals[0] + 1e-6))
    second = jnp.where(allowed.all(), better, allowed[1])
    return jax.tree.map(lambda x: jnp.where(second, x[1], x[0]), both)


def spell_out(
    data: Observations, assumptions: Assumptions, evidence: Evidence | None = None
) -> Assumptions:
    """The same assumptions, with the clock and every default that applies to `data` filled in.

    That makes each of them a leaf, in which `weigh` can be differentiated. Give the `evidence` of
    these assumptions, if you have it, to save computing it again.
    """
    evidence = weigh(data, assumptions) if evidence is None else evidence
    changes: dict[str, Any] = {"clock": CLOCKS[int(evidence.clock)]}
    if assumptions.alpha is None:
        shortest, longest = np.asarray(evidence.half_life_range).tolist()
        changes |= {"shortest_half_life": shortest, "longest_half_life": longest}
    if assumptions.uses_training_time and assumptions.b is assumptions.training_time is None:
        changes["training_time"] = float(data.duration / data.count)
    if not assumptions.plain:
        changes |= {name: assumptions.weight(name) for name in DEFAULT_WEIGHTS}
    return assumptions.replace(**changes)


def _weigh_on_clock(
    data: Observations, assumptions: Assumptions, detailed: bool, by_observation: Any
) -> tuple[Evidence, Array]:
    """The evidence, and the log density of the data by which the clocks are compared."""
    problem = pose(data, assumptions, by_observation)
    series = problem.series
    start_weights, reach = _starts(problem, assumptions)
    weights = _blemish_weights(data, assumptions)
    walks, reverting = _integrate_all(problem, assumptions, detailed, weights, start_weights, reach)

    walk_totals, walk_shares = _mix(walks.log_value, weights[:, None])
    reverting_totals, reverting_shares = _mix(
        reverting.log_value, weights[:, None] * start_weights / reach
    )
    drift = _log_drift_factor(problem, assumptions, walk_totals)
    log_factors = jnp.stack(
        [
            jnp.zeros(()),
            drift,
            drift + reverting_totals[1] - walk_totals[1],
            reverting_totals[0] - walk_totals[0],
        ]
    )
    priors = jnp.stack([assumptions.model_prior.get(name, 0.0) for name in MODELS])
    probabilities = _mix(log_factors[:, None, None], priors[:, None])[1].ravel()
    # The clock is chosen with equal weights, or the Bayes factors would depend on the priors.
    equal = jnp.array([float(name in assumptions.models) for name in MODELS])
    (log_total,), _ = _mix(log_factors[:, None, None], equal[:, None])

    unused_starts = ((0, 0), (0, 0), (0, len(reach) - 1))
    shares = jnp.concatenate(
        [jnp.pad(walk_shares[:, :2], unused_starts), reverting_shares[:, ::-1]], 1
    )
    shares = shares.swapaxes(0, 1)
    overall = (probabilities[:, None, None] * shares).sum(axis=0)
    errors = [(walk_shares * walks.error), (reverting_shares * reverting.error)]
    status = _status(data, problem, assumptions, log_factors)
    log_factors, probabilities, overall = (
        jnp.where(status == 0, x, jnp.nan) for x in (log_factors, probabilities, overall)
    )
    posterior = Posterior(walks, reverting, shares, reach[-1], series.scale, series.step)
    evidence = Evidence(
        log_bayes_factor={name: log_factors[MODELS.index(name)] for name in assumptions.models},
        probability={name: probabilities[MODELS.index(name)] for name in assumptions.models},
        blemish_probability=jnp.pad(overall.sum(axis=1), (0, len(BLEMISHES) - len(weights))),
        far_start_probability=overall[:, 1:].sum(),
        clock=jnp.asarray(by_observation, int),
        half_life_range=jnp.exp(problem.log_half_lives) * series.step,
        error=jnp.add(*(error.sum(axis=(0, 2)).max() for error in errors)),
        status=status,
        posterior=posterior if detailed else None,
    )
    return evidence, log_total + walk_totals[0] - series.count * jnp.log(series.scale)


def _starts(problem: Problem, assumptions: Assumptions) -> tuple[Array, Array]:
    """Each start's prior weight, and the share of the half-life range in which it is allowed."""
    if not assumptions.allows_far_start:
        return jnp.ones(1), jnp.ones(1)
    shortest, longest = problem.log_half_lives
    room = jnp.log(FAR_START_CAP * problem.series.count) - shortest
    allowed = room > 1e-9
    reach = jnp.ones(())
    if assumptions.alpha is None:
        reach = jnp.where(allowed, jnp.minimum(room / (longest - shortest), 1), 1)
    weight = jnp.where(allowed, assumptions.weight("far_start_weight"), 0)
    return jnp.stack([1 - weight, weight]), jnp.stack([1, reach])


def _blemish_weights(data: Observations, assumptions: Assumptions) -> Array:
    if assumptions.plain:
        return jnp.ones(1)
    momentum, volatility, noise = (assumptions.weight(f"{x}_weight") for x in BLEMISHES[1:4])
    none = jnp.maximum(1 - momentum - volatility - noise, 0.0)
    # No diffusion repeats a value. A series that often does was rounded, and that is noise.
    moving = (data.values[1:] != data.values[:-1]).sum() / data.count
    exact = jnp.minimum(moving / _ROUNDED_BELOW, 1) ** 2
    weights = jnp.stack([none, momentum, volatility / 2, noise, volatility / 2])
    weights *= jnp.where(np.array(["noise" in name for name in BLEMISHES]), 1, exact)
    return weights / weights.sum()


def _mix(log_values: Array, weights: Array) -> tuple[Array, Array]:
    """Each group's log total over (blemish, group, start), and the parts' shares in it.

    Weights stay out of the log, so that a weight of 0 has a gradient too.
    """
    weights = weights[:, None, :]
    highest = jnp.where(weights > 0, log_values, -jnp.inf).max(axis=(0, 2), keepdims=True)
    highest = jax.lax.stop_gradient(highest)
    terms = weights * jnp.exp(jnp.minimum(log_values - highest, 600))
    total = terms.sum(axis=(0, 2), keepdims=True)
    return (highest + jnp.log(total)).ravel(), terms / total


def _integrate_all(
    problem: Problem,
    assumptions: Assumptions,
    detailed: bool,
    weights: Array,
    start_weights: Array,
    reach: Array,
) -> tuple[Integrals, Integrals]:
    """The integrals of the two walks and of the two reverting models, under each blemish."""
    trains = assumptions.method != "intrinsic" or assumptions.sigma is None
    walk_groups = 2 + trains + (assumptions.method == "fractional")
    of_walks = functools.partial(walk_table, assumptions.method, detailed)
    of_reverting = functools.partial(reverting_table, len(reach) > 1, detailed)
    one_rate = _SINGLE if assumptions.plain else _ONE_RATE
    rule = (_PLAIN if assumptions.plain else _MIXED) if assumptions.alpha is None else one_rate
    smooth = _SMOOTH_TAIL * problem.series.count

    def add(rests: Any, inputs: Any) -> Any:
        blemish, weight = inputs
        posed, log_weight = problem._replace(blemish=blemish), jnp.log(weight)
        log_weights = [log_weight[None], log_weight + jnp.log(start_weights / reach)]
        log_weights = jax.lax.stop_gradient(log_weights)
        found = (
            integrate(of_walks, one_rate, posed, jnp.ones(1), log_weights[0], rests[0], smooth),
            integrate(of_reverting, rule, posed, reach, log_weights[1], rests[1], smooth),
        )
        rests = [
            jnp.maximum(rest, (each.log_value - each.error + log_weight).max(axis=1))
            for rest, each, log_weight in zip(rests, found, log_weights, strict=True)
        ]
        return jax.lax.stop_gradient(rests), found

    rests = [jnp.full(groups, -jnp.inf) for groups in (walk_groups, 2)]
    weights = jax.lax.stop_gradient(weights)
    if assumptions.plain:
        return jax.tree.map(lambda x: x[None], add(rests, (None, weights[0]))[1])
    return jax.lax.scan(add, rests, (np.arange(len(BLEMISHES)), weights))[1]


def _log_drift_factor(problem: Problem, assumptions: Assumptions, totals: Array) -> Array:
    """`drift` against `brownian`, from the totals of `walk_table`'s groups."""
    count, trend, sigma, _ = problem.known
    if assumptions.method == "fractional":
        factor = totals[1] - totals[0] + totals[2] - totals[3]
        if sigma is None:
            degrees = jnp.stack([count, problem.training * count])
            left_out = gammaln((degrees - 1) / 2) - gammaln(degrees / 2)
            factor += left_out[0] - left_out[1]
        return factor
    if assumptions.method == "conventional" or sigma is None:
        return totals[2] - totals[0]
    steps = problem.series.steps()
    increments = steps.change + trend * steps.length
    factors = log_training_factor(increments, steps.length, steps.length, sigma)
    return totals[1] - totals[0] + TrainingFactors(factors, steps.used.at[0].set(0)).mean().value


def _status(
    data: Observations, problem: Problem, assumptions: Assumptions, log_factors: Array
) -> Array:
    straight = problem.series.scale <= data.resolution
    shortest, longest = problem.log_half_lives
    untrained: Any = False
    if assumptions.method == "fractional":
        b = problem.training
        untrained = (b > 1) | (b * data.count <= (1 if assumptions.sigma is None else 0))
    faults = [
        data.count < 3,
        straight & (jnp.abs(data.values[-1] - data.values[0]) <= data.resolution),
        straight,
        (shortest >= longest) & (assumptions.alpha is None),
        untrained,
        ~jnp.isfinite(log_factors).all(),
    ]
    found = jnp.stack(faults)
    return jnp.where(found.any(), found.argmax() + 1, 0)
