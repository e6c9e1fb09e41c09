"""`jdiff fit`: its text and its JSON."""

from typing import Any

from jdiff.binary import Evidence, Fit, Fits, Forecast, Ranking
from jdiff.binary.sensitivity.posterior import FitSensitivity
from jdiff.cli.fit_job import Analysis, Outcome
from jdiff.cli.fit_questions import in_words
from jdiff.cli.output import note, print_json, show
from jdiff.tables import Reading


def report(reading: Reading, outcome: Outcome, as_json: bool) -> None:
    if as_json:
        note(reading.description)
        if not outcome.converged:
            note("NOT CONVERGED: do not rely on these numbers.")
        elif outcome.warns:
            note("THE COUNTS REJECT THIS MODEL: they vary more than the binomial allows.")
        print_json(_document(outcome))
    else:
        parts = _paragraphs(outcome)
        # A failure to converge, or a rejected model, is the first thing that a result says.
        parts.insert(len(parts) if outcome.warns else 0, reading.description)
        show("\n\n".join(map(str, parts)))


def _paragraphs(outcome: Outcome) -> list[Any]:
    overview, analyses = outcome.overview, outcome.analyses
    parts: list[Any] = [] if overview is None else [overview]
    if isinstance(overview, Fits):
        noisy = [name for name, analysis in analyses.items() if analysis.choice is not None]
        parts += [f"Overdispersion is added for {', '.join(noisy)}."] * bool(noisy)
    elif overview is not None and outcome.converged and outcome.warns:
        parts.insert(0, "THE COUNTS REJECT THESE MODELS: they vary more than the binomial allows.")
    parts += [] if outcome.verdict is None else [outcome.verdict]
    for place, (name, analysis) in enumerate(analyses.items()):
        leads = place == 0 and not isinstance(overview, Fits)
        extras = [
            analysis.forecast if leads or isinstance(overview, Fits) else None,
            None if isinstance(overview, Ranking) else analysis.evidence,
            analysis.predictions,
            analysis.backtest,
            *in_words(analysis.answers),
            analysis.sensitivity if leads or isinstance(overview, Fits) else None,
        ]
        if leads:
            parts += [analysis.fit] + [analysis.choice] * (analysis.choice is not None)
        label = "" if overview is None else f"{name}: "
        parts += [f"{label}{extra}" for extra in extras if extra is not None]
    return parts


def _document(outcome: Outcome) -> Any:
    overview, analyses = outcome.overview, outcome.analyses
    if isinstance(overview, Fits):
        return [
            {"series": name, "status": overview.status(name)}
            | (_fields(analyses[name]) if name in analyses else {})
            for name in overview.names
        ]
    if isinstance(overview, Ranking):
        verdict = {"verdict_sensitivity": outcome.verdict.to_dict()} if outcome.verdict else {}
        return [
            _fields(analyses[name])
            | {"link_probability": entry.probability}
            | {"loo": {"elpd": entry.elpd_loo, "standard_error": entry.elpd_loo_error}}
            | (verdict if place == 0 else {})
            for place, (name, entry) in enumerate(overview.entries.items())
        ]
    return _fields(*analyses.values())


def _fields(analysis: Analysis) -> dict[str, Any]:
    fit = analysis.fit
    fields = fit_fields(analysis.link, fit, analysis.evidence, analysis.sensitivity)
    fields |= {"time": fit.time, "probability": fit.probability._asdict(), "outliers": fit.outliers}
    if fit.underlying is not None:
        fields["underlying"] = fit.underlying._asdict()
    if fit.weights:
        fields["weights"] = {name: curve._asdict() for name, curve in fit.weights.items()}
    if analysis.choice is not None:
        fields["checks"]["log_bayes_factor_for_overdispersion"] = analysis.choice.log_bayes_factor
    if analysis.forecast is not None:
        fields["forecast"] = forecast_fields(analysis.forecast)
    if analysis.backtest is not None:
        fields["backtest"] = analysis.backtest.to_dict()
    if analysis.predictions is not None:
        names = "one_step_ahead", "filtered", "log_score", "brier_score"
        fields |= {name: getattr(analysis.predictions, name) for name in names}
    return fields | analysis.answers


def fit_fields(
    link: str, fit: Fit, evidence: Evidence | None, sensitivity: FitSensitivity | None
) -> dict[str, Any]:
    """What a fit's JSON says that is not about single times."""
    ess, r_hat = fit.run.convergence.worst()
    fields = {
        "converged": fit.converged,
        "link": link,
        "model": fit.title,
        "parameters": {name: estimate._asdict() for name, estimate in fit.parameters.items()},
        "checks": fit.checks.to_dict(),
        "sampler": {
            "blocks": fit.run.blocks,
            "chains": fit.run.draws.start.shape[0],
            "draws": fit.run.draws.start.shape[1],
            "smallest_ess": ess,
            "largest_r_hat": r_hat,
            "seed": fit.seed,
        },
    }
    if fit.nu_information is not None:
        fields["nu_information"] = fit.nu_information._asdict()
    if evidence is not None:
        fields["log_evidence"] = evidence.value
        fields["log_evidence_standard_error"] = evidence.standard_error
    if sensitivity is not None:
        fields["sensitivity"] = sensitivity.to_dict()
    return fields


def forecast_fields(forecast: Forecast) -> dict[str, Any]:
    fields = {"time": forecast.time, **forecast.probability._asdict(), "median": forecast.median}
    fields |= {"trials": forecast.trials, "y": forecast.y._asdict() | {"median": forecast.y_median}}
    if forecast.underlying is not None:
        fields["underlying"] = forecast.underlying._asdict()
    return fields
