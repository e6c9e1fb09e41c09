"""Series drawn from a model's prior."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jdiff.binary.keys import Keys
from jdiff.binary.model import Model
from jdiff.binary.observations import checked_trials
from jdiff.binary.priors import Values
from jdiff.binary.series import MAX_STEPS, lay_out
from jdiff.binary.target import Position, Target
from jdiff.errors import InputError
from jdiff.runtime.noise import open_uniform, standard_normal
from jdiff.runtime.precision import is_traced
from jdiff.runtime.sealed import call_in_float64

MAX_SIMULATED_VALUES = 200_000_000
# Up to this many trials are drawn one by one, which compiles far faster than a binomial sampler.
_FEW_TRIALS = 8


class Simulation(NamedTuple):
    """Outcomes, and the truth behind them under the names that a fit gives it."""

    y: Array
    probability: Array
    parameters: Values
    paths: Values


def simulate(
    model: Model,
    steps: int,
    trials: Any = None,
    *,
    offset: Any = None,
    times: Any = None,
    key: Any = None,
    draws: int | None = None,
) -> Simulation:
    """Draw parameters, states and outcomes from the prior.

    It works under `jit` and `vmap`, and everything but `y` can be differentiated in the model's
    numbers. Default priors are scaled for a probability of a half.

    Args:
        model: Its priors are drawn from, and its fixed numbers are used as they are.
        steps: The number of rows.
        trials: One number, or one a row. 1 if left out.
        offset: A known part of the predictor.
        times: The time of each row, if they are not one step apart.
        key: A JAX key or an integer. Left out, a fresh seed is drawn.
        draws: How many series to draw, along a new first axis.
    """
    count = 1 if draws is None else draws
    if not 1 <= steps <= MAX_STEPS or not 1 <= count <= MAX_SIMULATED_VALUES / steps:
        raise InputError(
            f"A simulation takes from 1 to {MAX_STEPS:,} steps, and from 1 to "
            f"{MAX_SIMULATED_VALUES:,} values in all."
        )

    def compute(arguments: tuple) -> tuple[tuple, Any]:
        key, model, trials, offset = arguments
        series = lay_out(model, np.zeros(steps), trials, offset, times, by_outcomes=False)
        trials, places = checked_trials(trials, steps), series.timeline.places
        few = not is_traced(trials) and trials.max() <= _FEW_TRIALS
        most = int(trials.max()) if few else None
        drawn = _draw(key, series.target, places, trials, count=count, most=most)
        y, *truth = drawn if draws is not None else jax.tree.map(_first, drawn)
        return tuple(truth), y

    key = key if is_traced(key) else Keys(key).own
    truth, y = call_in_float64(compute, (key, model, trials, offset))
    simulation = Simulation(y, *truth)
    return simulation if is_traced(simulation) else jax.tree.map(np.asarray, simulation)


def _first(draws: Array) -> Any:
    return draws[0] if is_traced(draws) else np.asarray(draws)[0]


@partial(jax.jit, static_argnames=("count", "most"))
def _draw(
    key: PRNGKeyArray, target: Target, places: Array, trials: Array, count: int, most: int | None
) -> Simulation:
    """`most` is the largest number of trials, where it is known to be small."""

    def report(parameters: Array, noise: Array) -> tuple[Values, Values]:
        system = target.system(target.constrain(parameters)[0])
        constants, paths = target.report(Position(parameters, system.trajectory(noise)))
        return constants, {name: path[places] for name, path in paths.items()}

    prior_key, noise_key, outcome_key = jax.random.split(key, 3)
    noise = standard_normal(noise_key, (count, target.outline().noise_size))
    parameters, paths = jax.vmap(report)(target.sample_prior(prior_key, count), noise)
    probability = paths.pop("probability")
    chance = jax.lax.stop_gradient(probability)
    if most is None:
        y = jax.random.binomial(outcome_key, jax.lax.stop_gradient(trials), chance)
    else:
        y = sum(
            (open_uniform(outcome_key, chance.shape, trial) < chance) & (trial < trials)
            for trial in range(most)
        ) + jnp.zeros_like(chance)
    return Simulation(y.astype(int), probability, parameters, paths)
