"""Fitting one mode of the approximation, from one start.

Two steps alternate. The sites are fitted at the parameters' median. The parameter map follows the
approximate marginal posterior by adaptive importance sampling, tempered while it is far off. Once
the map has settled, sites are fitted at each of its knots as well.
"""

from collections.abc import Callable
from functools import partial
from statistics import NormalDist
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp
from jaxtyping import Array, Float

from jdiff.binary.approximation.coordinates import choose, slice_at
from jdiff.binary.approximation.expansion import TABLE_KNOTS, Expansion, log_odds_and_slope, pivots
from jdiff.binary.approximation.parameter_map import ParameterMap, fit_parameter_map
from jdiff.binary.approximation.propagation import SiteFit, fit_sites, unfitted
from jdiff.binary.priors import Values
from jdiff.binary.target import Target
from jdiff.statespace.information import condition
from jdiff.statespace.system import Sites

# The stages: the map alone follows the start's sites; both move; sites are fitted at every knot.
_PLACING, _SEARCHING, _TABULATING, _DONE = range(4)
_MOST_ROUNDS, _TRAVEL_ROUNDS = np.array([8, 22, 8]), 8
# A stage ends once the quantiles move by less than this many sds, and a little more a parameter.
_SETTLED_MOVES, _NOISE_A_PARAMETER = np.array([np.inf, 0.4, 0.15]), 0.02
_SETTLED_SITES, _KNOWN_SITES = np.array([np.inf, 0.2, np.inf]), 0.2
EXPLORATION, _MOST_RISE, _LARGE_COUNT = 1.25, 2.0, 30
_MIDDLE = len(TABLE_KNOTS) // 2


class Mode(NamedTuple):
    """A local approximation, and what is known of it.

    Attributes:
        marks: Each predictor's mean and sd, then the same on the scale of the log odds.
        log_mass: About the log of the part of the evidence that lies here.
        roughness: About the sd of the log of each likelihood over its site.
    """

    expansion: Expansion
    parameter_map: ParameterMap
    marks: Float[Array, "2 2 time"]
    log_mass: Float[Array, ""]
    roughness: Float[Array, " time"]


class _Round(NamedTuple):
    stage: Array
    rounds: Array
    mode: Mode


def lanes_for(target: Target) -> int:
    """How many passes to run side by side: enough to fill the vector units, within memory."""
    return 16 if target.outline().pass_size < 2e6 else 4


def exploring_points(target: Target) -> Array:
    count = target.parameter_count
    points = even_normal_points(32 * 2 ** min(count, 3) if count else 1, count)
    return jnp.asarray(EXPLORATION * points)


