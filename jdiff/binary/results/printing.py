"""A fit in words and tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jdiff.binary.results.record import FitRecord
from jdiff.binary.results.summaries import Band
from jdiff.binary.sampling.convergence import R_HAT_LIMIT
from jdiff.errors import counted
from jdiff.report import Table
from jdiff.timeaxis import describe_time

_TIMES_SHOWN = 6


def describe(fit: FitRecord, curves: Sequence[str | Table] = ()) -> list[str | Table]:
    """The printed summary. A failure to converge comes first, and then a rejected model.

    `curves` stand in for all that is said of single times.
    """
    blocks: list = [_warning(fit), fit.checks.warning(), *(curves or [_data(fit), _curve(fit)])]
    blocks += [_parameters(fit), _weights(fit), fit.checks.sentences(), _tails(fit)]
    blocks += ["" if curves else _outliers(fit), _sampling(fit)]
    return [block for block in blocks if block]


def _warning(fit: FitRecord) -> str:
    if fit.converged:
        return ""
    convergence = fit.run.convergence
    if not convergence.complete:
        return (
            "NOT CONVERGED: do not rely on these numbers. The posterior has more modes than the "
            "sampler could cover.\nUse tighter priors, a lighter-tailed link or a simpler model."
        )
    ess, r_hat = convergence.worst()
    return (
        f"NOT CONVERGED: do not rely on these numbers. The smallest ESS is {ess:.0f} and the "
        f"largest R-hat {r_hat:.3f}, where {convergence.min_ess:g} and under {R_HAT_LIMIT} are "
        "needed.\nAllow more draws, or use tighter priors or a simpler model."
    )


def _data(fit: FitRecord) -> str:
    trials = fit.data.trials
    missing = int(np.sum(trials == 0))
    noun, step = "time", "" if fit.step == "1" else f", {fit.step} apart"
    if fit.known_series is not None and fit.series.timeline.clock is not None:
        noun, step = "row", f", with time in steps of {fit.step}"
    return (
        f"{fit.title}\n{fit.data.successes.sum():,.0f} of {trials.sum():,.0f} trials succeeded, "
        f"over {counted(len(trials), noun)}{step}"
        + (f" ({missing:,} missing)." if missing else ".")
    )


def _curve(fit: FitRecord) -> Table:
    if fit.underlying is None:
        return curve_table("Probability of success", fit.time, fit.probability)
    noise = np.sqrt(np.mean((fit.probability.mean - fit.underlying.mean) ** 2))
    title = f"Underlying probability of success, from which rows stray by about {noise:.2g}"
    return curve_table(title, fit.time, fit.underlying)


def curve_table(title: str, time: Any, curve: Band) -> Table:
    """A few evenly spread times, and the lowest and the highest."""
    notes = dict.fromkeys(np.linspace(0, len(time) - 1, _TIMES_SHOWN).astype(int), "")
    notes |= {curve.mean.argmin(): "lowest", curve.mean.argmax(): "highest"}
    rows = [
        [describe_time(time[at]), *(part[at] for part in curve), note]
        for at, note in sorted(notes.items())
    ]
    return Table(["time", "mean", "5%", "95%", ""], rows, title)


def _parameters(fit: FitRecord) -> Table | None:
    rows = [
        [name, *estimate[:4], f"{estimate.ess:.0f}", f"{estimate.r_hat:.3f}"]
        for name, estimate in fit.parameters.items()
    ]
    header = ["", "mean", "sd", "5%", "95%", "ESS", "R-hat"]
    return Table(header, rows, "Parameters, on the link's scale", max_rows=200) if rows else None


def _weights(fit: FitRecord) -> Table | None:
    times = np.unique(np.linspace(0, len(fit.time) - 1, _TIMES_SHOWN).astype(int))
    rows = [
        [name if at == 0 else "", describe_time(fit.time[at]), *(part[at] for part in curve)]
        for name, curve in fit.weights.items()
        for at in times
    ]
    header = ["", "time", "mean", "5%", "95%"]
    return Table(header, rows, "Drifting weights, on the link's scale", 200) if rows else None


def _tails(fit: FitRecord) -> str:
    if (information := fit.nu_information) is None:
        return ""
    bits = information.bits
    amount = "almost nothing" if bits < 0.1 else "a little" if bits < 0.5 else "a good deal"
    return (
        f"The data said {amount} about nu ({bits:.2f} bits): its 90% interval went from "
        "{:.3g}–{:.3g} to {:.3g}–{:.3g}.".format(*information.prior, *information.posterior)
    )


def _outliers(fit: FitRecord) -> str:
    if not len(outliers := fit.outliers):
        return ""
    first = ", ".join(describe_time(time) for time in outliers[:_TIMES_SHOWN])
    more = ", ..." if len(outliers) > _TIMES_SHOWN else "."
    return f"Surprising given the rest, at {counted(len(outliers), 'time')}: {first}{more}"


def _sampling(fit: FitRecord) -> str:
    run = fit.run
    chains, draws = run.draws.start.shape[:2]
    ess, r_hat = run.convergence.worst()
    thinned = f" Paths are kept from one draw in {run.stride}." if run.stride > 1 else ""
    return (
        f"{counted(chains, 'chain')} of {counted(draws, 'draw')} after {run.warmup:,} of warm-up, "
        f"by {' + '.join(run.blocks)}; seed {fit.seed}.\n"
        f"Smallest ESS {ess:.0f}, largest R-hat {r_hat:.4f}.{thinned}"
    )
