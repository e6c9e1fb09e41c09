"""How much the data said about ν."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jdiff.binary.target import Target
from jdiff.runtime.precision import in_float64
from jdiff.runtime.programs import program

_GRID = np.linspace(-20, 20, 8001)


class TailInformation(NamedTuple):
    """How much the data said about ν: its prior's and its posterior's 90% interval, and the
    Kullback-Leibler divergence between the two in bits, over ten bins of equal prior mass."""

    prior: tuple[float, float]
    posterior: tuple[float, float]
    bits: float


@in_float64
def tail_information(target: Target, draws: np.ndarray) -> TailInformation:
    nus, log_density = map(np.asarray, _prior_on_grid(target))
    mass = np.exp(log_density - np.nanmax(log_density))
    mass = np.nan_to_num(mass) / np.nansum(mass)
    cdf = np.cumsum(mass) - mass / 2
    counts, _ = np.histogram(np.interp(draws, nus, cdf), 10, (0, 1))
    shares = counts[counts > 0] / counts.sum()
    low, high = np.interp([0.05, 0.95], cdf, nus)
    lower, upper = np.quantile(draws, [0.05, 0.95])
    bits = float(np.sum(shares * np.log2(10 * shares)))
    return TailInformation((float(low), float(high)), (float(lower), float(upper)), bits)


@program
def _prior_on_grid(target: Target) -> tuple[Array, Array]:
    place, _ = target.layout()["nu"]
    values, log_prior = jax.vmap(target.constrain)(
        jnp.zeros((len(_GRID), target.parameter_count)).at[:, place.start].set(_GRID)
    )
    return values["nu"], log_prior
