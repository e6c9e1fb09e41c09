"""One cell of a binary study: a series, read or simulated, with its fit and its evidence."""

from typing import Any

import jax
import numpy as np

from jdiff import binary
from jdiff.binary.presets import link_from_text, preset_model
from jdiff.binary.priors import half_normal, normal
from jdiff.errors import InputError
from jdiff.report.text import netcdf_name
from jdiff.studies.values import listed
from jdiff.tables import Series
from jdiff.timeaxis import regular_grid

SIMULATION_DEFAULTS = {"trials": 1, "true_link": "probit", "true_sd": 0.1, "flip": 0.0}


def run_cell(
    key: jax.Array,
    *,
    record: list[str],
    sampler: dict[str, Any],
    curves: bool,
    series: Series | None = None,
    **values: Any,
) -> dict[str, Any]:
    simulation = {name: values.pop(name) for name in ("T", *SIMULATION_DEFAULTS)}
    rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    seed, truth = int(rng.integers(2**63)), None
    if series is None:
        series, truth = _simulate(rng, **simulation)
    series = series.to_fit()
    model, data = model_of(series, **values), series.outcomes

    outputs: dict[str, Any] = {}
    converged = True
    if "evidence" in record:
        evidence = binary.log_evidence(model, **data, key=seed)
        outputs = {"log_evidence": evidence.value, "log_evidence_se": evidence.standard_error}
        converged = bool(evidence.reliable)
    if "fit" in record:
        fit = binary.fit(model, **data, key=seed, progress=False, **sampler)
        converged = converged and fit.converged
        outputs |= _fitted(fit, series, truth, curves)
    return outputs | {"converged": converged}


def _fitted(fit: binary.Fit, series: Series, truth: Any, curves: bool) -> dict[str, Any]:
    outputs: dict[str, Any] = {"ess": fit.run.convergence.worst()[0]}
    for name, estimate in fit.parameters.items():
        outputs[netcdf_name("fitted_nu" if name == "nu" else name)] = estimate.mean
    has_gaps = len(fit.time) > len(series.values)
    rows = regular_grid(series.times).positions if has_gaps else slice(None)
    mean, lower, upper = (
        getattr(fit.probability, part)[rows] for part in ("mean", "lower", "upper")
    )
    if truth is not None:
        outputs["rmse"] = np.sqrt(np.mean((mean - truth) ** 2))
        outputs["coverage"] = np.mean((lower <= truth) & (truth <= upper))
    return outputs | ({"probability": mean, "lower": lower, "upper": upper} if curves else {})


def check_shocks(sd: Any, sd_prior: Any) -> None:
    if sd is not None and sd_prior is not None:
        raise InputError("Give `sd` to fix it or `sd_prior` to learn it, not both.")


def model_of(
    series: Series,
    *,
    link: str,
    nu: float | None,
    trend: str,
    period: float | None,
    sd: float | None,
    sd_prior: float | None,
    start_prior: float | None,
    x_names: tuple[str, ...] = (),
) -> binary.Model:
    """A setting that a trend does not have is passed over, so that one grid serves all trends."""
    parameters: dict[str, Any] = {}
    if trend != "none":
        shocks = sd if sd_prior is None else half_normal(sd_prior)
        parameters["level_sd" if trend == "linear" else "sd"] = shocks
    if trend not in ("none", "ar1") and start_prior is not None:
        parameters["start"] = normal(0.0, start_prior)
    return preset_model(
        len(series.values),
        link_from_text(link, nu),
        trend,
        periods=listed(period),
        x=series.x,
        x_names=x_names,
        **parameters,
    )


def _simulate(
    rng: np.random.Generator, *, T: int, trials: int, true_link: str, true_sd: float, flip: float
) -> tuple[Series, np.ndarray]:
    """A random walk that starts near even odds, and its outcomes with a share of them flipped."""
    model = preset_model(T, link_from_text(true_link), sd=true_sd, start=normal(0.0, 0.5))
    drawn = binary.simulate(model, T, trials, key=int(rng.integers(2**63)))
    y = drawn.y - rng.binomial(drawn.y, flip) + rng.binomial(trials - drawn.y, flip)
    series = Series("simulated", np.arange(T), np.asarray(y), np.arange(T), np.full(T, trials))
    return series, np.asarray(drawn.probability)
