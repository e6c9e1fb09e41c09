"""`kind = "binary"`: fits and evidence of binary models, on your series or on simulated ones."""

import functools
import itertools
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import jax
import numpy as np
from pydantic import Field, PlainValidator, model_validator

from jdiff import binary
from jdiff.binary.presets import TRENDS, link_from_text, preset_model
from jdiff.binary.priors import half_normal, normal
from jdiff.binary.series import MAX_STEPS
from jdiff.errors import InputError
from jdiff.studies.result import StudyResult
from jdiff.studies.sources import Outcomes, OutcomeSource
from jdiff.studies.study import Study, Table
from jdiff.studies.values import Positive, choices, each, listed, numbers
from jdiff.sweep import Sweep
from jdiff.text import netcdf_name
from jdiff.timeaxis import elapsed, regular_grid

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

_SIMULATION_DEFAULTS = {"trials": 1, "true_link": "probit", "true_sd": 0.1, "flip": 0.0}


def _checked_link(text: Any) -> str:
    link_from_text(str(text))
    return text


Links = Annotated[Any, PlainValidator(lambda given: each(given, _checked_link))]


class Grid(Table):
    """`[grid]`: the model that is fitted, then the series that is simulated if there is no data."""

    link: Links = "probit"
    nu: Positive = None
    trend: Annotated[Any, choices(Literal[tuple(TRENDS)])] = "level"  # type: ignore[valid-type]
    period: Annotated[Any, numbers(above=1)] = None
    sd: Positive = None
    sd_prior: Positive = None
    start_prior: Positive = None

    T: Annotated[Any, numbers(1, MAX_STEPS, integer=True)] = None
    trials: Annotated[Any, numbers(0, 10**9, integer=True)] = None
    true_link: Links = None
    true_sd: Positive = None
    flip: Annotated[Any, numbers(0, 0.5, or_equal=True)] = None

    @model_validator(mode="after")
    def _check_model(self) -> Self:
        if self.sd is not None and self.sd_prior is not None:
            raise InputError("Give `sd` to fix it or `sd_prior` to learn it, not both.")
        free = [
            text
            for text in listed(self.link)
            if ":" not in text and hasattr(link_from_text(text), "nu")
        ]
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
    grid: Grid = Grid()
    sampler: Sampler = Sampler()

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        simulation = self.grid.model_dump(include={"T", *_SIMULATION_DEFAULTS}, exclude_none=True)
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
        if self.data is None:
            grid |= {name: v for name, v in _SIMULATION_DEFAULTS.items() if grid[name] is None}
        else:
            series, options["source"] = self.data.load()
            grid = {"series": series} | grid
            options["data"] = [[*series], *itertools.chain(*map(_arrays, series.values()))]
            if len(series) == 1 and "fit" in listed(self.record):
                from jdiff.plots.frame import plottable

                options["coords"] = {"time": plottable(next(iter(series.values())).times)}
                options["dims"] = dict.fromkeys(("probability", "lower", "upper"), ("time",))
        cell = functools.partial(
            _cell, record=listed(self.record), sampler=dict(self.sampler), curves="dims" in options
        )
        return self.sweep_over(cell, grid, vectorize=False, shared_noise=True, **options)

    def derive(self, dataset: "xr.Dataset") -> "xr.Dataset":
        """The probability of each link and trend, all equally probable beforehand."""
        dims = [dim for dim in ("link", "trend") if dim in dataset.dims]
        if "log_evidence" not in dataset or not dims:
            return dataset
        odds: Any = np.exp(dataset["log_evidence"] - dataset["log_evidence"].max(dims))
        return dataset.assign(model_probability=odds / odds.sum(dims, skipna=False))

    def notes(self, summarised: "xr.Dataset") -> list[str]:
        flags = summarised.get("converged", summarised.get("converged_mean"))
        if flags is None or not (doubtful := int((flags < 1).sum())):
            return []
        return [f"NOT CONVERGED: do not rely on the {doubtful} cells where `converged` is below 1."]

    def plot(self, result: StudyResult) -> "Figure":
        """The fitted probabilities of one series; else the headline over the grid."""
        from jdiff.plots.studies import plot_grid

        if "probability" not in result.summarised:
            return super().plot(result)
        mean, lower, upper = (result.summarised[name] for name in ("probability", "lower", "upper"))
        places = {"x": "time", "column": "trend"} | self.figure.model_dump(exclude_none=True)
        return plot_grid(
            mean, lower, upper, title=self.title, band="band: the posterior interval", **places
        )


