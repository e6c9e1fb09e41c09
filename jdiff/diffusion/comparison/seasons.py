"""Seasons: their periods, from the calendar or the periodogram, and their shapes.

A season is a sum of harmonics, the first few of which may change slowly. The four models share
these columns under a flat prior. Their coefficients hardly depend on the error model (Grenander
1954), so they are fitted once, under an autoregression, and each error model is charged only for
their number and their information. A season then adds nothing to the cost of the filter.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, Float

from jdiff.diffusion.comparison.error_models import ErrorModel
from jdiff.diffusion.comparison.series import Standardised, Steps, robust_moments
from jdiff.runtime.elementary import log_of_positive

HARMONICS = 26
# Each pair of columns is a harmonic times a Legendre polynomial in time, of this degree.
_PAIRS = [(h, d) for d, most in enumerate((HARMONICS, 6, 3, 2, 2)) for h in range(1, most + 1)]
_HARMONIC, _DEGREE = np.array(_PAIRS).T
# What a pair must add to the log likelihood to be kept: about what BIC asks of a short series.
_PAIR_COST = 3 + np.log(_HARMONIC) / 2 + 2 * (_DEGREE > 0)
_CYCLES_A_DEGREE = 3  # with fewer, a change of shape cannot be told from the series' own moves
_LEAST_CYCLES, _LEAST_UNFAMILIAR_CYCLES = 2, 3
_MOST_OF_A_SEASON = 0.97  # the period that is reported is the shortest with this share of its power
_LAGS, _CLIP = 3, 4.0

# The periods that are tried by name, in steps, with their prior probabilities given a season.
_FAMILIAR = (4, 5, 7, 12, 24, 48, 52, 365.25 / 7, 96, 144, 168, 288, 365, 365.25)
_NAMED = np.array([*_FAMILIAR, *(x for x in range(2, 61) if x not in _FAMILIAR)])
_NAMED_PRIOR = np.where(np.isin(_NAMED, _FAMILIAR), 0.05, 0.003)
_CALENDAR, _CALENDAR_PRIOR = np.array([1, 7, 365.25]) / 365.25, 0.5  # in years
_MULTIPLES = np.arange(1, 13)  # the periodogram's main line may be any of these harmonics
_COMB, _TOOTH_COST = 12, 2.0  # harmonics in the search, and the log likelihood that each must add
_BEYOND_DOUBT = 6.0  # the log Bayes factor of a line, once its search is paid for
_BACKGROUND_BINS = 6  # on each side of a line
_BACKGROUND_WORTH = 8  # so many independent ordinates would tell the background as well


class Season(NamedTuple):
    """One season in the units of a `Standardised` series. All is 0 if there is none."""

    values: Float[Array, " n+1"]
    period: Float[Array, ""]
    probability: Float[Array, ""]
    columns: Float[Array, " harmonic"]  # how many were fitted at each of `frequencies`
    frequencies: Float[Array, " harmonic"]

    @staticmethod
    def none(series: Standardised) -> "Season":
        zero, each = jnp.zeros(()), jnp.zeros(HARMONICS)
        return Season(jnp.zeros_like(series.values), zero, zero, each, each + np.pi)


def log_information(model: ErrorModel, columns: Array, frequencies: Array) -> Array:
    """The log determinant of the seasonal columns' information, less a constant."""

    def charge() -> Array:
        return -(columns.reshape(-1, 1) * model.log_spectrum(frequencies.reshape(-1, 1))).sum(
            axis=0
        )

    return jax.lax.cond(columns.any(), charge, lambda: jnp.zeros_like(model.alpha))


