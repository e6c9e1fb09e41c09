"""Forecasts from many origins that use only the past, scored beside two plain models."""

from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import special

from jdiff.binary.components import AbstractComponent, Category, Overdispersion, Regression, Sum
from jdiff.binary.forecasting import check_horizon
from jdiff.binary.keys import Keys
from jdiff.binary.model import Model
from jdiff.binary.posteriors import posterior
from jdiff.binary.results.summaries import Band, band_columns
from jdiff.binary.series import LaidOut, lay_out
from jdiff.errors import InputError, counted
from jdiff.report import Report, Table
from jdiff.runtime.precision import in_float64

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MODEL = "model"
# The share of the span that the first origin has behind it.
_TRAINING_SHARE = 1 / 3
# Scores average over the origins, so each needs few draws.
_ESS = 100
# Neighbouring forecasts err alike, so a mean's error comes from this many runs of them.
_BATCHES = 10


class Score(NamedTuple):
    """How one model forecast. Lower is better.

    Attributes:
        log_score: Minus the mean log probability of what happened.
        brier_score: The mean squared error of the probability, over the single trials.
        excess: The log score less that of the model under test.
        excess_error: Its standard error.
    """

    log_score: float
    brier_score: float
    excess: float
    excess_error: float


@dataclass(frozen=True, eq=False, repr=False)
class Backtest(Report):
    """The result of `backtest`. Its dicts have "model", "constant" and maybe "static regression".

    Attributes:
        time: The time of each row that was forecast.
        forecasts: The probability at those times, given the outcomes `horizon` steps before.
        unreliable: How many origins' posteriors are in doubt.
    """

    horizon: int
    time: Any
    y: np.ndarray
    trials: np.ndarray
    forecasts: dict[str, Band]
    scores: dict[str, Score]
    unreliable: int

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        columns = {"y": self.y, "trials": self.trials}
        for name, curve in self.forecasts.items():
            columns |= band_columns(name.replace(" ", "_"), curve)
        return pd.DataFrame(columns, index=pd.Index(self.time, name="time"))

    def to_dict(self) -> dict[str, Any]:
        return {
            "horizon": self.horizon,
            "time": self.time,
            "forecasts": {name: curve._asdict() for name, curve in self.forecasts.items()},
            "scores": {name: score._asdict() for name, score in self.scores.items()},
            "unreliable": self.unreliable,
        }

    def plot(self) -> "Figure":
        """Each model's forecasts, over what happened."""
        from jdiff.report.figures.probability import panels_figure

        curves = {name: (self.time, x) for name, x in self.forecasts.items()}
        return panels_figure(curves, dict.fromkeys(curves, self.y / self.trials))

    def blocks(self) -> list[str | Table]:
        rows = [
            [name, *x[:2], "" if name == MODEL else f"{x.excess:+.3f} ± {x.excess_error:.3f}"]
            for name, x in self.scores.items()
        ]
        rival = min(self.scores.keys() - {MODEL}, key=lambda name: self.scores[name].log_score)
        *_, excess, error = self.scores[rival]
        verdict = f"The model forecasts {'better' if excess > 0 else 'worse'} than a {rival}"
        verdict += "." if abs(excess) > 2 * error else ", though not clearly."
        title = (
            f"Backtest: {counted(len(self.y), 'forecast')} from {counted(self.horizon, 'step')} "
            f"before. {verdict}"
        )
        table = Table(["", "log score", "Brier score", "log score less the model's"], rows, title)
        doubt = f"{counted(self.unreliable, 'posterior')} behind these did not settle."
        return [table, doubt] if self.unreliable else [table]


