"""Finding every mode that matters.

A heavy-tailed link can either fit an observation or discount it, so the states may have several
modes. Each of several starts is tuned, and kept if it leads somewhere new. The parameters may have
several modes under any link. Scouts from their prior look for mass that no mode covers, and another
mode is fitted to whatever they find. Scouts use the best mode's sites, which understate the
marginal where the states swing far more widely, so a probe first fits its own high in the prior.

Where a few sites are far from their likelihoods, the posterior may have a long tail that no
Gaussian holds. Copies of the best mode with those sites weakened then join the mixture.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp
from jaxtyping import Array, Float, PRNGKeyArray

from jdiff.binary.approximation.coordinates import Approximation, choose, take
from jdiff.binary.approximation.parameter_map import ParameterMap, normal_map
from jdiff.binary.approximation.starts import WILD_LEVERAGE, leverage_of, start_count, start_sites
from jdiff.binary.approximation.tuning import (
    Mode,
    exploring_points,
    log_marginals,
    tune,
    unweighed,
)
from jdiff.binary.target import Target
from jdiff.runtime.precision import is_traced
from jdiff.runtime.programs import ONE_THREAD, QUICK_COMPILE, program

MOST_MODES, MOST_SCOUTED = 5, 3
# A mode is dropped this far below the best in log mass, which is only approximately known.
NEGLIGIBLE = 10.0
# Parameters are uncovered where the posterior's density is this many times the proposal's. Scouts
# report such a region, and its mode is kept, from these shares of the mass.
UNCOVERED_RATIO, SCOUTED_SHARE, KEPT_SHARE = 10.0, 0.005, 0.002
LEAST_PROPOSED_SHARE = 0.1
# The search has failed if, at its end, this ratio still holds for that share of the mass.
MISSED_RATIO = 50.0
# A site of this roughness is weakened to each of these powers. Past that many dimensions held by
# such sites, a weakened copy would never hit the posterior.
ROUGH_SITE, WEAK_POWERS, MOST_WEAK_DIMENSIONS = 0.12, (0.15, 0.01), 5.0
_WALL_ROUGHNESS, _MOST_WIDENING, _PROBE_RANK = 0.15, 0.7, 6
_PRIOR_SCOUTS, _SCOUTS_WIDENING, _START_NARROWING = 128, 2.5, 0.1


class _Search(NamedTuple):
    """The modes so far, heaviest first, and the parameters that the next start sets out from."""

    number: Array
    modes: Mode
    start: ParameterMap
    goes_on: Array
    missed: Array
    overflowed: Array


def approximate(key: PRNGKeyArray, target: Target) -> Approximation:
    """The approximation of the posterior. Unless it is traced, a lone mode has no empty slots."""
    found = _approximate(key, target)
    if is_traced(found) or np.asarray(found.log_shares)[1] > -np.inf:
        return found
    return jax.tree.map(lambda field: field[:1] if field.ndim else field, jax.device_get(found))


@partial(program, compiler_options=QUICK_COMPILE | ONE_THREAD)
def _approximate(key: PRNGKeyArray, target: Target) -> Approximation:
    starts, prior_draws = start_count(target), target.sample_prior(key, _PRIOR_SCOUTS)
    prior_map = normal_map(prior_draws)
    leverage = leverage_of(target, prior_map)
    sites_of = partial(start_sites, key, target, prior_map, leverage)

    # A real draw, since a prior with two peaks has nothing between them.
    heights = jnp.sum((prior_draws - prior_map.median) / prior_map.spread, 1)
    probe = prior_map.moved(
        prior_draws[jax.lax.top_k(heights, _PROBE_RANK)[1][-1]] - prior_map.median
    )

    def advance(now: _Search) -> _Search:
        scouted, known = now.number >= starts, now.modes
        expansion = sites_of(jnp.where(scouted, 0, now.number))
        expansion = choose(now.number > starts, take(known.expansion, 0), expansion)

        def log_unclaimed(parameters: Array, logs: Array) -> Array:
            excess = _log_excess(known, parameters, logs) - np.log(UNCOVERED_RATIO)
            return jnp.where(scouted, 4 * jnp.minimum(excess, 0), 0)

        def is_needless(mode: Mode, settled: Array) -> Array:
            least = known.log_mass[0] + jnp.where(scouted, np.log(KEPT_SHARE), -NEGLIGIBLE)
            return (settled & (mode.log_mass < least)) | (~scouted & _is_among(mode, known))

        mode = tune(target, expansion, now.start, scouted, log_unclaimed, is_needless)
        modes, dropped = _admit(known, mode)
        more = now.number + 1 < starts + bool(target.parameter_count)
        start, reports = choose(now.number + 1 == starts, probe, prior_map), jnp.zeros(2, bool)
        if target.parameter_count:
            # Scouts whose last find came to nothing would only report it again.
            rests = more | ((now.number > starts) & (mode.log_mass == -jnp.inf))
            start, reports = jax.lax.cond(
                rests, lambda: (start, reports), lambda: _scout(target, modes, prior_draws)
            )
        overflowed = now.overflowed | (dropped > modes.log_mass[0] + np.log(KEPT_SHARE))
        return _Search(now.number + 1, modes, start, more | reports[0], reports[1], overflowed)

    def unfinished(now: _Search) -> Array:
        return now.goes_on & (now.number <= starts + MOST_SCOUTED)

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(sites_of, jnp.array(0)))
    slots = MOST_MODES if target.outline().pass_size < 2e6 else 2
    empty = jax.tree.map(lambda a: jnp.stack([a] * slots), unweighed(blank, prior_map))
    first = _Search(jnp.array(0), empty, prior_map, *jnp.array([True, False, False]))
    last = jax.lax.while_loop(unfinished, advance, first)

    return _mixture(last.modes, leverage, slots == MOST_MODES, ~(last.missed | last.overflowed))


def _mixture(modes: Mode, leverage: Array, with_copies: bool, complete: Array) -> Approximation:
    """The modes that matter and, where they would help, the best one's weakened copies."""
    used = (modes.log_mass > modes.log_mass[0] - NEGLIGIBLE).at[0].set(True)
    roughness = jnp.max(jnp.linalg.norm(modes.roughness, axis=1), where=used, initial=0)
    # Where most sites stand for walls, the marginal that a map was fitted to is itself rough.
    doubt = jnp.clip(jnp.sqrt(jnp.mean(modes.roughness**2, 1)) - _WALL_ROUGHNESS, 0, _MOST_WIDENING)
    maps = jax.vmap(ParameterMap.widened)(modes.parameter_map, 1 + doubt)
    parts = modes.expansion, maps, modes.log_mass
    if with_copies:
        best = take(modes, 0)
        rough = best.roughness > ROUGH_SITE
        dimensions = best.expansion.terms[0] * best.marks[0, 1] ** 2
        weak = rough | (dimensions.sum() < MOST_WEAK_DIMENSIONS)
        # One more copy drops the rough sites altogether, and those of wild covariates.
        wild = rough | (leverage > WILD_LEVERAGE)
        powers = [
            *(jnp.where(weak, power, 1) for power in WEAK_POWERS),
            ~wild * jnp.where(weak, 0.25, 1),
        ]
        copies = [(best.expansion.weakened(x), best.parameter_map, -jnp.inf) for x in powers]
        parts = jax.tree.map(lambda old, *new: jnp.append(old, jnp.stack(new), 0), parts, *copies)
        helps = rough.any() & (jnp.sum(weak * dimensions) < MOST_WEAK_DIMENSIONS)
        used = jnp.append(used, jnp.full(len(copies), helps))
        parts, used = take((parts, used), jnp.argsort(~used))
    return Approximation(*parts[:2], proposed_shares(parts[2], used), roughness, complete)


