"""The posterior in coordinates where it is nearly standard normal.

Each time's likelihood is replaced by a Gaussian site. Given the parameters ψ, the states are then
a linear map of white noise u, and in (ψ, u) the exact posterior density is proportional to

    prior(ψ) · Z(ψ) · N(u; 0, I) · Π_t likelihood_t / site_t,

where Z is the integral of the states' prior times the sites. This holds for any sites and any
parameter map: their quality changes a sampler's speed, never its target.

Each mode has sites and a map of its own. A point's label says whose coordinates it is in, and given
the point it is distributed as the modes' responsibilities for it. So a point's weight is the
posterior over the whole mixture, whichever mode proposed it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jdiff.binary.approximation.expansion import Expansion
from jdiff.binary.approximation.parameter_map import ParameterMap
from jdiff.binary.links import AbstractLink
from jdiff.binary.target import Position, Target
from jdiff.statespace.information import Conditional, condition
from jdiff.statespace.system import Sites, Trajectory

Tree = TypeVar("Tree")


def choose(take_first: Array, first: Tree, second: Tree) -> Tree:
    """One of two pytrees."""
    return jax.tree.map(lambda a, b: a if a is b else jnp.where(take_first, a, b), first, second)


def take(stacked: Tree, index: Any) -> Tree:
    """One of a stack of pytrees."""
    return jax.tree.map(lambda a: a[0] if len(a) == 1 else a[index], stacked)


class Approximation(NamedTuple):
    """Everything that is tuned before sampling starts, with the modes along the first axis.

    Attributes:
        log_shares: How often each mode proposes. Empty slots come last, and have -inf.
        roughness: About the sd of the log of the likelihood over the sites.
        complete: False if the search saw mass that it could not cover.
    """

    expansion: Expansion
    parameter_map: ParameterMap
    log_shares: Float[Array, " mode"]
    roughness: Float[Array, ""]
    complete: Bool[Array, ""]

    @property
    def slots(self) -> int:
        return len(self.log_shares)

    def fold(self, step: Callable[[Tree, Any], Tree], carry: Tree) -> Tree:
        """`carry = step(carry, mode)` for each mode, at no cost for the empty slots."""

        def visit(carry: Tree, mode: Array) -> tuple[Tree, None]:
            used = self.log_shares[mode] > -jnp.inf
            return jax.lax.cond(used, lambda: step(carry, mode), lambda: carry), None

        return jax.lax.scan(visit, carry, jnp.arange(self.slots))[0]


def pick(log_shares: Float[Array, " mode"], uniform: Array) -> Int[Array, ""]:
    """The mode that a uniform number stands for."""
    ends = jnp.cumsum(jnp.exp(log_shares))
    return jnp.sum(ends[:-1] < uniform * ends[-1])


class Slice(NamedTuple):
    """One mode's approximation at one value of the parameters.

    `log_marginal` approximates the log of the parameters' prior times their likelihood.
    """

    mode: Int[Array, ""]
    parameters: Float[Array, " parameter"]
    link: AbstractLink
    sites: Sites
    log_site_constant: Float[Array, ""]
    conditional: Conditional
    log_marginal: Float[Array, ""]

    def log_correction(self, target: Target, predictor: Float[Array, " time"]) -> Array:
        """The log of the exact likelihood over the sites."""
        excess = target.log_likelihood(self.link, predictor) - self.sites.log_value(predictor)
        return excess.sum() - self.log_site_constant


def sites_at(
    target: Target, expansion: Expansion, parameters: Array, follow_link: bool = False
) -> tuple[Sites, Array]:
    """The sites, and the log of their constant factor.

    `follow_link` moves the sites with a fixed ν too, which matters to a derivative in it.
    """
    sites, constant = expansion.at(parameters)
    stretches = target.knot_count < target.parameter_count
    if stretches or (follow_link and target.model.link_parameters()):
        sites, gained, _ = expansion.under(target.link(target.constrain(parameters)[0]), sites)
        constant += gained
    return sites, constant


def slice_at(target: Target, expansion: Expansion, parameters: Array) -> Slice:
    """The slice of a lone expansion."""
    return _slice(target, jnp.array(0), parameters, *sites_at(target, expansion, parameters))


def slice_of(
    target: Target,
    approximation: Approximation,
    mode: Array,
    parameters: Array,
    follow_link: bool = False,
) -> Slice:
    def sites_of(index: Any) -> tuple[Sites, Array]:
        return sites_at(target, take(approximation.expansion, index), parameters, follow_link)

    if approximation.slots == 1:
        return _slice(target, mode, parameters, *sites_of(0))
    # Side by side, points have different modes, and copying out each one's table would be slow.
    blank = Sites(*jnp.zeros((2, target.data.steps))), jnp.zeros(())
    found = approximation.fold(
        lambda old, index: choose(index == mode, sites_of(index), old), blank
    )
    return _slice(target, mode, parameters, *found)


def _slice(target: Target, mode: Array, parameters: Array, sites: Sites, constant: Array) -> Slice:
    values, log_prior = target.constrain(parameters)
    conditional = condition(target.system(values), sites)
    log_marginal = log_prior + constant + conditional.log_normaliser
    mode = mode.astype(int)
    return Slice(mode, parameters, target.link(values), sites, constant, conditional, log_marginal)


class Whitened(NamedTuple):
    """A point of the posterior, with what the moves in whitened coordinates reuse."""

    slice: Slice
    noise: Float[Array, " noise"]
    trajectory: Trajectory
    log_correction: Float[Array, ""]

    @property
    def position(self) -> Position:
        return Position(self.slice.parameters, self.trajectory)


def colour(target: Target, slice_: Slice, noise: Float[Array, " noise"]) -> Whitened:
    """The point that `noise` stands for."""
    trajectory = slice_.conditional.draw(noise)
    return Whitened(slice_, noise, trajectory, slice_.log_correction(target, trajectory.predictor))


def whiten(
    target: Target, approximation: Approximation, position: Position, uniform: Array
) -> Whitened:
    """`position` in the coordinates of a mode, which `uniform` draws."""
    mode = pick(log_responsibilities(target, approximation, position), uniform)
    slice_ = slice_of(target, approximation, mode, position.parameters)
    noise = slice_.conditional.whiten(position.trajectory)
    correction = slice_.log_correction(target, position.trajectory.predictor)
    return Whitened(slice_, noise, position.trajectory, correction)


def propose(
    target: Target, approximation: Approximation, mode: Array, white: Array, noise: Array
) -> tuple[Whitened, Array]:
    """The point at a mode's coordinates, and the log density of its parameters in that mode."""
    parameters, log_proposal = take(approximation.parameter_map, mode).forward(white)
    return colour(target, slice_of(target, approximation, mode, parameters), noise), log_proposal


