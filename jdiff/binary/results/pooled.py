"""The result of `fit_pooled`."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from jdiff.binary.forecasting import Forecast, check_horizon
from jdiff.binary.keys import Keys
from jdiff.binary.observations import checked_trials
from jdiff.binary.results import printing, questions
from jdiff.binary.results.fit import Fit
from jdiff.binary.results.summaries import Band, band
from jdiff.binary.timeline import Timeline
from jdiff.errors import InputError, counted
from jdiff.report import Report, Table

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Curve:
    """A probability over time, with its draws as (chain, draw, time)."""

    time: Any
    draws: np.ndarray

    @cached_property
    def probability(self) -> Band:
        """The mean and the 90% interval."""
        return band(self.draws)

    def first_above(self, level: float, certainty: float = 0.95) -> Any:
        """As `Fit.first_above`: the learning trial, or None."""
        return questions.first_above(self.time, self.draws, level, certainty)

    def probability_higher(self, at: Any, than: Any) -> float:
        """As `Fit.probability_higher`."""
        return questions.probability_higher(self.time, self.draws, at, than)


@dataclass(frozen=True, eq=False, repr=False)
class PooledFit(Report):
    """The group's curve and each subject's.

    Attributes:
        fit: All the rows as one series, in order of subject and time. It has the parameters, the
            checks, the evidence and the sensitivity, and it is what is saved.
        names: The subjects.
        timeline: All the rows' times.
    """

    fit: Fit
    names: tuple[str, ...]
    timeline: Timeline

    @property
    def converged(self) -> bool:
        return self.fit.converged

    @cached_property
    def group(self) -> Curve:
        """The curve of a typical subject, at the covariates' means."""
        at, first = np.unique(self._places[:, 1], return_index=True)
        return Curve(self._times[first], self._probability(self._group_level(at)))

    @cached_property
    def subjects(self) -> dict[str, Curve]:
        """Each subject's curve, without any noise."""
        paths = self.fit.run.draws.paths
        draws = paths.get("underlying", paths["probability"])
        return {
            name: Curve(self._times[rows], draws[..., rows]) for name, rows in self._rows.items()
        }

    def forecast(self, steps: int, *, trials: Any = None, key: Any = None) -> dict[str, Forecast]:
        """Each subject's probabilities and counts for `steps` steps after the last time of all.

        Args:
            steps: How many.
            trials: One number, or one for each step. 1 if left out.
            key: A JAX key or an integer.
        """
        check_horizon(steps)
        fit, constants = self.fit, self.fit.kept_constants()
        if set(fit.contribution_names) - {"curve", "noise"} or np.any(fit.data.offset):
            raise InputError(
                "With covariates, add rows that have no outcome in place of a forecast."
            )
        if trials is None and fit.data.trials.max() > 1:
            raise InputError("Give the future trials: the past ones were not all 1.")
        trials, random = (
            checked_trials(trials, steps),
            Keys(fit.seed if key is None else key).generator,
        )
        last, shape = self._places[:, 1].max(), (*fit.draws("curve").shape[:2], steps)
        sds = {
            n: np.asarray(constants.get(n, x))[..., None] for n, x in fit.model.parameters().items()
        }

        def walk(sd: np.ndarray, since: float) -> np.ndarray:
            lengths = self.timeline.stride + (last - since) * (np.arange(steps) == 0)
            return np.cumsum(sd * np.sqrt(lengths) * random.normal(size=shape), -1)

        group, ahead = self._group_level(np.array([last])) + walk(sds["group_sd"], last), {}
        for name, rows in self._rows.items():
            own = fit.draws("departure")[..., rows.stop - 1, None]
            level = group + own + walk(sds["subject_sd"], self._places[rows.stop - 1, 1])
            noisy = level + sds.get("noise_sd", 0) * random.normal(size=shape)
            chance, calm = (np.concatenate(self._probability(x)) for x in (noisy, level))
            counts = random.binomial(trials.astype(np.int64), chance)
            underlying = calm if "noise_sd" in sds else None
            ahead[name] = Forecast(self.timeline.future(steps), trials, chance, counts, underlying)
        return ahead

    def to_frame(self) -> "pd.DataFrame":
        """`Fit.to_frame` by subject and time, with the group's probability beside it."""
        import pandas as pd

        names = np.array(self.names)[self._places[:, 0].astype(int)]
        index = pd.MultiIndex.from_arrays([names, self._times], names=["series", "time"])
        _, place = np.unique(self._places[:, 1], return_inverse=True)
        return self.fit.to_frame().set_axis(index).assign(group=self.group.probability.mean[place])

    def plot(self) -> "Figure":
        """The group's curve and each subject's, over its outcomes."""
        from jdiff.report.figures.probability import panels_figure

        curves = {"the group": self.group} | self.subjects
        with np.errstate(invalid="ignore"):
            shares = np.asarray(self.fit.data.successes / self.fit.data.trials)
        dots = {name: shares[rows] for name, rows in self._rows.items()}
        return panels_figure({name: (x.time, x.probability) for name, x in curves.items()}, dots)

    def blocks(self) -> list[str | Table]:
        data, group = self.fit.data, self.group
        heading = (
            f"{self.fit.title}\n{data.successes.sum():,.0f} of {data.trials.sum():,.0f} trials "
            f"succeeded, in {counted(len(self.names), 'pooled subject')}."
        )
        curve = printing.curve_table(
            "The group's probability of success", group.time, group.probability
        )
        means = {name: each.probability.mean for name, each in self.subjects.items()}
        rows = [[name, len(p), p[0], p.mean(), p[-1]] for name, p in means.items()]
        each = Table(["series", "times", "first p", "mean p", "last p"], rows, "Subjects", 100)
        return printing.describe(self.fit, [heading, curve, each])

    @cached_property
    def _places(self) -> np.ndarray:
        return np.asarray(self.fit.series.target.model.components[0].covariates())[
            : len(self.fit.time)
        ]

    @cached_property
    def _times(self) -> Any:
        return self.timeline.labels[self.timeline.places[self.fit.series.timeline.row_at]]

    @cached_property
    def _rows(self) -> dict[str, slice]:
        ends = np.searchsorted(self._places[:, 0], np.arange(len(self.names) + 1))
        return {name: slice(*ends[number : number + 2]) for number, name in enumerate(self.names)}

    def _group_level(self, at: np.ndarray) -> np.ndarray:
        run, pooled = self.fit.run, self.fit.model.components[0]
        design, states = pooled.group_design(at), run.draws.last_state.shape[-1]  # type: ignore[attr-defined]
        return run.draws.start[:, :: run.stride, states : states + design.shape[1]] @ design.T

    def _probability(self, predictor: np.ndarray) -> np.ndarray:
        return questions.probabilities(self.fit.series.target, self.fit.kept_constants(), predictor)
