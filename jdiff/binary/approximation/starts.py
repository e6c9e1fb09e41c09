"""Sites to start a search from. Each trusts other observations, so each can find another mode."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jdiff.binary.approximation.expansion import Expansion, expansion_of, log_odds_and_slope
from jdiff.binary.approximation.parameter_map import ParameterMap
from jdiff.binary.approximation.propagation import rough_sites
from jdiff.binary.target import Target
from jdiff.runtime.noise import open_uniform
from jdiff.statespace.system import Sites

_OWN_SHARES, _EVEN_ODDS, _TAME_COVARIATES, _USUAL_COVARIATES, _USUAL_SHARES = range(5)
_RANDOM_HALVES = 2
# Covariates are wild from this many times as far out as the median row's.
WILD_LEVERAGE = 4.0


def start_count(target: Target) -> int:
    """Under a log-concave link, the states have one mode for each value of the parameters."""
    return 1 if target.model.link.log_concave else _USUAL_SHARES + 1 + _RANDOM_HALVES


def start_sites(
    key: PRNGKeyArray, target: Target, parameter_map: ParameterMap, leverage: Array, number: Array
) -> Expansion:
    """The sites of start `number`, for parameters around `parameter_map`."""
    data, (values, _) = target.data, target.constrain(parameter_map.median)
    link, frame = target.link(values), parameter_map.first(target.knot_count)

    # As in a generalised linear model's first step, each time sees its own share of successes.
    successes, failures = data.successes + 0.5, data.failures + 0.5
    anchor = link.from_log_odds(jnp.log(successes / failures))
    precision = data.trials * successes * failures / (successes + failures) ** 2
    precision *= log_odds_and_slope(link, anchor)[1] ** 2
    if start_count(target) == 1:
        return expansion_of(Sites(precision, precision * anchor), anchor, link, frame)

    seen = data.trials > 0
    kept = jnp.select(
        [
            number <= _EVEN_ODDS,
            number == _TAME_COVARIATES,
            number == _USUAL_COVARIATES,
            number == _USUAL_SHARES,
        ],
        [seen, leverage <= WILD_LEVERAGE, leverage <= 1, _unusualness(anchor[:, None], seen) <= 1],
        open_uniform(key, seen.shape, number) < 0.5,
    )
    even, rough = number == _EVEN_ODDS, rough_sites(data)
    sites = Sites(
        jnp.where(even, rough.precision, kept * precision),
        jnp.where(even, rough.shift, kept * precision * anchor),
    )
    return expansion_of(sites, jnp.where(even, 0, anchor), link, frame)


def leverage_of(target: Target, parameter_map: ParameterMap) -> Float[Array, " time"]:
    """How unusual each row's covariates are, where that can make a mode."""
    if start_count(target) == 1:
        return jnp.zeros(target.data.steps)
    system = target.system(target.constrain(parameter_map.median)[0])
    loading = jnp.broadcast_to(system.loading, (system.steps, system.state_size))
    return _unusualness(jnp.concatenate([loading, system.design], 1), target.data.trials > 0)


def _unusualness(
    columns: Float[Array, "time column"], seen: Bool[Array, " time"]
) -> Float[Array, " time"]:
    """Each row's distance from the columns' medians, over the median row's."""

    def median(values: Array) -> Array:
        return jnp.sort(jnp.where(seen[:, None], values, jnp.inf), 0)[seen.sum() // 2]

    distances = jnp.where(seen[:, None], jnp.abs(columns - median(columns)), 0)
    # A geometric mean, which one wild value cannot blow up.
    typical = jnp.exp(jnp.mean(jnp.log(distances), 0, where=distances > 0))
    scores = jnp.where(distances > 0, distances / typical, 0).sum(1, keepdims=True)
    return scores[:, 0] / (median(scores) + 1e-300)
