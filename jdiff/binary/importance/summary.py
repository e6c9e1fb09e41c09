"""A posterior's means, intervals and evidence, as a pure function that can be differentiated."""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jdiff.binary.approximation.coordinates import Whitened
from jdiff.binary.approximation.tuning import lanes_for
from jdiff.binary.importance.annealing import AbstractRecorder
from jdiff.binary.importance.derivatives import KeepPoints, KeptRuns, reweigh, sum_over_batches
from jdiff.binary.importance.quantiles import Scale, weighted_interval
from jdiff.binary.importance.runs import PILOT_RUNS, Goal, Runs, sample_runs
from jdiff.binary.target import Target
from jdiff.errors import InputError
from jdiff.runtime.precision import in_float64
from jdiff.runtime.tangents import jvp_in_what_moves, what_moves

# Runs are kept for the intervals. For each effective one that is wanted there is room for this
# many numbers, but within these numbers of runs.
VALUES_AN_EFFECTIVE_RUN, RUNS_AN_EFFECTIVE_RUN = 2000, (6, 64)
MOST_KEPT_VALUES = 2**28
EVENNESS = 0.45
_MOST_A_CHUNK, _STEPS_A_CHUNK = 16, 2**13
# A quantile's derivative smooths the draws over this share of the interval's width.
BANDWIDTH = 0.03


class Numbers(NamedTuple):
    """What has derivatives. The columns are each time's probabilities, then the constants."""

    log_evidence: Float[Array, ""]
    mean: Float[Array, " column"]
    sd: Float[Array, " column"]
    interval: Float[Array, "2 column"]


class Quality(NamedTuple):
    standard_error: Float[Array, ""]
    ess: Float[Array, ""]
    reliable: Bool[Array, ""]


class KeepColumns(AbstractRecorder):
    def __call__(self, target: Target, point: Whitened) -> Float[Array, " column"]:
        constants, paths = target.report(point.position)
        probabilities = [paths[name] for name in probability_names(target)]
        return jnp.concatenate([*probabilities, *map(jnp.ravel, jax.tree.leaves(constants))])


def probability_names(target: Target) -> list[str]:
    return ["probability", "underlying"] if target.model.noise_names() else ["probability"]


def goal_for(target: Target, min_ess: float) -> Goal:
    steps = target.data.steps
    room = min_ess * np.clip(VALUES_AN_EFFECTIVE_RUN / steps, *RUNS_AN_EFFECTIVE_RUN)
    if room * steps > MOST_KEPT_VALUES:
        raise InputError(
            f"An ESS of {min_ess:g} over {steps:,} steps would keep more than 2 GB of draws. "
            "Lower min_ess, or use fit."
        )
    most = max(math.ceil(room), 2 * PILOT_RUNS)
    return Goal(lanes_for(target), 0, 0, most, most, min_ess, EVENNESS)


def chunk_size(target: Target) -> int:
    """Enough series to repay the cost of a call, and few enough that Ctrl-C is soon seen."""
    return int(np.clip(_STEPS_A_CHUNK // target.data.steps, 1, _MOST_A_CHUNK))


def quality_of(runs: Runs, min_ess: float) -> Quality:
    ess = runs.total * runs.efficiency
    return Quality(runs.standard_error, ess, runs.reliable & (ess >= min_ess))


@partial(jax.jit, static_argnames=("min_ess", "mass"))
def summarise(
    key: PRNGKeyArray, target: Target, min_ess: float, mass: float
) -> tuple[Numbers, Quality]:
    """The posterior of one series, with equal-tailed intervals that hold `mass`."""
    goal, recorders = goal_for(target, min_ess), (KeepColumns(), KeepPoints())
    runs = sample_runs(key, jax.lax.stop_gradient(target), goal, recorders)
    (values, points), weights, batches = runs.records, runs.weights, runs.total // goal.width

    def add(batch: Array, sums: Array) -> Array:
        gaps = values[batch] - centre
        return sums + jnp.stack([weights[batch] @ gaps, weights[batch] @ gaps**2])

    centre = values[0, jnp.argmax(weights[0])]
    shift, square = jax.lax.fori_loop(0, batches, add, jnp.zeros((2, len(centre))))
    levels, scale = np.array([1 - mass, 1 + mass]) / 2, _scale(target, len(centre))
    numbers = Numbers(
        runs.log_evidence,
        centre + shift,
        jnp.sqrt(jnp.maximum(square - shift**2, 0)),
        weighted_interval(values, weights, batches, levels, scale),
    )
    kept = KeptRuns(runs.plan.approximation, weights, points)
    return _with_derivatives(numbers, target, kept), quality_of(runs, min_ess)


def _scale(target: Target, columns: int) -> Scale:
    """Log odds for the probabilities, and the constants as they are."""
    is_probability = np.arange(columns) < target.data.steps * len(probability_names(target))

    def forward(value: Array) -> Array:
        inside = jnp.clip(jnp.where(is_probability, value, 0.5), 1e-300, 1 - 2**-53)
        return jnp.where(is_probability, jnp.log(inside / (1 - inside)), value)

    return Scale(forward, lambda x: jnp.where(is_probability, jax.nn.sigmoid(x), x))


@jax.custom_jvp
def _with_derivatives(numbers: Numbers, target: Target, kept: KeptRuns) -> Numbers:
    return numbers


@partial(_with_derivatives.defjvp, symbolic_zeros=True)
@in_float64
def _(primals: tuple, tangents: tuple) -> tuple[Numbers, Numbers]:
    numbers, target, kept = primals
    follow_link = any(jax.tree.leaves(what_moves(tangents[1]).packed_model.link))
    nearby = partial(_nearby, numbers, kept, follow_link)
    return _with_derivatives(*primals), jvp_in_what_moves(nearby, (target,), tangents[1:2])[1]


def _nearby(numbers: Numbers, kept: KeptRuns, follow_link: bool, target: Target) -> Numbers:
    """`numbers`, up to constants, as the same runs give them for a `target` nearby."""
    scale = _scale(target, len(numbers.mean))
    ends = scale.forward(numbers.interval)
    # A positive parameter's lower end can lie much nearer to 0 than the interval is wide.
    span = ends[1] - ends[0]
    near = jnp.where(ends[0] > 0, jnp.clip(4 * ends, span / 12, span), span)
    width = jnp.where(span > 0, BANDWIDTH * near, 1)[:, None]

    def sums(batch: KeptRuns) -> Any:
        weights, points = reweigh(target, batch, follow_link)
        values = jax.vmap(KeepColumns(), (None, 0))(target, points)
        below = jax.nn.sigmoid((ends[:, None] - scale.forward(values)) / width)
        gaps = values - numbers.mean
        density = below * (1 - below) / width
        terms = jnp.stack([gaps, gaps**2, *below, *density, *(density * (1 - 2 * below) / width)])
        return weights.sum(), jnp.einsum("l,klc->kc", weights, terms)

    whole, totals = sum_over_batches(sums, kept, (jnp.zeros(()), jnp.zeros((8, len(span)))))
    (shift, square), mass, density, slope = jnp.split(totals / whole, 4)
    # A quantile moves so as to keep the mass below it.
    density = jnp.maximum(density, 1e-150)
    step = (mass - jax.lax.stop_gradient(mass)) / density
    interval = scale.inverse(ends - step - slope / density * step**2 / 2)
    return Numbers(
        jnp.log(whole), shift, jnp.sqrt(jnp.maximum(square - shift**2, 1e-300)), interval
    )
