"""Integrals of sharp, positive functions over the unit square, from few evaluations.

However sharp a likelihood is, its log is smooth. So the log is evaluated on a small Chebyshev grid
and interpolated, and the interpolant's exponential is summed on a finer Gauss–Legendre grid.
Where either grid falls short, both move in on the box that holds the mass, and try again.

The integrands of one family share a grid of nodes, and so a box in each round. Each adds to one of
a few totals. Only those have to be accurate, so negligible integrals are left rough.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp
from jaxtyping import Array, Bool, Float
from numpy.polynomial import chebyshev, legendre

from jdiff.runtime.elementary import stage, stored
from jdiff.runtime.loops import bounded_while

_MOST_ROUNDS = 24
_MOST_WRITTEN_OUT = 24  # terms of a sum or a maximum
_USEFUL_SHRINKAGE = 0.85
_MARGIN = 5.0  # a box holds all that is within this many log units of the tolerance
_SPILL = 3.0  # a box is widened if its edge comes within this many log units of its peak
_AROUND_THE_PEAK = 0.3  # of the box, on each side
# An integrand this far above its twin may be a spike, whose last terms understate its error so.
_POINTED_GAIN, _POINTED_ERROR = 3.0, 5.0
_DISCOUNT = 0.2  # on a small grid, the error is below this share of the last Chebyshev terms
# A total that trails the best by more than this many log units may err by a share of the excess.
_TRAILING, _TRAILING_SHARE = 12.0, 0.1

Boxes = Float[Array, "2 2 box"]  # by axis, then (low, high)


def chebyshev_nodes(size: int) -> np.ndarray:
    return (1 + chebyshev.chebpts1(size)) / 2


@dataclass(frozen=True, eq=False)
class Rule:
    """Which integrals there are, and how finely they are taken."""

    nodes: tuple[tuple[int, int], ...]  # each family's (rows, columns); 1 is not integrated over
    family: np.ndarray  # of each integral
    total: np.ndarray  # to which each adds
    may_trail: np.ndarray  # whether its total matters less when it is far behind
    # An integral may outdo a plainer twin by a spike between two nodes. Most are their own twin.
    plain_twin: np.ndarray
    spike_axis: np.ndarray
    fine: tuple[int, int]
    tolerance: float
    is_quick: bool = False  # one round mostly does, so it is worth compiling apart from the loop

    @functools.cached_property
    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """Every node's family, and its (row, column) in that family's box."""
        grids = [np.meshgrid(*map(chebyshev_nodes, shape), indexing="ij") for shape in self.nodes]
        family = np.repeat(np.arange(len(self.nodes)), np.prod(self.nodes, axis=1))
        return family, np.hstack([np.reshape(grid, (2, -1)) for grid in grids])

    @functools.cached_property
    def node_index(self) -> np.ndarray:
        """Each integral's nodes as (row, column, integral). A small grid repeats its edges."""
        rows, columns = np.array(self.nodes)[self.family].T
        first = np.searchsorted(self.places[0], self.family)
        row, column = np.indices(np.max(self.nodes, axis=0).tolist())[..., None]
        return first + np.minimum(row, rows - 1) * columns + np.minimum(column, columns - 1)

    def grid(self, axis: int) -> tuple[np.ndarray, np.ndarray]:
        """The fine grid's points in the unit interval, and the edges of their cells."""
        points, weights = legendre.leggauss(self.fine[axis])
        return (1 + points) / 2, np.append(0, np.cumsum(weights / 2))

    @property
    def cells(self) -> np.ndarray:
        return np.outer(*(np.diff(self.grid(axis)[1]) for axis in (0, 1)))[..., None]

    def matrices(self, axis: int) -> tuple[np.ndarray, np.ndarray]:
        """From the nodes to the fine grid, and to the last two Chebyshev terms, by integral."""
        sizes = np.array(self.nodes)[self.family, axis]
        both = np.zeros((self.fine[axis] + 2, sizes.max(), sizes.size))
        for size in np.unique(sizes):
            terms = np.linalg.inv(chebyshev.chebvander(chebyshev.chebpts1(size), size - 1))
            spread = chebyshev.chebvander(2 * self.grid(axis)[0] - 1, size - 1) @ terms
            tail = terms[[-1 - (size > 8), -1]] * (size > 1) * (1 if size > 16 else _DISCOUNT)
            both[:, :size, sizes == size] = np.vstack([spread, tail])[..., None]
        return both[:-2], both[-2:]


