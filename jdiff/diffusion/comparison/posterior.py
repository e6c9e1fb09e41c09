"""What the integrals say beyond their totals: draws of the parameters, and checks of the fit."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jdiff.diffusion.comparison import events, marginals
from jdiff.diffusion.comparison.error_models import BLEMISHES, ErrorModel
from jdiff.diffusion.comparison.events import EVENTS
from jdiff.diffusion.comparison.integrands import FAR_START_REACH, Plan, Problem
from jdiff.diffusion.comparison.quadrature import Integrals, log_density
from jdiff.diffusion.comparison.series import robust_moments
from jdiff.diffusion.comparison.whitening import Sums, Whitener

DRAWS = 512
_THINNED = slice(1, None, 3), slice(4, None, 8)  # those with coefficients: if plain, and if not
_MOST_LAGS, _POINTS_A_LAG = 30, 5
_NEAR_A_BOUND = 1.3  # as a ratio of half-lives


class Draws(NamedTuple):
    """An evenly spread sample of each model's posterior, by (model, draw), in standard units."""

    error_model: ErrorModel
    # The rest is for the thinned draws.
    alpha: Array
    wander: Array
    event: Array  # an index of EVENTS
    event_index: Array  # of the last value that the event leaves alone
    coefficients: marginals.Coefficients


class BestFit(NamedTuple):
    """One event and one family of error models at their posterior mean, in the user's units."""

    event: Any  # an index of EVENTS
    event_index: Any  # of the first value that it moves
    event_size: Any
    event_sd: Any
    blemish: Any  # an index of BLEMISHES
    noise_sd: Any
    momentum: Any
    pattern: Any  # the log likelihood that the residuals' autocorrelations would add
    pattern_score: Any  # their Box–Pierce statistic, as a standard normal