def log_weight(
    target: Target, approximation: Approximation, point: Whitened, log_proposal: Array
) -> Array:
    """The log of the posterior over the approximation, whose mean is the evidence."""
    value = point.slice.log_marginal + point.log_correction - log_proposal
    value += log_claim(target, approximation, point)
    return jnp.where(jnp.isfinite(value), value, -jnp.inf)


def log_claim(target: Target, approximation: Approximation, point: Whitened) -> Array:
    """The log of the density of `point` in its own mode, over that in the mixture."""
    logs = log_responsibilities(target, approximation, point.position)
    return take(logs, point.slice.mode) - take(approximation.log_shares, point.slice.mode)


def log_responsibilities(
    target: Target, approximation: Approximation, position: Position
) -> Float[Array, " mode"]:
    """The log of each mode's part of the mixture's density at `position`."""
    log_shares = jnp.asarray(approximation.log_shares)
    if approximation.slots == 1:
        return log_shares

    def add(logs: Array, mode: Array) -> Array:
        # The states' prior is common to all modes.
        own = slice_at(target, take(approximation.expansion, mode), position.parameters)
        states = own.sites.log_value(position.trajectory.predictor).sum()
        _, parameters = take(approximation.parameter_map, mode).inverse(position.parameters)
        density = parameters + states - own.conditional.log_normaliser
        return logs.at[mode].add(jnp.where(jnp.isfinite(density), density, -jnp.inf))

    return jax.lax.cond(
        log_shares[1] > -jnp.inf,
        lambda: jax.nn.log_softmax(approximation.fold(add, log_shares)),
        lambda: log_shares,
    )
