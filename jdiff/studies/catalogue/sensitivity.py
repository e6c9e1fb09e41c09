"""`kind = "sensitivity"`: what one verdict, one fit or one design rests on."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from jdiff import binary, diffusion
from jdiff.errors import InputError
from jdiff.report import Table as Shown
from jdiff.studies.binary_cell import check_shocks, model_of
from jdiff.studies.catalogue.binary import Links, Sampler
from jdiff.studies.report_variables import variables_of
from jdiff.studies.result import StudyResult
from jdiff.studies.sources import Loaded, OutcomeSource, ValueSource
from jdiff.studies.study import Replicates, Study, Table
from jdiff.studies.values import listed
from jdiff.sweep import Sweep

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Verdict(Table):
    """`[verdict]`: the question, as `.sensitivity()` takes it. By default, the leader's lead."""

    model: str | None = None
    against: str | None = None
    quantity: Literal["log_bayes_factor", "log_odds", "probability"] | None = None
    threshold: float | None = None


class Compare(Table):
    """`[compare]`: the arguments of `compare`, and whether to fit α as well."""

    plain: bool = False
    method: Literal["intrinsic", "fractional", "conventional"] | None = None
    clock: Literal["elapsed", "observations"] | None = None
    models: list[str] | dict[str, float] | None = None
    alpha: PositiveFloat | None = None
    sigma: PositiveFloat | None = None
    level: float | None = None
    shortest_half_life: PositiveFloat | None = None
    longest_half_life: PositiveFloat | None = None
    training_time: PositiveFloat | None = None
    b: PositiveFloat | None = None
    prior: tuple[float, PositiveFloat] | None = None
    period: PositiveFloat | None = None
    season_weight: float | None = None
    shift_weight: float | None = None
    slope_weight: float | None = None
    shock_weight: float | None = None
    wild_weight: float | None = None
    wander_weight: float | None = None
    far_start_weight: float | None = None
    noise_weight: float | None = None
    correlated_weight: float | None = None
    momentum_weight: float | None = None
    cycle_weight: float | None = None
    volatility_weight: float | None = None
    fit_alpha: bool = False


class FitTable(Table):
    """`[fit]`: a binary model, as in a binary study's grid. Several links make a verdict."""

    link: Links = "probit"
    trend: Literal["level", "linear", "smooth", "ar1", "none"] = "level"
    period: PositiveFloat | None = None
    sd: PositiveFloat | None = None
    sd_prior: PositiveFloat | None = None
    start_prior: PositiveFloat | None = None
    maximise: list[str] = Field(default=[])


class Design(Table):
    """`[design]`: the arguments of `design_sensitivity`."""

    alpha: PositiveFloat
    theta: float = 0.0
    step: PositiveFloat
    steps: int
    sigma: PositiveFloat = 1.0
    assumed_alpha: PositiveFloat | None = None
    against: Literal["drift", "brownian"] = "drift"
    method: Literal["fractional", "intrinsic"] = "fractional"
    replicates: Replicates = 2000


def _dotted(table: Any) -> Any:
    """TOML reads `level_sd.scale = [1, 2]` as a table in a table."""
    if not isinstance(table, dict):
        return table
    flat: dict[str, Any] = {}
    for name, value in table.items():
        inner = _dotted(value) if isinstance(value, dict) else {"": value}
        flat |= {f"{name}.{key}".removesuffix("."): ends for key, ends in inner.items()}
    return flat


@dataclass(frozen=True, repr=False)
class SensitivityResult(StudyResult):
    """`reports` are the results as `.sensitivity()` and the maximisers return them."""

    reports: list[Any]

    def blocks(self) -> list[str | Shown]:
        heading = "\n".join(filter(None, [self.study.title, self.dataset.attrs["source"]]))
        blocks = [block for report in self.reports for block in report.blocks()]
        return [heading, *blocks] if heading else blocks

    def plot(self) -> "Figure":
        return self.reports[0].plot()


