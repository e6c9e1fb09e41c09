"""The posterior in coordinates where it is nearly standard normal.

Each time's likelihood is replaced by a Gaussian site. Given the parameters ψ, the states are then
a linear map of white noise u, and in (ψ, u) the exact posterior density is proportional to

    prior(ψ) · Z(ψ) · N(u; 0, I) · Π_t likelihood_t / site_t,

where Z is the integral of the states' prior times the sites. This holds for any sites and any
parameter map: their quality changes a sampler's speed, never its target.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jdiff.binary.gaussian.information import Conditional, condition
from jdiff.binary.gaussian.system import Sites, Trajectory
from jdiff.binary.laplace.parameter_map import ParameterMap
from jdiff.binary.links import AbstractLink
from jdiff.binary.target import Position, Target


class Expansion(NamedTuple):
    """Sites, the predictor that they were fitted at, and the link's log odds and slope there."""

    sites: Sites
    anchor: Float[Array, " time"]
    log_odds: Float[Array, " time"]
    slope: Float[Array, " time"]

    def under(self, link: AbstractLink) -> tuple[Sites, Array, Array]:
        """The sites that say the same about the probabilities under another link.

        Large counts pin each probability, so the predictor must move when ν does. Also returns
        the log of the constant factor that the sites pick up, and the new anchor.
        """

        def newton(_: int, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            # Log odds are close to a power of the predictor, so step in logarithms.
            value, slope = log_odds_and_slope(link, carry[0])
            change = jnp.log(self.log_odds / value) * value / (slope * carry[0])
            return carry[0] * jnp.exp(jnp.clip(change, -1.5, 1.5)), slope

        anchor, slope = jax.lax.fori_loop(0, 3, newton, (self.anchor, self.slope))
        ratio = slope / self.slope
        gap = self.anchor - ratio * anchor
        precision, shift = self.sites
        sites = Sites(precision * ratio**2, ratio * (shift - precision * gap))
        return sites, self.sites.log_value(gap).sum(), anchor


def log_odds_and_slope(link: AbstractLink, predictor: Array) -> tuple[Array, Array]:
    def log_odds(predictor: Array) -> Array:
        return jnp.subtract(*link.log_probabilities(predictor))

    return jax.jvp(log_odds, (predictor,), (jnp.ones_like(predictor),))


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


def slice_at(
    target: Target, expansion: Expansion, parameters: Array, follow_link: bool = False
) -> Slice:
    """`follow_link` moves the sites with a fixed ν too, which matters to a derivative in it."""
    values, log_prior = target.constrain(parameters)
    link, sites, constant = target.link(values), expansion.sites, jnp.zeros(())
    if target.model.learned_link_parameters() or (follow_link and target.model.link_parameters()):
        sites, constant, _ = expansion.under(link)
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
