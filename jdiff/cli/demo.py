"""`jdiff demo`: both analyses on embedded real data, and a small sweep."""

from pathlib import Path
from typing import Annotated, Any

import typer

from jdiff.cli.output import show
from jdiff.report import Table
from jdiff.runtime.settings import configure_jax

# The paper takes these as known. Per year, for the logarithm of US real GDP.
SIGMA, ALPHA = 0.018, 0.2


def demo(
    out: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="The folder for the figures.")
    ] = Path("jdiff-demo"),
) -> None:
    """Analyse US GDP and Seattle's rain, and run a small sweep, with figures."""
    out.mkdir(parents=True, exist_ok=True)
    configure_jax()
    parts = [
        ("US real GDP: a random walk, drifting, or reverting?", "gdp.png", _gdp),
        ("Seattle: the chance of rain through the year", "seattle.png", _seattle),
        ("A sweep over simulated diffusions", "sweep.png", _sweep),
    ]
    for number, (title, name, analyse) in enumerate(parts, 1):
        heading = f"{number}. {title}"
        show(f"{heading}\n{'=' * len(heading)}")
        result = analyse()
        result.plot().savefig(out / name)
        show(f"{result}\n\nFigure: {out / name}\n")


def _gdp() -> Any:
    import numpy as np

    from jdiff import datasets, diffusion
    from jdiff.runtime.programs import program
    from jdiff.timeaxis import elapsed

    series = np.log(datasets.gdp()).rename("log real GDP")
    path = diffusion.Path(elapsed(series.index).values, (series - series.iloc[0]).to_numpy())
    rows = [[pair, *map(float, factors)] for pair, factors in program(_paper_factors)(path).items()]
    title = f"The paper's log Bayes factors, with sigma = {SIGMA} and alpha = {ALPHA} known"
    show(f"{Table(['', 'intrinsic', 'fractional'], rows, title)}\n\nWith nothing taken as known:\n")
    return diffusion.compare(series)


def _paper_factors(path: Any) -> dict[str, list]:
    from jdiff.diffusion import Brownian, Drift, MeanReverting, log_fbf, log_ibf

    pairs: dict[str, Any] = {
        "M1 drift against M0 random walk": (Drift(), Brownian()),
        "M2 reverting against M0 random walk": (MeanReverting(ALPHA), Brownian()),
        "M2 reverting against M1 drift": (MeanReverting(ALPHA), Drift()),
    }
    return {
        name: [log_ibf(one, other, path, sigma=SIGMA), log_fbf(one, other, path, sigma=SIGMA)]
        for name, (one, other) in pairs.items()
    }


def _seattle() -> Any:
    from jdiff import datasets
    from jdiff.binary import LocalLevel, Model, StudentT, fit

    rain = datasets.seattle()
    return fit(Model(LocalLevel(), StudentT(nu=4.0)), rain["y"], rain["n"], key=0)


def _sweep() -> Any:
    from jdiff import studies

    config = {
        "kind": "diffusion",
        "title": "Evidence for mean reversion, on paths that do revert",
        "replicates": 1000,
        "grid": {"T": [10, 20, 50, 100, 200], "step": 0.1, "alpha": [0.05, 0.2, 0.8], "theta": 0.5},
        "summary": {"above": 0},
    }
    return studies.load(config).run()
