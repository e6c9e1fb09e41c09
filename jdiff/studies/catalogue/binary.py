"""`kind = "binary"`: fits and evidence of binary models, on your series or on simulated ones."""

import functools
import itertools
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PlainValidator, model_validator

from jdiff.binary.presets import TRENDS, link_from_text, prior_from_text, takes_nu
from jdiff.binary.sampling.batch import LEAST_SERIES
from jdiff.binary.series import MAX_STEPS
from jdiff.errors import InputError
from jdiff.studies.binary_cell import check_shocks, run_cell, run_replicates
from jdiff.studies.binary_truth import TRUTH_DEFAULTS, TRUTH_KEYS
from jdiff.studies.result import StudyResult
from jdiff.studies.sources import OutcomeSource
from jdiff.studies.study import Study, Table
from jdiff.studies.values import Positive, Real, choices, each, listed, numbers
from jdiff.sweep import Sweep

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


def _checked_link(text: Any) -> str:
    link_from_text(str(text))
    return text


Links = Annotated[Any, PlainValidator(lambda given: each(given, _checked_link))]
Trends = Annotated[Any, choices(Literal[tuple(TRENDS)])]  # type: ignore[valid-type]
_REPLICATES_A_CALL = 16
_MODEL_AXES = ("link", "lapse", "trend", "overdispersion")


class BinaryGrid(Table):
    """`[grid]`: the model that is fitted, then the series that is simulated if there is no data."""

    link: Links = "probit"
    nu: Positive = None
    chance: Annotated[Any, numbers(0, 1)] = None
    lapse: Annotated[Any, choices(Literal["yes", "no"])] = None
    trend: Trends = "level"
    period: Annotated[Any, numbers(above=1)] = None
    sd: Positive = None
    sd_prior: Positive = None
    start_prior: Positive = None
    overdispersion: Annotated[Any, choices(Literal["auto", "yes", "no"])] = None
    b: Annotated[Any, numbers(0, 1)] = None

    T: Annotated[Any, numbers(1, MAX_STEPS, integer=True)] = None
    trials: Annotated[Any, numbers(0, 10**9, integer=True)] = None
    true_link: Links = None
    true_sd: Positive = None
    flip: Annotated[Any, numbers(0, 0.5, or_equal=True)] = None
    true_trend: Trends = None
    true_phi: Annotated[Any, numbers(-1, 1)] = None
    true_period: Annotated[Any, numbers(above=1)] = None
    true_effect: Real = None
    true_overdispersion: Annotated[Any, numbers(0, 100, or_equal=True)] = None
    true_rate: Annotated[Any, numbers(0, 1)] = None

    @model_validator(mode="after")
    def _check_model(self) -> Self:
        check_shocks(self.sd, self.sd_prior)
        free = list(filter(takes_nu, listed(self.link)))
        if self.nu is not None and not free:
            raise InputError("`nu` needs the link t, slash or variance-gamma.")
        for text, nu in itertools.product(free, listed(self.nu)):
            link_from_text(text, nu)
        return self


class Sampler(Table):
    """`[sampler]`: arguments of `fit`. Without `draws`, each fit runs until it converges."""

    draws: int | None = Field(default=None, ge=4)
    chains: int = Field(default=4, ge=1)
    min_ess: float = Field(default=400, gt=0)
    max_draws: int | None = Field(default=None, ge=4)


