"""One cell of a binary study: its series, read or simulated, with their fits and evidence."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jdiff import binary
from jdiff.binary.keys import Keys
from jdiff.binary.posteriors import posteriors_of
from jdiff.binary.presets import link_from_text, preset_model, prior_from_text
from jdiff.binary.priors import half_normal, normal
from jdiff.binary.sampling import batch
from jdiff.binary.sampling.settings import Settings
from jdiff.binary.series import lay_out
from jdiff.errors import InputError
from jdiff.report.text import netcdf_name
from jdiff.studies.binary_truth import TRUTH_KEYS, simulated
from jdiff.studies.values import listed
from jdiff.tables import Series

# Compiling takes as long as a thousand short fits, so few lengths have programs of their own.
_LEAST_PADDED = 256


class _Problem(NamedTuple):
    model: binary.Model
    data: dict[str, Any]
    seed: int
    truth: np.ndarray | None
    choice: dict[str, bool]


def run_cell(key: jax.Array, **given: Any) -> dict[str, Any]:
    return run_replicates([key], **given)[0]


def run_replicates(
    key: list[jax.Array],
    *,
    record: list[str],
    sampler: dict[str, Any],
    curves: bool,
    batched: bool,
    b: float | None,
    **values: Any,
) -> list[dict[str, Any]]:
    """Each replicate's outputs. With `batched`, short series get `posterior` in place of `fit`."""
    problems = [_problem(each, **values) for each in key]
    posteriors: Any = [None] * len(problems)
    if batched:
        padded = max(_LEAST_PADDED, 2 ** (len(problems[0].data["y"]) - 1).bit_length())
        laid_out = [lay_out(x.model, **x.data, padded_steps=padded) for x in problems]
        if batch.suits(laid_out[0], Settings(**sampler)):
            keys = np.array([Keys(x.seed).own for x in problems])
            posteriors = posteriors_of(laid_out, keys, sampler["min_ess"])

    def outputs_of(problem: _Problem, found: binary.Posterior | None) -> dict[str, Any]:
        outputs: dict[str, Any] = {"converged": True if found is None else found.reliable}
        if "evidence" in record and found is not None and b is None:
            outputs |= {
                "log_evidence": found.log_evidence,
                "log_evidence_se": found.log_evidence_error,
            }
        elif "evidence" in record:
            evidence = binary.log_evidence(problem.model, **problem.data, key=problem.seed, b=b)
            outputs |= {"log_evidence": evidence.value, "log_evidence_se": evidence.standard_error}
            outputs["converged"] &= evidence.reliable
        if "fit" in record and found is not None:
            outputs |= _fitted(found.ess, found.parameters, found.probability[:3], problem, curves)
        elif "fit" in record:
            fit = binary.fit(
                problem.model, **problem.data, key=problem.seed, progress=False, **sampler
            )
            series, ess = fit.series, fit.run.convergence.worst().ess
            rows = np.searchsorted(np.arange(series.steps)[series.shown], series.timeline.places)
            outputs |= _fitted(
                ess, fit.parameters, np.array(fit.probability)[:, rows], problem, curves
            )
            outputs["converged"] &= fit.converged
        return outputs | problem.choice

    return list(map(outputs_of, problems, posteriors))


def _problem(
    key: jax.Array, *, overdispersion: str | None, series: Series | None = None, **values: Any
) -> _Problem:
    simulation = {name: values.pop(name) for name in TRUTH_KEYS}
    rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    seed, truth, choice = int(rng.integers(2**63)), None, {}
    if series is None:
        series, truth = simulated(rng, **simulation)
        values["x_names"] = () if series.x is None else ("x",)
    series = series.to_fit()
    model = model_of(series, overdispersion=overdispersion == "yes", **values)
    if (
        overdispersion in (None, "auto")
        and series.trials is not None
        and np.nanmax(series.trials) > 1
    ):
        choice["overdispersed"] = binary.choose_overdispersion(model, **series.outcomes).added
        model = model_of(series, overdispersion=choice["overdispersed"], **values)
    return _Problem(model, series.outcomes, seed, truth, choice)


def _fitted(
    ess: Any, parameters: dict[str, Any], band: Any, problem: _Problem, curves: bool
) -> dict[str, Any]:
    outputs: dict[str, Any] = {"ess": ess}
    for name, estimate in parameters.items():
        outputs[netcdf_name(f"fitted_{name}" if name in ("nu", "lapse") else name)] = estimate.mean
    (mean, lower, upper), truth = band, problem.truth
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
    overdispersion: bool,
    chance: float | None = None,
    lapse: str | None = None,
    priors: dict[str, str | float] | None = None,
    **covariates: Any,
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
        link_from_text(link, nu, chance, lapse == "yes"),
        trend,
        periods=listed(period),
        x=series.x,
        sessions=series.session,
        priors={name: prior_from_text(text) for name, text in (priors or {}).items()},
        **covariates,
        overdispersion=overdispersion,
        **parameters,
    )
