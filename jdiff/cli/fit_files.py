"""`jdiff fit --out`: its files, which replace an earlier fit's and nobody else's."""

import csv
import os
import shutil
from pathlib import Path

import pandas as pd

from jdiff.binary import Fits
from jdiff.cli.fit_job import Job, Outcome
from jdiff.cli.fit_pooled import PooledOutcome
from jdiff.cli.output import note, refuse_input_file
from jdiff.errors import InputError, quoted
from jdiff.report.text import file_names, write_csv
from jdiff.runtime.atomic import write_atomically

INDEX, _COLUMNS = "files.csv", ["jdiff_fit_file", "of"]
_STAGING, _UNFINISHED = ".jdiff-saving", "UNFINISHED.txt"


def prepare(folder: Path, job: Job, source: str) -> None:
    """Refuse, before any sampling, to write over or remove a file that is not an earlier fit's."""
    folder.mkdir(parents=True, exist_ok=True)
    earlier = _earlier(folder)
    for name in (*_planned(job), _UNFINISHED, *earlier):
        path = folder / name
        refuse_input_file(path, source, "Choose another --out.")
        if path.exists() and name not in earlier:
            raise InputError(f"{quoted(path)} is in the way. Move it, or choose another --out.")


def save(folder: Path, job: Job, outcome: Outcome | PooledOutcome) -> None:
    """However this stops, the folder never holds files of two fits."""
    earlier, staging = _earlier(folder), folder / _STAGING
    fitted = outcome.analyses if isinstance(outcome, Outcome) else {}
    kept = {x: of for x, of in _planned(job).items() if not of or of in fitted}
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    try:
        if isinstance(outcome, PooledOutcome):
            outcome.write(staging)
        else:
            _write(staging, job, outcome)
        # The index names every file of either fit until the exchange is over.
        _write_index(folder, dict.fromkeys([*sorted(earlier), _UNFINISHED], "") | kept)
        (folder / _UNFINISHED).write_text("jdiff fit stopped while it saved. Run it again.\n")
        for name in earlier - {INDEX, _UNFINISHED}:
            (folder / name).unlink(missing_ok=True)
        for path in list(staging.iterdir()):
            path.replace(folder / path.name)
        (folder / _UNFINISHED).unlink()
        _write_index(folder, kept)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    replaced = ", in place of an earlier fit's" if earlier else ""
    note(f"Saved the draws, tables and figures in {folder}{replaced}.")


def _write_index(folder: Path, files: dict[str, str]) -> None:
    text = write_csv(pd.DataFrame(files.items(), columns=_COLUMNS), index=False)
    write_atomically(folder / INDEX, str(text).encode())


def _write(folder: Path, job: Job, outcome: Outcome) -> None:
    overview, endings = outcome.overview, _endings(job)
    for name, analysis in outcome.analyses.items():
        ending = "" if overview is None else endings[name]
        analysis.fit.save(folder / f"fit{ending}.nc")
        table = analysis.fit.to_frame()
        if analysis.predictions is not None:
            table = pd.concat([table, analysis.predictions.to_frame()], axis=1)
        write_csv(table, folder / f"probability{ending}.csv")
        if analysis.forecast is not None:
            write_csv(analysis.forecast.to_frame(), folder / f"forecast{ending}.csv")
        if analysis.backtest is not None:
            write_csv(analysis.backtest.to_frame(), folder / f"backtest{ending}.csv")
            analysis.backtest.plot().savefig(folder / f"backtest{ending}.png")
        if not isinstance(overview, Fits):
            analysis.fit.plot(analysis.forecast).savefig(folder / f"fit{ending}.png")
        if overview is None and analysis.sensitivity is not None:
            analysis.sensitivity.plot().savefig(folder / "sensitivity.png")
    if outcome.verdict is not None:
        outcome.verdict.plot().savefig(folder / "sensitivity.png")
    if overview is not None:
        overview.plot().savefig(folder / "fit.png")
        summary = overview.summary() if isinstance(overview, Fits) else overview.to_frame()
        write_csv(summary, folder / "summary.csv")


def _endings(job: Job) -> dict[str, str]:
    """What ends the names of each series' or link's files."""
    several = [series.name for series in job.reading.series] if job.each_series else list(job.links)
    return {name: f"-{safe}" for name, safe in file_names(several).items()}


def _planned(job: Job) -> dict[str, str]:
    """Each file that `job` may write, with the series or the link that it is about."""
    by_series, endings = job.each_series, _endings(job)
    files = {INDEX: "", "fit.png": "", "summary.csv": ""}
    if not by_series and len(endings) == 1:
        endings, files = {"": ""}, {INDEX: ""}
    kinds = ["fit{}.nc", "probability{}.csv"]
    kinds += ["forecast{}.csv"] * bool(job.horizon) + ["fit{}.png"] * (not by_series)
    kinds += ["backtest{}.csv", "backtest{}.png"] * bool(job.backtest)
    files |= {kind.format(ending): name for name, ending in endings.items() for kind in kinds}
    return files | ({"sensitivity.png": ""} if job.sensitivity and not by_series else {})


def _earlier(folder: Path) -> set[str]:
    """The files in `folder` that its index says a fit wrote."""
    if not (folder / INDEX).is_file():
        return set()
    with (folder / INDEX).open(encoding="utf-8", errors="replace", newline="") as file:
        if file.readline().strip() != ",".join(_COLUMNS):
            return set()
        return {row[0] for row in csv.reader(file) if row} & set(os.listdir(folder))
