"""A comparison in the series' own units, and its integrals as `quadrature` takes them."""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jdiff.diffusion.comparison import events, marginals, seasons, whitening
from jdiff.diffusion.comparison.assumptions import Assumptions
from jdiff.diffusion.comparison.cleaning import Cleaned
from jdiff.diffusion.comparison.error_models import (
    BLEMISHES,
    FAMILIES,
    PLAIN_FAMILIES,
    ErrorModel,
    Family,
    Place,
    error_models,
)
from jdiff.diffusion.comparison.events import CASES, EVENTS, PLAIN_CASES, Case
from jdiff.diffusion.comparison.marginals import Known
from jdiff.diffusion.comparison.quadrature import Integrand, Rule
from jdiff.diffusion.comparison.series import Observations, Standardised
from jdiff.diffusion.comparison.whitening import Sums
from jdiff.diffusion.likelihood import Normal

# The first four totals are the models', in their order, with a flat θ. The walk with a trend is
# also taken under the method's prior, or both walks on the fractional method's share of the data.
BROWNIAN, DRIFT, MEAN_REVERTING, STATIONARY, TRAINED_BROWNIAN, TRAINED_DRIFT = TOTALS = range(6)
# A far start's weight fades as the half-life passes this share of the series, or any trend would
# pass for the start of a decay.
FAR_START_REACH = 1 / 4
_ROUNDED_BELOW = 0.75  # the share of steps that change the value
_LANES = 96  # error models in one pass: few enough for the processor's first cache


class Problem(NamedTuple):
    """A series on one clock, and the assumptions, in the series' units."""

    series: Standardised
    known: Known
    log_half_lives: Array
    training: Any  # τ, b or the prior, as the method needs
    products: Any = None  # for the plain comparison at equal steps
    dates: events.Dates | None = None
    seasons: Any = None  # their columns and frequencies

    def half_life(self, column: Array) -> Array:
        shortest, longest = self.log_half_lives
        return jnp.exp(shortest + column * (longest - shortest))

    def columns(self, reverts: Any) -> whitening.Columns:
        line = whitening.line_columns()
        if self.dates is None:
            return line
        return events.event_columns(self.series, self.dates_of(reverts), line)

    def dates_of(self, reverts: Any) -> Array:
        return (
            jnp.zeros(len(events.DATED))
            if self.dates is None
            else self.dates.best[jnp.asarray(reverts, int)]
        )

    @property
    def is_conditional(self) -> bool:
        """A given level is that of the paper, whose likelihood is given the first value."""
        return self.known.level is not None

    def sums(self, model: ErrorModel, reverts: Any) -> Sums:
        conditional = self.is_conditional
        if self.dates is None:
            return whitening.clean_sums(self.series, model, self.products, conditional)
        return whitening.Whitener(self.series, model, self.columns(reverts), conditional).run()[0]


def clock_knots(data: Observations, by_observation: Any) -> Float[Array, "2 4"]:
    """The logs of some durations in a clock's steps, and in the user's time, to interpolate in.

    A few observations mostly span as many median steps. Many span the nights and weekends too.
    """
    mean, gaps = data.duration / data.count, jnp.ones(())
    if data.times is not None:
        gaps = jnp.maximum((jnp.diff(data.times) > 2.0001 * data.median_step).sum(), 1)
    short = jnp.where(by_observation, jnp.minimum(data.median_step, 1.9 * mean), mean)
    steps = jnp.log(data.count / gaps) + np.array([-600, -math.log(2), 0, 600])
    return jnp.stack([steps, steps + jnp.log(jnp.stack([short, short, mean, mean]))])


def half_life_range(data: Observations, given: Assumptions) -> Array:
    ends = given.shortest_half_life, given.longest_half_life
    if given.alpha is not None:
        ends = (math.log(2) / given.alpha,) * 2
    half_lives = jnp.array([jnp.nan if end is None else end for end in ends], float)
    usual = jnp.stack([data.median_step / 4, data.duration])
    return jnp.where(jnp.isnan(half_lives), usual, half_lives)