class Integrand(NamedTuple):
    """Functions of `arguments`, which holds every traced number."""

    # (arguments, each node's (row, column), whether each is needed) -> logs, as `node_index`
    log_likelihood: Callable[[Any, Array, Any], Array]
    # (arguments, columns as (point, integral)) -> logs. It need not be smooth.
    log_prior: Callable[[Any, Array], Any]


class Integrals(NamedTuple):
    log_value: Float[Array, " integral"]
    error: Float[Array, " integral"]  # an estimate, mostly on the high side
    box: Boxes  # where `table` was evaluated
    table: Float[Array, "row column integral"]


class _Estimate(NamedTuple):
    """Integrals, with what is needed to improve them."""

    found: Integrals
    misfit: Float[Array, " integral"]  # the interpolant's part of the error
    slack: Float[
        Array, " integral"
    ]  # how much higher an unseen peak could make it; inf for a spike
    profiles: tuple[Array, Array]  # the highest log integrand in each fine row, and column
    spills: Bool[Array, "2 2 integral"]  # at which edges of the box the mass goes on


def integrate(rule: Rule, integrand: Integrand, arguments: Any, log_weights: Array) -> Integrals:
    """`log_weights`, with which the integrals enter their totals, only steer the effort."""
    points = int((np.prod(rule.nodes, axis=1)[rule.family] == 1).cumprod().sum())
    if not rule.is_quick or not points:
        return _integrate(rule, integrand, arguments, log_weights)
    # Leading integrals of a single node need no sum, which matters only where all else is quick.
    likelihood, prior = integrand
    table = likelihood(arguments, jnp.asarray(rule.places[1]), True)[..., :points]
    single = Integrals(table[0, 0], jnp.zeros(points), _whole(points), table)
    if points == rule.family.size:
        return single
    each = ("family", "total", "may_trail", "spike_axis")
    rest: Any = {name: getattr(rule, name)[points:] for name in each}
    rest = replace(rule, plain_twin=rule.plain_twin[points:] - points, **rest)
    part = Integrand(lambda *inputs: likelihood(*inputs)[..., points:], prior)
    found = _integrate(rest, part, arguments, log_weights[points:])
    return jax.tree.map(lambda *both: jnp.concatenate(both, axis=-1), single, found)


def _whole(count: int) -> Array:
    return jnp.asarray(np.tile([[0.0], [1.0]], (2, 1, count)))


def _integrate(rule: Rule, integrand: Integrand, arguments: Any, log_weights: Array) -> Integrals:
    family, unit = rule.places
    families = rule.family == np.arange(len(rule.nodes))[:, None]

    def evaluate(arguments: Any, boxes: Any, needed: Any) -> _Estimate:
        places = boxes[:, 0, family] + unit * (boxes[:, 1] - boxes[:, 0])[:, family]
        table, box = (
            integrand.log_likelihood(arguments, places, needed[family]),
            boxes[..., rule.family],
        )
        return _sum(rule, table, log_density(rule, integrand, arguments, table, box), box)

    def refine(inputs: Any, state: tuple[_Estimate, Array]) -> tuple[_Estimate, Array]:
        (arguments, log_weights), (old, urgency) = inputs, state
        window, before, spills = (
            _window(rule, old),
            _area(old.found.box),
            old.spills.any(axis=(0, 1)),
        )
        can_move = spills | (_area(window) < _USEFUL_SHRINKAGE * before)
        boxes, needed = _next_boxes(window, before, jnp.where(families & can_move, urgency, 0))
        new = jax.lax.cond(needed.any(), evaluate, lambda *_: old, arguments, boxes, needed)
        box = new.found.box
        holds = ((box[:, 0] <= window[:, 0]) & (window[:, 1] <= box[:, 1])).all(axis=0)
        better = needed[rule.family] & holds & (spills | (_area(box) < before))
        new = jax.tree.map(lambda new, old: jnp.where(better, new, old), new, old)
        return new, _urgency(rule, new, log_weights) * (better | can_move)

    whole = _whole(len(rule.nodes))
    inputs = arguments, jax.lax.stop_gradient(log_weights)
    if rule.is_quick:
        first = evaluate(arguments, whole, np.ones(len(rule.nodes), bool))
        state = first, _urgency(rule, first, inputs[1])
    else:
        zero = jnp.zeros(rule.family.size)
        nothing = Integrals(
            zero, zero, 2 * whole[..., rule.family], jnp.zeros(rule.node_index.shape)
        )
        flat = jnp.stack([zero] * rule.fine[0]), jnp.stack([zero] * rule.fine[1])
        state = _Estimate(nothing, zero, zero, flat, nothing.box < 0), zero + 1
    return bounded_while(lambda now: now[1].any(), refine, inputs, state, _MOST_ROUNDS)[0].found


