"""The law of a series about its line, and the priors over that law.

All is at σ = 1 and in mean steps. The series is u + noise, where u is an Ornstein–Uhlenbeck process
or, at α = 0, a walk. The filter sees its quasi-differences y_k = x_k − ρ_k·x_{k−1}, in which u
leaves only its shocks, so nothing cancels as α → 0. What else they hold is one autoregression c
with unit shocks, which is the momentum or the noise, and a slope that may wander.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jdiff.diffusion.comparison.series import Steps
from jdiff.statespace import kalman
from jdiff.statespace.decay import reversion

BLEMISHES = ("none", "momentum", "volatility", "noise", "correlated_noise", "cycle")
EARLY_EXCESS = 1.5  # the first shock's sd is (1 + this)² times that of those long after the spell
_SPELLS = (0.1, 0.5)  # as shares of the series
_MIDDLES = (np.arange(16)[:, None] + 0.5) / 16


class ErrorModel(NamedTuple):
    """Each field has one entry for each of several models. One has momentum or noise, not both."""

    alpha: Any = 0.0
    momentum: Any = 0.0  # the correlation of successive shocks, whose long-run variance is 1
    noise: Any = 0.0  # the sd of the noise's own shocks
    damping: Any = 0.0  # the noise's root, or the modulus of its two
    frequency: Any = 0.0  # if not 0, the noise is a cycle of so many radians an observation
    shocks: Any = 1.0  # 0 leaves u out, so that the series is the noise alone
    wander: Any = 0.0  # the variance of the slope's change in one step
    calming: Any = 0.0  # one over the share of the series that is a turbulent spell, or 0

    def start(self, count: Any, columns: int) -> tuple[kalman.Moments, kalman.Step]:
        """The state before the first value, and that value's step."""
        first, second = self._roots()
        variance = (1 - second) / ((1 + second) * ((1 - second) ** 2 - first**2))
        lagged = variance * first / (1 - second) * (self.wander == 0)
        # The slope's own spread makes the prior of the mean drift widen as the slope wanders.
        last = jnp.where(self.wander == 0, variance, self.wander * count)
        moments = kalman.Moments(
            jnp.zeros((2, columns, self.alpha.size)), _matrix(variance, lagged, lagged, last)
        )
        rho, sd = self._transition(1.0)
        share = (1 - self.momentum) / (1 - rho * self.momentum)
        size = self._size(1 / (1 + 2 * self.alpha * count))  # a slow u recalls more than the spell
        white = self.shocks * self.stationary_variance * (share * size) ** 2
        carried = self.momentum != 0
        direct = jnp.where(carried, share * sd, self.noise)
        return moments, self._step(direct, 0.0, jnp.where(carried, rho**2, 1) * white, 0.0)

    def steps(self, steps: Steps, count: Any) -> tuple[Array, kalman.Step]:
        """1 − ρ and the filter's step. Each has a first axis of time, or of 1 if it is constant."""
        length, carried = steps.length[:, None], self.momentum != 0
        pull, variance, _ = reversion(self.alpha, length)
        direct = jnp.where(carried, (1 - self.momentum) * jnp.sqrt(variance), self.noise)
        size = self._size(steps.index[:, None] / count)
        white = jnp.where(carried, 0, self.shocks) * variance * size**2
        step = self._step(direct, (1 - pull) * self.noise, white, length)
        fixed = {"transition": step.transition[None], "disturbance": step.disturbance[None]}
        return pull, step._replace(weight=steps.used, **fixed)

    @property
    def stationary_variance(self) -> Array:
        """Of u. A walk's start may have any variance, since its level is free."""
        return 1 / (2 * jnp.where(self.alpha > 0, self.alpha, 0.5))

    def log_spectrum(self, frequency: Array) -> Array:
        """The log of the series' spectral density, times 2π, if its steps were equal."""
        rho, sd = self._transition(1.0)
        first, second = self._roots()
        cosine, carried = jnp.cos(frequency), self.momentum != 0
        difference = 1 + rho**2 - 2 * rho * cosine
        roots = (
            (1 + second) ** 2 + first**2 - 2 * cosine * (first * (1 - second) + 2 * second * cosine)
        )
        moved = jnp.where(carried, (1 - self.momentum) ** 2 / roots, self.shocks) * sd**2
        moved += self.wander / (2 - 2 * cosine)
        return jnp.log(moved / difference + self.noise**2 / roots)

    def _transition(self, length: Any) -> tuple[Array, Array]:
        move = reversion(self.alpha, length)
        return 1 - move.pull, jnp.sqrt(move.variance)

    def _roots(self) -> tuple[Array, Array]:
        """The two coefficients of c on its own past."""
        cycles = self.frequency > 0
        first = self.momentum + self.damping * jnp.where(cycles, 2 * jnp.cos(self.frequency), 1)
        return first, -(self.damping**2) * cycles

    def _size(self, share: Any) -> Array:
        """The shocks' sd at a share of the way through. Their mean precision is 1."""

        def size(share: Any) -> Array:
            return (1 + EARLY_EXCESS / (1 + (self.calming * share) ** 3)) ** 2

        return size(share) * jnp.sqrt((size(_MIDDLES) ** -2).mean(axis=0))

    def _step(self, direct: Array, lagged: Any, white: Array, length: Any) -> kalman.Step:
        """y = direct·c_k − lagged·c_{k−1} + length·slope + a shock of variance `white`.

        The state is c_{k−1}, and then c_{k−2} or the slope.
        """
        (first, second), wanders = self._roots(), 1.0 * (self.wander != 0)
        return kalman.Step(
            loading=_vector(direct * first - lagged, direct * second + length * wanders),
            transition=_matrix(first, second, 1 - wanders, wanders),
            disturbance=_matrix(1.0, 0.0, 0.0, self.wander),
            noise=direct**2 + white,
            cross=_vector(direct, 0.0),
        )


