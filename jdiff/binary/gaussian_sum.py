"""A filter for one value of the parameters, whose particles are narrow Gaussians.

Each outcome weights a particle by its exact predictive probability, and then matches its moments.
That is accurate only while a particle is narrow against the link, and after a run of equal outcomes
it is not. So a wide particle is first cut down: it draws a noisy reading of its own predictor, and
conditions on that too. Averaged over readings this changes nothing. Unlike points, such particles
need no state noise to stay diverse, so fixed coefficients and smooth trends are filtered well.

Most outcomes tell a particle little, and leave it nearly Gaussian. Those steps take a short
Gauss-Hermite rule, and only the others a long one that is placed where the likelihood bends.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jdiff.binary.links import AbstractLink
from jdiff.binary.observations import Observations
from jdiff.runtime.noise import open_uniform, standard_normal
from jdiff.statespace.algebra import dot
from jdiff.statespace.smoother import kalman_predict
from jdiff.statespace.system import Sites, System

WIDEST_VARIANCE = 0.15
_NODES, _REACH = np.linspace(0, 1, 28), 6.0
_HERMITE_NODES, _HERMITE_WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
# The short rule's limits on a particle's variance times 1 + the trials, and on its move in sds.
_MILD_VARIANCE, _MILD_MOVE = 2.0, 1.5


class Step(NamedTuple):
    """The probability of success before and after an outcome, and that outcome's likelihood."""

    ahead: Any
    filtered: Any
    log_predictive: Any


class _Update(NamedTuple):
    """The next particles: each one's parent, weight, and moments in its parent's standard units."""

    parents: Array
    weights: Array
    move: Array
    variance: Array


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
    uniform_key, normal_key = jax.random.split(key)

    def step(carry: tuple, loading: Array, transition: Array, root: Array, row: tuple) -> tuple:
        (means, covariances, weights), (time, offset, successes, failures, hint) = carry, row
        spreads = dot(covariances, loading)
        centre = offset + dot(means, loading)
        sd = jnp.sqrt(jnp.maximum(dot(spreads, loading), 1e-18))
        shrink = 1 / (1 + hint.precision * sd**2)
        peak = sd * (hint.shift - hint.precision * centre) * shrink
        uniform = open_uniform(uniform_key, (count + 2,), time)
        noise = standard_normal(normal_key, (count,), time)

        def weigh(nodes: Any, log_mass: Any) -> tuple[Step, Array]:
            log_success, log_failure = link.log_probabilities(centre + sd * nodes)
            success = jnp.exp(log_success)
            log_joint = log_mass + successes * log_success + failures * log_failure
            highest = log_joint.max()
            joint = weights * jnp.exp(log_joint - highest)
            total = joint.sum()
            ahead, filtered = (
                jnp.sum(weights * jnp.exp(log_mass) * success),
                jnp.sum(joint * success),
            )
            return Step(ahead, filtered / total, highest + jnp.log(total)), joint / total

        def mild() -> tuple[Step, _Update]:
            nodes, mass = _HERMITE_NODES[:, None], _HERMITE_WEIGHTS / _HERMITE_WEIGHTS.sum()
            found, joint = weigh(nodes, np.log(mass)[:, None])
            parents, kept = _resample(joint.sum(0), uniform[0])
            mean, variance = (moment[parents] for moment in _moments(nodes, joint))
            narrow = jnp.minimum(variance, WIDEST_VARIANCE / sd[parents] ** 2)
            scatter = jnp.sqrt(variance - narrow)
            # Centred, the draws spread the particles and leave their mean alone.
            pull = kept * scatter * sd[parents]
            centred = noise - jnp.sum(pull * noise) / (pull.sum() + 1e-300)
            return found, _Update(parents, kept, mean + scatter * centred, narrow)

        def sharp() -> tuple[Step, _Update]:
            nodes, log_mass = _normal_rule(centre, sd, peak, shrink)
            found, joint = weigh(nodes, log_mass)
            parents, kept = _resample(joint.sum(0), uniform[0])
            own = nodes[:, parents], joint[:, parents], sd[parents]
            # Evenly spread, in a new order at each time.
            strata = (jnp.argsort(uniform[2:]) + uniform[1]) / count
            return found, _Update(parents, kept, *_narrow(*own, strata, noise))

        trials = successes + failures
        is_mild = jnp.all(((1 + trials) * sd**2 < _MILD_VARIANCE) & (jnp.abs(peak) < _MILD_MOVE))
        found, update = jax.lax.cond(is_mild, mild, sharp)
        parents, seen = update.parents, trials > 0
        gain = spreads[parents] / sd[parents, None]
        means = means[parents] + seen * update.move[:, None] * gain
        covariances = covariances[parents] - (seen * (1 - update.variance))[:, None, None] * (
            gain[:, :, None] * gain[:, None, :]
        )
        moved = jax.vmap(kalman_predict, (0, 0, None, None))(means, covariances, transition, root)
        found = found._replace(log_predictive=jnp.where(seen, found.log_predictive, 0))
        return (*moved, update.weights), found

    prior = system.start_mean, jnp.diag(system.start_sd**2), jnp.asarray(1 / count)
    particles = tuple(jnp.broadcast_to(part, (count, *part.shape)) for part in prior)
    rows = jnp.arange(data.steps), system.offset, data.successes, data.failures, hints
    return system.scan(step, particles, rows)[1]


