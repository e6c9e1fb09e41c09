"""A filter for one value of the parameters, whose particles are narrow Gaussians.

Each outcome weights a particle by its exact predictive probability, and then matches its moments.
That is accurate only while a particle is narrow against the link, and after a run of equal outcomes
it is not. So a wide particle is first cut down: it draws a noisy reading of its own predictor, and
conditions on that too. Averaged over readings this changes nothing. Unlike points, such particles
need no state noise to stay diverse, so fixed coefficients and smooth trends are filtered well.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp
from jaxtyping import Array, Float, PRNGKeyArray

from jdiff.binary.gaussian.algebra import dot
from jdiff.binary.gaussian.smoother import kalman_predict
from jdiff.binary.gaussian.system import Sites, System
from jdiff.binary.links import AbstractLink
from jdiff.binary.observations import Observations
from jdiff.numerics.noise import open_uniform, standard_normal

WIDEST_VARIANCE = 0.15
_NODES, _REACH = np.linspace(0, 1, 28), 6.0


class Step(NamedTuple):
    """The probability of success before and after an outcome, and that outcome's likelihood."""

    ahead: Float[Array, "..."]
    filtered: Float[Array, "..."]
    log_predictive: Float[Array, "..."]


def filter_given(
    key: PRNGKeyArray,
    system: System,
    link: AbstractLink,
    data: Observations,
    hints: Sites,
    count: int,
) -> Step:
    """Each time's `Step`, from `count` particles. `hints` only place the quadrature nodes."""
    system = system.without_coefficients()

    def step(carry: tuple, loading: Array, transition: Array, root: Array, row: tuple) -> tuple:
        (means, covariances, log_weights), (time, offset, successes, failures, hint) = carry, row
        spreads = dot(covariances, loading)
        centre = offset + dot(means, loading)
        sd = jnp.sqrt(jnp.maximum(dot(spreads, loading), 1e-18))
        nodes, log_mass = _normal_rule(centre, sd, hint)
        log_success, log_failure = link.log_probabilities(centre + sd * nodes)
        success = jnp.exp(log_success)
        ahead = jnp.sum(jnp.exp(log_weights + log_mass) * success)

        log_joint = log_weights + log_mass + successes * log_success + failures * log_failure
        log_predictive = logsumexp(log_joint)
        joint = jnp.exp(log_joint - log_predictive)
        filtered = jnp.sum(joint * success)

        uniform, noise = _randomness(key, time, count)
        parents, log_weights = _resample(joint.sum(0), uniform[0])
        move, variance = _narrow(
            nodes[:, parents], joint[:, parents], sd[parents], uniform[1:], noise
        )
        gain = spreads[parents] / sd[parents, None]
        seen = successes + failures > 0
        means = means[parents] + seen * move[:, None] * gain
        covariances = covariances[parents] - (seen * (1 - variance))[:, None, None] * (
            gain[:, :, None] * gain[:, None, :]
        )
        moved = jax.vmap(kalman_predict, (0, 0, None, None))(means, covariances, transition, root)
        return (*moved, log_weights), Step(ahead, filtered, jnp.where(seen, log_predictive, 0))

    prior = system.start_mean, jnp.diag(system.start_sd**2), jnp.asarray(-np.log(count))
    particles = tuple(jnp.broadcast_to(part, (count, *part.shape)) for part in prior)
    rows = jnp.arange(data.steps), system.offset, data.successes, data.failures, hints
    return system.scan(step, particles, rows)[1]


def _normal_rule(centre: Array, sd: Array, hint: Sites) -> tuple[Array, Array]:
    """Standard normal nodes and log weights, dense at the likelihood's peak or the link's rise."""
    shrink = 1 / (1 + hint.precision * sd**2)
    peak = sd * (hint.shift - hint.precision * centre) * shrink
    focus = jnp.where(shrink < 0.5, peak, jnp.clip(-centre / sd, -2.5, 2.5) * (sd > 1))
    scale = 2.5 * jnp.minimum(jnp.sqrt(shrink), 1 / sd)
    low = jnp.arcsinh(jnp.minimum((-_REACH - focus) / scale, -2.5))
    high = jnp.arcsinh(jnp.maximum((_REACH - focus) / scale, 2.5))
    growth = jnp.exp(low + (high - low) * _NODES[:, None])
    nodes = focus + scale * (growth - 1 / growth) / 2
    return nodes, jax.nn.log_softmax(jnp.log(growth + 1 / growth) - nodes**2 / 2, 0)


def _randomness(key: PRNGKeyArray, time: Array, count: int) -> tuple[Array, Array]:
    """One uniform, then evenly spread uniforms and normal noise for each particle."""
    first, second = jax.random.split(jax.random.fold_in(key, time))
    shifts = open_uniform(first, (2,))
    spread = (shifts[1] + np.arange(count) * (np.sqrt(5) - 1) / 2) % 1
    return jnp.append(shifts[0], spread), standard_normal(second, (count,))


def _resample(weights: Array, uniform: Array) -> tuple[Array, Array]:
    """Systematic resampling, only once the weights are uneven."""
    count, order = len(weights), jnp.arange(len(weights))
    parents = jnp.searchsorted(jnp.cumsum(weights), (order + uniform) / count).clip(max=count - 1)
    uneven = count * jnp.sum(weights**2) > 1.5
    return jnp.where(uneven, parents, order), jnp.log(
        jnp.where(uneven, 1 / count, weights + 1e-300)
    )


def _narrow(nodes: Array, mass: Array, sd: Array, uniform: Array, noise: Array) -> tuple:
    """Each particle's mean and variance over its nodes, given a reading if it is too wide."""

    def moments(mass: Array) -> tuple[Array, Array, Array]:
        mass = (mass + 1e-300) / (mass + 1e-300).sum(0)
        mean = (mass * nodes).sum(0)
        return mass, mean, (mass * (nodes - mean) ** 2).sum(0)

    mass, _, variance = moments(mass)
    # The nodes cannot resolve a reading that is much sharper than the particle is wide.
    wanted = jnp.maximum(WIDEST_VARIANCE / sd**2, variance / 25)
    sharpness = jnp.sqrt(jnp.maximum(1 / wanted - 1 / variance, 0))
    chosen = jnp.sum(jnp.cumsum(mass, 0)[:-1] < uniform, 0)
    truth = jnp.take_along_axis(nodes, chosen[None], 0)
    return moments(mass * jnp.exp(-0.5 * (sharpness * (nodes - truth) - noise) ** 2))[1:]
