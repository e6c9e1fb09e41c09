"""Fitting the sites at one value of the parameters, by expectation propagation.

Each site is adjusted until the Gaussian marginal of its predictor has the mean and variance that
the true likelihood would give it. An expansion at the mode is far too narrow where outcomes come
in long runs, and its mean is biased everywhere.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jdiff.binary.links import AbstractLink
from jdiff.binary.observations import Observations
from jdiff.binary.target import Target
from jdiff.statespace.information import condition
from jdiff.statespace.system import Sites, System

DAMPING, TOLERANCE, MOST_STEPS = 0.7, 0.02, 12
_MOST_GAIN, _NEIGHBOURS, _WALL_SD = 5.0, 11, 3.0
_NODES = np.linspace(-4.8, 4.8, 17)[:, None]
_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()
_NODES = _NODES / np.sqrt(np.sum(_WEIGHTS * _NODES**2))


class SiteFit(NamedTuple):
    """Sites, and the predictor's mean and sd under them.

    Attributes:
        log_constant: The log of the factor that makes the sites integrate like the likelihood.
        change: The size of the last step, in the marginals' standard deviations.
        roughness: About the sd of the log of each likelihood over its site. 0 if that is exact.
    """

    sites: Sites
    mean: Float[Array, " time"]
    sd: Float[Array, " time"]
    log_constant: Float[Array, ""]
    change: Float[Array, ""]
    roughness: Float[Array, " time"]

    def pivot(self, link: AbstractLink) -> Float[Array, " time"]:
        """The predictor that each site is about: where in its marginal outcomes are unsure."""
        nodes = self.mean + self.sd * _NODES
        doubt = jax.nn.softmax(np.log(_WEIGHTS) + jnp.add(*link.log_probabilities(nodes)), 0)
        return (doubt * nodes).sum(0)


def rough_sites(data: Observations) -> Sites:
    """About the expansion of any link's log likelihood at 0."""
    return Sites(0.6 * data.trials, 0.8 * (data.successes - data.failures))


def unfitted(sites: Sites, mean: Array) -> SiteFit:
    zero = jnp.zeros(())
    return SiteFit(sites, mean, jnp.ones_like(mean), zero, zero, jnp.zeros_like(mean))


def fit_sites(
    target: Target, system: System, link: AbstractLink, sites: Sites, mean: Array, fresh: Array
) -> SiteFit:
    """Improve `sites`, which were last seen to give `mean` unless they are `fresh`."""
    trials = jnp.maximum(target.data.trials, 1)

    def step(state: tuple[Array, SiteFit]) -> tuple[Array, SiteFit]:
        count, last = state
        wanted, variance = condition(system, last.sites).moments()
        sd, reach = jnp.sqrt(jnp.maximum(variance, 1e-12)), 1 + 0.5 * jnp.abs(last.mean)
        mean = last.mean + jnp.clip(wanted - last.mean, -reach, reach)
        mean = jnp.where(fresh & (count == 0), wanted, mean)
        units = _around_the_wall(mean, sd)
        nodes = mean + sd * units
        excess = target.log_likelihood(link, nodes) - last.sites.log_value(nodes)
        middle = excess[len(_NODES) // 2]
        # While a site is far off, only a power of the excess keeps the mass among the nodes.
        power = 1 / jnp.maximum(((excess - middle) / (1 + units**2 / 2)).max(0), 1)
        tilted = _WEIGHTS * jnp.exp(power * (excess - middle) + (_NODES**2 - units**2) / 2)
        mass = tilted.sum(0)
        shift = (tilted * units).sum(0) / mass
        spread = jnp.maximum((tilted * units**2).sum(0) / mass - shift**2, 0.05)
        # Heavy tails can ask for a flat or convex site, which unlike the likelihood has no bound.
        slope = last.sites.shift - last.sites.precision * mean
        least = jnp.minimum(slope**2 / (_MOST_GAIN * 2 * trials), trials)
        precision = last.sites.precision + (1 / spread - 1) / (power * sd**2)
        added = _at_least(precision, least) - last.sites.precision
        pull = shift * (1 / (power * sd) + added * sd)
        usable = jnp.isfinite(pull).all()
        added, pull = (jnp.where(usable, DAMPING * term, 0) for term in (added, pull))
        sites = Sites(last.sites.precision + added, last.sites.shift + pull + added * mean)
        # The constant goes with the new sites, to first order.
        constant = middle + jnp.log(mass) / power - added * (mean**2 - sd**2) / 2 - pull * mean
        return count + 1, SiteFit(
            sites,
            jnp.where(usable, mean, last.mean),
            jnp.where(usable, sd, last.sd),
            jnp.where(usable, constant.sum(), last.log_constant),
            jnp.sqrt(jnp.mean(((wanted - last.mean) / sd) ** 2 + (added * sd**2) ** 2)),
            jnp.sqrt(jnp.sum(_WEIGHTS * jnp.minimum((excess - middle) ** 2, 9), 0)),
        )

    def unsettled(state: tuple[Array, SiteFit]) -> Array:
        count, last = state
        return (count < 2) | ((count < MOST_STEPS) & (last.change > TOLERANCE))

    return jax.lax.while_loop(unsettled, step, (jnp.array(0), unfitted(sites, mean)))[1]


def _around_the_wall(mean: Array, sd: Array) -> Float[Array, "node time"]:
    """The nodes, in sds. In a wide marginal the link is a wall at 0, which must lie between two."""
    spacing = _NODES[1, 0] - _NODES[0, 0]
    return jnp.where(sd > _WALL_SD, (-mean / sd) % spacing - spacing / 2, 0) + _NODES


def _at_least(precision: Array, least: Array) -> Array:
    """Raise each precision to `least`, and take as much from its neighbours, which are alike."""
    raised = jnp.maximum(precision, least)
    both = jnp.stack([raised - precision, raised])
    gained, total = jax.lax.reduce_window(both, 0.0, jax.lax.add, (1, _NEIGHBOURS), (1, 1), "SAME")
    return jnp.maximum(raised * (1 - jnp.minimum(gained / (total + 1e-30), 0.5)), least)