def pose(data: Observations, cleaned: Cleaned, given: Assumptions, by_observation: Any) -> Problem:
    series = cleaned.series.on_clock(by_observation)
    scale, step, degrees = series.scale, series.step, series.count
    sigma = None if given.sigma is None else given.sigma * jnp.sqrt(step) / scale
    level = None if given.level is None else (given.level - cleaned.origin) / scale
    log_half_lives = jnp.log(half_life_range(data, given) / step)
    if data.times is not None and (given.clock == "observations" or not given.plain):
        in_steps, in_time = clock_knots(data, by_observation)
        log_half_lives = jnp.interp(log_half_lives + jnp.log(step), in_time, in_steps)

    more: dict[str, Any] = {}
    if cleaned.seasons is not None:
        degrees -= cleaned.seasons.columns.sum()
        more["seasons"] = cleaned.seasons.columns, cleaned.seasons.frequencies
        more["dates"] = events.find_dates(series)
    elif series.times is None:
        more["products"] = whitening.even_products(series)
    training = 1.0 if given.training_time is None else given.training_time / step
    if given.prior is not None:
        training = Normal(given.prior.loc * step / scale, given.prior.scale * step / scale)
    elif given.method == "fractional":
        unknowns = 2 if sigma is None else 1
        training = unknowns * training / degrees if given.b is None else given.b
    known = Known(degrees, series.trend, sigma, level)
    return Problem(series, known, log_half_lives, training, **more)