def _normal_rule(centre: Array, sd: Array, peak: Array, shrink: Array) -> tuple[Array, Array]:
    """Standard normal nodes and log weights, dense at the likelihood's peak or the link's rise."""
    rise = jnp.clip(-centre / sd, -2.5, 2.5) * (sd > 1)
    focus = jnp.where((shrink < 0.5) | (jnp.abs(peak) > 2.5), peak, rise)
    scale = 2.5 * jnp.minimum(jnp.sqrt(shrink), 1 / sd)
    low = jnp.arcsinh(jnp.minimum((-_REACH - focus) / scale, -2.5))
    high = jnp.arcsinh(jnp.maximum((_REACH - focus) / scale, 2.5))
    growth = jnp.exp(low + (high - low) * _NODES[:, None])
    nodes = focus + scale * (growth - 1 / growth) / 2
    return nodes, jax.nn.log_softmax(jnp.log(growth + 1 / growth) - nodes**2 / 2, 0)


def _resample(weights: Array, uniform: Array) -> tuple[Array, Array]:
    """Systematic resampling, only once the weights are uneven."""
    count, order = len(weights), jnp.arange(len(weights))

    def draw() -> tuple[Array, Array]:
        parents = jnp.searchsorted(jnp.cumsum(weights), (order + uniform) / count)
        return parents.clip(max=count - 1).astype(order.dtype), jnp.full(count, 1 / count, float)

    return jax.lax.cond(count * jnp.sum(weights**2) > 1.5, draw, lambda: (order, weights + 1e-200))


def _moments(nodes: Any, mass: Array) -> tuple[Array, Array]:
    mass = mass + 1e-300
    total = mass.sum(0)
    mean = (mass * nodes).sum(0) / total
    return mean, (mass * (nodes - mean) ** 2).sum(0) / total


def _narrow(nodes: Array, mass: Array, sd: Array, uniform: Array, noise: Array) -> tuple:
    """Each particle's mean and variance over its nodes, given a reading if it is too wide."""
    mass = (mass + 1e-300) / (mass + 1e-300).sum(0)
    _, variance = _moments(nodes, mass)
    # The nodes cannot resolve a reading that is much sharper than the particle is wide.
    wanted = jnp.maximum(WIDEST_VARIANCE / sd**2, variance / 25)
    sharpness = jnp.sqrt(jnp.maximum(1 / wanted - 1 / variance, 0))
    chosen = jnp.sum(jnp.cumsum(mass, 0)[:-1] < uniform, 0)
    truth = jnp.take_along_axis(nodes, chosen[None], 0)
    return _moments(nodes, mass * jnp.exp(-0.5 * (sharpness * (nodes - truth) - noise) ** 2))
