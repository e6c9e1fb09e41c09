"""One pass over a series for each way in which real data depart from a clean diffusion.

At a rate α, the series is a line plus an Ornstein–Uhlenbeck deviation u. With ρ = exp(−αΔ), its
shocks are y − θt − g·d for three columns:

    y = X_k − ρX_{k−1}      t = t_k − ρt_{k−1}      d = (1 − ρ)/α

where g is α times the line's height above the first value, which stays finite as α → 0.
Each blemish whitens the columns in its own way and returns their products. It takes rates along
the last axis and, along the first, its own parameter as a position from 0 to 1 in its prior.
"""

import functools
import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Float

from jdiff.diffusion.comparison.quadrature import COSTLY
from jdiff.diffusion.comparison.series import UNROLL, Series, Steps
from jdiff.runtime.elementary import stage, stored
from jdiff.runtime.tangents import jvp_in_what_moves, what_moves
from jdiff.statespace.decay import mean_decay

NOISE_RATIOS = (0.05, 20.0)  # noise variance over a mean step's; log-uniform
CORRELATIONS = (0.1, 0.9)  # of successive shocks; uniform
# Shocks that shrink can pass for a far start dying out. Those that grow mislead no model.
EARLY_LOG_VARIANCE = 5.0  # the first step's excess, which falls to a quarter over a spell
SPELLS = (0.03, 3.0)  # as shares of the series; log-uniform
# With noise the fall is steady. Without this pairing, a lone outlier near the start of a walk
# would pass for a volatile spell in a series that reverts.
LOG_VARIANCE_FALL = 6.0  # from the first step to the last; uniform from 0
VOLATILE_NOISE_RATIO = 2.0

Rates = Float[Array, " rates"]
Positions = Float[Array, "positions 1"]


class Sums(NamedTuple):
    """Products of the whitened columns, at σ = 1, with shape (positions, rates)."""

    yy: Any
    yt: Any
    yd: Any
    tt: Any
    td: Any
    dd: Any
    log_determinant: Any
    start_spread: Any = 1.0  # the stationary variance of u, over 1/2α
    # With noise, u at the first time is known only to this variance, and is offset by
    # start_y − θ·start_t − g·start_d from the first value's distance to the line.
    start_noise: Any = 0.0
    start_y: Any = 0.0
    start_t: Any = 0.0
    start_d: Any = 0.0


def _faded(alpha: Rates, length: Any) -> Array:
    """The column d."""
    return length * mean_decay(alpha * length).kept


def _transition(alpha: Rates, d: Array) -> tuple[Array, Array]:
    """1 − ρ and the shock's variance."""
    return alpha * d, d * (1 - alpha * d / 2)


def _columns(steps: Steps, pull: Array, d: Array) -> list[Array]:
    return [steps.change + pull * steps.value, steps.length + pull * steps.time, d]


def _rows(series: Series, steps: Steps, alpha: Rates) -> tuple[list[Array], Array]:
    """What to multiply, and the log variances' total.

    With equal steps the columns are the same mix of four features at every step, so the features
    are multiplied once, and each rate then costs nothing that grows with the series.
    """
    steps = Steps(*(x[:, None] for x in steps))
    used = steps.used
    if series.times is None:
        rows = [x * used for x in (steps.change, steps.value, steps.used, steps.time)]
        return rows, jnp.zeros(1)
    d = stored(_faded(alpha, steps.length), used[0, 0] >= 0)
    pull, variance = _transition(alpha, d)
    whitened = [x * (used / jnp.sqrt(variance)) for x in _columns(steps, pull, d)]
    whitened = stored(whitened, used[0, 0] >= 0)
    # Logs are slow, so take one for every few variances.
    grouped = jnp.where(used > 0, variance, 1).reshape(UNROLL, -1, alpha.size)
    return whitened, jnp.log(functools.reduce(jnp.multiply, grouped)).sum(axis=0)


def _products(rows: list[Array], others: list[Array] | None = None) -> Array:
    """The upper triangle of rows·rowsᵀ, or of rows·othersᵀ plus its transpose."""
    pairs = zip(*np.triu_indices(len(rows)), strict=True)
    if others is None:
        return jnp.stack([rows[i] * rows[j] for i, j in pairs])
    return jnp.stack([rows[i] * others[j] + others[i] * rows[j] for i, j in pairs])


def _nothing(series: Series, alpha: Rates, *middle: int) -> tuple[Array, Array]:
    pairs, rates = (10, 1) if series.times is None else (6, alpha.size)
    return jnp.zeros((pairs, *middle, rates)), jnp.zeros(rates)


