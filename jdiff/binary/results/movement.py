"""The evidence of a constant probability, which a fitted model is set against."""

from typing import Any

import numpy as np
from jaxtyping import Array
from scipy import special

from jdiff.binary.components import LocalLevel, Sum
from jdiff.binary.links import AbstractLink
from jdiff.binary.model import Model
from jdiff.binary.observations import Observations, padded_length
from jdiff.binary.priors import as_normal
from jdiff.binary.rough_evidence import rough_log_evidence
from jdiff.binary.series import LaidOut
from jdiff.binary.units import rate_range
from jdiff.runtime.precision import in_float64
from jdiff.runtime.programs import UNOPTIMISED, program

# The first grid reaches this many prior sds. Each later one covers the part of the last that is
# within this many log units of the peak.
_PRIOR_REACH, _DEPTH = 12.0, 25.0
_POINTS, _MOST_GRIDS, _MOST_VALUES = 128, 12, 2**20


@in_float64
def constant_log_evidence(series: LaidOut, link: AbstractLink) -> float:
    """The log evidence of the same rows under a level that never moves.

    The constant keeps the model's offset, its noise, and a normal prior on its first level.

    Args:
        link: The model's link, with a learned ν at a typical value.
    """
    constant, data = _constant(series.rows.model, link), series.data
    if len(constant.components) > 1 or constant.learned_link_parameters():
        return rough_log_evidence(series.with_model(constant).target)
    constant = constant.for_series(1, log_odds=rate_range(data))
    law = constant.assumptions()["level_start"]
    moments = np.asarray(law.loc), np.asarray(law.scale)  # type: ignore[union-attr]
    mean, sd = constant.units.of_start("level_start", *moments) if constant.units else moments
    log_choose = -np.log1p(data.trials) - special.betaln(data.successes + 1, data.failures + 1)
    return float(log_choose.sum() + _integrate(link, _by_offset(data), float(mean), float(sd)))


def _constant(model: Model, link: AbstractLink) -> Model:
    assumed, defaults = model.assumptions(), model.units.names if model.units else ()
    levels = [name + suffix for part, suffix in model.suffixed() if (name := part.level_name())]
    # A default prior is in probit units, and is filled in again.
    start = as_normal(assumed[levels[0]]) if levels and levels[0] not in defaults else None
    noise = [
        part.replace(sd=None if name + suffix in defaults else assumed[name + suffix])
        for part, suffix in model.suffixed()
        if part.is_noise
        for name in part.parameters()
    ]
    return Model(Sum((LocalLevel(0.0, start), *noise)), link)


def _by_offset(data: Observations) -> Observations:
    """The rows that share an offset as one, padded so that series share a program."""
    offsets, which = np.unique(np.asarray(data.offset), return_inverse=True)
    size = padded_length(len(offsets))
    columns: Any = [np.bincount(which, counts, size) for counts in (data.successes, data.failures)]
    columns.append(np.resize(offsets, size))
    return Observations(*columns)


def _integrate(link: AbstractLink, data: Observations, mean: float, sd: float) -> float:
    """The log of the likelihood's mean over a normal level, on grids that close in on the peak."""
    low, high = -_PRIOR_REACH, _PRIOR_REACH
    pieces = min(2 ** max(int(np.log2(_POINTS * data.steps / _MOST_VALUES)), 0), _POINTS)
    for _ in range(_MOST_GRIDS):
        z = np.linspace(low, high, _POINTS)
        levels = np.split(mean + sd * z, pieces)
        logs = np.concatenate([_log_likelihood(link, data, some) for some in levels]) - z**2 / 2
        step, held = z[1] - z[0], z[logs > logs.max() - _DEPTH]
        # A tight prior can leave the peak beyond the grid.
        low = held[0] - (step if held[0] > z[0] else z[-1] - z[0])
        high = held[-1] + (step if held[-1] < z[-1] else z[-1] - z[0])
        if len(held) > _POINTS / 2 and z[0] < held[0] and held[-1] < z[-1]:
            break
    return float(special.logsumexp(logs) + np.log(step / np.sqrt(2 * np.pi)))


def _sum_terms(link: AbstractLink, data: Observations, levels: Array) -> Array:
    predictor = levels[:, None] + data.offset
    return link.binomial_log_likelihood(predictor, data.successes, data.failures).sum(1)


_log_likelihood = program(_sum_terms, compiler_options=UNOPTIMISED)