def _axis_points(target: Target) -> np.ndarray:
    """Whole batches of points on the axes, where there are several axes to be between."""
    count, lanes = target.parameter_count, lanes_for(target)
    points = np.kron(np.eye(count), np.array([[-2.0], [-0.7], [0.7], [2.0]]))
    return np.resize(points, (-(-len(points) // lanes) * lanes * (target.knot_count > 1), count))


def log_marginals(target: Target, expansion: Expansion, parameters: Array) -> Array:
    """The approximate log of prior times likelihood, at each row of `parameters`."""

    def one(parameters: Array) -> Array:
        return slice_at(target, expansion, parameters).log_marginal

    if not target.parameter_count:
        return one(parameters[0])[None]
    values = jax.lax.map(one, parameters, batch_size=lanes_for(target))
    return jnp.where(jnp.isfinite(values), values, -jnp.inf)


def tune(
    target: Target,
    expansion: Expansion,
    parameter_map: ParameterMap,
    in_place: Array,
    log_unclaimed: Callable[[Array, Array], Array],
    is_needless: Callable[[Mode, Array], Array],
) -> Mode:
    """The mode that a start leads to. It has no mass if it turned out to be needless.

    Args:
        in_place: Whether the map is where the sites should be fitted, or must first follow them.
        log_unclaimed: Given parameters and their log marginals, the share of each to fit.
        is_needless: Given a mode and whether its mass is known by now, whether to give it up.
    """
    points = exploring_points(target)
    log_stretch = jnp.sum(points**2 * (1 - EXPLORATION**-2) / 2 - np.log(EXPLORATION), 1)

    on_axes = _axis_points(target)

    def improve(last: _Round) -> _Round:
        stage, old_map = last.stage, last.mode.parameter_map
        fresh = (stage == _SEARCHING) & (last.rounds == 0)
        mode, change = jax.lax.cond(
            stage == _PLACING,
            lambda: (last.mode, jnp.zeros(())),
            lambda: _refit_sites(target, last.mode, stage == _TABULATING, fresh),
        )
        draws, log_proposal = jax.vmap(old_map.forward)(jnp.concatenate([points, on_axes]))
        logs, exact = jnp.split(log_marginals(target, mode.expansion, draws), [len(points)])
        draws, log_proposal = draws[: len(points)], log_proposal[: len(points)]
        if len(on_axes):
            # Away from its axes a table can overstate the marginal without bound. A point far
            # above all that the axes show is such an error, and must not draw the map away.
            excess = jnp.maximum(logs - exact.max() - _MOST_RISE * points.shape[1], 0)
            logs -= jnp.where(stage == _TABULATING, 3 * excess, 0)
        log_weights = logs + log_unclaimed(draws, logs) - log_proposal
        log_weights = jnp.where(jnp.isfinite(log_weights), log_weights, -1e30)
        new_map, tempered = _follow(old_map, draws, log_weights)
        # One heavy point can make full steps go back and forth for ever.
        damped = (stage == _TABULATING) & (last.rounds > 0) & ~tempered
        new_map = choose(damped, old_map.halfway_to(new_map), new_map)
        log_mass = logsumexp(log_weights - log_stretch) - np.log(len(points))
        mode = mode._replace(parameter_map=new_map, log_mass=log_mass)

        moved = jnp.abs(new_map.quantiles - old_map.quantiles).mean(1) / new_map.spread
        limit = jnp.take(_SETTLED_MOVES, stage) + _NOISE_A_PARAMETER * len(moved)
        settled = ~tempered & jnp.all(moved < limit) & (change < jnp.take(_SETTLED_SITES, stage))
        ends = settled | (
            last.rounds + 1 >= jnp.take(_MOST_ROUNDS, stage) + _TRAVEL_ROUNDS * tempered
        )
        needless = (stage > _PLACING) & is_needless(
            mode, ends | (in_place & (change < _KNOWN_SITES))
        )
        return _Round(
            jnp.where(needless, _DONE, stage + ends),
            jnp.where(ends, 0, last.rounds + 1),
            mode._replace(log_mass=jnp.where(needless, -jnp.inf, log_mass)),
        )

    stage = jnp.where(in_place, _SEARCHING, _PLACING).astype(int)
    first = _Round(stage, jnp.array(0), unweighed(expansion, parameter_map))
    return jax.lax.while_loop(lambda now: now.stage < _DONE, improve, first).mode


def unweighed(expansion: Expansion, parameter_map: ParameterMap) -> Mode:
    marks = jnp.ones((2, 2, len(expansion.anchor)))
    return Mode(expansion, parameter_map, marks, jnp.array(-jnp.inf, float), 0 * marks[0, 0])


def _follow(old: ParameterMap, draws: Array, log_weights: Array) -> tuple[ParameterMap, Array]:
    """The map at the highest power of the weights that leaves a fifth of the draws effective."""
    powers = np.append(0.6 ** np.arange(63), 0)[:, None]
    weights = jnp.exp(powers * (log_weights - log_weights.max()))
    weights /= weights.sum(1, keepdims=True)
    chosen = jnp.argmax((weights**2).sum(1) * len(log_weights) < 5)
    # While tempered, a high floor would widen the map faster than the weights narrow it.
    new = fit_parameter_map(draws, weights[chosen], jnp.where(chosen > 0, 0.05, 0.5))
    # A map that narrows while it is still travelling would stop short of the mode.
    travel = (chosen > 0) * jnp.maximum(jnp.abs(new.median - old.median) - old.spread / 2, 0)
    return new.widened(jnp.hypot(1, travel / new.spread)), chosen > 0


def _refit_sites(target: Target, mode: Mode, tabulate: Array, fresh: Array) -> tuple[Mode, Array]:
    """Sites at the median and, if `tabulate`, at each knot of each axis.

    Also returns the size of the last step at the median.
    """
    old, count, median = mode.expansion, target.knot_count, mode.parameter_map.median
    frame, link = mode.parameter_map.first(count), target.link(target.constrain(median)[0])
    # The axes follow the parameters' correlation, so that a ridge has knots along it.
    others = np.delete(TABLE_KNOTS, _MIDDLE)
    axes = jnp.vstack([np.zeros(count), np.kron(np.eye(count), others[:, None])])
    nodes = jnp.hstack(
        [jax.vmap(frame.along_axes)(axes)[0], jnp.tile(median[count:], (len(axes), 1))]
    )

    def fit_node(index: Array, carry: tuple[Array, Array, SiteFit]) -> tuple:
        table, levels, central = carry
        sites, mean = old.at(nodes[index])[0], old.anchor
        if count < target.parameter_count:
            sites, _, mean = old.under(link, sites)
        values, _ = target.constrain(nodes[index])
        own_link = link if count == target.component_count else target.link(values)
        fit = fit_sites(target, target.system(values), own_link, sites, mean, fresh)
        if count > target.component_count:
            of_link = index > len(others) * target.component_count
            fit = choose(of_link, _held_back(target, values, fit, central.sites), fit)
        central = jax.tree.map(partial(jnp.where, index > 0), central, fit)
        precision, shift = fit.sites
        terms = jnp.stack([precision, shift - precision * central.mean])
        level = fit.log_constant + fit.sites.log_value(central.mean).sum()
        return table.at[index].set(terms), levels.at[index].set(level), central

    blank = unfitted(Sites(*old.terms), old.anchor)
    empty = jnp.zeros((len(nodes), *old.terms.shape)), jnp.zeros(len(nodes)), blank
    last = jnp.where(tabulate, len(nodes), 1)
    table, levels, central = jax.lax.fori_loop(0, last, fit_node, empty)
    rows = np.insert(1 + np.arange(len(axes) - 1).reshape(count, len(others)), _MIDDLE, 0, 1)
    changes, level_changes = (
        jnp.where(tabulate, column[rows] - column[0], 0) for column in (table, levels)
    )
    logs = jnp.mean(jnp.log(table[:, 0] + 1e-4 * table[0, 0]), 1, where=table[0, 0] > 0)
    growth = jnp.where(tabulate, jnp.nan_to_num(logs[rows] - logs[0]), 0)
    marks, tied = jnp.array([[central.mean, central.sd]] * 2), old.pivots
    if target.model.link_parameters():
        tied, (log_odds, slope) = (
            pivots(link, central.pivot(link)),
            log_odds_and_slope(link, central.mean),
        )
        marks = marks.at[1].set(jnp.stack([log_odds, slope * central.sd]))
    expansion = Expansion(
        central.mean, table[0], levels[0], frame, changes, level_changes, growth, tied
    )
    fitted = mode._replace(expansion=expansion, marks=marks, roughness=central.roughness)
    return fitted, central.change


def _held_back(target: Target, values: Values, fit: SiteFit, central: Sites) -> SiteFit:
    """The same marginal likelihood, from sites that leave the central ones only for large counts.

    On a link's floor or ceiling a site has a slope and no curvature. Added to the changes for other
    parameters, such slopes would promise unbounded gains from a wide prior.
    """
    share = target.data.trials / (target.data.trials + _LARGE_COUNT)
    sites = jax.tree.map(lambda old, new: old + share * (new - old), central, fit.sites)
    both = jax.tree.map(lambda *pair: jnp.stack(pair), fit.sites, sites)
    own, held = jax.vmap(lambda each: condition(target.system(values), each).log_normaliser)(both)
    return fit._replace(sites=sites, log_constant=fit.log_constant + own - held)


def even_normal_points(count: int, dimension: int) -> np.ndarray:
    """Evenly spread standard normal points: a Kronecker sequence, ranked in each coordinate."""
    root = 2.0
    for _ in range(50):
        root = (1 + root) ** (1 / (dimension + 1))
    sequence = np.outer(np.arange(1, count + 1), root ** -np.arange(1.0, dimension + 1)) % 1
    scores = np.array([NormalDist().inv_cdf((i + 0.5) / count) for i in range(count)])
    return scores[sequence.argsort(0).argsort(0)]
