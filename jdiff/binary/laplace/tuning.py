"""Fitting the approximation.

Two steps alternate. The sites match each time's average slope and curvature of the log likelihood
under the current Gaussian, which is the variational fixed point; unlike an expansion at the mode
it leaves no bias in the mean. The parameter map follows the approximate marginal posterior by
adaptive importance sampling, tempered while it is still far off.
"""

from statistics import NormalDist
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jdiff.binary.gaussian.information import condition
from jdiff.binary.gaussian.system import Sites
from jdiff.binary.laplace.approximation import (
    Approximation,
    Expansion,
    log_odds_and_slope,
    slice_at,
)
from jdiff.binary.laplace.parameter_map import ParameterMap, fit_parameter_map
from jdiff.binary.noise import standard_normal
from jdiff.binary.observations import Observations
from jdiff.binary.target import Target

MIN_ROUNDS, MAX_ROUNDS = 3, 30
SITE_STEPS, SITE_DAMPING = 3, 0.7
EXPLORATION = 1.25
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(7)


def lanes_for(target: Target) -> int:
    """How many passes to run side by side: enough to fill the vector units, within memory."""
    return 16 if target.outline().pass_size < 2e6 else 4


def rough_sites(data: Observations) -> Sites:
    """About the expansion of any link's log likelihood at 0."""
    return Sites(0.6 * data.trials, 0.8 * (data.successes - data.failures))


class _Round(NamedTuple):
    count: Array
    settled: Array
    approximation: Approximation
    draws: Float[Array, "draw parameter"]
    log_weights: Float[Array, " draw"]
    roughness: Float[Array, ""]


def approximate(key: PRNGKeyArray, target: Target) -> tuple[Approximation, Float[Array, ""]]:
    """The fitted approximation, and the sd of the log correction under it (0 if it is exact)."""
    count, lanes = target.parameter_count, lanes_for(target)
    points = EXPLORATION * even_normal_points(32 * 2 ** min(count, 4), count)
    # The first lane has no noise, and so gives the mean.
    noise = (
        standard_normal(key, (lanes, target.outline().noise_size)) * (np.arange(lanes) > 0)[:, None]
    )

    def improve(last: _Round) -> _Round:
        weights, tempered = _tempered_weights(last.log_weights)
        new_map, old_map = fit_parameter_map(last.draws, weights), last.approximation.parameter_map
        expansion, change, roughness = _improve_sites(
            target, last.approximation.expansion, new_map.median, noise
        )

        def weigh(white: Array) -> tuple[Array, Array]:
            parameters, log_proposal = new_map.forward(white)
            return parameters, slice_at(target, expansion, parameters).log_marginal - log_proposal

        draws, log_weights = last.draws, last.log_weights
        if count:
            draws, log_weights = jax.lax.map(weigh, points, batch_size=lanes)
        moved = jnp.abs(new_map.quantiles - old_map.quantiles).mean(1) / new_map.spread
        settled = ~tempered & (change < 0.1) & jnp.all(moved < 0.1 + 0.02 * count)
        approximation = Approximation(expansion, new_map)
        return _Round(last.count + 1, settled, approximation, draws, log_weights, roughness)

    ones = jnp.ones(target.data.steps)
    rough = Approximation(
        Expansion(rough_sites(target.data), 0.01 * ones, 0.016 * ones, 1.6 * ones),
        ParameterMap(jnp.zeros((count, 5)), jnp.eye(count)),
    )
    draws = target.sample_prior(jax.random.fold_in(key, 1), len(points))
    last = jax.lax.while_loop(
        lambda now: (now.count < MIN_ROUNDS) | (~now.settled & (now.count < MAX_ROUNDS)),
        improve,
        _Round(jnp.array(0), jnp.array(False), rough, draws, jnp.zeros(len(points)), jnp.zeros(())),
    )
    return last.approximation, last.roughness


def _improve_sites(
    target: Target, expansion: Expansion, parameters: Array, noise: Array
) -> tuple[Expansion, Array, Array]:
    """Better sites, their anchor's last move in sd, and the sd of the log correction."""
    values, _ = target.constrain(parameters)
    system, link = target.system(values), target.link(values)
    learned = bool(target.model.learned_link_parameters())
    sites, anchor = expansion.sites, expansion.anchor
    if learned:
        sites, _, anchor = expansion.under(link)
    score = jax.grad(lambda predictor: target.log_likelihood(link, predictor).sum())

    def step(_: int, carry: tuple[Sites, Array, Array, Array]) -> tuple[Sites, Array, Array, Array]:
        sites, anchor, *_ = carry
        draws = jax.vmap(condition(system, sites).draw)(noise).predictor
        sd = jnp.sqrt(jnp.mean((draws[1:] - draws[0]) ** 2, 0) + 1e-12)
        reach = 1 + 0.5 * jnp.abs(anchor)
        move = jnp.clip(draws[0] - anchor, -reach, reach)
        anchor += move
        scores = score(anchor + sd * NODES[:, None]) * (WEIGHTS / WEIGHTS.sum())[:, None]
        # Stein's identity gives the mean curvature. Heavy tails can make it negative.
        precision = jnp.maximum(-(scores * NODES[:, None]).sum(0) / sd, 0)
        fitted = Sites(precision, scores.sum(0) + precision * anchor)
        usable = jnp.isfinite(fitted.shift).all()
        rate = jnp.where(usable, SITE_DAMPING, 0)
        sites = jax.tree.map(lambda a, b: a + rate * jnp.nan_to_num(b - a), sites, fitted)
        anchor = jnp.where(usable, anchor, carry[1])
        return sites, anchor, jnp.sqrt(jnp.mean((move / sd) ** 2)), draws

    start = sites, anchor, jnp.zeros(()), jnp.zeros((len(noise), len(anchor)))
    sites, anchor, change, draws = jax.lax.fori_loop(0, SITE_STEPS, step, start)
    roughness = (target.log_likelihood(link, draws[1:]) - sites.log_value(draws[1:])).sum(1).std()
    # The anchor keeps away from 0, where steps in its logarithm are not defined.
    anchor = jnp.where(jnp.abs(anchor) < 1e-3, 1e-3, anchor)
    odds = log_odds_and_slope(link, anchor) if target.model.link_parameters() else expansion[2:]
    return Expansion(sites, anchor, *odds), change, roughness


def _tempered_weights(log_weights: Array) -> tuple[Array, Array]:
    """The weights at the highest power that leaves a fifth of the draws effective."""
    log_weights = jnp.where(jnp.isfinite(log_weights), log_weights, -1e30)
    powers = np.append(0.6 ** np.arange(47), 0)[:, None]
    weights = jnp.exp(powers * (log_weights - log_weights.max()))
    weights /= weights.sum(1, keepdims=True)
    chosen = jnp.argmax((weights**2).sum(1) * len(log_weights) < 5)
    return weights[chosen], chosen > 0


def even_normal_points(count: int, dimension: int) -> np.ndarray:
    """Evenly spread standard normal points: a Kronecker sequence, ranked in each coordinate."""
    root = 2.0
    for _ in range(50):
        root = (1 + root) ** (1 / (dimension + 1))
    sequence = np.outer(np.arange(1, count + 1), root ** -np.arange(1.0, dimension + 1)) % 1
    scores = np.array([NormalDist().inv_cdf((i + 0.5) / count) for i in range(count)])
    return scores[sequence.argsort(0).argsort(0)]
