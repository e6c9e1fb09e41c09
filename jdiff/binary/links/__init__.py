"""Links: the CDFs that turn a linear predictor into a probability."""

from typing import Any

from jdiff.binary.links.base import AbstractLink, AbstractScaleMixtureLink, AbstractSymmetricLink
from jdiff.binary.links.cloglog import CLogLog
from jdiff.binary.links.heavy_tailed import AbstractHeavyTailedLink
from jdiff.binary.links.lapsing import Lapsing
from jdiff.binary.links.logit import Logit
from jdiff.binary.links.prior import GammaAboveOne
from jdiff.binary.links.probit import Probit
from jdiff.binary.links.skew_t import SkewT
from jdiff.binary.links.slash import Slash
from jdiff.binary.links.student_t import StudentT
from jdiff.binary.links.variance_gamma import VarianceGamma
from jdiff.errors import InputError

__all__ = [
    "LINKS",
    "AbstractHeavyTailedLink",
    "AbstractLink",
    "AbstractScaleMixtureLink",
    "AbstractSymmetricLink",
    "CLogLog",
    "GammaAboveOne",
    "Lapsing",
    "Logit",
    "Probit",
    "SkewT",
    "Slash",
    "StudentT",
    "VarianceGamma",
    "link_named",
]

LINKS: dict[str, type[AbstractLink]] = {
    "probit": Probit,
    "logit": Logit,
    "t": StudentT,
    "slash": Slash,
    "variance-gamma": VarianceGamma,
    "cloglog": CLogLog,
    "skew-t": SkewT,
}
_SPELLINGS: dict[str, type[AbstractLink]] = {
    **{name.replace("-", ""): link for name, link in LINKS.items()},
    "student": StudentT,
    "studentt": StudentT,
    "vg": VarianceGamma,
}


def link_named(name: str, nu: Any = None) -> AbstractLink:
    """The link with this name, whatever its case, hyphens and underscores.

    `nu` is a number or a prior, and left out it is learned. A link that has none ignores
    it, so that one `nu` can go with a list of links.
    """
    link = _SPELLINGS.get("".join(filter(str.isalnum, str(name).lower())))
    if link is None:
        raise InputError(f"There is no link named {name!r}. Choose from {', '.join(LINKS)}.")
    return link(nu) if issubclass(link, AbstractHeavyTailedLink | SkewT) else link()