@dataclass(frozen=True, eq=False)
class Plan:
    """Which integrals a comparison needs: one for each family, case and total that go together."""

    families: tuple[Family, ...]
    cases: tuple[Case, ...]
    training: str | None  # the method, if it needs totals of its own
    case: np.ndarray  # of each integral
    rule: Rule

    @staticmethod
    def of(given: Assumptions) -> "Plan":
        trains = given.method != "intrinsic" or given.sigma is None
        return _plan(given.plain, given.method if trains else None, given.alpha is not None)

    def each(self, field: str) -> np.ndarray:
        """A field of each integral's family or case."""
        if field in Family._fields:
            return np.array([getattr(family, field) for family in self.families])[self.rule.family]
        return np.array([getattr(case, field) for case in self.cases])[self.case]

    @property
    def integrand(self) -> Integrand:
        return Integrand(self._log_likelihood, self._log_prior)

    def error_models(self, problem: Problem, family: Any, places: Array) -> ErrorModel:
        alpha = math.log(2) / problem.half_life(places[1])
        return error_models(
            self.families, family, Place(places[0], places[1], alpha, problem.series.count)
        )

    def fit(self, problem: Problem, model: ErrorModel, sums: Sums) -> marginals.DriftLikelihood:
        """As (prior variance of the event, case, error model)."""
        free = marginals.without_level(sums, problem.known)
        if problem.dates is None:
            return jax.tree.map(
                lambda x: x * np.ones((1, 2, 1)), marginals.fit(free, problem.known)
            )
        variances = events.size_variances(self.cases, model, sums, problem.series.count)
        seasonal = seasons.log_information(model, *problem.seasons)
        free = free._replace(log_determinant=free.log_determinant + seasonal)
        column = np.array([case.column for case in self.cases])
        return marginals.fit(free, problem.known, column, variances)

    def _log_likelihood(self, problem: Problem, places: Array, needed: Any) -> Array:
        family = self.rule.places[0]
        walks = int(sum(self.families[index].process != "reverting" for index in family))
        model = self.error_models(problem, family, places)
        if problem.dates is None:
            sums = problem.sums(model, True)
        else:
            sums = _in_passes(problem, model, needed, walks)
        known, drifts = problem.known, np.array([case.drifts for case in self.cases])[:, None]
        fit = self.fit(problem, model, sums)
        logs = flat = marginals.flat_marginal(fit, drifts, known).log_mean()
        if self.training is not None:
            fit = jax.tree.map(lambda x: x[..., :walks] if jnp.shape(x)[-1:] > (1,) else x, fit)
            if self.training == "fractional":
                trained = marginals.flat_marginal(fit, drifts, known, problem.training)
            elif self.training == "conventional":
                trained = marginals.conventional_marginal(fit, known, problem.training)
            else:
                trained = marginals.intrinsic_marginal(fit, known, problem.training)
            logs = jnp.concatenate([flat, trained.log_mean()], axis=1)
        is_trained = self.rule.total >= TRAINED_BROWNIAN
        return logs[self.case, self.rule.node_index + is_trained * len(family)]

    def _log_prior(self, problem: Problem, columns: Array) -> Any:
        is_far = self.each("event") == "far_start"
        return is_far * _log_far_taper(problem, columns) if is_far.any() else 0.0

    def weights(self, problem: Problem, data: Observations, given: Assumptions) -> Array:
        """Each integral's prior probability within its total."""
        if problem.dates is None:
            return jnp.ones(self.case.size)
        event, drifts, process = (self.each(field) for field in ("event", "drifts", "process"))
        reverts, wanders = process == "reverting", process == "wandering"
        blemish = np.array([BLEMISHES.index(name) for name in self.each("blemish")])
        # No diffusion repeats a value. A series that often does was rounded: that is noise, and a
        # move that is soon undone is no shock that fades.
        moving = (data.values[1:] != data.values[:-1]).sum() / data.count
        exact = jnp.minimum(moving / _ROUNDED_BELOW, 1) ** 2
        unrounded = jnp.maximum(2 * exact - 1, 0)  # for what could fit its still spells exactly
        by_blemish = _blemish_weights(given, exact, unrounded)
        noisy = (
            by_blemish[BLEMISHES.index("noise")] + by_blemish[BLEMISHES.index("correlated_noise")]
        )
        if_wandering = jnp.where(self.each("blemish") == "noise", noisy, 1 - noisy)
        # The fractional method trains both walks on the part of their priors that they share.
        shared = (self.rule.total >= TRAINED_BROWNIAN) & (self.training == "fractional")
        wander = given.weight("wander_weight") * (drifts & ~reverts & ~shared)
        family = jnp.where(wanders, wander * if_wandering, (1 - wander) * by_blemish[blemish])
        kinds = [each[:2] for each in self.families]
        family /= np.array([kinds.count(kind) for kind in kinds])[self.rule.family]

        shift, slope = given.weight("shift_weight"), given.weight("slope_weight") * drifts
        far = given.weight("far_start_weight") * reverts * (given.level is None)
        taper = jnp.exp(_log_far_taper(problem, (np.arange(64) + 0.5) / 64)).mean()
        shock = given.weight("shock_weight") * reverts * unrounded  # in a walk it is a shift
        lasting = 1 - shift - slope, shift, slope
        by_event = [(1 - far) * x for x in (*((1 - shock) * x for x in lasting), shock)] + [far]
        chance = jnp.select([event == name for name in EVENTS], by_event) / (1 - far + far * taper)
        return family * jnp.where(shared, 1, chance)

    def log_date_shares(self, problem: Problem) -> Any:
        """What turns each integral at its event's best date into one over all dates."""
        if problem.dates is None:
            return 0.0
        side, column = (
            1 * (self.each("process") == "reverting"),
            self.each("column") % len(events.DATED),
        )
        is_dated = np.isin(self.each("event"), [case.event for case in events.DATED])
        return is_dated * problem.dates.log_share[side, column]


