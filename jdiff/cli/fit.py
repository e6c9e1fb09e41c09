"""`jdiff fit`: its flags."""

from pathlib import Path
from typing import Annotated

import typer

from jdiff.cli.flags import By, File, Json, Time, option, switch, with_read_options
from jdiff.cli.sensitivity import Bound, Sensitivity, parse_bounds
from jdiff.errors import InputError, quoted
from jdiff.runtime.settings import configure_jax
from jdiff.tables import ReadOptions

NOT_CONVERGED = 3


@with_read_options
def fit(
    file: File,
    time: Time = None,
    y: Annotated[str | None, option("--y", "COL", "The column of outcomes or counts.")] = None,
    trials: Annotated[str | None, option("--trials", "COL", "The column of trials.")] = None,
    x: Annotated[
        list[str] | None, option("--x", "COL", "A covariate; text is a category. Repeatable.")
    ] = None,
    category: Annotated[
        list[str] | None, option("--category", "COL", "A covariate whose numbers are labels.")
    ] = None,
    session: Annotated[
        str | None, option("--session", "COL", "Let the state jump where this column changes.")
    ] = None,
    offset: Annotated[
        str | None, option("--offset", "COL", "A known part of the predictor.")
    ] = None,
    success: Annotated[
        str | None, option("--success", "TEXT", "The outcome that counts as 1.")
    ] = None,
    by: By = None,
    pool: Annotated[bool, switch("--pool", "Draw the --by series toward a group curve.")] = False,
    link: Annotated[
        list[str] | None,
        option(
            "--link",
            "L",
            "probit (default), logit, cloglog, t, skew-t, slash or variance-gamma; t:4 fixes its "
            "nu. Repeat it to rank links by their evidence.",
        ),
    ] = None,
    nu: Annotated[float | None, option("--nu", "N", "Fix nu, which is otherwise learned.")] = None,
    chance: Annotated[
        float | None, option("--chance", "P", "A floor: the chance of success by guessing.")
    ] = None,
    lapse: Annotated[bool, switch("--lapse", "Learn a lapse rate.")] = False,
    prior: Annotated[
        list[str] | None,
        option(
            "--prior", "NAME=LAW", "Such as level_sd='HalfNormal(0.1)', or a number. Repeatable."
        ),
    ] = None,
    trend: Annotated[
        str, option("--trend", "T", "level (default), linear, smooth, cyclic, ar1 or none.")
    ] = "level",
    seasonal: Annotated[
        list[float] | None, option("--seasonal", "STEPS", "A seasonal period; repeatable.", min=2)
    ] = None,
    harmonics: Annotated[
        int | None, option("--harmonics", "K", "Waves in each period (3).", min=1)
    ] = None,
    drifting: Annotated[bool, switch("--drifting", "Let the seasonal pattern change.")] = False,
    varying: Annotated[bool, switch("--varying", "Let the covariates' effects change.")] = False,
    varying_x: Annotated[
        list[str] | None, option("--varying-x", "COL", "A covariate whose effect changes.")
    ] = None,
    overdispersion: Annotated[
        str,
        option(
            "--overdispersion",
            "auto|yes|no",
            "Give each row's count noise of its own; by default, if the evidence is clear.",
        ),
    ] = "auto",
    forecast: Annotated[
        int | None,
        option(
            "--forecast",
            "H",
            "Forecast H steps past the last outcome. Later rows give their covariates and trials.",
            min=1,
        ),
    ] = None,
    backtest: Annotated[
        int | None,
        option("--backtest", "H", "Score forecasts H steps ahead from many origins.", min=1),
    ] = None,
    above: Annotated[
        float | None, option("--above", "P", "From when is the probability surely above P?")
    ] = None,
    higher: Annotated[
        tuple[str, str] | None,
        option("--higher", "T1 T2", "How likely is it to be higher at T1 than at T2?"),
    ] = None,
    effects: Annotated[
        bool, switch("--effects", "Give each covariate's effect on the probability.")
    ] = False,
    evidence: Annotated[bool, switch("--evidence", "Give the log marginal likelihood.")] = False,
    b: Annotated[
        float | None,
        option(
            "--b", "FRACTION", "Rank links by fractional Bayes factors, training on this share."
        ),
    ] = None,
    one_step: Annotated[
        bool, switch("--one-step", "Give filtered and one-step-ahead probabilities, with scores.")
    ] = False,
    sensitivity: Sensitivity = False,
    bound: Bound = None,
    draws: Annotated[
        int | None, option("--draws", "N", "Draws a chain; by default, until convergence.", min=1)
    ] = None,
    chains: Annotated[int, option("--chains", "N", "The number of chains (4).", min=1)] = 4,
    ess: Annotated[int, option("--ess", "N", "The smallest ESS to stop at (400).", min=1)] = 400,
    max_draws: Annotated[
        int | None, option("--max-draws", "N", "The budget of draws a chain.", min=4)
    ] = None,
    sampler: Annotated[
        str, option("--sampler", "S", "auto (default), joint, hamiltonian or augmentation.")
    ] = "auto",
    seed: Annotated[int, option("--seed", "S", "The random seed (0).", min=0)] = 0,
    as_json: Json = False,
    out: Annotated[
        Path | None, option("--out", "DIR", "Save the draws, a table and a figure.")
    ] = None,
    *,
    read_options: ReadOptions,
) -> None:
    """Fit a state space model to a yes/no or k-out-of-n series.

    Exits with 3 if the chains did not converge.
    """
    for flag, used, needed, given in [
        ("--varying", varying, "--x", x),
        ("--drifting", drifting, "--seasonal", seasonal),
        ("--harmonics", harmonics, "--seasonal", seasonal),
        ("--bound", bound, "two --link flags, which make a verdict", len(set(link or ())) > 1),
        ("--b", b is not None, "two --link flags", len(set(link or ())) > 1),
        ("--pool", pool, "--by", by),
        ("--effects", effects, "--x", x or category or varying_x),
        ("--above", above is not None, "a probability between 0 and 1", 0 < (above or 0) < 1),
    ]:
        if used and not given:
            raise InputError(f"{flag} needs {needed}.")
    if overdispersion not in ("auto", "yes", "no"):
        raise InputError(f"--overdispersion takes auto, yes or no, not {quoted(overdispersion)}.")
    if by and len(link or ()) > 1:
        raise InputError("Give one --link with --by.")
    alone: dict[str, object] = {
        "--trend": trend != "level",
        "--seasonal": seasonal,
        "--session": session,
    }
    alone |= {"--varying": varying or varying_x, "--backtest": backtest, "--one-step": one_step}
    if pool and (flags := [flag for flag, used in alone.items() if used]):
        raise InputError(f"--pool fits local levels with fixed covariates, so not with {flags[0]}.")
    laws = dict(text.partition("=")[::2] for text in prior or ())
    if overdispersion == "auto" and "noise_sd" in laws:
        overdispersion = "yes"
    bounds = parse_bounds(bound)

    from jdiff.tables import read_outcomes

    covariates = list(dict.fromkeys([*(x or ()), *(varying_x or ())]))
    reading = read_outcomes(
        file,
        time=time,
        y=y,
        trials=trials,
        x=covariates,
        offset=offset,
        by=by,
        success=success,
        options=read_options,
        session=session,
        category=category or (),
    )
    configure_jax()

    from jdiff.binary.presets import prior_from_text
    from jdiff.cli import fit_files
    from jdiff.cli.fit_job import Job, named_links
    from jdiff.cli.fit_output import report
    from jdiff.cli.fit_pooled import PooledOutcome, run_pooled
    from jdiff.cli.fit_questions import Questions

    drifts = zip(reading.x_columns, covariates, strict=False)
    job = Job(
        reading,
        named_links(link or ["probit"], nu, chance, lapse),
        {
            "trend": trend,
            "periods": seasonal or (),
            "harmonics": harmonics,
            "drifting": drifting,
            "varying": varying or [name for name, given in drifts if given in (varying_x or ())],
            "priors": {name.strip(): prior_from_text(law) for name, law in laws.items()},
        },
        {
            "draws": draws,
            "chains": chains,
            "min_ess": ess,
            "max_draws": max_draws,
            "sampler": sampler,
        },
        seed,
        forecast,
        evidence,
        one_step,
        sensitivity or bounds is not None,
        bounds,
        overdispersion,
        b,
        backtest,
        Questions(above, higher, effects),
        pool,
    )
    if out is not None:
        fit_files.prepare(out, job, file)
    outcome = run_pooled(job) if pool else job.run()
    try:
        if isinstance(outcome, PooledOutcome):
            outcome.report(as_json)
        else:
            report(reading, outcome, as_json)
    finally:
        # Even if the reader of a pipe has gone, as `head` does.
        if out is not None:
            fit_files.save(out, job, outcome)
    if not outcome.converged:
        raise typer.Exit(NOT_CONVERGED)