class SensitivityStudy(Study):
    """One analysis of `[data]`, of `[outcomes]` or of a `[design]`."""

    starter = """\
# Run this with `jdiff run FILE`. For a binary series use [outcomes] and [fit]; or plan a [design].
kind = "sensitivity"
title = "The Nile: what does the verdict rest on?"

[data]
dataset = "nile"  # or file = "prices.csv", with time, value and log = true if needed

[compare]
plain = true      # false allows for seasons, breaks, noise and momentum
fit_alpha = true

[bounds]          # leave this table out to vary the three assumptions that matter most
longest_half_life = [5, 1000]
training_time = [0.1, 10]
"""

    replicates: None = None
    summary: None = None
    data: ValueSource | None = None
    compare: Compare = Compare()
    outcomes: OutcomeSource | None = None
    fit: FitTable = FitTable()
    sampler: Sampler = Sampler()
    design: Design | None = None
    verdict: Verdict = Verdict()
    bounds: Annotated[dict[str, tuple[float, float]] | None, BeforeValidator(_dotted)] = None

    @model_validator(mode="after")
    def _check_tables(self) -> Self:
        if sum(table is not None for table in (self.data, self.outcomes, self.design)) != 1:
            raise InputError("Give one of the tables [data], [outcomes] and [design].")
        ranks = len(set(listed(self.fit.link))) > 1
        needs = dict.fromkeys(("fit", "sampler"), (self.outcomes, "[outcomes]"))
        needs |= dict.fromkeys(("verdict", "bounds"), (self.data or ranks, "[data], or two links"))  # type: ignore[arg-type]
        needs |= {"compare": (self.data, "[data]"), "gradients": (None, "another kind of study")}  # type: ignore[dict-item]
        for name in self.model_dump(exclude_defaults=True).keys() & needs.keys():
            if not needs[name][0]:
                raise InputError(f"`{name}` needs {needs[name][1]}.")
        check_shocks(self.fit.sd, self.fit.sd_prior)
        if ranks and self.verdict.quantity not in (None, "log_bayes_factor"):
            raise InputError("The verdict between links is their log Bayes factor.")
        return self

    @property
    def headline(self) -> str:
        return "derivative"

    def build(self) -> Sweep:
        """Without labels, which are known only once the analysis has run."""
        return self._sweep(lambda: variables_of(self._analyse())[0], {}, {})

    def run(
        self, *, out: str | Path | None = None, scheduler: Any = None, progress: bool = False
    ) -> StudyResult:
        """The analysis takes seconds, so it runs here, and a sweep only labels and stores it."""
        reports = self._analyse()
        variables, coords = variables_of(reports)
        dims = {name: axes for name, (axes, _) in variables.items()}
        dataset = self._results(self._sweep(lambda: variables, dims, coords), out)
        return SensitivityResult(self, dataset, reports)

    def _sweep(self, variables: Any, dims: dict[str, Any], coords: dict[str, Any]) -> Sweep:
        loaded = self._loaded
        return self.sweep_over(
            lambda series: {name: values for name, (_, values) in variables().items()},
            {"series": dict.fromkeys(loaded.series or ["design"], 0)},
            vectorize=False,
            dims=dims,
            coords=coords,
            data=loaded.arrays(),
            source=loaded.description,
        )

    @functools.cached_property
    def _loaded(self) -> Loaded:
        if (table := self.data or self.outcomes) is None:
            return Loaded({})
        loaded = table.load()
        if len(loaded.series) != 1:
            raise InputError(f"A sensitivity study takes one series, not {len(loaded.series)}.")
        return loaded

    def _analyse(self) -> list[Any]:
        """The main report, then any others."""
        if self.design is not None:
            return [diffusion.design_sensitivity(**dict(self.design), key=self.seed)]
        (series,) = self._loaded.series.values()
        question = self.verdict.model_dump(exclude_none=True)
        if self.data is not None:
            options = self.compare.model_dump(exclude_none=True, exclude={"fit_alpha"})
            result = diffusion.compare(series.values, series.times, **options)
            fitted = [result.fit_alpha()] if self.compare.fit_alpha else []
            return [result.sensitivity(self.bounds, **question), *fitted]

        series = series.to_fit()
        structure = self.fit.model_dump(exclude={"link", "maximise"})
        structure |= {**self._loaded.covariates, "overdispersion": False}
        models = {x: model_of(series, link=x, nu=None, **structure) for x in listed(self.fit.link)}
        data: dict[str, Any] = series.outcomes | {"key": self.seed}
        reports: list[Any] = []
        if len(models) == 1:
            fit = binary.fit(next(iter(models.values())), **data, **dict(self.sampler))
        else:
            ranking = binary.rank(models, **data, **dict(self.sampler))
            question.pop("quantity", None)
            reports.append(ranking.sensitivity(self.bounds, **question))
            fit = ranking.entries[self.verdict.model or next(iter(ranking.entries))].fit
        reports.append(fit.sensitivity())
        if self.fit.maximise:
            reports.append(binary.maximise_evidence(fit.model, **data, wrt=self.fit.maximise))
        return reports


STUDY = SensitivityStudy
