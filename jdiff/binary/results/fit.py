"""The result of `fit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jdiff.binary.forecasting import Forecast, forecast
from jdiff.binary.keys import Keys
from jdiff.binary.model import Model
from jdiff.binary.observations import checked_trials
from jdiff.binary.results import storage
from jdiff.binary.results.printing import describe
from jdiff.binary.results.record import FitRecord
from jdiff.binary.sensitivity.posterior import FitSensitivity
from jdiff.report import Report, Table

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


class Fit(FitRecord, Report):
    """A posterior's draws and summaries, as in `FitRecord`, and what can be done with them."""

    def forecast(
        self, steps: int, *, x: Any = None, trials: Any = None, offset: Any = None, key: Any = None
    ) -> Forecast:
        """The probabilities and counts of the `steps` steps after the last row.

        `x` holds the future covariates: a DataFrame, one array, or a list of one for each component
        that has any.
        `trials` is 1 if left out, which is allowed only where all past trials were 1.
        """
        keys = Keys(self.seed if key is None else key)
        return forecast(self.series, self.run.draws, steps, x, trials, offset, keys)

    def simulate(self, trials: Any = None, *, key: Any = None) -> np.ndarray:
        """New outcomes at the same times, one series for each kept draw: (chain, draw, time)."""
        trials = self.data.trials if trials is None else checked_trials(trials, self.data.steps)
        generator = Keys(self.seed if key is None else key).generator
        return generator.binomial(np.asarray(trials, np.int64), self.draws("probability"))

    def to_datatree(self) -> "xr.DataTree":
        """The draws in ArviZ's layout, for its `summary`, `loo` and plots."""
        from jdiff.binary.results.datatree import to_datatree

        return to_datatree(self)

    def loo(self) -> Any:
        """ArviZ's leave-one-time-out cross-validation, by Pareto-smoothed importance sampling."""
        import arviz_stats

        tree = self.to_datatree()
        efficiency = (
            np.nanmean(self.run.convergence.probability.ess) / self.log_likelihood[..., 0].size
        )
        return arviz_stats.loo(tree, pointwise=True, reff=min(float(efficiency), 1.0))

    def sensitivity(self) -> FitSensitivity:
        """How the posterior means follow each prior's numbers and a fixed ν, with no refit."""
        return FitSensitivity(self)

    def save(self, path: str | Path) -> None:
        """Write a netCDF file, which `jdiff.binary.load` and ArviZ both read."""
        storage.save(self, Path(path))

    def plot(self, forecast: Forecast | None = None) -> "Figure":
        """The data with the probability, and below it each component's contribution."""
        from jdiff.report.figures.probability import probability_figure

        with np.errstate(invalid="ignore"):
            shares = np.asarray(self.data.successes / self.data.trials)
        parts = self.contributions if len(self.contribution_names) > 1 else {}
        parts = parts | {f"weight of {name}": curve for name, curve in self.weights.items()}
        ahead = None if forecast is None else (forecast.time, forecast.probability)
        return probability_figure(
            self.title,
            self.time,
            shares,
            self.is_outlier,
            self.probability,
            parts,
            ahead,
            self.underlying,
        )

    def blocks(self) -> list[str | Table]:
        return describe(self)


def load(path: str | Path, model: Model | None = None) -> Fit:
    """Read what `Fit.save` wrote.

    Args:
        path: The netCDF file.
        model: Code is never stored. If the model had the user's own functions or classes, give it
            again to forecast from the fit; everything else works without it.
    """
    return storage.read(Fit, Path(path), model)