class Posterior(NamedTuple):
    """The posterior on one clock."""

    plan: Plan
    problem: Problem
    found: Integrals

    def _mass(self, which: Any = ...) -> Float[Array, "row column integral"]:
        """Of the fine grids' cells. Each integral's adds up to 1."""
        plan, found = self.plan, self.found
        logs = log_density(plan.rule, plan.integrand, self.problem, found.table, found.box, which)
        mass = jnp.exp(logs - logs.max(axis=(0, 1))) * plan.rule.cells
        return mass / mass.sum(axis=(0, 1))

    def describe(
        self, best: Float[Array, " integral"], shares: Float[Array, "model integral"] | None
    ) -> tuple[Any, Any]:
        """The fit of the model whose shares are `best`, and with `shares`, every model's draws.

        They are made together so that their pass over the series is compiled once.
        """
        points = [] if shares is None else [self._sample(shares)]
        if is_default := self.problem.dates is not None:
            size = 1 if shares is None else DRAWS
            points.append([jnp.full((1, size), x) for x in self._centre(best)])
        kept = slice(None) if shares is None else _THINNED[is_default]
        fit = functools.partial(self._fit, kept=kept)
        draws, residuals = jax.lax.map(fit, jax.tree.map(lambda *x: jnp.concatenate(x), *points))
        last = jax.tree.map(lambda x: x[-1, ..., 0], draws)
        return (
            self._in_users_units(last, points[-1][0][0, 0], residuals[-1]) if is_default else None,
            None if shares is None else jax.tree.map(lambda x: x[: len(shares)], draws),
        )

    def share_at_bounds(self, shares: Float[Array, " integral"]) -> Float[Array, " 2"]:
        """Of the best reverting integral: at the shortest half-life, and at the longest."""
        plan, problem = self.plan, self.problem
        integral = jnp.where(plan.each("process") == "reverting", shares, -1).argmax()
        low, high = self.found.box[1, :, integral]
        half_life = problem.half_life(low + (high - low) * plan.rule.grid(1)[0])
        shortest, longest = jnp.exp(problem.log_half_lives)
        faded = jnp.minimum(longest, 1.5 * FAR_START_REACH * problem.series.count)
        longest = jnp.where(
            jnp.asarray(plan.each("event") == "far_start")[integral], faded, longest
        )
        near = half_life < shortest * _NEAR_A_BOUND, half_life > longest / _NEAR_A_BOUND
        return jnp.stack(near) @ self._mass(integral[None])[..., 0].sum(axis=0)

    def _sample(self, shares: Float[Array, "model integral"]) -> list[Array]:
        """Integrals, rows and columns. Each integral's draws are evenly spread over its columns."""
        mass, count = self._mass(), len(shares) * DRAWS
        along, across = (np.arange(count) + 0.5) / DRAWS % 1, np.arange(1, count + 1) * 2**0.5 % 1
        integral, within = _invert(jnp.repeat(shares.T, DRAWS, axis=1), along)
        column, column_part = _invert(mass.sum(axis=0)[:, integral], within)
        row, row_part = _invert(mass[:, column, integral], across)
        return [x.reshape(-1, DRAWS) for x in (integral, row + row_part, column + column_part)]

    def _centre(self, shares: Float[Array, " integral"]) -> list[Array]:
        """The most probable integral that has the most probable event, and its mean cell."""
        is_kind = self.plan.each("event")[:, None] == np.array(EVENTS)
        integral = (shares * jnp.asarray(is_kind)[:, (shares @ is_kind).argmax()]).argmax()
        mass = self._mass(integral[None])[..., 0]
        return [integral, *(mass.sum(1 - k) @ (np.arange(mass.shape[k]) + 0.5) for k in (0, 1))]

    def _fit(self, points: list[Array], kept: slice) -> tuple[Draws, Array | None]:
        """The draws at some points of one model, and the residuals at the first."""
        plan, problem, series = self.plan, self.problem, self.problem.series
        every = self._models(points[0], (points[1], points[2]))
        model, integral = jax.tree.map(lambda x: x[kept], (every, points[0]))
        reverts, residuals = model.alpha[0] > 0, None
        column = jnp.asarray(plan.each("column"))[integral]
        if problem.dates is None:
            sums = problem.sums(model, reverts)
        else:
            whitener = Whitener(series, model, problem.columns(reverts), problem.is_conditional)
            sums, errors = whitener.run(
                lambda _, seen: seen.error[..., 0] * jnp.sqrt(seen.precision[:, :1])
            )
        found = self._coefficients(model, sums, jnp.asarray(plan.case)[integral])
        if problem.dates is not None:
            theta, level, size = found.mean[:, 0]
            line = jnp.stack([1, series.trend - theta, -level])
            residuals = (
                errors @ jnp.append(line, -size * (np.arange(events.EVENT_COLUMNS) == column[0]))
            ).ravel()

        # A wandering slope says little of its prior mean, so give its average.
        wanders = (model.wander > 0) & (np.arange(3) == 0)[:, None]
        found = found._replace(
            mean=jnp.where(wanders, series.trend, found.mean),
            variance=jnp.where(wanders, 1 / series.count, found.variance),
        )
        event = jnp.array([EVENTS.index(name) for name in plan.each("event")])[integral]
        date = jnp.append(problem.dates_of(reverts), -1)[column].astype(int)
        return Draws(every, model.alpha, model.wander, event, date, found), residuals

    def _in_users_units(self, draw: Draws, integral: Array, residuals: Array) -> BestFit:
        series, model, (mean, variance, squares) = (
            self.problem.series,
            draw.error_model,
            draw.coefficients,
        )
        sigma = jnp.sqrt(squares / self.problem.known.degrees)
        unit = series.scale / jnp.where(draw.event == EVENTS.index("slope_change"), series.step, 1)
        return BestFit(
            draw.event,
            draw.event_index + 1,
            mean[2] * unit,
            sigma * jnp.sqrt(variance[2]) * unit,
            jnp.array([BLEMISHES.index(name) for name in self.plan.each("blemish")])[integral],
            sigma * model.noise * jax.lax.rsqrt(1 - model.damping**2) * series.scale,
            model.momentum,
            *_pattern(residuals / sigma, series.steps().used),
        )

    def _models(self, integral: Array, cells: tuple[Array, Array]) -> ErrorModel:
        """At places in the fine grids, counted in cells."""
        edges = [self.plan.rule.grid(axis)[1] for axis in (0, 1)]
        unit = [
            jnp.interp(x, np.arange(len(each)), each) for x, each in zip(cells, edges, strict=True)
        ]
        box = self.found.box[..., integral]
        places = box[:, 0] + (box[:, 1] - box[:, 0]) * jnp.stack(unit)
        family = jnp.asarray(self.plan.rule.family)[integral]
        return self.plan.error_models(self.problem, family, places)

    def _coefficients(self, model: ErrorModel, sums: Sums, case: Array) -> marginals.Coefficients:
        """Each event has the prior variance that suits it best."""
        cases, known = self.plan.cases, self.problem.known
        drifts, column = jnp.array([(each.drifts, each.column) for each in cases])[case].T
        drifts = drifts > 0
        variance: Any = 0.0
        if self.problem.dates is not None:
            each = events.size_variances(cases, model, sums, self.problem.series.count)
            each = jnp.take_along_axis(each, case[None, None], axis=1)[:, 0]
            fit = marginals.fit(
                marginals.without_level(sums, known), known, (column, np.arange(case.size)), each
            )
            exponent, volume = marginals.flat_marginal(fit, drifts, known)
            variance = jnp.take_along_axis(
                each, (exponent - jnp.log(volume) / 2).argmax(0)[None], 0
            )[0]
        return marginals.coefficients(sums, known, drifts, column, variance)


def _pattern(residuals: Array, used: Array) -> tuple[Array, Array]:
    # Bounding the residuals, and scaling each lag by its own products, keeps heavy tails and
    # changing volatility from counting as a pattern.
    mean, sd = robust_moments(residuals, used, 3.0)
    bounded = used * jnp.tanh((residuals - mean) / (2 * sd))
    padded = jnp.pad(bounded, (_MOST_LAGS, 0))

    def square(lag: Array) -> Array:
        products = bounded * jax.lax.dynamic_slice_in_dim(padded, _MOST_LAGS - lag, bounded.size)
        return products.sum() ** 2 / ((products**2).sum() + 1e-300)

    lags = np.arange(1, _MOST_LAGS + 1)
    count = jnp.clip(jnp.floor(used.sum() / _POINTS_A_LAG), 1, _MOST_LAGS)
    statistic = jnp.where(lags <= count, jax.lax.map(square, lags), 0).sum()
    # Wilson and Hilferty: the cube root of a chi-square is nearly normal.
    score = (jnp.cbrt(statistic / count) - 1 + 2 / (9 * count)) * jnp.sqrt(4.5 * count)
    return (statistic - count) / 2, score


def _invert(mass: Float[Array, "cell #draw"], shares: Any) -> tuple[Array, Array]:
    """The cell in which each share of the mass is reached, and how far into that cell."""
    running = np.tri(len(mass)) @ (mass / mass.sum(axis=0))
    below = running < shares
    before, after = (
        jnp.where(below, running, 0).max(axis=0),
        jnp.where(below, 1, running).min(axis=0),
    )
    return jnp.minimum(below.sum(axis=0), len(mass) - 1), (shares - before) / (
        after - before + 1e-300
    )
