"""The marginal likelihood of a model, with its parameters and states integrated out.

Independent runs start from the Gaussian approximation. Where its importance weights are even, that
is all. Where they would degenerate, each run is annealed to the posterior by Hamiltonian moves,
over as many temperatures as a pilot shows to be needed. Either way each weight is an unbiased
estimate of the evidence, so their spread gives the standard error.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jdiff.binary.blocks.base import choose
from jdiff.binary.blocks.whitened import draw_noise, hamiltonian_move
from jdiff.binary.keys import Keys
from jdiff.binary.laplace.approximation import Approximation, Expansion, colour, propose, slice_at
from jdiff.binary.laplace.parameter_map import fit_parameter_map
from jdiff.binary.laplace.tuning import approximate, lanes_for
from jdiff.binary.model import Model
from jdiff.binary.series import lay_out
from jdiff.binary.target import Target
from jdiff.errors import InputError
from jdiff.precision import in_float64, is_traced
from jdiff.report import Report, Table

PILOT_RUNS, LEAST_RUNS, MAX_RUNS = 256, 512, 2**22
MAX_PILOTS, MAX_TEMPERATURES = 6, 512
# Below this share of effective runs, the weights' own spread no longer measures the error.
LEAST_EFFICIENCY = 0.05


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Evidence(Report):
    """log p(y), binomial coefficients included.

    Attributes:
        standard_error: The Monte Carlo error of `value`.
        efficiency: The share of the runs that is effective, given how uneven their weights are.
        temperatures: The annealing steps in each run; 0 for plain importance sampling.
    """

    value: ArrayLike
    standard_error: ArrayLike
    efficiency: ArrayLike
    runs: ArrayLike
    temperatures: ArrayLike

    @property
    def reliable(self) -> Any:
        """Whether the weights are even enough for the standard error to be trusted."""
        return self.efficiency > LEAST_EFFICIENCY  # type: ignore[operator]

    def blocks(self) -> list[str | Table]:
        if is_traced(self.value) or np.ndim(self.value):
            return [f"Log evidence {self.value}"]
        text = (
            f"Log evidence {self.value:.3f} ± {self.standard_error:.3f}, from {self.runs:,} runs "
            f"with {self.temperatures} annealing steps; {self.efficiency:.0%} are effective."
        )
        warning = (
            "UNRELIABLE: a few runs carry the estimate, so the error may be larger than shown."
        )
        return [text] if self.reliable else [warning, text]


@in_float64
def log_evidence(
    model: Model,
    y: Any,
    trials: Any = None,
    *,
    offset: Any = None,
    times: Any = None,
    key: Any = None,
    runs: int | None = None,
) -> Evidence:
    """The log marginal likelihood of `y`, with its standard error. Arguments are as in `fit`.

    `runs` is the number of independent weights. By default it is up to 16,384, and fewer on a long
    series or where annealing is needed. The value can be differentiated in every number of the
    model: the gradient is the posterior mean of the log joint density's, from the same runs.
    """
    target = lay_out(model, y, trials, offset, times).target
    evidence = estimate(key if is_traced(key) else Keys(key)(), target, runs)
    return evidence if is_traced(evidence) else jax.tree.map(lambda a: np.asarray(a)[()], evidence)


class _Plan(NamedTuple):
    approximation: Approximation
    temperatures: Array
    step: Array


class _Runs(NamedTuple):
    log_weight: Float[Array, " run"]
    parameters: Float[Array, "run parameter"]
    noise: Float[Array, "run noise"]
    acceptance: Float[Array, " run"]


@partial(jax.jit, static_argnames="runs")
def estimate(key: PRNGKeyArray, target: Target, runs: int | None = None) -> Evidence:
    """`log_evidence` for a target that is already laid out."""
    if runs is not None and not 2 <= runs <= MAX_RUNS:
        raise InputError(f"runs must be from 2 to {MAX_RUNS:,}, not {runs}.")
    frozen, lanes = jax.lax.stop_gradient(target), lanes_for(target)
    most = runs or int(np.clip(2**26 // target.outline().pass_size, LEAST_RUNS, 16384))
    tuning_key, pilot_key, run_key = jax.random.split(key, 3)
    plan = _choose_plan(pilot_key, frozen, *approximate(tuning_key, frozen))
    cost = 1 + plan.temperatures * jnp.ceil(1.5 / plan.step) / 4
    count = most if runs else jnp.maximum(most / cost, LEAST_RUNS)
    batches = jnp.ceil(count / lanes).astype(int)

    @jax.checkpoint
    def weigh(key: PRNGKeyArray) -> Array:
        done = _run_batch(key, frozen, plan)
        tilt = jax.vmap(_tilt, (None, None, 0, 0))
        changes = tilt(target, plan.approximation.expansion, done.parameters, done.noise)
        return done.log_weight + changes

    def weigh_if_needed(index: Array) -> Array:
        key = jax.random.fold_in(run_key, index)
        return jax.lax.cond(index < batches, weigh, lambda _: jnp.full(lanes, -jnp.inf), key)

    log_weights = jax.lax.map(weigh_if_needed, jnp.arange(math.ceil(most / lanes))).ravel()
    count = batches * lanes
    efficiency = _efficiency(jax.lax.stop_gradient(log_weights), count)
    constant = frozen.data.log_binomial_coefficients().sum()
    value = logsumexp(log_weights) - jnp.log(count) + constant
    error = jnp.sqrt(jnp.maximum(1 / efficiency - 1, 0) / (count - 1))
    return Evidence(value, error, efficiency, count, plan.temperatures)


def _choose_plan(
    key: PRNGKeyArray, target: Target, approximation: Approximation, roughness: Array
) -> _Plan:
    """Add temperatures, and refit the parameters' proposal, until a pilot's weights are even."""
    batches = PILOT_RUNS // lanes_for(target)

    def pilot(state: tuple[Array, Array, _Plan]) -> tuple[Array, Array, _Plan]:
        number, _, plan = state
        keys = jax.random.split(jax.random.fold_in(key, number), batches)
        done = jax.lax.map(lambda key: _run_batch(key, target, plan)._replace(noise=None), keys)
        log_weights, acceptance = done.log_weight.ravel(), done.acceptance.mean()
        efficiency = _efficiency(log_weights, PILOT_RUNS)
        good = efficiency > 0.55 - 0.05 * number - 0.03 * min(target.parameter_count, 6)
        # A power of the weights moves the proposal part of the way, which is steadier.
        weights = jax.nn.softmax(jnp.where(efficiency > 0.15, 1, 0.6) * log_weights)
        refitted = fit_parameter_map(done.parameters.reshape(PILOT_RUNS, -1), weights)
        old_map = plan.approximation.parameter_map
        wider = jax.tree.map(lambda old, new: (old + new) / 2, old_map, refitted)
        moving = (plan.temperatures == 0) | (acceptance > 0.6)
        better = _Plan(
            plan.approximation._replace(parameter_map=wider),
            jnp.minimum(
                jnp.where(moving, 2 * plan.temperatures + 4, plan.temperatures + 2),
                MAX_TEMPERATURES,
            ),
            plan.step * jnp.where(moving, 1, jnp.maximum(acceptance, 0.3)),
        )
        return number + 1, good, choose(good, plan, better)

    temperatures = jnp.where(roughness > 0.7, jnp.ceil(2 * roughness**2), 0)
    temperatures = jnp.minimum(temperatures, MAX_TEMPERATURES).astype(int)
    plan = _Plan(approximation, temperatures, jnp.minimum(1.0, 1.5 / jnp.sqrt(1 + roughness)))
    start = jnp.array(0), jnp.array(False), plan
    return jax.lax.while_loop(lambda s: ~s[1] & (s[0] < MAX_PILOTS), pilot, start)[2]


def _run_batch(key: PRNGKeyArray, target: Target, plan: _Plan) -> _Runs:
    def run(white: Array, noise: Array, key: PRNGKeyArray) -> _Runs:
        point, log_weight = propose(target, plan.approximation, white, noise)
        rise, first_correction = 1 / (plan.temperatures + 1), point.log_correction

        def anneal(index: Array, carry: tuple) -> tuple:
            moving, total, accepted = carry
            moved, acceptance = hamiltonian_move(
                jax.random.fold_in(key, index),
                target,
                moving._replace(slice=point.slice),
                plan.step,
                (index + 1) * rise,
            )
            total += rise * (moved.log_correction - first_correction)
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


@jax.custom_jvp
def _tilt(target: Target, expansion: Expansion, parameters: Array, noise: Array) -> Array:
    """0, with the derivatives in `target` of the log joint density at a fixed whitened point.

    Any proposal gives the evidence, so the fitted one needs no derivative of its own.
    """
    return jnp.zeros(())


@_tilt.defjvp
def _tilt_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    target, expansion, parameters, noise = primals

    def log_joint(target: Target) -> Array:
        slice_ = slice_at(target, expansion, parameters, follow_link=True)
        return slice_.log_marginal + colour(target, slice_, noise).log_correction

    return _tilt(*primals), jax.jvp(log_joint, (target,), tangents[:1])[1]


def _efficiency(log_weights: Array, count: Array | int) -> Array:
    return jnp.exp(2 * logsumexp(log_weights) - logsumexp(2 * log_weights)) / count