def _urgency(rule: Rule, now: _Estimate, log_weights: Array) -> Array:
    """0 for an integral that is accurate enough. Of the others, the largest is the most urgent."""
    members = rule.total == np.arange(rule.total.max() + 1)[:, None]
    weighted, error = jax.lax.stop_gradient(now.found.log_value + log_weights), now.found.error
    at_least = logsumexp(jnp.where(members, weighted - error, -1e300), axis=1)[rule.total]
    best = jnp.where(rule.may_trail, at_least, -jnp.inf).max()
    behind = jnp.maximum(best - at_least - _TRAILING, 0) * rule.may_trail
    share = jnp.exp(jnp.minimum(weighted + now.slack - at_least, 0))
    is_rough = error * share > rule.tolerance + _TRAILING_SHARE * behind
    return is_rough / (1 + jnp.maximum(at_least + error - weighted, 0))


def log_density(
    rule: Rule, integrand: Integrand, arguments: Any, table: Array, box: Boxes, which: Any = ...
) -> Float[Array, "row column integral"]:
    """The log integrands on the fine grid: all, or those at the indexes `which`."""
    columns = box[1, 0] + (box[1, 1] - box[1, 0]) * rule.grid(1)[0][:, None]
    prior = integrand.log_prior(arguments, columns) + 0 * columns
    across, along = (jnp.asarray(rule.matrices(axis)[0])[:, :, which] for axis in (0, 1))
    by_column, prior = stored(
        (_along(along, table[:, :, which], 1), prior[:, which]), box[0, 0, 0] >= 0
    )
    return stored(_along(across, by_column, 0) + prior, box[0, 0, 0] >= 0)


def _along(matrix: Any, table: Array, axis: int) -> Array:
    if matrix.shape[1] > _MOST_WRITTEN_OUT:
        return jnp.einsum("fci,rci->rfi", matrix, table)
    if axis:
        return sum(matrix[:, k] * table[:, k, None] for k in range(matrix.shape[1]))  # type: ignore[return-value]
    return sum(matrix[:, k, None] * table[k] for k in range(matrix.shape[1]))  # type: ignore[return-value]


def _highest(values: Array, axis: int) -> Array:
    """`max`, written out so that it compiles to vector code."""
    if values.shape[axis] > _MOST_WRITTEN_OUT:
        return values.max(axis=axis)
    return functools.reduce(jnp.maximum, jnp.unstack(values, axis=axis))


def _area(boxes: Boxes) -> Array:
    return (boxes[0, 1] - boxes[0, 0]) * (boxes[1, 1] - boxes[1, 0])


def _next_boxes(
    window: Boxes, area: Array, urgency: Float[Array, "family integral"]
) -> tuple[Array, Bool[Array, " family"]]:
    """For each family, a box around all that need a round, or failing that around the first."""
    pending, first = urgency > 0, urgency.argmax(axis=1)
    low = jnp.where(pending, window[:, 0, None], 1).min(axis=-1)
    hull = jnp.stack([low, jnp.where(pending, window[:, 1, None], 0).max(axis=-1)], axis=1)
    own, needed = window[..., first], pending.any(axis=1)
    gains = _area(hull) ** 2 < area[first] * _area(own)
    return jnp.where(gains & needed, hull, own), needed


