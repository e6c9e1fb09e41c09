"""The comparison itself, as one JAX function of the data and the assumptions."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from jaxtyping import Array, Float

from jdiff.diffusion.comparison import integrands
from jdiff.diffusion.comparison.assumptions import CLOCKS, DEFAULT_WEIGHTS, MODELS, Assumptions
from jdiff.diffusion.comparison.cleaning import Cleaned, Cleaning, clean
from jdiff.diffusion.comparison.error_models import BLEMISHES
from jdiff.diffusion.comparison.events import EVENTS
from jdiff.diffusion.comparison.integrands import (
    BROWNIAN,
    DRIFT,
    MEAN_REVERTING,
    STATIONARY,
    TOTALS,
    TRAINED_BROWNIAN,
    TRAINED_DRIFT,
    Plan,
    Problem,
)
from jdiff.diffusion.comparison.posterior import BestFit, Draws, Posterior
from jdiff.diffusion.comparison.quadrature import integrate
from jdiff.diffusion.comparison.series import Observations
from jdiff.diffusion.training import TrainingFactors, log_training_factor
from jdiff.errors import InputError

STATUSES = (
    "ok",
    "fewer than 4 points",
    "constant",
    "an exact line",
    "an exact season",
    "no half-life in the range",
    "training fraction out of range",
    "a period out of range",
    "numerical failure",
    "an infinite value",
    "a missing time",
    "a repeated time",
)
_EXACT_SEASON = 1e-6  # of the largest increment: the fit leaves this much of any season


class Findings(NamedTuple):
    """What the default comparison found on the way."""

    cleaning: Cleaning
    event_probability: Float[Array, " event"]  # in the order of EVENTS
    wander_probability: Array
    best: BestFit  # under the most probable model
    at_bounds: Float[Array, " 2"]  # the half-life's posterior at its shortest and its longest


class Details(NamedTuple):
    """What intervals and figures are made from."""

    draws: Draws
    degrees: Array
    origin: Array  # the first value, without a season or a wild error
    scale: Array
    step: Array
    knots: Array  # see `clock_knots`
    removed: Float[Array, " n+1"] | None  # the seasons and the wild errors


class Evidence(NamedTuple):
    """The outcome for one series. Numbers are NaN unless `status` is 0."""

    log_bayes_factor: dict[str, Array]  # against "brownian"
    probability: dict[str, Array]
    blemish_probability: Array  # in the order of BLEMISHES
    far_start_probability: Array
    clock: Array  # the more probable, as an index of CLOCKS
    half_life_range: Array
    error: Array  # the quadrature's own estimate, for the models that have a chance
    status: Array  # an index of STATUSES
    findings: Findings | None
    details: Details | None


def weigh(data: Observations, assumptions: Assumptions, *, detailed: bool = False) -> Evidence:
    """Weigh the models on one series. It works under jit, vmap and grad, and needs float64.

    Args:
        data: from `Observations.of(values, times)` or `Observations.evenly(values, step)`.
        assumptions: the priors, and any values that are fixed.
        detailed: also return the draws from which intervals are made.
    """
    if not jax.enable_x64.value:
        raise InputError(
            "weigh needs float64: put the whole call inside `with jax.enable_x64(True):`, "
            "or use compare, which works either way."
        )
    return _weigh(data, assumptions, detailed)


def spell_out(data: Observations, assumptions: Assumptions) -> Assumptions:
    """The same assumptions, with every default that applies to `data` filled in.

    That makes each of them a leaf, in which `weigh` can be differentiated.
    """
    changes: dict[str, Any] = {}
    if assumptions.alpha is None:
        usual = {"shortest_half_life": data.median_step / 4, "longest_half_life": data.duration}
        changes = {
            name: float(x) for name, x in usual.items() if getattr(assumptions, name) is None
        }
    if assumptions.uses_training_time and assumptions.b is assumptions.training_time is None:
        changes["training_time"] = float(data.duration / data.count)
    if not assumptions.plain:
        changes |= {name: assumptions.weight(name) for name in DEFAULT_WEIGHTS}
    return assumptions.replace(**changes)


@functools.partial(jax.jit, static_argnames="detailed")
def _weigh(data: Observations, given: Assumptions, detailed: bool) -> Evidence:
    plan, cleaned = Plan.of(given), clean(data, given)
    both = data.times is not None and not given.plain and given.clock is None
    clocks = np.array([False, True] if both else [given.clock == CLOCKS[1]])

    def on_clock(by_observation: Any) -> Any:
        problem = integrands.pose(data, cleaned, given, by_observation)
        weights, dated = plan.weights(problem, data, given), plan.log_date_shares(problem)
        found = integrate(plan.rule, plan.integrand, problem, jnp.log(weights) + dated)
        return problem, found, found.log_value + dated, weights

    if both:
        problems, integrals, logs, weights = jax.lax.map(on_clock, clocks)
    else:
        problems, integrals, logs, weights = jax.tree.map(
            lambda x: jnp.asarray(x)[None], on_clock(clocks[0])
        )
    members = (plan.rule.total == np.array(TOTALS)[:, None])[:, None]
    used = members.any(axis=(1, 2))[:, None, None]
    totals, shares = _mix(jnp.where(members, logs, 0), jnp.where(used, members * weights, 1))

    drift = _log_drift_factor(jax.tree.map(lambda x: x[0], problems), given, totals)
    reverting = (
        drift + totals[MEAN_REVERTING] - totals[DRIFT],
        totals[STATIONARY] - totals[BROWNIAN],
    )
    log_factors = jnp.stack([jnp.zeros(()), drift, *reverting])
    priors = jnp.stack([given.model_prior.get(name, 0.0) for name in MODELS])
    probabilities = _mix(log_factors[None, None], priors)[1].ravel()
    overall = (probabilities[:, None, None] * shares[:4]).sum(axis=0)
    # Equal steps make the clocks agree, up to rounding.
    clock = (overall.sum(axis=1) - 1e-6 * np.arange(len(clocks))).argmax()
    status = _status(data, cleaned, problems, given, log_factors)

    def answered(x: Array) -> Array:
        return jnp.where(status == 0, x, jnp.nan)

    def share_of(shares: Array, field: str, names: Any) -> Array:
        return answered(shares.sum(axis=-2) @ (plan.each(field)[:, None] == np.array(names)))

    findings = details = None
    if detailed or not given.plain:
        problem, found = jax.lax.stop_gradient(
            jax.tree.map(lambda x: x[clock], (problems, integrals))
        )
        posterior = Posterior(plan, problem, found)
        own = jax.lax.stop_gradient(shares[:4, clock] + 1e-200 * shares[:4].sum(axis=1))
        best, draws = posterior.describe(own[probabilities.argmax()], own if detailed else None)
    if cleaned.summary is not None:
        findings = Findings(
            cleaned.summary,
            share_of(overall, "event", EVENTS),
            share_of(overall, "process", ["wandering"])[0],
            best,
            posterior.share_at_bounds(own.T @ (probabilities + 1e-100)),
        )
    if detailed:
        series, removed = problem.series, None
        if cleaned.seasons is not None:
            removed = (cleaned.seasons.values.sum(axis=0) + cleaned.wild) * series.scale
        knots = integrands.clock_knots(data, jnp.asarray(clocks)[clock])
        units = problem.known.degrees, cleaned.origin, series.scale, series.step, knots
        details = Details(draws, *units, removed)
    errors = (shares[:4] * integrals.error).sum(axis=(1, 2))
    return Evidence(
        log_bayes_factor={x: answered(log_factors[MODELS.index(x)]) for x in given.models},
        probability={x: answered(probabilities[MODELS.index(x)]) for x in given.models},
        blemish_probability=share_of(overall, "blemish", BLEMISHES),
        far_start_probability=share_of(overall, "event", ["far_start"])[0],
        clock=jnp.asarray(clocks, int)[clock],
        half_life_range=integrands.half_life_range(data, given),
        error=errors.max() if given.plain else probabilities @ errors,
        status=status,
        findings=findings,
        details=details,
    )


def _mix(log_values: Array, weights: Array) -> tuple[Array, Array]:
    """The log totals over the last two axes, and the parts' shares in them.

    Weights stay out of the log, so that a weight of 0 has a gradient too.
    """
    highest = jnp.where(weights > 0, log_values, -jnp.inf).max(axis=(1, 2), keepdims=True)
    highest = jax.lax.stop_gradient(highest)
    terms = weights * jnp.exp(jnp.minimum(log_values - highest, 600))
    total = terms.sum(axis=(1, 2), keepdims=True)
    return (highest + jnp.log(total)).ravel(), terms / total


def _log_drift_factor(problem: Problem, given: Assumptions, totals: Array) -> Array:
    """`drift` against `brownian`."""
    count, trend, sigma, _ = problem.known
    flat = totals[DRIFT] - totals[BROWNIAN]
    if given.method == "fractional":
        factor = flat + totals[TRAINED_BROWNIAN] - totals[TRAINED_DRIFT]
        if sigma is None:
            degrees = jnp.stack([count, problem.training * count])
            left_out = gammaln((degrees - 1) / 2) - gammaln(degrees / 2)
            factor += left_out[0] - left_out[1]
        return factor
    if given.method == "conventional" or sigma is None:
        return totals[TRAINED_DRIFT] - totals[BROWNIAN]
    steps = problem.series.steps()
    increments = steps.change + trend * steps.length
    factors = log_training_factor(increments, steps.length, steps.length, sigma)
    return flat + TrainingFactors(factors, steps.used.at[0].set(0)).mean().value


def _status(
    data: Observations, cleaned: Cleaned, problems: Problem, given: Assumptions, log_factors: Array
) -> Array:
    scale = cleaned.series.scale
    left = (
        jnp.abs(jnp.diff(problems.series.values)).max(axis=1).min()
        if not given.plain or given.clock
        else 1.0
    )
    straight = ~(scale > data.resolution)
    shortest, longest = problems.log_half_lives[0]
    untrained = unfit = seasonal = jnp.array(False)
    if given.method == "fractional":
        b = problems.training[0]
        untrained = (b > 1) | (b * problems.known.degrees[0] <= (1 if given.sigma is None else 0))
    if given.period is not None:
        unfit = 2 * given.period * data.median_step > data.duration + 1.001 * data.median_step
    if cleaned.seasons is not None:
        seasonal = cleaned.seasons.columns.any()
    faults = [
        data.count < 3,
        straight & (jnp.abs(data.values[-1] - data.values[0]) <= data.resolution),
        straight | (left * scale <= data.resolution) & ~seasonal,
        seasonal & (left < _EXACT_SEASON),
        (shortest >= longest) & (given.alpha is None),
        untrained,
        unfit,
        ~jnp.isfinite(log_factors).all(),
    ]
    found = jnp.stack(faults)
    return jnp.where(found.any(), found.argmax() + 1, 0)