def _finish(series: Series, alpha: Rates, products: Array, log_determinant: Array) -> Sums:
    if series.times is not None:
        return Sums(*products, log_determinant)  # type: ignore[call-arg]
    zz, zx, z1, zt, xx, x1, xt, ones, t1, tt = products
    d = _faded(alpha, 1.0)
    pull, variance = _transition(alpha, d)
    mixed = [
        zz + pull * (2 * zx + pull * xx),
        z1 + pull * (zt + x1 + pull * xt),
        d * (z1 + pull * x1),
        ones + pull * (2 * t1 + pull * tt),
        d * (ones + pull * t1),
        d * d * ones,
    ]
    total = log_determinant + series.count * jnp.log(variance)
    return Sums(*(x / variance for x in mixed), total)  # type: ignore[call-arg]


def clean_products(series: Series, alpha: Rates) -> tuple[Array, Array]:
    """The pass behind `clean`. With equal steps it does not depend on `alpha`."""

    def add(total: tuple[Array, Array], steps: Steps, first: Any) -> tuple[Array, Array]:
        rows, log_variances = _rows(series, steps, alpha)
        return total[0] + _products(rows).sum(axis=1, keepdims=True), total[1] + log_variances

    return series.fold(add, _nothing(series, alpha, 1))


def clean(
    series: Series, alpha: Rates, position: Positions, products: tuple[Array, Array] | None = None
) -> Sums:
    """No blemish. `products` are those of `clean_products`, where they are already known."""
    return _finish(series, alpha, *(products or clean_products(series, alpha)))


def momentum(series: Series, alpha: Rates, position: Positions) -> Sums:
    """The standardised shocks are a stationary AR(1), whose long-run variance is σ²."""
    phi = CORRELATIONS[0] + (CORRELATIONS[1] - CORRELATIONS[0]) * position

    def add(total: Any, steps: Steps, first: Any) -> Any:
        products, log_determinant, before = total
        rows, log_variances = _rows(series, steps, alpha)
        lagged = [jnp.concatenate([b, row[:-1]]) for b, row in zip(before, rows, strict=True)]
        index = (first + jnp.arange(steps.used.size))[:, None]
        at_an_end = (index == 0) | (index == series.count - 1)
        squares = _products(rows)
        terms = [squares, _products(rows, lagged), jnp.where(at_an_end, 0, squares)]
        products += jnp.stack([term.sum(axis=1) for term in terms], axis=1)
        return products, log_determinant + log_variances, [row[-1:] for row in rows]

    products, log_determinant = _nothing(series, alpha, 3)
    before = [log_determinant[None]] * (4 if series.times is None else 3)
    products, log_determinant, _ = series.fold(add, (products, log_determinant, before))
    whole, lagged, inner = jnp.split(products, 3, axis=1)
    whitened = (whole - phi * lagged + phi**2 * inner) / (1 - phi) ** 2
    log_determinant += 2 * series.count * jnp.log1p(-phi) - jnp.log1p(-(phi**2))
    rho = jnp.exp(-alpha)
    spread = (1 - phi) / (1 + phi) * (1 + phi * rho) / (1 - phi * rho)
    return _finish(series, alpha, whitened, log_determinant)._replace(start_spread=spread)


def volatility(series: Series, alpha: Rates, position: Positions) -> Sums:
    """The shocks calm down after a turbulent spell, and σ is their size halfway through."""
    rate = (SPELLS[0] / SPELLS[1]) ** position / SPELLS[0]

    def log_size(share: Any) -> Array:
        return EARLY_LOG_VARIANCE * ((1 + rate * share) ** -2 - (1 + rate / 2) ** -2)

    def add(total: tuple[Array, Array], steps: Steps, first: Any) -> tuple[Array, Array]:
        rows, log_variances = _rows(series, steps, alpha)
        logs = log_size((first + jnp.arange(steps.used.size)) / series.count)
        weighted = jnp.einsum("ps,csr->cpr", jnp.exp(-logs), _products(rows))
        return total[0] + weighted, total[1] + log_variances + logs @ steps.used[:, None]

    products, log_determinant = _nothing(series, alpha, position.size)
    totals = series.fold(add, (products, log_determinant + jnp.zeros_like(position)))
    # A slow series averages over more than the spell. A wider start would let it mimic a trend.
    memory = 1 / (1 + 2 * alpha * series.count)
    return _finish(series, alpha, *totals)._replace(start_spread=jnp.exp(log_size(memory)))


