"""Integrals of sharp, positive functions over the unit square, from few evaluations.

However sharp a likelihood is, its log is smooth. So the log is evaluated on a small Chebyshev grid
and interpolated, and the interpolant's exponential is summed on a finer Gauss–Legendre grid.
Where either grid falls short, both move in on the box that holds the mass, and try again.

The integrands of one family share a grid of nodes, and so a box in each round. Each adds to one of
a few totals. Only those have to be accurate, so negligible integrals are left rough.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp
from jaxtyping import Array, Bool, Float
from numpy.polynomial import chebyshev, legendre

from jdiff.runtime.elementary import stored
from jdiff.runtime.loops import bounded_while

_MOST_ROUNDS = 24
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
    plain_twin: (
        np.ndarray
    )  # itself, or an integral that it may outdo by a spike between two columns
    fine: tuple[int, int]
    tolerance: float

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
    log_likelihood: Callable[[Any, Array, Array], Array]
    # (arguments, columns as (point, integral)) -> logs. It need not be smooth.
    log_prior: Callable[[Any, Array], Any]


class Integrals(NamedTuple):
    log_value: Float[Array, " integral"]
    error: Float[Array, " integral"]  # an estimate, mostly on the high side
    slack: Float[Array, " integral"]  # how much higher an unseen peak could make it
    box: Boxes  # where `table` was evaluated
    window: Boxes  # where the mass is
    table: Float[Array, "row column integral"]


def integrate(rule: Rule, integrand: Integrand, arguments: Any, log_weights: Array) -> Integrals:
    """`log_weights`, with which the integrals enter their totals, only steer the effort."""
    families = rule.family == np.arange(len(rule.nodes))[:, None]
    members = rule.total == np.arange(rule.total.max() + 1)[:, None]

    def refine(inputs: Any, state: tuple[Integrals, Array]) -> tuple[Integrals, Array]:
        (arguments, log_weights), (found, urgency) = inputs, state
        boxes, needed = _next_boxes(found, jnp.where(families, urgency, 0))
        family, unit = rule.places
        places = boxes[:, 0, family] + unit * (boxes[:, 1] - boxes[:, 0])[:, family]
        table = integrand.log_likelihood(arguments, places, needed[family])
        box = boxes[..., rule.family]
        new = _sum(rule, table, log_density(rule, integrand, arguments, table, box), box)
        holds = ((box[:, 0] <= found.window[:, 0]) & (found.window[:, 1] <= box[:, 1])).all(axis=0)
        better = needed[rule.family] & holds & ((_area(box) < _area(found.box)) | _spills(found))
        found = jax.tree.map(lambda new, old: jnp.where(better, new, old), new, found)

        weighted = jax.lax.stop_gradient(found.log_value + log_weights)
        at_least = logsumexp(jnp.where(members, weighted - found.error, -1e300), axis=1)[rule.total]
        best = jnp.where(rule.may_trail, at_least, -jnp.inf).max()
        behind = jnp.maximum(best - at_least - _TRAILING, 0) * rule.may_trail
        share = jnp.exp(jnp.minimum(weighted + found.slack - at_least, 0))
        excess = found.error * share / (rule.tolerance + _TRAILING_SHARE * behind)
        shrinks = _area(found.window) < _USEFUL_SHRINKAGE * _area(found.box)
        # Among those that need another round, the largest goes first.
        rank = 1 + 1 / (1 + jnp.maximum(at_least + found.error - weighted, 0))
        return found, jnp.where((excess > 1) & (shrinks | _spills(found)), rank, 0)

    zero = jnp.zeros(rule.family.size)
    whole = jnp.array([[zero, zero + 1]] * 2)
    nothing = Integrals(zero, zero, zero, 2 * whole, whole, jnp.zeros(rule.node_index.shape))
    inputs = arguments, jax.lax.stop_gradient(log_weights)
    return bounded_while(
        lambda now: now[1].any(), refine, inputs, (nothing, zero + 1), _MOST_ROUNDS
    )[0]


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
    if matrix.shape[1] > 16:
        return jnp.einsum("fci,rci->rfi", matrix, table)
    if axis:
        return sum(matrix[:, k] * table[:, k, None] for k in range(matrix.shape[1]))  # type: ignore[return-value]
    return sum(matrix[:, k, None] * table[k] for k in range(matrix.shape[1]))  # type: ignore[return-value]


def _highest(values: Array, axis: int) -> Array:
    """`max`, written out so that it compiles to vector code."""
    return functools.reduce(jnp.maximum, jnp.unstack(values, axis=axis))


def _area(boxes: Boxes) -> Array:
    return (boxes[0, 1] - boxes[0, 0]) * (boxes[1, 1] - boxes[1, 0])


def _spills(found: Integrals) -> Array:
    outside = (found.window[:, 0] < found.box[:, 0]) | (found.window[:, 1] > found.box[:, 1])
    return outside.any(axis=0)


def _next_boxes(found: Integrals, urgency: Float[Array, "family integral"]) -> tuple[Boxes, Array]:
    """For each family, a box around all that need a round, or failing that around the first."""
    pending, first = urgency > 0, urgency.argmax(axis=1)
    low = jnp.where(pending, found.window[:, 0, None], 1).min(axis=-1)
    hull = jnp.stack([low, jnp.where(pending, found.window[:, 1, None], 0).max(axis=-1)], axis=1)
    own = found.window[..., first]
    gains = _area(hull) ** 2 < _area(found.box)[first] * _area(own)
    needed: Bool[Array, " family"] = pending.any(axis=1)
    return jnp.where(gains & needed, hull, own), needed


def _sum(rule: Rule, table: Array, values: Array, box: Boxes) -> Integrals:
    fixed = jax.lax.stop_gradient(values)
    profiles = stored((_highest(fixed, 1), _highest(fixed, 0)), box[0, 0, 0] >= 0)
    highest = profiles[0].max(axis=0)
    total = (jnp.exp(values - highest) * rule.cells).sum(axis=(0, 1))

    table = jax.lax.stop_gradient(table)
    top = table.max(axis=(0, 1))
    is_pointed = top - top[rule.plain_twin] > _POINTED_GAIN
    by_axis, coarse, unseen = [], 0 * top, 0 * top
    for axis, profile in enumerate(profiles):
        tails = jnp.abs(_along(rule.matrices(axis)[1], table, axis)).max(axis)
        near_mass = tails * jnp.exp(jnp.minimum(table.max(axis) + tails - top, 0))
        by_axis.append(
            near_mass.max(axis=0) * jnp.where(is_pointed & (axis == 1), _POINTED_ERROR, 1)
        )
        if len(profile) > 1:
            # A normal peak whose log has the second difference c rises up to c/8 between two
            # points, and the sum over it errs by 2·exp(−2π²/c). Allow for four times that.
            near = jnp.clip(profile.argmax(axis=0), 1, len(profile) - 2) + np.arange(-1, 2)[:, None]
            three = jnp.take_along_axis(profile, near, axis=0)
            bend = jnp.abs(three[0] - 2 * three[1] + three[2]) + 1e-9
            coarse, unseen = coarse + 8 * jnp.exp(-2 * np.pi**2 / bend), unseen + bend / 8
    error, is_spike = by_axis[0] + by_axis[1], is_pointed & (by_axis[1] > 1)

    window, is_cut_off = _window(rule, profiles, box, error, is_spike)
    slack = jnp.where(is_spike, jnp.inf, error + unseen)
    log_value = highest + jnp.log(total * _area(box))
    return Integrals(log_value, error + coarse + is_cut_off, slack, box, window, table)


def _window(rule: Rule, profiles: Any, box: Boxes, error: Array, is_spike: Array) -> Any:
    """Where the mass is, and whether some of it lies outside the box."""
    # A box's own steep outskirts can keep its error high. Then allow less for that error, and at
    # last settle for the part of the box around the peak.
    depth, highest = _MARGIN - np.log(rule.tolerance), profiles[0].max(axis=0)
    floors = highest - jnp.stack([depth + 2 * error, depth - 2 + 0 * error, 0 * error + 1e-6])
    room = np.array([[0], [0], [_AROUND_THE_PEAK]])
    sides, is_cut_off = [], False
    for axis, profile in enumerate(profiles):
        points = np.concatenate([[0], rule.grid(axis)[0], [1]])[:, None]
        held = profile >= floors[:, None]
        low, high = jnp.where(held, points[:-2], 1).min(1), jnp.where(held, points[2:], 0).max(1)
        ends = jnp.clip(jnp.stack([low - room, high + room], axis=1), 0, 1)
        # Until a spike is resolved, nobody knows in which rows it is highest.
        ends = jnp.where(is_spike & (axis == 0), np.array([[0.0], [1.0]]), ends)
        spills = (profile[np.array([0, -1])] > highest - _SPILL + 2 * error) & (box[axis] % 1 > 0)
        ends = jnp.where(spills, np.array([[-0.5], [1.5]]), ends)
        sides.append(jnp.clip(box[axis, 0] * (1 - ends) + box[axis, 1] * ends, 0, 1))
        is_cut_off |= spills.any(axis=0)
    cautious, bold, forced = jnp.stack(sides, axis=1)
    enough = _USEFUL_SHRINKAGE * _area(box)
    window = jnp.where((_area(bold) < enough) | (error < 2), bold, forced)
    return jnp.where((_area(cautious) < _area(box) / 2) | is_cut_off, cautious, window), is_cut_off
