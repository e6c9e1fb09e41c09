"""A fit in words and tables."""

import numpy as np

from jdiff.binary.results.record import FitRecord
from jdiff.binary.sampling.convergence import R_HAT_LIMIT
from jdiff.errors import counted
from jdiff.report import Table
from jdiff.timeaxis import describe_time

_TIMES_SHOWN = 6


def describe(fit: FitRecord) -> list[str | Table]:
    """The printed summary. A failure to converge comes first, and then a rejected model."""
    blocks: list = [_warning(fit), fit.checks.warning(), _data(fit), _probabilities(fit)]
    blocks += [_parameters(fit), fit.checks.sentences(), _tails(fit), _sampling(fit)]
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
    step = "" if fit.step == "1" else f", {fit.step} apart"
    return (
        f"{fit.title}\n{fit.data.successes.sum():,.0f} of {trials.sum():,.0f} trials succeeded, "
        f"over {counted(len(trials), 'time')}{step}"
        + (f" ({missing:,} missing)." if missing else ".")
    )


def _probabilities(fit: FitRecord) -> Table:
    mean, lower, upper = fit.underlying or fit.probability
    notes = dict.fromkeys(np.linspace(0, len(mean) - 1, _TIMES_SHOWN).astype(int), "")
    notes |= {mean.argmin(): "lowest", mean.argmax(): "highest"}
    rows = [
        [describe_time(fit.time[at]), mean[at], lower[at], upper[at], note]
        for at, note in sorted(notes.items())
    ]
    title = "Probability of success"
    if fit.underlying is not None:
        noise = np.sqrt(np.mean((fit.probability.mean - mean) ** 2))
        title = (
            f"Underlying probability of success, without each time's noise of about ±{noise:.2g}"
        )
    return Table(["time", "mean", "5%", "95%", ""], rows, title)


def _parameters(fit: FitRecord) -> Table | None:
    rows = [
        [name, *estimate[:4], f"{estimate.ess:.0f}", f"{estimate.r_hat:.3f}"]
        for name, estimate in fit.parameters.items()
    ]
    header = ["", "mean", "sd", "5%", "95%", "ESS", "R-hat"]
    return Table(header, rows, "Parameters, on the link's scale", max_rows=200) if rows else None


def _tails(fit: FitRecord) -> str:
    lines = []
    if information := fit.nu_information:
        bits = information.bits
        amount = "almost nothing" if bits < 0.1 else "a little" if bits < 0.5 else "a good deal"
        lines.append(
            f"The data said {amount} about nu ({bits:.2f} bits): its 90% interval went from "
            "{:.3g}–{:.3g} to {:.3g}–{:.3g}.".format(*information.prior, *information.posterior)
        )
    if len(outliers := fit.outliers):
        first = ", ".join(describe_time(time) for time in outliers[:_TIMES_SHOWN])
        more = ", ..." if len(outliers) > _TIMES_SHOWN else "."
        lines.append(
            f"Surprising given the rest, at {counted(len(outliers), 'time')}: {first}{more}"
        )
    return "\n".join(lines)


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
