"""What a fit holds, and its summaries."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from jdiff.binary.dispersion import noise_log_bayes_factor
from jdiff.binary.model import Model
from jdiff.binary.observations import Observations
from jdiff.binary.priors import ANY
from jdiff.binary.results import pointwise, questions
from jdiff.binary.results.checks import RESIDUAL_DRAWS, Checks, residuals_of
from jdiff.binary.results.movement import constant_log_evidence
from jdiff.binary.results.summaries import (
    DEFAULT_MASS,
    Band,
    Estimate,
    band,
    band_columns,
    entry_labels,
)
from jdiff.binary.results.surprise import OUTLIER_SURPRISE, draw_count, surprise
from jdiff.binary.results.tails import TailInformation, tail_information
from jdiff.binary.rough_evidence import rough_log_evidence
from jdiff.binary.sampling.run import Run
from jdiff.binary.series import LaidOut
from jdiff.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class FitRecord:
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
    known_series: LaidOut | None

    @classmethod
    def of(cls, series: LaidOut, run: Run, seed: int) -> Self:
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
    def series(self) -> LaidOut:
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
            return self._predictor(everything)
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
    def underlying(self) -> Band | None:
        """The probability without each time's own noise, for a model with `Overdispersion`."""
        return self.interval("underlying") if "underlying" in self.run.draws.paths else None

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
    def weights(self) -> dict[str, Band]:
        """Each drifting coefficient over time, by its covariate's name."""
        found: dict[str, Band] = {}
        for path in (name for name in self.run.draws.paths if name in self.labels):
            curves = zip(*(part.T for part in self.interval(path)), strict=True)
            for label, curve in zip(self.labels[path], curves, strict=True):
                found[f"{path}[{label}]" if label in found else label] = Band(*curve)
        return found

    @cached_property
    def effects(self) -> dict[str, Band]:
        """Each covariate's effect on the probability, averaged over the observed rows.

        It is for a rise of 1: as a slope, or from 0 to 1 for an indicator. For a label it is
        against the average label.
        """
        constants, paths = self._some_draws(questions.EFFECT_DRAWS)
        return questions.average_effects(self.series, constants | paths, self._predictor(paths))

    def first_above(self, level: float, certainty: float = 0.95) -> Any:
        """The first time from which the probability is surely above `level`, or None.

        With `level` at chance, this is the learning trial. Any noise is left out.

        Args:
            level: A probability.
            certainty: The posterior probability that counts as sure, at that time and each later.
        """
        return questions.first_above(self.time, self._curve, level, certainty)

    def probability_higher(self, at: Any, than: Any) -> float:
        """The posterior probability that the curve, without any noise, is higher at one time.

        Args:
            at: That time, as in `time` or as it is printed.
            than: The time to compare it with.
        """
        return questions.probability_higher(self.time, self._curve, at, than)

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

    @cached_property
    def surprise(self) -> np.ndarray:
        """How unlikely each outcome is given all the others, as the normal score with the same
        tail probability: above 0 for too many successes, and NaN where missing."""
        if self.known_series is None:
            return np.full(len(self.time), np.nan)
        constants, paths = self._some_draws(draw_count(self.series))
        values = {name: constants[name] for name in self.model.priors()}
        return surprise(self.series, values, self._predictor(paths))

    @property
    def is_outlier(self) -> np.ndarray:
        """Whether each outcome is one that the rest make less likely than 1 in 500."""
        return np.abs(self.surprise) > OUTLIER_SURPRISE

    @property
    def outliers(self) -> Any:
        """The times of the outliers, the most surprising first."""
        return self.time[np.argsort(-np.abs(self.surprise))[: self.is_outlier.sum()]]

    @cached_property
    def log_evidence(self) -> float:
        """The log marginal likelihood, to a few tenths. `binary.log_evidence` is more exact."""
        evidence = self.run.evidence
        if evidence is None or not evidence.reliable:
            return rough_log_evidence(self.series.target)
        return float(np.asarray(evidence.value))

    @cached_property
    def checks(self) -> Checks:
        """Whether the probability moves, and whether the model fits."""
        _, paths = self._some_draws(RESIDUAL_DRAWS)
        residuals = residuals_of(self.data, paths["probability"], self.is_outlier)
        if self.known_series is None:
            return Checks(None, None, residuals)
        movement = self._against_constant(paths.get("underlying", paths["probability"]))
        return Checks(movement, noise_log_bayes_factor(self.series), residuals)

    def kept_constants(self) -> dict[str, np.ndarray]:
        """The parameters of the draws whose paths were kept."""
        return {name: d[:, :: self.run.stride] for name, d in self.run.draws.constants.items()}

    def to_frame(self) -> "pd.DataFrame":
        """A row a time: the data, the probability with its interval, and the contributions."""
        import pandas as pd

        seen = self.data.trials > 0
        columns = {"y": np.where(seen, self.data.successes, np.nan), "trials": self.data.trials}
        columns |= dict(zip(("probability", "lower", "upper"), self.probability, strict=True))
        columns |= band_columns("underlying", self.underlying)
        columns |= {name: self.draws(name).mean((0, 1), float) for name in self.contribution_names}
        for name, curve in self.weights.items():
            columns |= band_columns(f"weight[{name}]", curve)
        columns |= {"outlier_weight": self.outlier_weight, "surprise": self.surprise}
        return pd.DataFrame(columns, index=pd.Index(self.time, name="time"))

    def _predictor(self, paths: dict[str, np.ndarray]) -> np.ndarray:
        return sum((paths[name] for name in self.contribution_names), np.asarray(self.data.offset))

    @property
    def _curve(self) -> np.ndarray:
        return self.run.draws.paths.get("underlying", self.run.draws.paths["probability"])

    def _some_draws(self, count: int) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """The constants and the paths of `count` evenly spread draws, along one axis."""
        shape = self.run.draws.paths["probability"].shape[:2]
        chosen = np.unravel_index(np.arange(count) * math.prod(shape) // count, shape)
        constants, paths = (
            {name: draws[chosen] for name, draws in each.items()}
            for each in (self.kept_constants(), self.run.draws.paths)
        )
        return constants, paths

    def _against_constant(self, underlying: np.ndarray) -> float | None:
        if (underlying == underlying[:, :1]).all():
            return None
        model = self.model
        # With only a level, ν changes nothing. A lapse rate does, and stays a parameter.
        supports = model.link.supports()
        names = [n for n in model.learned_link_parameters() if supports.get(n, ANY).scaled]
        typical: Any = {name: np.median(self.draws(name), (0, 1)) for name in names}
        return self.log_evidence - constant_log_evidence(
            self.series, model.link.with_parameters(typical)
        )

    def _pointwise_arguments(self) -> tuple:
        target = self.series.target
        constants = self.kept_constants()
        values = {name: constants[name] for name in target.model.learned_link_parameters()}
        return target, self.data, values, self.draws("predictor")
