"""Whether counts vary more than the binomial allows, judged by the evidence.

Residuals cannot tell, since a flexible trend chases the noise.
"""

import math
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from jdiff.binary.components import Overdispersion
from jdiff.binary.distributions import HalfStudentT
from jdiff.binary.model import Model
from jdiff.binary.observations import Observations
from jdiff.binary.rough_evidence import rough_log_evidence
from jdiff.binary.series import LaidOut, lay_out
from jdiff.report import Report, Table
from jdiff.runtime.precision import in_float64

# The Bayes factor from which the evidence for the noise is clear.
CLEAR_LOG_BAYES_FACTOR = math.log(20)
# Noise that is clear in the evidence makes neighbours differ by about three standard errors more
# than chance. Below this many, the evidence is not worked out.
_SUSPECT_Z = 1.3
# A noise this small is none, whatever the counts.
_NO_NOISE = 1e-9


@dataclass(frozen=True, eq=False, repr=False)
class OverdispersionChoice(Report):
    """The result of `choose_overdispersion`.

    Attributes:
        model: The model to fit.
        added: Whether it has gained an `Overdispersion`.
        log_bayes_factor: For the model with it against the one without. None if it was not needed:
            for single trials, for a model that has the component already, or where neighbouring
            rows differ no more than binomial counts do.
    """

    model: Model
    added: bool
    log_bayes_factor: float | None

    def blocks(self) -> list[str | Table]:
        if self.log_bayes_factor is None:
            return ["No overdispersion is added: nothing in the counts asks for it."]
        verdict = "No overdispersion is added"
        if self.added:
            verdict = "The counts vary more than the binomial allows, so overdispersion is added"
        return [f"{verdict}: its log Bayes factor is {self.log_bayes_factor:,.1f}."]


@in_float64
def choose_overdispersion(
    model: Model,
    y: Any,
    trials: Any = None,
    *,
    offset: Any = None,
    times: Any = None,
    key: Any = 0,
) -> OverdispersionChoice:
    """`model`, with `Overdispersion()` added if its Bayes factor is above 20.

    Args:
        model, y, trials, offset, times: As in `fit`.
        key: A JAX key or an integer. By default the choice is the one that a fit's checks make.
    """
    factor = noise_log_bayes_factor(lay_out(model, y, trials, offset, times), key)
    added = factor is not None and factor > CLEAR_LOG_BAYES_FACTOR
    return OverdispersionChoice(with_noise(model) if added else model, added, factor)


def with_noise(model: Model, noise: Overdispersion | None = None) -> Model:
    return model.replace(components=(*model.components, noise or Overdispersion()))


@in_float64
def noise_log_bayes_factor(series: LaidOut, key: Any = 0) -> float | None:
    """See `OverdispersionChoice.log_bayes_factor`."""
    model = series.rows.model
    has_noise = any(isinstance(part, Overdispersion) for part in model.components)
    if has_noise or not _neighbours_differ(series.data):
        return None
    if not model.link.log_concave:
        # A heavy tail is there to discount a wild covariate. Noise could win by that row alone.
        wild = reduce(np.logical_or, (part.wild_rows() for part in model.components))
        rows = series.rows._replace(y=np.where(wild, np.nan, series.rows.y))
        series = replace(series, rows=rows)
    target = series.with_model(with_noise(model)).target
    # The model without noise is one with next to none, which needs no program of its own.
    *others, noise = target.model.components
    quiet = noise.replace(sd=HalfStudentT(np.asarray(_NO_NOISE)))
    targets = target, type(target)(target.model.replace(components=(*others, quiet)), target.data)
    noisy, plain = (rough_log_evidence(each, key) for each in targets)
    return noisy - plain


def _neighbours_differ(data: Observations) -> bool:
    """Whether adjacent counts differ by more than chance, as any independent noise makes them."""
    counted = np.asarray(data.trials > 1)
    y, n = np.asarray(data.successes)[counted], np.asarray(data.trials)[counted]
    pair_y, pair_n = y[1:] + y[:-1], n[1:] + n[:-1]
    # Given a pair's total, each count is hypergeometric if both share one probability.
    variance = n[1:] * n[:-1] * pair_y * (pair_n - pair_y) / (pair_n**2 * (pair_n - 1))
    squares = (y[1:] - n[1:] * pair_y / pair_n)[variance > 0] ** 2 / variance[variance > 0]
    # A square has a variance of 2 at most, and overlapping pairs add half as much again.
    return bool(np.sum(squares - 1) > _SUSPECT_Z * np.sqrt(3 * len(squares)))
