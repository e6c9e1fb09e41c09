"""How fragile is an answer? Derivatives, tipping points and maxima of any function of a pytree.

This layer knows no model. `Comparison`, `Fit` and `Ranking` reach it through `.sensitivity()`.
"""

from jdiff.sensitivity.derivatives import Local, expected, local, with_gradients
from jdiff.sensitivity.fragility import Fragility, Influence
from jdiff.sensitivity.maximum import Maximum, argmax, maximise
from jdiff.sensitivity.posterior import Estimated, PowerScaling, covariance, power_scale
from jdiff.sensitivity.tipping import Tipping, tipping_point

__all__ = [
    "Estimated",
    "Fragility",
    "Influence",
    "Local",
    "Maximum",
    "PowerScaling",
    "Tipping",
    "argmax",
    "covariance",
    "expected",
    "local",
    "maximise",
    "power_scale",
    "tipping_point",
    "with_gradients",
]