def find_season(series: Standardised, step: Any, year: Any, weight: Any, given: Any) -> Season:
    """The most probable season, times its probability.

    Args:
        step: the median step.
        year: its length, or 0 if the times are not dates.
        weight: the prior probability of a season.
        given: a period that is known to be there, or 0.
    """
    period, log_prior, log_factor = _search(series, step, year)
    log_prior += jnp.log(jnp.maximum(2 * weight, 1e-300))
    is_given = given > 0
    period = jnp.where(is_given, given, period)

    def fit() -> Season:
        values, shape, gain = _fit(series, period, step, is_given)
        kept = 1.0 * (shape != 0)
        # The periodogram cannot tell a sharp stochastic cycle from a season, but the fit can.
        log_odds = jnp.minimum(gain + log_prior - 2, 2 * (log_factor + log_prior) - 2)
        # Unlike the logistic curve, this reaches 0, so most series are left exactly as they are.
        ramp = jnp.clip(log_odds / 4 + 0.5, 0, 1) * kept.any()
        chance = jnp.where(is_given, 1, ramp**2 * (3 - 2 * ramp))
        harmonics = np.arange(1, HARMONICS + 1)
        by_harmonic = 1.0 * (np.repeat(_HARMONIC, 2)[:, None] == harmonics)
        columns, power = kept @ by_harmonic, shape**2 @ by_harmonic
        divides = (harmonics % harmonics[:, None] == 0) @ power >= _MOST_OF_A_SEASON * power.sum()
        shortest = period / jnp.where(is_given, 1, (divides * harmonics).max())
        frequencies = jnp.minimum(2 * np.pi * harmonics / period, np.pi)
        return Season(chance * values, shortest, chance, chance * columns, frequencies)

    return jax.lax.cond(is_given | (log_factor + log_prior > 0), fit, lambda: Season.none(series))