def _vector(first: Any, second: Any) -> Array:
    return jnp.stack(jnp.broadcast_arrays(first, second), axis=-2)


def _matrix(*entries: Any) -> Array:
    return jnp.stack(jnp.broadcast_arrays(*entries)).reshape(2, 2, -1)


class Place(NamedTuple):
    """A point in a family's prior, which is uniform in `row` and `column` from 0 to 1."""

    row: Any
    column: Any  # in a reverting family it sets `alpha`
    alpha: Any
    count: Any

    @property
    def rho(self) -> Array:
        return jnp.exp(-self.alpha)


class Family(NamedTuple):
    """A prior over error models, with the (rows, columns) of the grid that it is weighed on."""

    blemish: str
    process: str  # "walk", "wandering" or "reverting"
    nodes: tuple[int, int]
    fields: Callable[[Place], dict[str, Any]]


def _between(low: Any, high: Any, position: Array) -> Array:
    """Log-uniform."""
    return low * jnp.exp(position * jnp.log(high / low))


def _clean(at: Place) -> dict[str, Any]:
    return {}


def _momentum(at: Place) -> dict[str, Any]:
    """The data cannot say which of two roots is ρ, so let it be the larger.

    Strong momentum gets more of the prior than a rebound does, since it can pass for a trend.
    """
    most = 0.95 * at.rho
    return {"momentum": most - (most + 0.5) * (1 - at.row) * (1 - 0.6 * at.row)}


def _volatility(spell: float) -> Callable[[Place], dict[str, Any]]:
    """Shocks that shrink can pass for a far start dying out. Those that grow mislead no model."""
    return lambda at: {"calming": 1 / spell}


def _noise(at: Place) -> dict[str, Any]:
    """Up to what would hide a walk, or a process of this half-life."""
    hides = 1 / (1 / at.count + at.alpha / (60 * (at.alpha + math.log(2))))
    return {"noise": jnp.sqrt(_between(0.05, hides, at.row))}


def _correlated_noise(at: Place) -> dict[str, Any]:
    """Noise fades faster than u does, or the two would only change places."""
    damping = jnp.where(at.alpha > 0, 0.7 * at.rho, 0.4 + 0.4 * at.column)
    return {"noise": jnp.sqrt(_between(0.5, 30.0, at.row)), "damping": damping}


def _cycle(at: Place) -> dict[str, Any]:
    """A second-order autoregression that overshoots."""
    frequency = _between(0.15, 2.0, at.row)
    return {"noise": 1.0, "shocks": 0.0, "damping": at.rho, "frequency": frequency}


def _added_cycle(at: Place) -> dict[str, Any]:
    noise = jnp.where(at.alpha > 0, 1.0, jnp.sqrt(_between(0.2, 10.0, at.column)))
    return {"noise": noise, "damping": 0.88, "frequency": _between(0.15, 2.0, at.row)}


def _wandering(fields: Callable[[Place], dict[str, Any]]) -> Callable[[Place], dict[str, Any]]:
    return lambda at: fields(at) | {"wander": _between(10 / at.count**2, 30.0, at.column)}


FAMILIES = (
    Family("none", "walk", (1, 1), _clean),
    Family("momentum", "walk", (5, 1), _momentum),
    *(Family("volatility", "walk", (1, 1), _volatility(spell)) for spell in _SPELLS),
    Family("noise", "walk", (7, 1), _noise),
    Family("correlated_noise", "walk", (4, 4), _correlated_noise),
    Family("cycle", "walk", (5, 3), _added_cycle),
    Family("momentum", "wandering", (4, 6), _wandering(_momentum)),
    Family("noise", "wandering", (5, 5), _wandering(_noise)),
    Family("none", "reverting", (1, 10), _clean),
    Family("noise", "reverting", (7, 10), _noise),
    Family("momentum", "reverting", (5, 10), _momentum),
    *(Family("volatility", "reverting", (1, 10), _volatility(spell)) for spell in _SPELLS),
    Family("correlated_noise", "reverting", (4, 10), _correlated_noise),
    Family("cycle", "reverting", (5, 10), _cycle),
    Family("cycle", "reverting", (4, 10), _added_cycle),
)
PLAIN_FAMILIES = (FAMILIES[0], Family("none", "reverting", (1, 32), _clean))


def error_models(families: tuple[Family, ...], chosen: Any, at: Place) -> ErrorModel:
    """At each place, the model of the family whose index is `chosen`."""
    reverts = jnp.array([family.process == "reverting" for family in families])[chosen]
    at = at._replace(alpha=jnp.where(reverts, at.alpha, 0))
    fields = ErrorModel(at.alpha)._asdict()
    for index, family in enumerate(families):
        for name, value in family.fields(at).items():
            fields[name] = jnp.where(chosen == index, value, fields[name])
    return jax.tree.map(lambda x: jnp.broadcast_to(x, at.alpha.shape), ErrorModel(**fields))
