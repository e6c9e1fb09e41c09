"""`jdiff fit`: from a file's series to fits."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jdiff import binary
from jdiff.binary.dispersion import OverdispersionChoice, with_noise
from jdiff.binary.forecasting import check_horizon
from jdiff.binary.presets import covariate_table, link_from_text, preset_model, takes_nu
from jdiff.binary.sensitivity.posterior import FitSensitivity
from jdiff.binary.timeline import timeline_of
from jdiff.cli.fit_questions import Questions
from jdiff.errors import InputError, counted
from jdiff.sensitivity import VerdictSensitivity
from jdiff.tables import Reading, Series
from jdiff.timeaxis import describe_time


class Analysis(NamedTuple):
    """One fit, and whatever else was asked about it."""

    link: str
    fit: binary.Fit
    forecast: binary.Forecast | None
    evidence: binary.Evidence | None
    predictions: binary.Predictions | None
    sensitivity: FitSensitivity | None
    choice: OverdispersionChoice | None
    backtest: binary.Backtest | None
    answers: dict[str, Any]


@dataclass(frozen=True)
class Outcome:
    """The analyses by link or by series, and the overview of them where there are several."""

    analyses: dict[str, Analysis]
    overview: binary.Ranking | binary.Fits | None
    verdict: VerdictSensitivity | None = None

    @property
    def converged(self) -> bool:
        return all(
            each.fit.converged and (each.evidence is None or each.evidence.reliable)
            for each in self.analyses.values()
        )

    @property
    def warns(self) -> bool:
        """Whether the printed result starts with a warning."""
        if not self.converged or isinstance(self.overview, binary.Fits):
            return not self.converged
        return next(iter(self.analyses.values())).fit.checks.overdispersed


def named_links(
    texts: list[str], nu: float | None, chance: float | None, lapse: bool
) -> dict[str, binary.AbstractLink]:
    """The links that flags such as `t` and `slash:2` ask for."""
    links = {text: link_from_text(text, nu, chance, lapse) for text in texts}
    if nu is not None and not any(map(takes_nu, texts)):
        raise InputError("--nu needs --link t, slash or variance-gamma, with no number of its own.")
    return links


@dataclass(frozen=True)
class Job:
    """What the flags ask for. `structure` goes to `preset_model`, and `settings` to `fit`."""

    reading: Reading
    links: dict[str, binary.AbstractLink]
    structure: dict[str, Any]
    settings: dict[str, Any]
    seed: int
    horizon: int | None
    evidence: bool
    one_step: bool
    sensitivity: bool
    bounds: dict[str, tuple[float, float]] | None
    overdispersion: str
    fraction: float | None
    backtest: int | None
    questions: Questions
    pool: bool

    @property
    def each_series(self) -> bool:
        """Whether there are several series, each with a fit of its own."""
        return "by" in self.reading.columns and not self.pool

    def run(self) -> Outcome:
        if self.horizon is not None:
            check_horizon(self.horizon)
        return self._each_series() if self.each_series else self._each_link()

    def _each_link(self) -> Outcome:
        (series,) = self.reading.series
        past = series.to_fit(with_future=not self.horizon)
        data, future = past.outcomes, self._future(series, past)
        models = {name: self._model(past, x) for name, x in self.links.items()}
        models, choices = self._with_noise(models, data)
        if len(models) == 1:
            ((name, model),) = models.items()
            fit = binary.fit(model, **data, key=self.seed, **self.settings)
            return Outcome(
                {name: self._analyse(name, fit, model, data, future, choices[name])}, None
            )
        fraction: Any = {} if self.fraction is None else {"b": self.fraction}
        ranking = binary.rank(models, **data, key=self.seed, **fraction, **self.settings)
        analyses = {
            name: self._analyse(
                name, entry.fit, models[name], data, future, choices[name], entry.evidence
            )
            for name, entry in ranking.entries.items()
        }
        verdict = ranking.sensitivity(self.bounds) if self.sensitivity else None
        return Outcome(analyses, ranking, verdict)

    def _each_series(self) -> Outcome:
        ((link_name, link),) = self.links.items()
        models: dict[str, binary.Model] = {}
        choices: dict[str, OverdispersionChoice | None] = {}
        data, futures, failures = {}, {}, {}
        for series in self.reading.series:
            try:
                past = series.to_fit(with_future=not self.horizon)
                futures[series.name] = self._future(series, past)
                model = {series.name: self._model(past, link)}
                model, choice = self._with_noise(model, past.outcomes)
                models |= model
                choices |= choice
                data[series.name] = past.outcomes
            except InputError as error:
                failures[series.name] = str(error)
        columns: Any = {
            field: {name: each[field] for name, each in data.items()}
            for field in ("y", "trials", "offset", "times")
        }
        fits = binary.fit_many(models, **columns, key=self.seed, **self.settings)
        names = [series.name for series in self.reading.series]
        fits = binary.Fits(names, fits.fits, failures | fits.failures)
        if not fits:
            raise InputError(f"No series could be fitted. {names[0]}: {fits.status(names[0])}")
        analyses = {
            name: self._analyse(
                link_name, fit, models[name], data[name], futures[name], choices[name]
            )
            for name, fit in fits.items()
        }
        return Outcome(analyses, fits)

    def _model(self, past: Series, link: binary.AbstractLink) -> binary.Model:
        self.questions.check(past.times)
        columns: Any = {"x_names": self.reading.x_columns, "categories": self.reading.categories}
        return preset_model(
            len(past.rows), link, x=past.x, sessions=past.session, **columns, **self.structure
        )

    def _with_noise(
        self, models: dict[str, binary.Model], data: dict[str, Any]
    ) -> tuple[dict[str, binary.Model], dict[str, OverdispersionChoice | None]]:
        """The models with or without overdispersion, all alike so that they can be ranked."""
        choices: dict[str, OverdispersionChoice | None] = dict.fromkeys(models)
        if self.overdispersion == "no":
            return models, choices
        counts = data["trials"] is not None and np.any(data["trials"] > 1)
        if self.overdispersion == "yes" and not counts:
            raise InputError(
                "--overdispersion yes needs counts: with one trial a row, noise cannot be seen."
            )
        for name, model in models.items() if self.overdispersion == "auto" else ():
            choices[name] = choice = binary.choose_overdispersion(model, **data)
            if not choice.added:
                return models, dict.fromkeys(models)
        return {name: with_noise(model) for name, model in models.items()}, choices

    def _future(self, series: Series, past: Series) -> dict[str, Any]:
        """The covariates, trials and offset of the steps to forecast."""
        if self.horizon is None:
            return {}
        timeline = timeline_of(series.times)
        at = timeline.elapsed[timeline.places]
        due = at[series.rows == past.rows[-1]] + timeline.stride * np.arange(1, self.horizon + 1)
        rows = np.searchsorted(at, due).clip(max=len(at) - 1)
        present, categories = at[rows] == due, self.reading.categories
        lacking = ~(present & series.has_predictor[rows])
        if lacking.any() and (
            series.offset is not None or len(self.reading.x_columns) > len(categories)
        ):
            time = timeline_of(past.times).future(self.horizon)[lacking.argmax()]
            raise InputError(
                f"To forecast {counted(self.horizon, 'step')}, add a row for "
                f"{describe_time(time)} with its covariates and offset, and with no outcome."
            )
        future: dict[str, Any] = {}
        if series.x is not None:
            x = np.where(present[:, None], series.x[rows], -1)
            future["x"] = covariate_table(x, self.reading.x_columns, categories)
        if series.offset is not None:
            future["offset"] = series.offset[rows]
        if series.trials is not None and past.trials is not None:
            given = present & ~np.isnan(series.trials[rows])
            future["trials"] = np.where(given, series.trials[rows], past.trials[-1])
        return future

    def _analyse(
        self,
        link: str,
        fit: binary.Fit,
        model: binary.Model,
        data: dict[str, Any],
        future: dict[str, Any],
        choice: OverdispersionChoice | None,
        evidence: binary.Evidence | None = None,
    ) -> Analysis:
        """`model` is as it was before its defaults saw the data."""
        predictions = backtest = None
        forecast = fit.forecast(self.horizon, **future) if self.horizon else None
        if self.backtest:
            backtest = binary.backtest(model, **data, horizon=self.backtest, key=self.seed)
        if self.evidence and evidence is None:
            evidence = binary.log_evidence(fit.model, **data, key=self.seed)
        if self.one_step:
            predictions = binary.predict_one_step(fit.model, **data, key=self.seed)
        sensitivity = fit.sensitivity() if self.sensitivity else None
        answers = self.questions.answers(fit)
        return Analysis(
            link, fit, forecast, evidence, predictions, sensitivity, choice, backtest, answers
        )
