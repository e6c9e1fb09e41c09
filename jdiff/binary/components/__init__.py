"""The parts of a model's predictor, which add with `+`."""

from jdiff.binary.components.autoregression import AR1
from jdiff.binary.components.base import AbstractComponent, Sum
from jdiff.binary.components.category import Category
from jdiff.binary.components.custom import Custom
from jdiff.binary.components.cyclic import CyclicTrend
from jdiff.binary.components.overdispersion import Overdispersion
from jdiff.binary.components.pooled import Pooled
from jdiff.binary.components.regression import Regression
from jdiff.binary.components.seasonal import Seasonal
from jdiff.binary.components.terms import covariate_terms
from jdiff.binary.components.trends import LocalLevel, LocalLinearTrend, SmoothTrend

__all__ = [
    "AR1",
    "AbstractComponent",
    "Category",
    "Custom",
    "CyclicTrend",
    "LocalLevel",
    "LocalLinearTrend",
    "Overdispersion",
    "Pooled",
    "Regression",
    "Seasonal",
    "SmoothTrend",
    "Sum",
    "covariate_terms",
]
