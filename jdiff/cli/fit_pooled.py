"""`jdiff fit --pool`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jdiff import binary
from jdiff.binary.components import Sum
from jdiff.binary.presets import covariate_parts
from jdiff.cli.fit_job import Job
from jdiff.cli.fit_output import fit_fields, forecast_fields
from jdiff.cli.fit_questions import in_words
from jdiff.cli.output import note, print_json, show
from jdiff.errors import InputError, quoted
from jdiff.report import Table
from jdiff.report.text import write_csv
from jdiff.timeaxis import describe_time


@dataclass(frozen=True)
class PooledOutcome:
    """A pooled fit, and whatever else was asked about it."""

    job: Job
    result: binary.PooledFit
    forecasts: dict[str, binary.Forecast]
    evidence: binary.Evidence | None
    sensitivity: Any

    @property
    def converged(self) -> bool:
        return self.result.converged and (self.evidence is None or bool(self.evidence.reliable))

    def report(self, as_json: bool) -> None:
        result, ask = self.result, self.job.questions
        overall = ask.answers(result.group) | ask._replace(above=None, higher=None).answers(
            result.fit
        )
        each = {n: ask._replace(higher=None).answers(curve) for n, curve in result.subjects.items()}
        if as_json:
            note(self.job.reading.description)
            if not self.converged:
                note("NOT CONVERGED: do not rely on these numbers.")
            print_json(self._document(each) | overall)
            return
        parts: list[Any] = [result, *in_words(overall)]
        if ask.above is not None:
            firsts = {name: answers["first_above"]["time"] for name, answers in each.items()}
            rows = [
                [name, "never" if t is None else describe_time(t)] for name, t in firsts.items()
            ]
            parts.append(Table(["series", f"surely above {ask.above:g} from"], rows, max_rows=100))
        parts += [f"{name}: {forecast}" for name, forecast in self.forecasts.items()]
        parts += [extra for extra in (self.evidence, self.sensitivity) if extra is not None]
        warns = not self.converged or result.fit.checks.overdispersed
        parts.insert(len(parts) if warns else 0, self.job.reading.description)
        show("\n\n".join(map(str, parts)))

    def write(self, folder: Path) -> None:
        self.result.fit.save(folder / "fit.nc")
        write_csv(self.result.to_frame(), folder / "probability.csv")
        if self.forecasts:
            frames = {name: forecast.to_frame() for name, forecast in self.forecasts.items()}
            write_csv(pd.concat(frames, names=["series"]), folder / "forecast.csv")
        self.result.plot().savefig(folder / "fit.png")
        if self.sensitivity is not None:
            self.sensitivity.plot().savefig(folder / "sensitivity.png")

    def _document(self, answers: dict[str, dict[str, Any]]) -> dict[str, Any]:
        def curve_fields(curve: Any) -> dict[str, Any]:
            return {"time": curve.time, "probability": curve.probability._asdict()}

        fields = fit_fields(
            next(iter(self.job.links)), self.result.fit, self.evidence, self.sensitivity
        )
        ahead = {name: {"forecast": forecast_fields(x)} for name, x in self.forecasts.items()}
        series = [
            {"series": name} | curve_fields(curve) | answers[name] | ahead.get(name, {})
            for name, curve in self.result.subjects.items()
        ]
        return fields | curve_fields(self.result.group) | {"series": series}


def run_pooled(job: Job) -> PooledOutcome:
    every = []
    for series in job.reading.series:
        try:
            every.append(series.to_fit(with_future=not job.horizon))
        except InputError as error:
            raise InputError(f"{quoted(series.name)} cannot be pooled. {error}") from None

    def joined(field: str) -> Any:
        first, *rest = (getattr(series, field) for series in every)
        if first is None:
            return None
        return (
            np.concatenate([first, *rest]) if isinstance(first, np.ndarray) else first.append(rest)
        )

    names = [series.name for series in every]
    subjects = pd.Categorical.from_codes(
        np.repeat(range(len(every)), [len(x.rows) for x in every]), names
    )
    parts = covariate_parts(joined("x"), job.reading.x_columns, job.reading.categories)
    parts += [binary.Overdispersion()] * (job.overdispersion == "yes")
    trials = joined("trials")
    job.questions.check(joined("times"))
    result = binary.fit_pooled(
        joined("values"),
        subjects,
        trials,
        times=joined("times"),
        offset=joined("offset"),
        link=next(iter(job.links.values())),
        terms=Sum(tuple(parts)),
        priors=job.structure["priors"],
        choose_noise=job.overdispersion == "auto",
        key=job.seed,
        **job.settings,
    )
    model, y, n, offset, times = result.fit.series.rows
    ahead = None if trials is None else trials[~np.isnan(trials)][-1]
    return PooledOutcome(
        job,
        result,
        result.forecast(job.horizon, trials=ahead) if job.horizon else {},
        binary.log_evidence(model, y, n, offset=offset, times=times, key=job.seed)
        if job.evidence
        else None,
        result.fit.sensitivity() if job.sensitivity else None,
    )
