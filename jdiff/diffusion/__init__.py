"""Bayes factors for a random walk, a drifting walk and mean reversion.

Equation numbers are those of Sivaganesan and Lingham, "On the asymptotic stability of the
intrinsic and fractional Bayes factors for testing some diffusion models".
"""

from jdiff.diffusion import limits
from jdiff.diffusion.comparison.api import compare
from jdiff.diffusion.comparison.assumptions import MODELS, Assumptions
from jdiff.diffusion.comparison.evidence import Evidence, spell_out, weigh
from jdiff.diffusion.comparison.result import Comparison
from jdiff.diffusion.comparison.series import Observations
from jdiff.diffusion.design import design_sensitivity
from jdiff.diffusion.factors import (
    log_cbf,
    log_fbf,
    log_ibf,
    log_marginal,
    simultaneous_log_fbf,
    simultaneous_log_ibf,
)
from jdiff.diffusion.likelihood import (
    Normal,
    Quadratic,
    fisher_information,
    likelihood_ratio_process,
    log_likelihood,
    posterior,
    quadratic,
)
from jdiff.diffusion.models import AbstractDiffusion, Brownian, Diffusion, Drift, MeanReverting
from jdiff.diffusion.path import Path, State
from jdiff.diffusion.simulation import advance, simulate
from jdiff.diffusion.training import LogMean, log_cfi, training_factors
from jdiff.statespace.decay import reversion

__all__ = [
    "MODELS",
    "AbstractDiffusion",
    "Assumptions",
    "Brownian",
    "Comparison",
    "Diffusion",
    "Drift",
    "Evidence",
    "LogMean",
    "MeanReverting",
    "Normal",
    "Observations",
    "Path",
    "Quadratic",
    "State",
    "advance",
    "compare",
    "design_sensitivity",
    "fisher_information",
    "likelihood_ratio_process",
    "limits",
    "log_cbf",
    "log_cfi",
    "log_fbf",
    "log_ibf",
    "log_likelihood",
    "log_marginal",
    "posterior",
    "quadratic",
    "reversion",
    "simulate",
    "simultaneous_log_fbf",
    "simultaneous_log_ibf",
    "spell_out",
    "training_factors",
    "weigh",
]