@functools.cache
def _plan(plain: bool, training: str | None, one_rate: bool) -> Plan:
    families, cases = (PLAIN_FAMILIES, PLAIN_CASES) if plain else (FAMILIES, CASES)
    rows = []
    for index, family in enumerate(families):
        for number, (drifts, event, _) in enumerate(cases):
            if family.process == "reverting":
                rows.append((index, number, MEAN_REVERTING if drifts else STATIONARY))
            elif event not in ("large_shock", "far_start") and (drifts or family.process == "walk"):
                rows.append((index, number, DRIFT if drifts else BROWNIAN))
                if training == "fractional" and event == "none" and family.process == "walk":
                    rows.append((index, number, TRAINED_DRIFT if drifts else TRAINED_BROWNIAN))
                elif training in ("intrinsic", "conventional") and drifts:
                    rows.append((index, number, TRAINED_DRIFT))
    family_of, case, total = np.array(rows).T
    nodes = tuple(
        (x.nodes[0], 1) if one_rate and x.process == "reverting" else x.nodes for x in families
    )
    # Every factor against `brownian` rests on the walks with a trend, however far behind they are.
    may_trail = np.isin(total, [BROWNIAN, MEAN_REVERTING, STATIONARY]) & (not plain)
    # A clean decay from a far start fits only within a few percent of its own half-life, and a
    # cycle only near its own frequency.
    twins, axes = np.arange(len(rows)), np.ones(len(rows), int)
    for own, (index, number, to) in enumerate(rows):
        if families[index].blemish == "cycle":
            clean = [each[:2] for each in families].index(("none", families[index].process))
            twins[own], axes[own] = rows.index((clean, number, to)), 0
        elif cases[number].event == "far_start":
            twins[own] = rows.index((index, int(cases[number].drifts), to))
    fine, tolerance = ((1, 64), 2e-5) if plain else ((10, 20), 0.3)
    rule = Rule(nodes, family_of, total, may_trail, twins, axes, fine, tolerance, is_quick=plain)
    return Plan(families, cases, training, case, rule)


def _in_passes(problem: Problem, model: ErrorModel, needed: Array, walks: int) -> Sums:
    """The sums of the first `walks` models and of the rest, in passes of `_LANES` if needed."""
    sides = np.arange(walks), np.arange(walks, needed.size)
    lanes = np.concatenate([np.pad(x, (0, -x.size % _LANES), "edge") for x in sides])
    passes = lanes.reshape(-1, _LANES)
    run = jax.jit(jax.checkpoint(problem.sums))

    def skip(*row: Any) -> Sums:
        """Any sums with finite marginals will do."""
        products, squares, log = jax.tree.map(jnp.ones_like, run.eval_shape(*row))
        return Sums(products * np.eye(*products.shape[:2])[..., None], squares, log)

    rows = (
        needed[passes].any(axis=1),
        jax.tree.map(lambda x: x[passes], model),
        passes[:, 0] >= walks,
    )
    found = jax.lax.map(lambda row: jax.lax.cond(row[0], run, skip, *row[1:]), rows)
    back = np.unique(lanes, return_index=True)[1]
    return jax.tree.map(lambda x: jnp.concatenate(x, axis=-1)[..., back], found)


def _log_far_taper(problem: Problem, columns: Any) -> Array:
    reach = problem.half_life(columns) / (FAR_START_REACH * problem.series.count)
    return -(jnp.minimum(reach, 1e3) ** 4)


def _blemish_weights(given: Assumptions, exact: Array, unrounded: Array) -> Array:
    momentum, volatility, noise, correlated, cycle = (
        given.weight(f"{x}_weight")
        for x in ("momentum", "volatility", "noise", "correlated", "cycle")
    )
    none = jnp.maximum(1 - momentum - volatility - noise, 0.0)
    weights = [none, momentum * (1 - cycle), volatility * unrounded, noise * (1 - correlated)]
    noisy = np.array(["noise" in name for name in BLEMISHES])
    found = jnp.stack([*weights, noise * correlated, momentum * cycle]) * jnp.where(noisy, 1, exact)
    return found / found.sum()
