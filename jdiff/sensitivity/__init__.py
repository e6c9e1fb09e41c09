"""How fragile is an answer? Derivatives, tipping points and maxima of any function of a pytree.

This layer knows no model. `Comparison`, `Fit` and `Ranking` reach it through `.sensitivity()`.
"""

from jdiff.sensitivity.derivatives import Local, expected, local
from jdiff.sensitivity.implicit import argmax
from jdiff.sensitivity.maximum import Maximum, maximise
from jdiff.sensitivity.posterior import Estimated, PowerScaling, covariance, power_scale
from jdiff.sensitivity.swept import with_gradients
from jdiff.sensitivity.tipping import Tipping, tipping_point
from jdiff.sensitivity.verdict import Influence, VerdictSensitivity

__all__ = [
    "Estimated",
    "Influence",
    "Local",
    "Maximum",
    "PowerScaling",
    "Tipping",
    "VerdictSensitivity",
    "argmax",
    "covariance",
    "expected",
    "local",
    "maximise",
    "power_scale",
    "tipping_point",
    "with_gradients",
]
