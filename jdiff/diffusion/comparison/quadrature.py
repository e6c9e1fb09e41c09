"""Integrals of sharp, positive functions over the unit square, from few evaluations.

However sharp a likelihood is, its log is smooth. So the log is evaluated on a small Chebyshev grid
and interpolated, and the interpolant's exponential is summed on a finer Gauss–Legendre grid.
Where either grid falls short, both move in on the box that holds the mass, and try again.

Several integrands, laid out as (groups, parts), share each evaluation while their boxes agree.
Only each group's weighted total has to be accurate, so negligible parts are left rough. But a log
whose series has not begun to converge can hide a spike of any height between two columns, as a
clean decay does at its own rate. Such a part is never taken for negligible.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from numpy.polynomial import chebyshev, legendre

from jdiff.runtime.tangents import jvp_in_what_moves

_MOST_ROUNDS = 60
_SHARED_SLACK = 1.35  # a shared box may be this much wider than an integrand's own
COSTLY = "costly"  # names what an integrand would have a gradient keep, and not compute again
_USEFUL_SHRINKAGE = 0.9
# A box holds all that is within this many slacks of mattering. The second serves when the first
# gains nothing, since the box's own steep outskirts are then what keeps the slack high.
_CAUTIONS = (2.0, 0.2)
_POINTED_ERROR = 2.5  # what is left of a spike converges slowly, so its last terms understate it

# (arguments, rows, columns) -> (groups, parts, channels, rows, columns). Channel 0 is the log
# integrand; any others are only carried along.
Integrand = Callable[[Any, Array, Array], Array]
Boxes = Float[Array, "groups parts 2 2"]  # by axis, then (low, high)


class Rule(NamedTuple):
    """Grid sizes as (rows, columns). An axis of size 1 is not integrated over."""

    nodes: tuple[int, int]
    fine: tuple[int, int]
    tolerances: tuple[float, ...]  # for each part's estimated error in its group's log total


class Integrals(NamedTuple):
    log_value: Float[Array, "groups parts"]
    error: Float[Array, "groups parts"]  # an estimate, mostly on the high side
    window: Boxes  # where the mass is
    support: Boxes  # where `table` was evaluated
    table: Float[Array, "groups parts channels rows columns"]


def chebyshev_nodes(size: int) -> np.ndarray:
    return (1 + chebyshev.chebpts1(size)) / 2


def to_coefficients(size: int) -> np.ndarray:
    """The matrix that turns values at the nodes into Chebyshev coefficients."""
    return np.linalg.inv(chebyshev.chebvander(chebyshev.chebpts1(size), size - 1))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def integrate(
    integrand: Integrand,
    rule: Rule,
    arguments: Any,
    reach: Float[Array, " parts"],
    log_weights: Float[Array, " parts"],
    log_rest: Float[Array, " groups"],
    smooth_tail: Float[Array, ""],
) -> Integrals:
    """Integrate over rows from 0 to 1 and columns from 0 to `reach`.

    `log_weights` and `log_rest`, what each group's total holds besides, only steer the effort.
    So does `smooth_tail`: last Chebyshev coefficients above it along the columns may mean a spike.
    """
    return _search(integrand, rule, arguments, reach, log_weights, log_rest, smooth_tail)[0]


@functools.partial(integrate.defjvp, symbolic_zeros=True)
def _integrate_jvp(integrand: Integrand, rule: Rule, primals: Any, tangents: Any) -> Any:
    """Boxes lie on a lattice, so they are locally constant: differentiate the sums over them."""
    found, summed = _search(integrand, rule, *jax.lax.stop_gradient(primals))
    supports = found.support.reshape(-1, 2, 2)
    same = (supports[:, None] == supports).all(axis=(2, 3))
    is_first = same.argmax(axis=1) == jnp.arange(len(same))

    def log_values(arguments: Any, reach: Array) -> Array:
        def visit(table: Array, inputs: Any) -> tuple[Array, None]:
            support, sharers, needed = inputs

            def fill() -> Array:
                values = _evaluate(integrand, rule, arguments, support)[:, :, 0]
                return jnp.where(sharers.reshape(*table.shape[:2], 1, 1), values, table)

            return jax.lax.cond(needed, fill, lambda: table), None

        empty = jnp.zeros_like(found.table[:, :, 0])
        policy = jax.checkpoint_policies.save_only_these_names(COSTLY)
        table, _ = jax.lax.scan(
            jax.checkpoint(visit, policy=policy), empty, (supports, same, is_first)
        )
        return _sum(rule, table, found.support, _within(summed, reach)).log_value

    value, tangent = jvp_in_what_moves(log_values, primals[:2], tangents[:2])
    zeros = jax.tree.map(jnp.zeros_like, found)
    return found._replace(log_value=value), zeros._replace(log_value=tangent)


def _evaluate(integrand: Integrand, rule: Rule, arguments: Any, box: Array) -> Array:
    rows, columns = (
        box[axis, 0] + (box[axis, 1] - box[axis, 0]) * chebyshev_nodes(size)
        for axis, size in enumerate(rule.nodes)
    )
    return integrand(arguments, rows, columns)


def _within(boxes: Boxes, reach: Array) -> Boxes:
    limits = jnp.stack([jnp.ones_like(reach), reach], axis=-1)[..., None]
    return jnp.where(boxes < limits, boxes, limits)


class _Sum(NamedTuple):
    log_value: Array
    error: Array
    slack: Array  # how far above the grid's highest value the true peak could lie
    mass: Float[Array, "cautions groups parts 2 2"]
    column_tail: Array


def _sum(rule: Rule, table: Array, support: Boxes, window: Boxes) -> _Sum:
    width = window[..., 1] - window[..., 0]
    values, error = table, jnp.zeros(table.shape[:2])
    tails = [error, error]
    grids = [legendre.leggauss(size) for size in rule.fine]
    for axis in (1, 0):  # columns have the higher degree, so they go while the rows are few
        if rule.nodes[axis] > 1:
            points = grids[axis][0]
            low, high = support[..., axis, :1], support[..., axis, 1:]
            at = window[..., axis, :1] + width[..., axis, None] * (1 + points) / 2
            values = _interpolate(values, axis, 2 * (at - low) / (high - low) - 1)
            tails[axis], near_mass = _tails(jax.lax.stop_gradient(table), axis)
            error += near_mass

    profiles = [_highest(jax.lax.stop_gradient(values), 3 - axis) for axis in (0, 1)]
    top = [profile.argmax(axis=-1) for profile in profiles]
    highest = jnp.take_along_axis(profiles[1], top[1][..., None], -1)[..., 0]
    (_, row_weights), (_, column_weights) = grids
    by_column = (jnp.exp(values - highest[..., None, None]) * row_weights[:, None]).sum(axis=2)
    total = (by_column * column_weights).sum(axis=-1) / 4
    log_value = highest + jnp.log(total * width[..., 0] * width[..., 1])

    # A normal peak whose log has the second difference c rises up to c/8 between two points,
    # and the sum over it errs by 2·exp(−2π²/c). Allow for four times that.
    slack = error
    for axis, size in enumerate(rule.fine):
        if size > 1:
            across = jnp.take_along_axis(values, top[1 - axis][..., None, None], 3 - axis)
            near = jnp.clip(top[axis], 1, size - 2)[..., None] + np.arange(-1, 2)
            three = jnp.take_along_axis(across.squeeze(3 - axis), near, -1)
            bend = jnp.abs(three[..., 0] - 2 * three[..., 1] + three[..., 2]) + 1e-9
            error, slack = error + 8 * jnp.exp(-2 * np.pi**2 / bend), slack + bend / 8

    floors = highest - np.array(_CAUTIONS)[:, None, None] * slack + np.log(rule.tolerances[0]) - 6
    sides = []
    for axis, (points, _) in enumerate(grids):
        held = profiles[axis] >= floors[..., None]
        edges = np.concatenate([[0], (1 + points) / 2, [1]])
        low, high = jnp.where(held, edges[:-2], 1).min(-1), jnp.where(held, edges[2:], 0).max(-1)
        sides.append(window[..., axis, :1] + width[..., axis, None] * jnp.stack([low, high], -1))
    return _Sum(log_value, error, slack + sum(tails), jnp.stack(sides, axis=-2), tails[1])


def _tails(table: Array, axis: int) -> tuple[Array, Array]:
    """The largest last Chebyshev terms along an axis: as they are, and weighted by mass."""
    last = _along(to_coefficients(table.shape[2 + axis])[-2:], table, axis)
    tail, peak = jnp.abs(last).max(axis=2 + axis), table.max(axis=2 + axis)
    share = jnp.exp(jnp.minimum(peak + tail / 5 - peak.max(axis=2, keepdims=True), 0))
    return tail.max(axis=2), (share * tail).max(axis=2)


def _convergence(table: Array) -> Array:
    """The last two Chebyshev terms over the two before, on the slower axis.

    The terms left out are smaller by about this much again. The search does without the discount.
    """
    ratios = []
    for axis in (0, 1):
        terms = jnp.abs(_along(to_coefficients(table.shape[2 + axis])[-4:], table, axis))
        before, last = (x.max(axis=(2, 3)) for x in jnp.split(terms, 2, 2 + axis))
        ratios.append(last / (before + 1e-300))
    return jnp.minimum(jnp.maximum(*ratios), 1)


def _highest(values: Array, axis: int) -> Array:
    """`max`, with long rows first folded on themselves, which compiles to vector code."""
    if axis == 3 and values.shape[3] % 32 == 0:
        values = functools.reduce(jnp.maximum, jnp.split(values, values.shape[3] // 8, axis))
    return values.max(axis=axis)


def _along(matrix: np.ndarray, values: Array, axis: int) -> Array:
    return values @ matrix.T if axis else matrix @ values


def _interpolate(values: Array, axis: int, at: Array) -> Array:
    """Values at the nodes along rows (0) or columns (1), moved to `at` by Clenshaw's rule."""
    size = values.shape[2 + axis]
    first, *rest = jnp.split(_along(to_coefficients(size), values, axis), size, 2 + axis)
    twice = 2 * jnp.expand_dims(at, 3 - axis)
    last = before = jnp.zeros(())
    for term in reversed(rest):
        last, before = term + twice * last - before, last
    return first + twice * last / 2 - before