def _arrays(outcomes: Outcomes) -> list[np.ndarray]:
    columns = (column for column in outcomes[1:5] if column is not None)
    return [elapsed(outcomes.times).values, *columns]


def _cell(
    key: jax.Array,
    *,
    record: list[str],
    sampler: dict[str, Any],
    curves: bool,
    series: Outcomes | None = None,
    **values: Any,
) -> dict[str, Any]:
    simulation = {name: values.pop(name) for name in ("T", *_SIMULATION_DEFAULTS)}
    rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    seed, truth = int(rng.integers(2**63)), None
    if series is None:
        series, truth = _simulate(rng, **simulation)
    model = model_of(series, **values)
    data: dict[str, Any] = {"trials": series.trials, "offset": series.offset, "times": series.times}

    outputs: dict[str, Any] = {}
    converged = True
    if "evidence" in record:
        evidence = binary.log_evidence(model, series.y, **data, key=seed)
        outputs = {"log_evidence": evidence.value, "log_evidence_se": evidence.standard_error}
        converged = bool(evidence.reliable)
    if "fit" in record:
        fit = binary.fit(model, series.y, **data, key=seed, progress=False, **sampler)
        converged = converged and fit.converged
        outputs |= _fitted(fit, series, truth, curves)
    return outputs | {"converged": converged}


def _fitted(fit: binary.Fit, series: Outcomes, truth: Any, curves: bool) -> dict[str, Any]:
    outputs: dict[str, Any] = {"ess": fit.run.convergence.worst()[0]}
    for name, estimate in fit.parameters.items():
        outputs[netcdf_name("fitted_nu" if name == "nu" else name)] = estimate.mean
    has_gaps = len(fit.time) > len(series.y)
    rows = regular_grid(series.times).positions if has_gaps else slice(None)
    mean, lower, upper = (
        getattr(fit.probability, part)[rows] for part in ("mean", "lower", "upper")
    )
    if truth is not None:
        outputs["rmse"] = np.sqrt(np.mean((mean - truth) ** 2))
        outputs["coverage"] = np.mean((lower <= truth) & (truth <= upper))
    return outputs | ({"probability": mean, "lower": lower, "upper": upper} if curves else {})


def model_of(
    series: Outcomes,
    *,
    link: str,
    nu: float | None,
    trend: str,
    period: float | None,
    sd: float | None,
    sd_prior: float | None,
    start_prior: float | None,
) -> binary.Model:
    """A setting that a trend does not have is passed over, so that one grid serves all trends."""
    parameters: dict[str, Any] = {}
    if trend != "none":
        shocks = sd if sd_prior is None else half_normal(sd_prior)
        parameters["level_sd" if trend == "linear" else "sd"] = shocks
    if trend not in ("none", "ar1") and start_prior is not None:
        parameters["start"] = normal(0.0, start_prior)
    covariates: dict[str, Any] = {"x": series.x, "x_names": series.x_names}
    return preset_model(
        len(series.y),
        link_from_text(link, nu),
        trend,
        periods=listed(period),
        **covariates,
        **parameters,
    )


def _simulate(
    rng: np.random.Generator, *, T: int, trials: int, true_link: str, true_sd: float, flip: float
) -> tuple[Outcomes, np.ndarray]:
    """A random walk that starts near even odds, and its outcomes with a share of them flipped."""
    model = preset_model(T, link_from_text(true_link), sd=true_sd, start=normal(0.0, 0.5))
    drawn = binary.simulate(model, T, trials, key=int(rng.integers(2**63)))
    y = drawn.y - rng.binomial(drawn.y, flip) + rng.binomial(trials - drawn.y, flip)
    return Outcomes(np.arange(T), y, np.full(T, trials)), drawn.probability


STUDY = BinaryStudy