def noise(series: Series, alpha: Rates, position: Positions, volatile: Any = False) -> Sums:
    """Every value carries independent noise. If `volatile`, it shrinks with the shocks.

    This is an information filter, run from the last value to the first. So it needs no law for
    the start, and one pass serves every start and a given level.
    """
    # The filter runs on one flat axis of (position, rate) pairs, which compiles to vector code.
    shape = (position.size, alpha.size)
    position = jnp.repeat(position.ravel(), alpha.size)
    ratio = NOISE_RATIOS[0] * (NOISE_RATIOS[1] / NOISE_RATIOS[0]) ** position
    ratio = jnp.where(volatile, VOLATILE_NOISE_RATIO, ratio)
    change = jnp.where(volatile, -LOG_VARIANCE_FALL * position, 0)
    growth = jnp.expm1(-change / series.count)

    rates = jnp.tile(alpha, shape[0])
    equal = jnp.tile(_faded(alpha, 1.0), shape[0])

    def absorb(state: Any, inputs: tuple[Steps, Any]) -> tuple[Any, None]:
        uncertainty, offsets, products, log_determinant, size = state
        determinant, inputs = 1.0, stage(inputs)
        for k in reversed(range(UNROLL)):
            step, own = jax.tree.map(operator.itemgetter(k), inputs)
            d = equal if own is None else own
            pull, variance = _transition(rates, d)
            rho, scatter = 1 - pull, ratio * size
            precision = step.used / (uncertainty + variance * size + rho * rho * scatter)
            errors = stage([x + y for x, y in zip(_columns(step, pull, d), offsets, strict=True)])
            pairs = zip(products, *np.triu_indices(3), strict=True)
            products = [total + errors[i] * precision * errors[j] for total, i, j in pairs]
            gain = rho * scatter * precision
            offsets = [gain * error for error in errors]
            uncertainty = scatter - rho * scatter * gain
            determinant *= precision + (1 - step.used)
            size *= 1 + step.used * growth
        return (uncertainty, offsets, products, log_determinant - jnp.log(determinant), size), None

    def add(state: Any, steps: Steps, first: Any) -> Any:
        steps = Steps(*(x.reshape(-1, UNROLL) for x in jnp.broadcast_arrays(*steps)))
        own = None
        if series.times is not None:
            own = jnp.tile(stage(_faded(alpha, steps.length[..., None])), shape[0])
        return jax.lax.scan(jax.checkpoint(absorb), state, (steps, own), reverse=True)[0]

    # The last step's variance, over the middle one's.
    zero, size = jnp.zeros_like(ratio), jnp.exp(change * (1 - 1 / series.count) / 2)
    state = series.fold(add, (ratio * size, [zero] * 3, [zero] * 6, zero, size), reverse=True)
    uncertainty, offsets, products, log_determinant, _ = state
    fields = (*products, log_determinant, jnp.exp(-change / 2), uncertainty, *offsets)
    return Sums(*(x.reshape(shape) for x in fields))


def blemished_sums(
    index: Array | None, series: Series, alpha: Rates, position: Positions, products: Any
) -> Sums:
    """The sums under the blemish at `index` in `BLEMISHES`, or under none."""
    if index is None:
        return clean(series, alpha, position, products)
    return _switched_sums(index, series, alpha, position, products)


def _switch(index: Array, series: Series, alpha: Rates, position: Positions, products: Any) -> Sums:
    def branch(blemish: Any) -> Sums:
        shape = (position.size, alpha.size)
        return Sums(*(jnp.broadcast_to(x, shape) for x in blemish(series, alpha, position)))

    noisy = functools.partial(noise, volatile=index == 4)
    blemishes = (functools.partial(clean, products=products), momentum, volatility, noisy)
    branches = [functools.partial(branch, each) for each in blemishes]
    return jax.lax.switch(jnp.minimum(index, 3), branches)


_switched_sums = jax.custom_jvp(_switch)


@functools.partial(_switched_sums.defjvp, symbolic_zeros=True)
def _switched_sums_jvp(primals: Any, tangents: Any) -> tuple[Sums, Sums]:
    """Each rate has sums of its own, so one forward pass gives all their derivatives in the rates.

    Only a derivative in the series needs a backward pass.
    """
    index, series, alpha, *rest = primals
    if any(jax.tree.leaves(what_moves((tangents[1], *tangents[3:])))):
        return jvp_in_what_moves(_switch, primals, tangents)
    sums, slopes = jax.jvp(lambda x: _switch(index, series, x, *rest), (alpha,), (0 * alpha + 1,))
    sums, slopes = (Sums(*checkpoint_name(jnp.stack(x), COSTLY)) for x in (sums, slopes))
    return sums, Sums(*(slope * tangents[2] for slope in slopes))
