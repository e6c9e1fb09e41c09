"""One pass over a series, which whitens it and its regression columns under many error models."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jdiff.diffusion.comparison.error_models import ErrorModel
from jdiff.diffusion.comparison.series import GROUP, Standardised, Steps
from jdiff.runtime.elementary import log_of_positive, stored
from jdiff.statespace import kalman
from jdiff.statespace.decay import reversion


class Sums(NamedTuple):
    """Products of whitened columns, at σ = 1. The last axis is that of the error models.

    The shared columns are the series, the time, a constant and any covariates. Each of the others
    is an event, of which a model has one at most, so they are never multiplied by each other.
    """

    products: Float[Array, "shared column ..."]
    event_squares: Float[Array, "event ..."]
    log_determinant: Float[Array, "..."]


class Columns(NamedTuple):
    """Regression columns: their first values, and for any steps their changes and last values."""

    first: Float[Array, " column"]
    at: Callable[[Steps], tuple[Float[Array, "step column"], Float[Array, "step column"]]]
    shared: int


def line_columns(covariates: Float[Array, "n+1 covariate"] | None = None) -> Columns:
    """The series, the time, a constant and the covariates."""
    more = np.zeros((1, 0)) if covariates is None else jnp.asarray(covariates)

    def at(steps: Steps) -> tuple[Array, Array]:
        changes = jnp.broadcast_arrays(steps.change, steps.length, 0.0)
        values = jnp.broadcast_arrays(steps.value, steps.time, 1.0)
        index = steps.index.astype(int)
        before, after = (jnp.take(more, index + k, axis=0, mode="clip") for k in (0, 1))
        return jnp.column_stack([*changes, after - before]), jnp.column_stack([*values, before])

    return Columns(jnp.append(np.array([0.0, 0.0, 1.0]), more[0]), at, 3 + more.shape[1])


class Pass(NamedTuple):
    """Where a pass has got to. The latest innovation is not yet in the sums."""

    moments: kalman.Moments
    latest: kalman.Innovation
    sums: Sums

    @property
    def total(self) -> Sums:
        error, precision, _ = self.latest
        products, squares, log_determinant = self.sums
        shared = len(products)
        products += (error[:shared] * precision)[:, None] * error
        return Sums(products, squares + error[shared:] ** 2 * precision, log_determinant)


class Whitener(NamedTuple):
    """The Kalman filter of some error models, on some columns of a series."""

    series: Standardised
    model: ErrorModel
    columns: Columns
    conditional: bool = False  # on the first value

    def start(self) -> Pass:
        first, _, shared = self.columns
        moments, step = self.model.start(self.series.count, first.size)
        seen = kalman.observe(moments, step._replace(weight=1 - self.conditional), first[:, None])
        blank = jnp.zeros_like(seen.error)
        log_determinant = blank[0] if self.conditional else -jnp.log(seen.precision)
        sums = Sums(jnp.stack([blank] * shared), blank[shared:], log_determinant)
        return Pass(moments, seen, sums)

    def block(self, state: Pass, steps: Steps) -> tuple[Pass, kalman.Innovation]:
        """Go on through these steps, and give their innovations."""
        each = stored(self.model.steps(steps, self.series.count), steps.used[0] >= 0)
        fixed, varying = eqx.partition(each, lambda x: len(x) == 1)
        fixed = jax.tree.map(lambda x: x[0], fixed)

        # Carrying the innovation to the next round keeps the compiler from computing it anew
        # in each formula that uses it.
        def visit(state: Pass, row: Any) -> tuple[Pass, kalman.Innovation]:
            (pull, step), (change, value) = eqx.combine(fixed, row[0]), row[1]
            moments = kalman.advance(state.moments, step, state.latest)
            seen = kalman.observe(moments, step, change[:, None] + pull * value[:, None])
            return Pass(moments, seen, state.total), seen

        state, seen = jax.lax.scan(jax.checkpoint(visit), state, (varying, self.columns.at(steps)))
        log_determinant = state.sums.log_determinant - _log_total(seen.precision, steps)
        return state._replace(sums=state.sums._replace(log_determinant=log_determinant)), seen

    def run(self, keep: Callable[[Pass, kalman.Innovation], Any] = lambda *_: None) -> Any:
        """The sums, and what `keep` makes of each block's starting point and innovations."""

        def visit(state: Pass, steps: Steps, _: None) -> tuple[Pass, Any]:
            later, seen = self.block(state, steps)
            return later, keep(state, seen)

        state, kept = self.series.scan(visit, self.start())
        return state.total, kept


def _log_total(positive: Array, steps: Steps) -> Array:
    """Logs are slow, so take one for every few numbers."""
    groups = jnp.where(steps.used[:, None] > 0, positive, 1).reshape(GROUP, -1, positive.shape[1])
    return log_of_positive(functools.reduce(jnp.multiply, groups)).sum(axis=0)


def even_products(series: Standardised) -> Float[Array, " 10"]:
    """All that `clean_sums` needs of a series with equal steps, whatever the rate."""

    def visit(total: Array, steps: Steps, _: None) -> tuple[Array, None]:
        rows = [x * steps.used for x in (steps.change, steps.value, steps.used, steps.time)]
        return total + _upper_products(rows).sum(axis=1), None

    return series.scan(visit, jnp.zeros(10))[0]


def clean_sums(series: Standardised, model: ErrorModel, products: Any, conditional: bool) -> Sums:
    """What a `Whitener` gives for `line_columns` and clean models, which need no recursion."""
    if series.times is None:
        zz, zx, z1, zt, xx, x1, xt, ones, t1, tt = products
        pull, variance, _ = reversion(model.alpha, 1.0)
        mixed = [
            zz + pull * (2 * zx + pull * xx),
            z1 + pull * (zt + x1 + pull * xt),
            pull * (z1 + pull * x1),
            ones + pull * (2 * t1 + pull * tt),
            pull * (ones + pull * t1),
            pull * pull * ones,
        ]
        upper, log_determinant = jnp.stack(mixed) / variance, series.count * jnp.log(variance)
    else:

        def visit(total: Any, steps: Steps, __: None) -> Any:
            _, length, change, value, time, used = (x[:, None] for x in steps)
            pull, variance = stored(reversion(model.alpha, length)[:2], used[0, 0] >= 0)
            weight = used / jnp.sqrt(variance)
            rows = [x * weight for x in (change + pull * value, length + pull * time, pull)]
            upper = _upper_products(stored(rows, used[0, 0] >= 0)).sum(axis=1)
            return (total[0] + upper, total[1] + _log_total(variance, steps)), None

        zero = jnp.zeros_like(model.alpha)
        (upper, log_determinant), _ = series.scan(visit, (jnp.stack([zero] * 6), zero))
    yy, yt, yl, tt, tl, ll = upper
    if not conditional:
        ll += 1 / model.stationary_variance
        log_determinant += jnp.log(model.stationary_variance)
    products = jnp.array([[yy, yt, yl], [yt, tt, tl], [yl, tl, ll]])
    return Sums(products, upper[:0], log_determinant)


def _upper_products(rows: list[Array]) -> Array:
    return jnp.stack([rows[i] * rows[j] for i, j in zip(*np.triu_indices(len(rows)), strict=True)])
