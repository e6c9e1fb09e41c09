"""Binary and binomial state space models with heavy-tailed links."""

from jdiff.binary import blocks
from jdiff.binary.backtesting import Backtest, backtest
from jdiff.binary.components import (
    AR1,
    AbstractComponent,
    Category,
    Custom,
    CyclicTrend,
    LocalLevel,
    LocalLinearTrend,
    Overdispersion,
    Regression,
    Seasonal,
    SmoothTrend,
    covariate_terms,
)
from jdiff.binary.dispersion import choose_overdispersion
from jdiff.binary.distributions import HalfStudentT, TanhNormal
from jdiff.binary.evidence import log_evidence
from jdiff.binary.filtering import Predictions, predict_one_step
from jdiff.binary.fitting import fit, fit_many
from jdiff.binary.forecasting import Forecast
from jdiff.binary.kernel import BinaryGibbs
from jdiff.binary.links import (
    AbstractLink,
    CLogLog,
    GammaAboveOne,
    Lapsing,
    Logit,
    Probit,
    SkewT,
    Slash,
    StudentT,
    VarianceGamma,
    link_named,
)
from jdiff.binary.model import Model
from jdiff.binary.pooling import fit_pooled
from jdiff.binary.posteriors import posterior
from jdiff.binary.ranking import Ranking, rank
from jdiff.binary.results.batch import Fits
from jdiff.binary.results.evidence import Evidence
from jdiff.binary.results.fit import Fit, load
from jdiff.binary.results.pooled import PooledFit
from jdiff.binary.results.posterior import Posterior
from jdiff.binary.sensitivity.maximum import maximise_evidence
from jdiff.binary.simulation import Simulation, simulate
from jdiff.statespace.system import make_system

__all__ = [
    "AR1",
    "AbstractComponent",
    "AbstractLink",
    "Backtest",
    "BinaryGibbs",
    "CLogLog",
    "Category",
    "Custom",
    "CyclicTrend",
    "Evidence",
    "Fit",
    "Fits",
    "Forecast",
    "GammaAboveOne",
    "HalfStudentT",
    "Lapsing",
    "LocalLevel",
    "LocalLinearTrend",
    "Logit",
    "Model",
    "Overdispersion",
    "PooledFit",
    "Posterior",
    "Predictions",
    "Probit",
    "Ranking",
    "Regression",
    "Seasonal",
    "Simulation",
    "SkewT",
    "Slash",
    "SmoothTrend",
    "StudentT",
    "TanhNormal",
    "VarianceGamma",
    "backtest",
    "blocks",
    "choose_overdispersion",
    "covariate_terms",
    "fit",
    "fit_many",
    "fit_pooled",
    "link_named",
    "load",
    "log_evidence",
    "make_system",
    "maximise_evidence",
    "posterior",
    "predict_one_step",
    "rank",
    "simulate",
]
