"""The result of `fit`."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jdiff.binary.forecasting import Forecast, forecast
from jdiff.binary.keys import Keys
from jdiff.binary.model import Model
from jdiff.binary.observations import Observations, checked_trials
from jdiff.binary.results import pointwise
from jdiff.binary.results.printing import describe
from jdiff.binary.results.summaries import DEFAULT_MASS, Band, Estimate, band, entry_labels
from jdiff.binary.results.tails import TailInformation, tail_information
from jdiff.binary.sampling.run import Run
from jdiff.binary.series import Series
from jdiff.errors import InputError
from jdiff.report import Report, Table

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure

    from jdiff.binary.sensitivity.posterior import FitSensitivity

OUTLIER_WEIGHT = 0.5


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Report):
    """Posterior draws, and what they say. Summaries are worked out when first asked for.

    Attributes:
        time: The label of each reported step.
        step: The length of a step, in words.
        data: The successes, failures and offset at those steps.
        run: The draws, and how they were made.
        seed: Repeats the fit when given as `key`.
        title: The model in words.
        contribution_names: The paths that add up to the predictor, with the offset.
        labels: The covariates' names, for each parameter or path that has one entry a covariate.
    """

    time: Any
    step: str
    data: Observations
    run: Run
    seed: int
    title: str
    contribution_names: tuple[str, ...]
    labels: dict[str, tuple[str, ...]]
    known_series: Series | None

    @classmethod
    def of(cls, series: Series, run: Run, seed: int) -> "Fit":
        model = series.target.model
        names = tuple(part.name + suffix for part, suffix in model.suffixed())
        return cls(
            series.time,
            series.timeline.step,
            series.data,
            run,
            seed,
            model.describe(),
            names,
            model.labels(),
            series,
        )

    @property
    def series(self) -> Series:
        """The model and the data, on their grid."""
        if self.known_series is None:
            raise InputError(
                "This model holds code, which is not saved. Use load(path, model=...)."
            )
        return self.known_series

    @property
    def model(self) -> Model:
        """The model, with its default priors filled in."""
        return self.series.rows.model

    @property
    def converged(self) -> bool:
        """Whether every parameter and probability has R-hat < 1.01 and a large enough ESS."""
        return self.run.convergence.reached

    def draws(self, name: str) -> np.ndarray:
        """The draws of a parameter or a path, such as "probability": (chain, draw, ...)."""
        everything = self.run.draws.paths | self.run.draws.constants
        if name == "predictor":
            return sum(
                (everything[part] for part in self.contribution_names), np.asarray(self.data.offset)
            )
        if name not in everything:
            raise InputError(
                f"There is no {name!r}. Choose from predictor, {', '.join(everything)}."
            )
        return everything[name]

    def interval(self, name: str, mass: float = DEFAULT_MASS) -> Band:
        """The posterior mean and equal-tailed interval of anything that `draws` knows."""
        return band(self.draws(name), mass)

    @cached_property
    def probability(self) -> Band:
        """The smoothed probability of success at each time, with its 90% interval."""
        return self.interval("probability")

    @cached_property
    def contributions(self) -> dict[str, Band]:
        """Each component's part of the predictor. Its scale depends on the link."""
        return {name: self.interval(name) for name in self.contribution_names}

    @cached_property
    def parameters(self) -> dict[str, Estimate]:
        """Each learned number, under a name such as "level_sd" or "coefficients[age]"."""
        estimates = {}
        for name, draws in self.run.draws.constants.items():
            mean, lower, upper = band(draws)
            # hypot neither overflows nor underflows, whatever a covariate's units.
            sd = np.hypot.reduce(np.concatenate(draws - mean)) / np.sqrt(np.prod(draws.shape[:2]))
            columns = mean, sd, lower, upper, *self.run.convergence.constants[name]
            for label, index in entry_labels(name, draws.shape[2:], self.labels):
                estimates[label] = Estimate(*(float(column[index]) for column in columns))
        return estimates

    @cached_property
    def nu_information(self) -> TailInformation | None:
        """How far the data moved ν from its prior, if it was learned."""
        if "nu" not in self.run.draws.constants:
            return None
        return tail_information(self.series.target, self.draws("nu"))

    @cached_property
    def log_likelihood(self) -> np.ndarray:
        """The pointwise log likelihood of each kept draw: (chain, draw, time), 0 where missing."""
        return pointwise.log_likelihood(*self._pointwise_arguments())

    @cached_property
    def outlier_weight(self) -> np.ndarray:
        """The precision λ that the link gives each time's most surprising trial, relative to its
        prior (geometric means). 1 is ordinary; probit and logit always give 1."""
        return pointwise.outlier_weights(*self._pointwise_arguments())

    @property
    def outliers(self) -> Any:
        """The times that the link treats as outliers, the most discounted first."""
        order = np.argsort(self.outlier_weight)
        return self.time[order[: np.sum(self.outlier_weight < OUTLIER_WEIGHT)]]

    def kept_constants(self) -> dict[str, np.ndarray]:
        """The parameters of the draws whose paths were kept."""
        return {name: d[:, :: self.run.stride] for name, d in self.run.draws.constants.items()}

    def forecast(
        self, steps: int, *, x: Any = None, trials: Any = None, offset: Any = None, key: Any = None
    ) -> Forecast:
        """The probabilities and counts of the `steps` steps after the last row.

        `x` holds the future covariates: one array, or a list of one for each `Regression`.
        `trials` is 1 if left out, which is allowed only where all past trials were 1.
        """
        keys = Keys(self.seed if key is None else key)
        return forecast(self.series, self.run.draws, steps, x, trials, offset, keys)

    def simulate(self, trials: Any = None, *, key: Any = None) -> np.ndarray:
        """New outcomes at the same times, one series for each kept draw: (chain, draw, time)."""
        trials = self.data.trials if trials is None else checked_trials(trials, self.data.steps)
        generator = Keys(self.seed if key is None else key).generator
        return generator.binomial(np.asarray(trials, np.int64), self.draws("probability"))

    def to_frame(self) -> "pd.DataFrame":
        """A row a time: the data, the probability with its interval, and the contributions."""
        import pandas as pd

        seen = self.data.trials > 0
        columns = {"y": np.where(seen, self.data.successes, np.nan), "trials": self.data.trials}
        columns |= dict(zip(("probability", "lower", "upper"), self.probability, strict=True))
        columns |= {name: self.draws(name).mean((0, 1), float) for name in self.contribution_names}
        columns["outlier_weight"] = self.outlier_weight
        return pd.DataFrame(columns, index=pd.Index(self.time, name="time"))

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

    def sensitivity(self) -> "FitSensitivity":
        """How the posterior means follow each prior's numbers and a fixed ν, with no refit."""
        from jdiff.binary.sensitivity.posterior import FitSensitivity

        return FitSensitivity(self)

    def save(self, path: str | Path) -> None:
        """Write a netCDF file, which `jdiff.binary.load` and ArviZ both read."""
        from jdiff.binary.results.storage import save

        save(self, Path(path))

    def plot(self, forecast: Forecast | None = None) -> "Figure":
        """The data with the probability, and below it each component's contribution."""
        from jdiff.report.figures.probability import probability_figure

        with np.errstate(invalid="ignore"):
            shares = np.asarray(self.data.successes / self.data.trials)
        parts = self.contributions if len(self.contribution_names) > 1 else {}
        ahead = None if forecast is None else (forecast.time, forecast.probability)
        flagged = self.outlier_weight < OUTLIER_WEIGHT
        return probability_figure(
            self.title, self.time, shares, flagged, self.probability, parts, ahead
        )

    def blocks(self) -> list[str | Table]:
        return describe(self)

    def _pointwise_arguments(self) -> tuple:
        target = self.series.target
        constants = self.kept_constants()
        values = {name: constants[name] for name in target.model.learned_link_parameters()}
        return target, self.data, values, self.draws("predictor")