def _snap(boxes: Boxes) -> Boxes:
    """Widen to a lattice about a fiftieth as fine as the box."""
    low, high = boxes[..., 0], boxes[..., 1]
    cell = jnp.exp2(jnp.floor(jnp.log2(high - low)) - 5)
    snapped = jnp.stack([jnp.floor(low / cell), jnp.ceil(high / cell)], axis=-1) * cell[..., None]
    return jnp.minimum(snapped, 1)


def _next_support(windows: Boxes, pending: Bool[Array, "groups parts"]) -> tuple[Array, Array]:
    """A box around the first pending window and those much like it, and which those are."""
    first = windows.reshape(-1, 2, 2)[pending.argmax()]
    low, high = windows[..., 0], windows[..., 1]
    hull = jnp.maximum(high, first[:, 1]) - jnp.minimum(low, first[:, 0])
    narrower = jnp.minimum(high - low, first[:, 1] - first[:, 0])
    active = pending & (hull <= _SHARED_SLACK * narrower).all(axis=-1)
    low = jnp.where(active[..., None], low, 1).min(axis=(0, 1))
    high = jnp.where(active[..., None], high, 0).max(axis=(0, 1))
    return jnp.stack([low, high], axis=-1), active


def _search(
    integrand: Integrand,
    rule: Rule,
    arguments: Any,
    reach: Array,
    log_weights: Array,
    log_rest: Array,
    smooth_tail: Array,
) -> tuple[Integrals, Boxes]:
    """The integrals, and the boxes over which they were last summed."""
    evaluate = jax.jit(functools.partial(_evaluate, integrand, rule))
    square = np.array([[0.0, 1.0], [0.0, 1.0]])
    shape = evaluate.eval_shape(arguments, square).shape
    whole, zero = jnp.broadcast_to(square, (*shape[:2], 2, 2)), jnp.zeros(shape[:2])
    if rule.nodes == (1, 1):
        table = evaluate(arguments, square)
        return Integrals(table[:, :, 0, 0, 0] + jnp.log(reach), zero, whole, whole, table), whole

    def refine(state: Any) -> Any:
        found, summed, slack, pending, rounds = state
        support, active = _next_support(found.window, pending)
        table = evaluate(arguments, support)
        supports = jnp.broadcast_to(support, whole.shape)
        new = _sum(rule, table[:, :, 0], supports, _within(found.window, reach))
        spiky = new.column_tail > smooth_tail
        error = new.error * jnp.where(new.column_tail > smooth_tail / 5, _POINTED_ERROR, 1)
        # Until a spike is resolved, nobody knows in which rows it is highest.
        keep = spiky[..., None, None] & np.array([[True], [False]])
        windows = jnp.where(keep, found.window, _snap(new.mass))
        shrunk = (jnp.diff(windows) < _USEFUL_SHRINKAGE * jnp.diff(found.window)).any(axis=(3, 4))
        window = jnp.where(shrunk[0, ..., None, None], windows[0], windows[1])
        found, summed, slack, pending = jax.tree.map(
            lambda new, old: jnp.where(jnp.expand_dims(active, range(2, new.ndim)), new, old),
            (
                Integrals(new.log_value, error, window, supports, table),
                found.window,
                jnp.where(spiky, jnp.inf, new.slack),
                shrunk.any(axis=0),
            ),
            (found, summed, slack, pending),
        )
        weighted = found.log_value + log_weights
        at_least = jnp.maximum((weighted - found.error).max(axis=1), log_rest)
        share = jnp.exp(jnp.minimum(weighted + slack - at_least[:, None], 0))
        rough = found.error * share > np.array(rule.tolerances[: shape[1]])
        return found, summed, slack, pending & rough, rounds + 1

    nothing = Integrals(zero, zero, whole, whole, jnp.zeros(shape))
    found, summed, *_ = jax.lax.while_loop(
        lambda state: state[3].any() & (state[4] < _MOST_ROUNDS),
        refine,
        (nothing, whole, zero, zero == 0, 0),
    )
    if min(rule.nodes) > 1:
        found = found._replace(error=found.error * _convergence(found.table[:, :, 0]))
    return found, summed
