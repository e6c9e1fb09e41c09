"""Two questions that every fit answers: does the probability move, and does the model fit?"""

import math
from typing import NamedTuple

import numpy as np

from jdiff.binary.dispersion import CLEAR_LOG_BAYES_FACTOR
from jdiff.binary.observations import Observations

RESIDUAL_DRAWS = 32
# A residual statistic is worth a warning from this many standard errors.
_ALARM = 3.0
_FEW_OUTLIERS = 0.05
# From this Bayes factor the data say that the probability moves, and from its inverse root that it
# does not: a constant is a limit of most models, so it can never win by much.
_MOVES = math.log(10)
_FEWEST_ROWS, _WORTH_TELLING = 10, 1.2


class Residuals(NamedTuple):
    """What is left over, from the Pearson residuals of posterior draws.

    Under the model those are independent with variance 1. None stands for too few rows.

    Attributes:
        dispersion: Their mean square over the rows with several trials.
        autocorrelation: That of neighbouring rows.
        error_factor: By how much the serial correlation makes errors too small, for a covariate
            that changes slowly.
        underdispersed: Whether the dispersion is clearly below 1.
        correlated: Whether the serial correlation is clearly not 0.
    """

    dispersion: float | None
    autocorrelation: float | None
    error_factor: float | None
    underdispersed: bool
    correlated: bool


class Checks(NamedTuple):
    """The answers. A log Bayes factor is None where it does not apply.

    Attributes:
        against_constant: The log Bayes factor of the model against a constant probability.
        for_overdispersion: That of the model with `Overdispersion` against the model as it is.
        residuals: The dispersion and the serial correlation that are left.
    """

    against_constant: float | None
    for_overdispersion: float | None
    residuals: Residuals

    @property
    def overdispersed(self) -> bool:
        """Whether the counts reject the model."""
        return (self.for_overdispersion or 0) > CLEAR_LOG_BAYES_FACTOR

    def to_dict(self) -> dict[str, float | bool | None]:
        return {
            "log_bayes_factor_against_constant": self.against_constant,
            "log_bayes_factor_for_overdispersion": self.for_overdispersion,
            "overdispersed": self.overdispersed,
            **self.residuals._asdict(),
        }

    def warning(self) -> str:
        if not self.overdispersed:
            return ""
        return (
            "THE COUNTS REJECT THIS MODEL: they vary more than the binomial allows (log Bayes "
            f"factor {self.for_overdispersion:,.1f}), so its intervals and forecasts mislead.\n"
            "Add Overdispersion() to it, or give --overdispersion yes."
        )

    def sentences(self) -> str:
        return "\n".join(filter(None, [self._movement(), self._fit()]))

    def _movement(self) -> str:
        if (factor := self.against_constant) is None:
            return ""
        if math.isnan(factor):
            return "Does the probability move? The evidence could not be estimated."
        answer = "Yes" if factor > _MOVES else "The data cannot tell"
        if factor < -_MOVES / 2:
            answer = "Probably not"
        return (
            f"Does the probability move? {answer}: the log Bayes factor against a constant is "
            f"{factor:,.1f}."
        )

    def _fit(self) -> str:
        left = self.residuals
        figures = [] if left.dispersion is None else [f"dispersion {left.dispersion:,.2f} (1 fits)"]
        if left.autocorrelation is not None:
            figures.append(f"serial correlation {left.autocorrelation:.2f} (0 fits)")
        faults = ["the counts vary too much"] * self.overdispersed
        faults += ["the counts vary too little"] * left.underdispersed
        faults += ["serial correlation is left over"] * left.correlated
        if not (figures or faults):
            return "Does the model fit? There are too few rows to tell."
        answer = f"No, {' and '.join(faults)}" if faults else "Nothing speaks against it"
        text = f"Does the model fit? {answer}{': ' * bool(figures)}{', '.join(figures)}."
        if left.correlated and (left.error_factor or 0) > _WORTH_TELLING:
            text += (
                f"\nErrors may be {left.error_factor:.1f} times too small. A trend or an AR(1) "
                "can take that up."
            )
        return text


def residuals_of(data: Observations, probability: np.ndarray, outliers: np.ndarray) -> Residuals:
    """From a few draws of the probabilities, as (draw, time)."""
    seen = np.asarray(data.trials > 0)
    # A few outliers are reported as such, and would drown the pattern of the rest.
    if outliers.sum() <= _FEW_OUTLIERS * seen.sum():
        seen = seen & ~outliers
    y, n = np.asarray(data.successes)[seen], np.asarray(data.trials)[seen]
    p = probability[:, seen].clip(1e-15, 1 - 1e-15)
    variance = n * p * (1 - p)
    residuals = (y - n * p) / np.sqrt(variance)

    dispersion, underdispersed = None, False
    if (counted := n > 1).sum() >= _FEWEST_ROWS:
        dispersion = float(np.median(np.mean(residuals[:, counted] ** 2, 1)))
        spread = np.sqrt(np.mean(np.sum((2 + 1 / variance - 6 / n)[:, counted], 1))) / counted.sum()
        underdispersed = bool(dispersion < 1 - _ALARM * spread)
    if len(y) < _FEWEST_ROWS:
        return Residuals(dispersion, None, None, underdispersed, False)

    power = np.mean(residuals**2, 1) + 1e-300
    first, first_score = _correlation(residuals, power, np.ones(1))
    # Bartlett's weights, over more lags than is usual, since what is missed is often slow.
    lags = int(math.sqrt(len(y)))
    total, total_score = _correlation(residuals, power, 1 - np.arange(1, lags + 1) / (lags + 1))
    correlated = abs(first_score) > _ALARM or total_score > _ALARM + 1
    return Residuals(
        dispersion, first, math.sqrt(max(1 + 2 * total, 0)), underdispersed, correlated
    )


def _correlation(
    residuals: np.ndarray, power: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """A weighted sum of autocorrelations, and the same in standard errors."""
    rows = residuals.shape[1]
    size = 2 ** (rows + len(weights)).bit_length()
    spectrum = np.fft.rfft(residuals, size) * np.fft.rfft(np.append(0, weights), size)
    products = residuals * np.fft.irfft(spectrum)[:, :rows]
    # The first is right where the rows' variances differ, and the second where events are rare.
    variance = np.maximum(np.sum(products**2, 1), rows * power**2 * np.sum(weights**2))
    sums = products.sum(1)
    return float(np.mean(sums / (rows * power))), float(np.mean(sums / np.sqrt(variance + 1e-300)))