def proposed_shares(log_masses: Float[Array, " mode"], used: Array) -> Float[Array, " mode"]:
    """The log of each mode's share of the proposals. A light one still gets enough to weigh it."""
    shares = jnp.fmax(jax.nn.softmax(log_masses), LEAST_PROPOSED_SHARE) * used
    return jnp.log(shares / shares.sum())


def _admit(known: Mode, mode: Mode) -> tuple[Mode, Array]:
    """The modes with one more, heaviest first, and the log mass of the one that had to go."""
    place = jnp.sum(known.log_mass > mode.log_mass)
    slots = jnp.arange(len(known.log_mass))
    order = jnp.where(slots == place, len(slots), slots - (slots > place))
    modes = jax.tree.map(lambda old, new: jnp.append(old, new[None], 0)[order], known, mode)
    return modes, jnp.minimum(known.log_mass[-1], mode.log_mass)


def _is_among(mode: Mode, known: Mode) -> Array:
    """Whether every parameter and predictor lies within an sd of one known mode's."""

    def is_near(other: Mode) -> Array:
        one, two = mode.parameter_map, other.parameter_map
        parameters = jnp.abs(one.median - two.median) < jnp.minimum(one.spread, two.spread)
        # When ν moves, large counts keep their log odds and the other times their predictors.
        gaps = jnp.abs(mode.marks[:, 0] - other.marks[:, 0])
        predictors = jnp.any(gaps < jnp.minimum(mode.marks[:, 1], other.marks[:, 1]), 0)
        return parameters.all() & predictors.all() & (other.log_mass > -jnp.inf)

    return jax.vmap(is_near)(known).any()


def _log_excess(known: Mode, parameters: Array, log_marginals: Array) -> Array:
    """The log of the posterior's density over that of the known modes' proposals."""
    log_shares = proposed_shares(known.log_mass, known.log_mass > -jnp.inf)

    def log_proposed(parameters: Array) -> Array:
        _, log_densities = jax.vmap(lambda each: each.inverse(parameters))(known.parameter_map)
        return logsumexp(log_shares + log_densities)

    return log_marginals - logsumexp(known.log_mass) - jax.vmap(log_proposed)(parameters)


def _scout(target: Target, known: Mode, prior_draws: Array) -> tuple[ParameterMap, Array]:
    """A start at the heaviest uncovered point, and whether the mass that is uncovered, and that
    which is missed, would matter."""
    best = take(known, 0)
    wide = best.parameter_map.widened(_SCOUTS_WIDENING)
    near, _ = jax.vmap(wide.forward)(exploring_points(target)[:_PRIOR_SCOUTS])
    scouts = jnp.concatenate([prior_draws, near])
    log_density = jnp.logaddexp(
        jax.vmap(target.constrain)(scouts)[1] + np.log(len(prior_draws)),
        jax.vmap(wide.inverse)(scouts)[1] + np.log(len(near)),
    )
    logs = log_marginals(target, best.expansion, scouts)
    beyond = _log_excess(known, scouts, logs) > np.log([[UNCOVERED_RATIO], [MISSED_RATIO]])
    log_masses = jnp.where(beyond & jnp.isfinite(log_density), logs - log_density, -jnp.inf)
    move = scouts[jnp.argmax(log_masses[0])] - best.parameter_map.median
    # A narrow start climbs one peak, where a wide one would straddle several.
    start = best.parameter_map.widened(_START_NARROWING).moved(move)
    return start, logsumexp(log_masses, 1) > best.log_mass + np.log(SCOUTED_SHARE)
