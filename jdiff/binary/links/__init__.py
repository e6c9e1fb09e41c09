"""Links: the CDFs that turn a linear predictor into a probability."""

from jdiff.binary.links.base import AbstractLink, AbstractScaleMixtureLink
from jdiff.binary.links.logit import Logit
from jdiff.binary.links.probit import Probit

__all__ = ["AbstractLink", "AbstractScaleMixtureLink", "Logit", "Probit"]
