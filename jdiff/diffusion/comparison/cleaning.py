"""What is taken out of a series before the models are weighed: its seasons and its wild values."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jdiff.diffusion.comparison.assumptions import Assumptions
from jdiff.diffusion.comparison.seasons import Season, find_season
from jdiff.diffusion.comparison.series import Observations, Standardised
from jdiff.diffusion.comparison.wild import wild_part

MOST_SEASONS, MOST_NAMED_WILD = 3, 5
# Before the seasons are known only rare spikes are wild, since a season may be a spike.
_CLIPS = np.array([6.0] * MOST_SEASONS + [3.0])


class Cleaning(NamedTuple):
    """What was taken out, in the user's units."""

    period: Float[Array, " season"]
    season_probability: Float[Array, " season"]
    season_size: Float[Array, " season"]  # from trough to peak
    wild_count: Array
    wild_index: Array  # of the largest few
    wild_size: Array  # 0 past the last


class Cleaned(NamedTuple):
    series: Standardised
    origin: Any  # the first value, in the user's units
    seasons: Season | None = None
    wild: Any = 0.0
    summary: Cleaning | None = None


def clean(data: Observations, assumptions: Assumptions) -> Cleaned:
    series = Standardised.of(data)
    if assumptions.plain:
        return Cleaned(series, data.values[0])
    step, year = data.median_step / series.step, data.year / series.step
    given = np.eye(MOST_SEASONS + 1)[0] * (
        0 if assumptions.period is None else assumptions.period * step
    )
    weight = assumptions.weight("season_weight")

    def visit(state: Any, row: Any) -> tuple[Any, Season]:
        (seasonal, _, searching), (clip, given, is_last) = state, row
        wild = jax.lax.cond(
            searching | is_last,
            lambda: wild_part(series.less(seasonal), assumptions.weight("wild_weight"), clip),
            lambda: state[1],
        )
        season = jax.lax.cond(
            searching & ~is_last,
            lambda: find_season(series.less(seasonal + wild[0]), step, year, weight, given),
            lambda: Season.none(series),
        )
        return (seasonal + season.values, wild, season.probability > 0), season

    zero = jnp.zeros_like(series.values)
    rows = _CLIPS, given, np.arange(MOST_SEASONS + 1) == MOST_SEASONS
    (seasonal, (wild, chance), _), seasons = jax.lax.scan(visit, (zero, (zero, zero), True), rows)
    seasons = jax.tree.map(lambda x: x[:-1], seasons)

    used = jnp.arange(zero.size) <= series.count
    sizes = jnp.ptp(jnp.where(used, seasons.values, 0), axis=1) * series.scale
    sure = jax.lax.stop_gradient(jnp.where(chance > 0.5, wild, 0))
    index = jax.lax.top_k(jnp.abs(sure).astype(jnp.float32), MOST_NAMED_WILD)[1]
    summary = Cleaning(
        seasons.period * series.step,
        seasons.probability,
        sizes,
        (chance > 0.5).sum(),
        index,
        sure[index] * series.scale,
    )
    origin = data.values[0] - (seasonal[0] + wild[0]) * series.scale
    return Cleaned(series.less(seasonal + wild), origin, seasons, wild, summary)
