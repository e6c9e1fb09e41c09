"""The default priors of format 1, for a stored fit whose model has to be given again."""

import math

import numpy as np
import numpyro.distributions as dist

from jdiff.binary.components import (
    AR1,
    AbstractComponent,
    Custom,
    LocalLevel,
    LocalLinearTrend,
    Regression,
    Seasonal,
    SmoothTrend,
)
from jdiff.binary.model import Model
from jdiff.binary.priors import half_normal, log_normal, normal


def with_format_1_defaults(model: Model, steps: int) -> Model:
    """`model` with the priors that it was fitted with, over `steps` steps."""
    centred = any(part.free_level() for part in model.components)
    return model.replace(components=tuple(_filled(p, steps, centred) for p in model.components))


def _filled(part: AbstractComponent, steps: int, centred: bool) -> AbstractComponent:
    start, walk, turn = normal(0.0, 2.0), half_normal(0.5), log_normal(5 / steps**1.5, 1.5)
    trend = {"start": start, "start_slope": normal(0.0, 5 / steps)}
    defaults: dict = {}
    match part:
        case LocalLevel():
            defaults = {"sd": walk, "start": start}
        case SmoothTrend():
            defaults = trend | {"sd": turn}
        case LocalLinearTrend():
            defaults = trend | {"level_sd": walk, "slope_sd": turn}
        case AR1():
            defaults = {"phi": dist.Uniform(-1.0, 1.0), "sd": half_normal(1.0)}
        case Custom():
            defaults = {"start": start}
        case Seasonal(terms=terms, drifting=drifting):
            size = math.sqrt(2 / terms)
            defaults = {"prior": normal(0.0, size)}
            defaults |= {"sd": half_normal(size / math.sqrt(steps))} if drifting else {}
        case Regression(x=x, varying=varying, centre=centre):
            if part.prior is None and centred:
                centre = np.where(np.ptp(x, axis=0) == 0, 0.0, x.mean(0))  # type: ignore[assignment]
                intercept = next(iter(part.free_level().values()), part.intercept)
                part = part.replace(centre=centre, intercept=intercept)
            spread = np.sqrt(np.mean((x - centre) ** 2, axis=0))
            sizes = 2 / np.where(spread > 0, spread, 1.0)
            defaults = {"prior": normal(0 * sizes, sizes)}
            defaults |= {"sd": half_normal(sizes / math.sqrt(steps))} if varying else {}
    return part.replace(**{name: x for name, x in defaults.items() if getattr(part, name) is None})
