"""The posterior in coordinates where it is nearly standard normal.

Each time's likelihood is replaced by a Gaussian site. Given the parameters ψ, the states are then
a linear map of white noise u, and in (ψ, u) the exact posterior density is proportional to

    prior(ψ) · Z(ψ) · N(u; 0, I) · Π_t likelihood_t / site_t,

where Z is the integral of the states' prior times the sites. This holds for any sites and any
parameter map: their quality changes a sampler's speed, never its target.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jdiff.binary.approximation.expansion import Expansion
from jdiff.binary.approximation.parameter_map import ParameterMap
from jdiff.binary.links import AbstractLink
from jdiff.binary.target import Position, Target
from jdiff.statespace.information import Conditional, condition
from jdiff.statespace.system import Sites, Trajectory


class Approximation(NamedTuple):
    """Everything that is tuned before sampling starts."""

    expansion: Expansion
    parameter_map: ParameterMap


class Slice(NamedTuple):
    """The approximation at one value of the parameters.

    `log_marginal` approximates the log of the parameters' prior times their likelihood.
    """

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
) -> tuple[AbstractLink, Sites, Array]:
    """The link, the sites and the log of their constant factor.

    `follow_link` moves the sites with a fixed ν too, which matters to a derivative in it.
    """
    link, (sites, constant) = target.link(target.constrain(parameters)[0]), expansion.at(parameters)
    if target.model.learned_link_parameters() or (follow_link and target.model.link_parameters()):
        sites, gained, _ = expansion.under(link, sites)
        constant += gained
    return link, sites, constant


def slice_at(
    target: Target, expansion: Expansion, parameters: Array, follow_link: bool = False
) -> Slice:
    values, log_prior = target.constrain(parameters)
    link, sites, constant = sites_at(target, expansion, parameters, follow_link)
    conditional = condition(target.system(values), sites)
    log_marginal = log_prior + constant + conditional.log_normaliser
    return Slice(parameters, link, sites, constant, conditional, log_marginal)


class Whitened(NamedTuple):
    """A point of the posterior, with what the moves in whitened coordinates reuse."""

    slice: Slice
    noise: Float[Array, " noise"]
    trajectory: Trajectory
    log_correction: Float[Array, ""]

    @property
    def position(self) -> Position:
        return Position(self.slice.parameters, self.trajectory)

    def log_weight(self, log_proposal: Array) -> Array:
        """The log of the posterior over the approximation, whose mean is the evidence."""
        value = self.slice.log_marginal + self.log_correction - log_proposal
        return jnp.where(jnp.isfinite(value), value, -jnp.inf)


def colour(target: Target, slice_: Slice, noise: Float[Array, " noise"]) -> Whitened:
    """The point that `noise` stands for."""
    trajectory = slice_.conditional.draw(noise)
    return Whitened(slice_, noise, trajectory, slice_.log_correction(target, trajectory.predictor))


def whiten(target: Target, approximation: Approximation, position: Position) -> Whitened:
    """`position` in the approximation's coordinates."""
    slice_ = slice_at(target, approximation.expansion, position.parameters)
    noise = slice_.conditional.whiten(position.trajectory)
    correction = slice_.log_correction(target, position.trajectory.predictor)
    return Whitened(slice_, noise, position.trajectory, correction)


def propose(
    target: Target, approximation: Approximation, white: Array, noise: Array
) -> tuple[Whitened, Array]:
    """The point at the given coordinates of the parameters and states, and its log weight."""
    parameters, log_proposal = approximation.parameter_map.forward(white)
    point = colour(target, slice_at(target, approximation.expansion, parameters), noise)
    return point, point.log_weight(log_proposal)
