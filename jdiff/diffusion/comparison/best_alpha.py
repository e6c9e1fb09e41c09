"""The rate of reversion that the data favour."""

import math
from typing import TYPE_CHECKING

import numpy as np

from jdiff.diffusion.checks import require_choice
from jdiff.diffusion.comparison.assumptions import Assumptions
from jdiff.diffusion.comparison.estimates import HOMES
from jdiff.diffusion.comparison.question import Question
from jdiff.diffusion.comparison.series import Observations
from jdiff.errors import InputError
from jdiff.precision import in_float64
from jdiff.sensitivity import Maximum
from jdiff.sensitivity.maximum import climb
from jdiff.sensitivity.objective import Objective

if TYPE_CHECKING:
    pass

_STARTING_RATES, LN2 = 25, math.log(2)


@in_float64
def fit_alpha(
    data: Observations, assumptions: Assumptions, model: str, bounds: tuple[float, float] | None
) -> Maximum:
    """See `Comparison.fit_alpha`."""
    require_choice("model", model, HOMES["half_life"])
    if bounds is None and assumptions.alpha is not None:
        bounds = assumptions.alpha / 100, assumptions.alpha * 100
    elif bounds is None:
        bounds = LN2 / assumptions.longest_half_life, LN2 / assumptions.shortest_half_life
    if np.shape(bounds) != (2,) or not 0 < bounds[0] < bounds[1] < math.inf:
        raise InputError(f"The bounds of alpha must be two rising positive numbers, not {bounds}.")
    fixed = assumptions.replace(
        alpha=bounds[0],
        shortest_half_life=None,
        longest_half_life=None,
        model_prior={"brownian": 1.0, model: 1.0},
    )
    objective = Question(data, fixed, model, ["brownian"], "log_bayes_factor").objective
    evaluate, rates = objective.only(["alpha"]).evaluate, np.geomspace(*bounds, _STARTING_RATES)
    best = rates[np.nanargmax([evaluate(rate)[0] for rate in rates]), None]
    quantity = f"log Bayes factor of {model} against brownian"
    return climb(Objective(["alpha"], best, evaluate), {"alpha": bounds}, quantity)