class BinaryStudy(Study):
    """One fit and one evidence for each cell. Every model of a replicate sees the same series."""

    starter = """\
# Run this with `jdiff run FILE`. In [grid], one value is fixed; a list or a range is an axis.
kind = "binary"
title = "Rain in Seattle: does the prior or the link matter?"

[data]                        # leave this table out and give grid.T to simulate series
dataset = "seattle"           # or file = "rain.csv", with time, y, trials and x if needed

[grid]
link = ["probit", "t:4"]      # also logit, slash, variance-gamma; "t" alone learns nu
trend = "level"               # or smooth, linear, ar1, none
sd_prior = [0.05, 0.15, 0.5]  # the scale of a half-normal prior on the trend's shocks
"""

    record: Annotated[Any, choices(Literal["evidence", "fit"])] = Field(default=["evidence", "fit"])
    data: OutcomeSource | None = None
    grid: BinaryGrid = BinaryGrid()
    sampler: Sampler = Sampler()
    priors: dict[str, str | float] | None = None

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.gradients:
            raise InputError('gradients: for a binary model, use kind = "sensitivity".')
        for text in (self.priors or {}).values():
            prior_from_text(text)
        simulation = self.grid.model_dump(include=set(TRUTH_KEYS), exclude_none=True)
        if self.data and simulation:
            raise InputError(f"grid.{min(simulation)} is for simulated series, without [data].")
        if not self.data and self.grid.T is None:
            raise InputError("Give a [data] table, or grid.T to simulate series of that length.")
        return self

    @property
    def headline(self) -> str:
        if "evidence" in listed(self.record):
            return "log_evidence"
        return "ess" if self.data else "rmse"

    def build(self) -> Sweep:
        grid = dict(self.grid)
        options: dict[str, Any] = {}
        fixed: dict[str, Any] = {"record": listed(self.record), "sampler": dict(self.sampler)}
        fixed["priors"] = self.priors
        if self.data is None:
            grid |= {name: v for name, v in TRUTH_DEFAULTS.items() if grid[name] is None}
        else:
            loaded = self.data.load()
            grid, fixed = {"series": loaded.series} | grid, {**fixed, **loaded.covariates}
            options = {"data": loaded.arrays(), "source": loaded.description}
            if len(loaded.series) == 1 and "fit" in listed(self.record):
                from jdiff.report.figures.frame import plottable

                (series,) = loaded.series.values()
                options["coords"] = {"time": plottable(series.to_fit().times)}
                options["dims"] = dict.fromkeys(("probability", "lower", "upper"), ("time",))
        many = self.data is None or len(grid["series"]) >= LEAST_SERIES
        fixed |= {"curves": "dims" in options, "batched": many}
        if self.data is None:
            options["batch"] = _REPLICATES_A_CALL
        cell = functools.partial(run_replicates if "batch" in options else run_cell, **fixed)
        return self.sweep_over(cell, grid, vectorize=False, shared_noise=True, **options)

    def derive(self, dataset: "xr.Dataset") -> "xr.Dataset":
        """Each model's probability, all equally probable beforehand, and whether it is the best."""
        dims = [dim for dim in _MODEL_AXES if dim in dataset.dims]
        if "log_evidence" not in dataset or not dims:
            return dataset
        odds: Any = np.exp(dataset["log_evidence"] - dataset["log_evidence"].max(dims))
        probability = odds / odds.sum(dims, skipna=False)
        if "replicate" in dataset.dims:
            best = (odds == 1).where(probability.notnull())
            dataset = dataset.assign(chosen=best / best.sum(dims))
        return dataset.assign(model_probability=probability)

    def notes(self, summarised: "xr.Dataset") -> list[str]:
        flags = summarised.get("converged", summarised.get("converged_mean"))
        notes = []
        if flags is not None and (count := int((flags < 1).sum())):
            notes.append(
                f"NOT CONVERGED: do not rely on the {count} cells where `converged` is below 1."
            )
        if "overdispersed" in summarised and summarised["overdispersed"].any():
            notes.append("Overdispersion was added where `overdispersed` is 1: the counts need it.")
        if (
            self.summary
            and "evidence" in listed(self.record)
            and {*summarised.dims} & {*_MODEL_AXES}
        ):
            notes.append("Leave out [summary] to see how often each model is chosen.")
        return notes

    def plot(self, result: StudyResult) -> "Figure":
        """The fitted probabilities of one series; else the headline over the grid."""
        from jdiff.report.figures.studies import plot_grid

        if "probability" not in result.summarised:
            return super().plot(result)
        mean, lower, upper = (result.summarised[name] for name in ("probability", "lower", "upper"))
        places = {"x": "time", "column": "trend"} | self.figure.model_dump(exclude_none=True)
        return plot_grid(
            mean, lower, upper, title=self.title, band="band: the posterior interval", **places
        )


STUDY = BinaryStudy