@in_float64
def backtest(
    model: Model,
    y: Any,
    trials: Any = None,
    *,
    horizon: int = 1,
    offset: Any = None,
    times: Any = None,
    key: Any = None,
    origins: int = 64,
    progress: bool = True,
) -> Backtest:
    """Forecast the last two thirds of a series, each time from the outcomes well before it.

    States and parameters are learned anew at each origin. Covariates, trials and the offset are
    taken as known in advance. A constant and a regression with fixed coefficients are scored too,
    with the model's link and overdispersion.

    Args:
        model, y, trials, offset, times, key, progress: As in `fit`.
        horizon: The steps from the last outcome that is used to the one that is forecast.
        origins: The most times to forecast. Past that they are evenly spread.
    """
    check_horizon(horizon)
    if not (isinstance(origins, Integral) and origins >= 1):
        raise InputError(f"origins must be a whole number from 1, not {origins}.")
    series = lay_out(model, y, trials, offset, times)
    _, y, trials, offset, times = series.rows
    at = series.timeline.elapsed[series.timeline.places]
    due = np.unique(at[(trials > 0) & (at - horizon >= _TRAINING_SHARE * at.max())])
    if not due.size:
        raise InputError(f"The series is too short to test forecasts {horizon} steps ahead.")
    due = due[np.linspace(0, len(due) - 1, min(origins, len(due))).round().astype(int)]
    known = np.where(at <= due[:, None] - horizon, y, np.nan)
    origin, row = np.nonzero((at == due[:, None]) & (trials > 0))

    settings = {"offset": offset, "times": times, "key": Keys(key).seed, "progress": progress}
    forecasts, losses, briers, unreliable = {}, {}, {}, 0
    y, n = y[row], trials[row]
    for name, each in ({MODEL: model} | _rivals(series)).items():
        found = posterior(each, known, trials, min_ess=_ESS, **settings)
        mean, lower, upper, sd = (np.asarray(part)[origin, row] for part in found.probability)
        forecasts[name], losses[name] = Band(mean, lower, upper), -_log_chance(y, n, mean, sd)
        briers[name] = float(np.sum(y * (1 - mean) ** 2 + (n - y) * mean**2) / n.sum())
        unreliable += int(np.sum(~np.asarray(found.reliable)))
    scores = {
        name: Score(float(loss.mean()), briers[name], *_mean_and_error(loss - losses[MODEL]))
        for name, loss in losses.items()
    }
    return Backtest(horizon, times[row], y, n, forecasts, scores, unreliable)


def _rivals(series: LaidOut) -> dict[str, Model]:
    model, ones = series.rows.model, Regression(np.ones(len(series.rows.y)))
    static: list[AbstractComponent] = []
    blank: list[AbstractComponent] = []
    for part in model.components:
        if isinstance(part, Overdispersion):
            static, blank = [*static, Overdispersion()], [*blank, Overdispersion()]
        elif isinstance(part, Category):
            static.append(part.replace(sd=None, prior=None))
            blank.append(static[-1].with_covariates(part.read_covariates(None, len(ones.x))))
        elif isinstance(part, Regression) and (varies := np.ptp(part.x, axis=0) > 0).any():
            static.append(Regression(part.x[:, varies]))
            blank.append(Regression(0 * part.x[:, varies]))
    # With its covariates blanked, the static regression is a constant that shares its program.
    rivals = {"constant": Model(Sum((ones, *blank)), model.link)}
    if any(part.covariates() is not None for part in static):
        rivals["static regression"] = Model(Sum((ones, *static)), model.link)
    return rivals


def _log_chance(y: np.ndarray, n: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Of y successes, if the probability has the beta law with these moments. Exact where n = 1."""
    mean = mean.clip(1e-300, 1 - 1e-16)
    size = np.clip(mean * (1 - mean) / np.maximum(sd**2, 1e-300) - 1, 1e-3, 1e4 * n)
    a, b = mean * size, (1 - mean) * size
    log_choose = -np.log1p(n) - special.betaln(y + 1, n - y + 1)
    return log_choose + special.betaln(y + a, n - y + b) - special.betaln(a, b)


def _mean_and_error(values: np.ndarray) -> tuple[float, float]:
    means = [batch.mean() for batch in np.array_split(values, min(_BATCHES, len(values)))]
    error = np.std(means) / np.sqrt(len(means) - 1) if len(means) > 1 else np.nan
    return float(values.mean()), float(error)
