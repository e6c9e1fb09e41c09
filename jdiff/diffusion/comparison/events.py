"""A shift, a change of slope, a large shock or a far start: their columns, priors and dates.

The sum over dates takes one backward pass (de Jong and Penzer 1998) under a few pilot error models.
Every error model is then weighed with the event at its most probable date k, and Chib's identity,
m(event) = m(event at k)·p(k)/p(k | data), accounts for the other dates.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jdiff.diffusion.comparison import marginals
from jdiff.diffusion.comparison.error_models import ErrorModel
from jdiff.diffusion.comparison.series import BLOCK, Standardised, Steps
from jdiff.diffusion.comparison.whitening import Columns, Sums, Whitener, line_columns
from jdiff.runtime.elementary import stored
from jdiff.statespace import kalman

EVENTS = ("none", "shift", "slope_change", "large_shock", "far_start")
# An event's size has one of these variances, which are equally likely. They multiply the variance
# of a one-step prediction, or for a far start the stationary variance.
VARIANCES = {
    "none": (0.0,) * 4,
    "shift": (3.0, 10.0, 100.0, 1e4),
    "large_shock": (3.0, 10.0, 100.0, 1e4),
    "slope_change": (0.002, 0.04, 0.3, 10.0),
    "far_start": tuple(width**2 - 1 for width in (3.0, 10.0, 30.0, 300.0)),
}
END_SHARE = 0.1  # a slope that changes within this share of an end looks like a few large shocks
_TIE_BREAK = 1e-7  # so that rounding does not choose between equally good dates


class Case(NamedTuple):
    """A model with a trend or without, and its event, which is that of `event_columns[column]`."""

    drifts: bool
    event: str
    column: int


DATED = (
    Case(False, "shift", 0),
    Case(True, "shift", 1),
    Case(True, "slope_change", 2),
    Case(True, "large_shock", 3),
)
PLAIN_CASES = (Case(False, "none", 0), Case(True, "none", 0))
CASES = (
    *PLAIN_CASES,
    *DATED,
    Case(False, "large_shock", 3),
    Case(False, "far_start", 4),
    Case(True, "far_start", 4),
)
EVENT_COLUMNS = 5

# Eight walks, then eight reverting models.
_PILOTS = ErrorModel(
    alpha=np.log(2) / np.array([np.inf] * 8 + [0.3, 1, 2.5, 7, 25, 3, 8, 12]),
    momentum=np.array([0, 0.3, 0.6, 0.9, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0.5, 0.8, 0]),
    noise=np.sqrt([0, 0, 0, 0, 0.4, 2, 10, 80, 0, 0, 0, 0, 0, 0, 0, 3]),
)
PILOTS = jax.tree.map(lambda x: np.broadcast_to(x, 16), _PILOTS)


class Dates(NamedTuple):
    """For the walks and the reverting models, and for each of `DATED`."""

    best: Float[Array, "2 4"]  # the index of the last value before the event
    log_share: Float[Array, "2 4"]  # log p(k)/p(k | data)


def event_columns(series: Standardised, dates: Float[Array, " 4"], line: Columns) -> Columns:
    """`line`, then the events of `DATED` and a far start."""
    turn = series.all_times[dates[2].astype(int)]

    def bend(time: Array) -> Array:
        """It is 0 at both ends, so θ remains the mean slope."""
        return jnp.maximum(time - turn, 0) - time * (1 - turn / series.count)

    def at(steps: Steps) -> tuple[Array, Array]:
        (changes, values), index, bent = line.at(steps), steps.index[:, None], bend(steps.time)
        # A shock and a far start decay at the rate α, so their later quasi-differences are 0.
        change = (
            index == dates[:2],
            bend(steps.time + steps.length) - bent,
            index == dates[3],
            0 * bent,
        )
        value = index > dates[:2], bent, 0 * bent, 0 * bent
        return jnp.column_stack([changes, *change]), jnp.column_stack([values, *value])

    return Columns(jnp.append(line.first, np.eye(EVENT_COLUMNS)[-1]), at, line.shared)


def size_variances(cases: tuple[Case, ...], model: ErrorModel, sums: Sums, count: Any) -> Array:
    """The prior variances of each case's event, as (variance, case, error model)."""
    far = np.array([case.event == "far_start" for case in cases])[:, None]
    unit = jnp.where(far, model.stationary_variance, jnp.exp(sums.log_determinant / (count + 1)))
    return np.array([VARIANCES[case.event] for case in cases]).T[..., None] * unit


