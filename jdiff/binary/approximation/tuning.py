"""Fitting the approximation.

Two steps alternate. The sites are fitted at the parameters' median. The parameter map follows the
approximate marginal posterior by adaptive importance sampling, tempered while it is far off. Once
the map has settled, sites are fitted at each of its knots as well.
"""

from functools import partial
from statistics import NormalDist
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jdiff.binary.approximation.coordinates import Approximation, slice_at
from jdiff.binary.approximation.expansion import Expansion, log_odds_and_slope
from jdiff.binary.approximation.parameter_map import KNOTS, ParameterMap, fit_parameter_map
from jdiff.binary.approximation.propagation import SiteFit, fit_sites, rough_sites, unfitted
from jdiff.binary.target import Target
from jdiff.runtime.programs import ONE_THREAD, QUICK_COMPILE, program
from jdiff.statespace.system import Sites

MAX_SEARCH_ROUNDS, MAX_TABLE_ROUNDS = 30, 5
SITE_STEPS = 12
EXPLORATION = 1.25
_MIDDLE = len(KNOTS) // 2


def lanes_for(target: Target) -> int:
    """How many passes to run side by side: enough to fill the vector units, within memory."""
    return 16 if target.outline().pass_size < 2e6 else 4


class _Round(NamedTuple):
    searches: Array
    tables: Array
    settled: Array
    approximation: Approximation
    draws: Float[Array, "draw parameter"]
    log_weights: Float[Array, " draw"]
    roughness: Float[Array, ""]


@partial(program, compiler_options=QUICK_COMPILE | ONE_THREAD)
def approximate(key: PRNGKeyArray, target: Target) -> tuple[Approximation, Float[Array, ""]]:
    """The fitted approximation, and about the sd of the log correction under it."""
    count, lanes = target.parameter_count, lanes_for(target)
    points = EXPLORATION * even_normal_points(32 * 2 ** min(count, 3), count)

    def improve(last: _Round) -> _Round:
        weights, tempered = _tempered_weights(last.log_weights)
        # While tempered, a high floor would widen the map faster than the weights narrow it.
        new_map = fit_parameter_map(last.draws, weights, jnp.where(tempered, 0.05, 0.5))
        old_map = last.approximation.parameter_map
        moved = jnp.abs(new_map.quantiles - old_map.quantiles).mean(1) / new_map.spread
        settled = ~tempered & jnp.all(moved < 0.15 + 0.02 * count) & (last.searches > 1)
        tabulate = (last.tables > 0) | settled | (last.searches >= MAX_SEARCH_ROUNDS)
        done = (last.tables > 0) & (settled | (last.tables >= MAX_TABLE_ROUNDS))

        def refit() -> tuple:
            expansion, roughness = _expand(target, last.approximation.expansion, new_map, tabulate)

            def weigh(white: Array) -> tuple[Array, Array]:
                parameters, log_proposal = new_map.forward(white)
                log_marginal = slice_at(target, expansion, parameters).log_marginal
                return parameters, log_marginal - log_proposal

            weighed = jax.lax.map(weigh, points, batch_size=lanes) if count else last[4:6]
            return expansion, *weighed, roughness

        kept = last.approximation.expansion, last.draws, last.log_weights, last.roughness
        expansion, *rest = jax.lax.cond(done, lambda: kept, refit)
        counts = last.searches + 1, last.tables + tabulate
        return _Round(*counts, done, Approximation(expansion, new_map), *rest)

    rough = rough_approximation(target)
    draws, zero = target.sample_prior(key, len(points)), jnp.array(0)
    first = _Round(zero, zero, zero > 0, rough, draws, jnp.zeros(len(points)), jnp.zeros(()))
    last = jax.lax.while_loop(lambda now: ~now.settled, improve, first)
    return last.approximation, last.roughness


@jax.jit
def rough_approximation(target: Target) -> Approximation:
    """Where the search starts."""
    ones, knots = jnp.ones(target.data.steps), jnp.tile(KNOTS, (target.component_count, 1))
    terms, changes = jnp.stack(rough_sites(target.data)), jnp.zeros((*knots.shape, 2, len(ones)))
    pivots, count = jnp.outer(np.array([0.1, 0.16, 1.6]), ones), target.parameter_count
    return Approximation(
        Expansion(0 * ones, terms, knots, changes, 0 * knots, pivots),
        ParameterMap(jnp.zeros((count, len(KNOTS))), jnp.eye(count)),
    )


def _expand(
    target: Target, old: Expansion, parameter_map: ParameterMap, tabulate: Array
) -> tuple[Expansion, Array]:
    """Sites at the median and, if `tabulate`, with each parameter in turn at each of its knots."""
    count, median = target.component_count, parameter_map.median
    knots, link = parameter_map.quantiles[:count], target.link(target.constrain(median)[0])
    others = np.delete(np.arange(len(KNOTS)), _MIDDLE)
    axes = np.repeat(np.eye(len(median), dtype=bool)[:count], len(others), 0)
    values = knots[:, others].reshape(-1, 1)
    nodes = jnp.concatenate([median[None], jnp.where(axes, values, median)])

    def fit_node(index: Array, carry: tuple[Array, Array, SiteFit]) -> tuple:
        table, levels, central = carry
        sites, mean = old.at(nodes[index])[0], old.anchor
        if target.model.learned_link_parameters():
            sites, _, mean = old.under(link, sites)
        system = target.system(target.constrain(nodes[index])[0])
        fit = fit_sites(target, system, link, sites, mean, SITE_STEPS)
        central = jax.tree.map(partial(jnp.where, index > 0), central, fit)
        precision, shift = fit.sites
        terms = jnp.stack([precision, shift - precision * central.mean])
        level = fit.log_constant + fit.sites.log_value(central.mean).sum()
        return table.at[index].set(terms), levels.at[index].set(level), central

    blank = unfitted(Sites(*old.terms), old.anchor)
    empty = jnp.zeros((len(nodes), *old.terms.shape)), jnp.zeros(len(nodes)), blank
    last = jnp.where(tabulate, len(nodes), 1)
    table, levels, central = jax.lax.fori_loop(0, last, fit_node, empty)
    rows = np.insert(1 + np.arange(len(axes)).reshape(count, len(others)), _MIDDLE, 0, 1)
    changes, level_changes = (
        jnp.where(tabulate, column[rows] - column[0], 0) for column in (table, levels)
    )
    pivots = old.pivots
    if target.model.link_parameters():
        pivot = central.pivot(link)
        pivots = jnp.stack([pivot, *log_odds_and_slope(link, pivot)])
    expansion = Expansion(central.mean, table[0], knots, changes, level_changes, pivots)
    return expansion, central.roughness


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
