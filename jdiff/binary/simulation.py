"""Series drawn from a model's prior."""

from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from jdiff.binary.keys import Keys
from jdiff.binary.model import Model
from jdiff.binary.observations import checked_trials
from jdiff.binary.priors import Values
from jdiff.binary.series import MAX_STEPS, lay_out
from jdiff.binary.target import Position, Target
from jdiff.errors import InputError
from jdiff.runtime.noise import standard_normal
from jdiff.runtime.precision import in_float64

MAX_SIMULATED_VALUES = 200_000_000


class Simulation(NamedTuple):
    """Outcomes, and the truth behind them under the names that a fit gives it."""

    y: np.ndarray
    probability: np.ndarray
    parameters: dict[str, np.ndarray]
    paths: dict[str, np.ndarray]


@in_float64
def simulate(
    model: Model,
    steps: int,
    trials: Any = None,
    *,
    offset: Any = None,
    key: Any = None,
    draws: int | None = None,
) -> Simulation:
    """Draw parameters, states and outcomes from the prior. With `draws`, that is the first axis."""
    count = 1 if draws is None else draws
    if not 1 <= steps <= MAX_STEPS or not 1 <= count <= MAX_SIMULATED_VALUES / steps:
        raise InputError(
            f"A simulation takes from 1 to {MAX_STEPS:,} steps, and from 1 to "
            f"{MAX_SIMULATED_VALUES:,} values in all."
        )
    target = lay_out(model, np.zeros(steps), trials, offset).target
    trials, keys = checked_trials(trials, steps), Keys(key)
    parameters, paths = jax.tree.map(np.asarray, _draw(keys(2), target, count))
    paths = {name: path[:, :steps] for name, path in paths.items()}
    probability = paths.pop("probability")
    y = keys.generator.binomial(trials.astype(np.int64), probability)
    simulation = Simulation(y, probability, parameters, paths)
    return jax.tree.map(lambda a: a[0], simulation) if draws is None else simulation


@partial(jax.jit, static_argnames="count")
def _draw(keys: Array, target: Target, count: int) -> tuple[Values, Values]:
    def report(parameters: Array, noise: Array) -> tuple[Values, Values]:
        system = target.system(target.constrain(parameters)[0])
        return target.report(Position(parameters, system.trajectory(noise)))

    noise = standard_normal(keys[1], (count, target.outline().noise_size))
    return jax.vmap(report)(target.sample_prior(keys[0], count), noise)