def _sum(rule: Rule, table: Array, values: Array, box: Boxes) -> _Estimate:
    fixed = jax.lax.stop_gradient(values)
    profiles = stage((_highest(fixed, 1), _highest(fixed, 0)))
    highest = profiles[0].max(axis=0)
    by_column = functools.reduce(
        jnp.add, jnp.unstack(stage(jnp.exp(values - highest) * rule.cells))
    )
    log_value = highest + jnp.log(by_column.sum(axis=0) * _area(box))

    table = jax.lax.stop_gradient(table)
    peaks = _highest(table, 0), _highest(table, 1)
    top = peaks[1].max(axis=0)
    is_pointed = top - top[rule.plain_twin] > _POINTED_GAIN
    misfits, coarse, unseen = [0 * top] * 2, 0 * top, 0 * top
    for axis in np.flatnonzero(np.array(rule.fine) > 1).tolist():
        tails = _highest(jnp.abs(_along(rule.matrices(axis)[1], table, axis)), axis)
        misfits[axis] = (tails * jnp.exp(jnp.minimum(peaks[axis] + tails - top, 0))).max(axis=0)
        # A normal peak whose log has the second difference c rises up to c/8 between two points,
        # and the sum over it errs by 2·exp(−2π²/c). Allow for four times that.
        before, inner, after = profiles[axis][:-2], profiles[axis][1:-1], profiles[axis][2:]
        is_top = jnp.maximum(jnp.maximum(before, after), inner) >= highest
        bend = jnp.where(is_top, jnp.abs(before - 2 * inner + after), 0).max(axis=0) + 1e-9
        coarse, unseen = coarse + 8 * jnp.exp(-2 * np.pi**2 / bend), unseen + bend / 8
    along = jnp.where(rule.spike_axis, misfits[1], misfits[0]) * _POINTED_ERROR * is_pointed
    misfit = jnp.maximum(misfits[0] + misfits[1], along)

    edges = jnp.array([[profile[0], profile[-1]] for profile in profiles])
    spills = (edges > highest - _SPILL + 2 * misfit) & (box > 0) & (box < 1)
    found = Integrals(log_value, misfit + coarse + spills.any(axis=(0, 1)), box, table)
    slack = jnp.where(along > 1, jnp.inf, misfit + unseen)
    return _Estimate(found, misfit, slack, profiles, spills)


def _window(rule: Rule, now: _Estimate) -> Boxes:
    """Where the mass is."""
    # A box's own steep outskirts can keep its error high. Then allow less for that error, and at
    # last settle for the part of the box around the peak.
    box, misfit, depth = now.found.box, now.misfit, _MARGIN - np.log(rule.tolerance)
    drops = jnp.stack([depth + 2 * misfit, depth - 2 + 0 * misfit, 1e-6 + 0 * misfit])
    floors, room = now.profiles[0].max(axis=0) - drops, np.array([[0], [0], [_AROUND_THE_PEAK]])
    sides = []
    for axis, profile in enumerate(now.profiles):
        points = np.concatenate([[0], rule.grid(axis)[0], [1]])[:, None]
        held = profile >= floors[:, None]
        low, high = jnp.where(held, points[:-2], 1).min(1), jnp.where(held, points[2:], 0).max(1)
        ends = jnp.clip(jnp.stack([low - room, high + room], axis=1), 0, 1)
        # Until a spike is resolved, nobody knows where along the other axis it is highest.
        ends = jnp.where(
            jnp.isinf(now.slack) & (axis != rule.spike_axis), np.array([[0.0], [1.0]]), ends
        )
        ends = jnp.where(now.spills[axis], np.array([[-0.5], [1.5]]), ends)
        sides.append(jnp.clip(box[axis, 0] * (1 - ends) + box[axis, 1] * ends, 0, 1))
    cautious, bold, forced = jnp.stack(sides, axis=1)
    window = jnp.where((_area(bold) < _USEFUL_SHRINKAGE * _area(box)) | (misfit < 2), bold, forced)
    return jnp.where((_area(cautious) < _area(box) / 2) | now.spills.any((0, 1)), cautious, window)