def log_marginals_by_date(series: Standardised, model: ErrorModel, reduce: Any, total: Any) -> Any:
    """Call `reduce(total, steps, marginals)` on each block, from the last to the first.

    The marginals are by (case of `DATED`, step, error model), at one middling prior variance.
    """
    whitener = Whitener(series, model, line_columns())
    # A long series' innovations are computed again, so that only a block's are in memory.
    is_short = series.size <= BLOCK
    sums, kept = whitener.run(lambda start, seen: seen if is_short else start)
    known = marginals.Known(series.count, series.trend)
    variance = size_variances(DATED, model, sums, series.count)[2, :, None]
    drifts = np.array([case.drifts for case in DATED])[:, None, None]

    def visit(carry: Any, steps: Steps, kept: Any) -> tuple[Any, None]:
        seen = kept if is_short else whitener.block(kept, steps)[1]
        later, (scores, information) = _backward(model, steps, series.count, seen, carry[0])
        size = len(steps.used)
        products = [sums.products, scores.transpose(2, 1, 0, 3).reshape(3, 3 * size, -1)]
        squares = information.swapaxes(0, 1).reshape(3 * size, -1)
        every = Sums(jnp.concatenate(products, axis=1), squares, sums.log_determinant)
        event = size * np.array([0, 0, 1, 2])[:, None] + np.arange(size)
        fit = marginals.fit(marginals.without_level(every, known), known, event, variance)
        return (later, reduce(carry[1], steps, marginals.flat_marginal(fit, drifts, known))), None

    nothing = jnp.zeros((3, 3, model.alpha.size))
    return series.scan(visit, (kalman.Scores(nothing, nothing), total), kept, reverse=True)[0][1]


def _backward(
    model: ErrorModel, steps: Steps, count: Any, seen: kalman.Innovation, later: kalman.Scores
) -> Any:
    """The scores and information of a shift, a change of slope and a large shock at each step.

    The pilots use one state. Two more, which no shock reaches, hold an event's level and slope.
    """
    pull, own = model.steps(steps, count)
    parts = own.loading[:, 0], pull, steps.length[:, None]
    loading = jnp.stack([jnp.broadcast_to(x, seen.precision.shape) for x in parts], axis=1)
    seen = seen._replace(covariance=jnp.pad(seen.covariance[:, :1], ((0, 0), (0, 2), (0, 0))))
    memory, level, slope = np.eye(3)[..., None]
    still = memory[:, None] * memory * own.transition[0, 0, 0] + np.diag([0.0, 1, 1])[..., None]

    def visit(later: kalman.Scores, row: Any) -> Any:
        loading, seen = row
        shift, shock = (kalman.joint_shock(later, seen, moved) for moved in (level, 0.0))
        transition = still + level[:, None] * slope * loading[2]
        now = kalman.backward_step(later, loading, transition, seen)
        return now, (shift, (now.score[2], now.information[2, 2]), shock)

    later, each = jax.lax.scan(visit, later, (loading, seen), reverse=True)
    return later, jax.tree.map(lambda *parts: jnp.stack(parts, axis=1), *each)


def find_dates(series: Standardised) -> Dates:
    count = series.count
    margin = np.array([case.event == "slope_change" for case in DATED]) * jnp.ceil(
        END_SHARE * count
    )

    def reduce(so_far: Any, steps: Steps, each: marginals.Marginal) -> Any:
        total, highest, best = so_far
        # By (pilot, side, case, step).
        sides = jax.tree.map(lambda x: x.reshape(len(DATED), -1, 2, 8).transpose(3, 2, 0, 1), each)
        allowed = (steps.index >= margin[:, None]) & (steps.index < count - margin[:, None])
        logs = stored(sides, count > 0).log_mean() + _TIE_BREAK * steps.index / count
        logs = stored(jnp.where(allowed, logs, -1e300), count > 0)
        top = logs.max(axis=-1)
        best = jnp.where(top > highest, steps.index[logs.argmax(axis=-1)], best)
        top = jnp.maximum(top, highest)
        return (
            total * jnp.exp(highest - top) + jnp.exp(logs - top[..., None]).sum(axis=-1),
            top,
            best,
        )

    zero = jnp.zeros((2, len(DATED)))
    pilots = jax.tree.map(jnp.asarray, PILOTS)
    total, _, best = log_marginals_by_date(series, pilots, reduce, (zero, zero - 1e299, zero))
    return Dates(best, jnp.log(total / (count - 2 * margin)))