def _search(series: Standardised, step: Any, year: Any) -> tuple[Array, Array, Array]:
    """The period whose harmonics stand out most, with its log prior and log Bayes factor."""
    steps, count = series.steps(), series.count
    change = steps.change + series.trend * steps.length
    mean, sd = robust_moments(change / jnp.sqrt(jnp.maximum(steps.length, 1)), steps.used, _CLIP)
    change = steps.used * jnp.clip(change - mean * steps.length, -_CLIP * sd, _CLIP * sd)

    # The frequencies depend on the series' own length, and not on how far it is padded.
    most = 2 ** int(np.ceil(np.log2(2.5 * series.size)))
    size = jnp.round(2 ** jnp.ceil(jnp.log2(2.5 * count)))
    cell = jnp.maximum(step, 1.5 * count / size)
    if series.times is not None:
        cells = jnp.floor((steps.time + steps.length) / cell + 0.4999).astype(int)
        change = jnp.zeros(most).at[cells].add(change, mode="drop")
    transform, line = jnp.fft.rfft(change, most), jnp.arange(most // 2 + 1)
    power = jnp.take(
        transform.real**2 + transform.imag**2, line * (most // size.astype(int)), mode="clip"
    )
    log_power = log_of_positive(power + 1e-9 * count * sd**2)

    # The mean of the logs is a background that neither a line nor its neighbours raise much.
    one_cycle = size * cell / count
    reach, last = (
        jnp.floor(_BACKGROUND_BINS * one_cycle + 0.4999).astype(int),
        size.astype(int) // 2,
    )
    low, high = jnp.clip(line - reach - 1, 1, last - 1), jnp.minimum(line + reach, last)
    running = jnp.cumsum(log_power)
    background = (running[high] - running[low]) / (high - low) + np.euler_gamma
    ratio = jnp.exp(log_power - background)
    evidence = _BACKGROUND_WORTH * log_of_positive(1 + ratio / _BACKGROUND_WORTH)

    is_peak = (log_power >= jnp.roll(log_power, 1)) & (log_power >= jnp.roll(log_power, -1))
    free = is_peak & (line >= (_LEAST_UNFAMILIAR_CYCLES - 0.25) * one_cycle) & (line < last)
    # The evidence levels off, so of the lines that are beyond doubt the largest goes first.
    log_size = log_power - 2 * log_of_positive(line + 1.0)
    sure = free & (evidence > jnp.log(count) + _BEYOND_DOUBT)
    largest = jnp.where(sure, log_size, -1e3)
    top = jnp.clip(jnp.where(sure.any(), largest, free * evidence).argmax(), 2, last - 1)
    below, at, above = (log_power[top + k] for k in (-1, 0, 1))
    peak = top + jnp.clip((above - below) / (2 * jnp.maximum(2 * at - above - below, 1e-9)), -1, 1)

    periods = jnp.concatenate([_NAMED * step, _CALENDAR * year, _MULTIPLES * size * cell / peak])
    priors = jnp.concatenate([_NAMED_PRIOR, np.full(3, _CALENDAR_PRIOR), 0.1 / count / _MULTIPLES])
    cycles = np.where(
        np.concatenate([_NAMED_PRIOR > 0.01, _CALENDAR > 0, _MULTIPLES < 0]), _LEAST_CYCLES, 2.75
    )
    possible = (periods >= 1.999 * step) & (cycles * periods <= count + 1.001 * step)
    teeth = jnp.arange(1, _COMB + 1)[:, None] * size * cell / jnp.where(possible, periods, 1)
    teeth = jnp.floor(teeth + 0.4999).astype(int)
    gains = jnp.where(teeth <= last, jnp.take(evidence, teeth, mode="clip"), 0) - _TOOTH_COST
    sizes = jnp.where(teeth <= last, jnp.take(log_size, teeth, mode="clip"), -1e3)
    possible &= sizes.max(axis=0) > largest.max() - 1
    factors = jnp.where(possible, (np.tri(_COMB) @ gains).max(axis=0), -1e3)
    best = jnp.argmax(factors + jnp.log(priors))
    return periods[best], jnp.log(priors[best]), factors[best]


def _waves(series: Standardised, period: Array, times: Array) -> Float[Array, "time column"]:
    angle = 2 * np.pi * (times / period % 1)[:, None] * np.arange(1, HARMONICS + 1)
    waves, u = jnp.stack([jnp.cos(angle), jnp.sin(angle)], axis=-1), 2 * times / series.count - 1
    shapes = jnp.stack(
        [u**0, u, 1.5 * u**2 - 0.5, 2.5 * u**3 - 1.5 * u, (35 * u**4 - 30 * u**2 + 3) / 8], 1
    )
    return (waves[:, _HARMONIC - 1] * shapes[:, _DEGREE, None]).reshape(len(times), -1)


def _filtered(rows: Array, taps: Any) -> Any:
    return sum(taps[lag] * rows[_LAGS - lag : len(rows) - lag] for lag in range(_LAGS + 1))


def _autoregression(
    series: Standardised, values: Array, differences: Any
) -> tuple[Array, Array, Array]:
    """The filter that whitens `values` about a line, each step's robust weight, and their sd."""
    steps, padded = series.steps(), jnp.pad(values, (_LAGS - 1, 0), mode="edge")
    used = steps.used * (steps.index >= _LAGS - 1) / jnp.sqrt(jnp.maximum(steps.length, 1))
    basis = np.array([[0, 1, 0, 0], [0, 1, -1, 0], [0, 0, 1, -1], [1, -1, 0, 0]], float)
    rows = [1 + 0 * used, steps.time / series.count, *(_filtered(padded, taps) for taps in basis)]
    design = jnp.stack(rows) * used
    products = design @ design.T
    ridge = jnp.diag(1e-10 * jnp.diag(products)[:-1] + 1e-30)
    slopes = cho_solve((jnp.linalg.cholesky(products[:-1, :-1] + ridge), True), products[-1, :-1])
    errors = design[-1] - slopes @ design[:-1]
    sd = robust_moments(errors, used > 0, _CLIP)[1]
    # Until the season is out, the autoregression would cancel it.
    taps = basis[-1] - jnp.where(differences, 0, slopes[2:] @ basis[:-1])
    errors = jnp.where(differences, design[-1], errors)
    mean, spread = robust_moments(errors, used > 0, _CLIP)
    return taps, used / jnp.sqrt(1 + ((errors - mean) / (_CLIP * spread)) ** 4), sd


def _fit(
    series: Standardised, period: Array, step: Any, is_given: Any
) -> tuple[Array, Array, Array]:
    """The season, its coefficients and their net log likelihood, after Cochrane and Orcutt."""
    count = series.count
    allowed = (2 * _HARMONIC * step <= 1.001 * period) & (
        _DEGREE * _CYCLES_A_DEGREE * period <= count + step
    )
    allowed &= jnp.cumsum(allowed) <= jnp.maximum(count / 5, 1)
    line = np.ones(2, bool)

    def with_lags(x: Array, steps: Steps) -> Array:
        first = steps.index[0].astype(int)
        padded = jnp.pad(x, (_LAGS - 1, 0), mode="edge")
        return jax.lax.dynamic_slice_in_dim(padded, first, len(steps.used) + _LAGS)

    def solve(products: Array, kept: Array) -> tuple[Array, Array]:
        """The Cholesky factor for the kept columns, and what each adds to the fit in turn."""
        kept = jnp.append(line, kept)
        ridge = jnp.where(kept, 1e-11 * products[0, 0], 1)
        factor = jnp.linalg.cholesky(products[:-1, :-1] * kept * kept[:, None] + jnp.diag(ridge))
        return factor, solve_triangular(factor, products[-1, :-1] * kept, lower=True)

    def improve(state: Any, is_first: Any) -> tuple[Any, Array]:
        taps, weights, sd = _autoregression(series, series.values - state[0], is_first)

        def add(total: Array, steps: Steps, weights: Array) -> tuple[Array, None]:
            waves = _waves(series, period, with_lags(series.all_times, steps))
            rows = _filtered(jnp.column_stack([waves, with_lags(series.values, steps)]), taps)
            rows = (
                jnp.column_stack([1 + 0 * steps.time, steps.time / count, rows]) * weights[:, None]
            )
            return total + rows.T @ rows, None

        blank = jnp.zeros((2 * len(_PAIRS) + 3,) * 2)
        products = series.scan(add, blank, series.by_block(weights))[0]
        factor, effects = solve(products, jnp.repeat(allowed, 2))
        # A column that the times cannot tell from earlier ones, as a sine at Nyquist, is no column.
        real = (jnp.diag(factor)[2:] ** 2 > 1e-9 * products[0, 0]) & jnp.repeat(allowed, 2)
        left = jnp.maximum(products[-1, -1] - effects @ effects, 0)
        variance = left / jnp.maximum(count - _LAGS - 1 - real.sum(), 1)

        def worthwhile(squares: Array) -> Array:
            gains = squares[2:].reshape(-1, 2).sum(axis=1) > 2 * _PAIR_COST * variance
            return jnp.repeat(gains | (is_given & (np.arange(len(_PAIRS)) == 0)), 2)

        # A strong harmonic leaks into the earlier columns, so test those again given the later.
        kept = worthwhile(effects**2) & real
        factor, effects = solve(products, kept)
        inverse = solve_triangular(factor, np.eye(len(factor)), lower=True)
        kept &= worthwhile((effects @ inverse) ** 2 / (inverse**2).sum(axis=0))
        factor, effects = solve(products, kept)
        shape = solve_triangular(factor.T, effects)[2:]

        def draw(_: None, steps: Steps, __: None) -> tuple[None, Array]:
            return None, _waves(series, period, steps.time + steps.length) @ shape

        first = _waves(series, period, jnp.zeros(1)) @ shape
        return (jnp.append(first, series.scan(draw, None)[1]), shape), sd

    nothing = jnp.zeros_like(series.values), jnp.zeros(2 * len(_PAIRS))
    (values, shape), sds = jax.lax.scan(improve, nothing, np.arange(3) == 0)
    kept = shape != 0
    cost = (kept.reshape(-1, 2).any(axis=1) * _PAIR_COST).sum()
    return values, shape, (count - kept.sum() / 2) * jnp.log(sds[0] / sds[-1]) - cost
