"""`jdiff fit --out`: its files, which replace an earlier fit's and nobody else's."""

import csv
import os
from pathlib import Path

import pandas as pd

from jdiff.binary import Fits
from jdiff.cli.fit_job import Job, Outcome
from jdiff.cli.output import note, refuse_input_file
from jdiff.errors import InputError, quoted
from jdiff.report.text import file_name, write_csv

INDEX, _COLUMNS = "files.csv", ["jdiff_fit_file", "of"]


def prepare(folder: Path, job: Job, source: str) -> None:
    """Refuse, before any sampling, to write over or remove a file that is not an earlier fit's."""
    folder.mkdir(parents=True, exist_ok=True)
    earlier = _earlier(folder)
    for name in (*_planned(job), *earlier):
        path = folder / name
        refuse_input_file(path, source, "Choose another --out.")
        if path.exists() and name not in earlier:
            raise InputError(f"{quoted(path)} is in the way. Move it, or choose another --out.")


def save(folder: Path, job: Job, outcome: Outcome) -> None:
    overview, planned, earlier = outcome.overview, _planned(job), _earlier(folder)
    kept = [row for row in planned.items() if not row[1] or row[1] in outcome.analyses]
    # The rest are written over in turn, so a save that fails leaves what it has not reached.
    for name in earlier - dict(kept).keys():
        (folder / name).unlink(missing_ok=True)
    write_csv(pd.DataFrame(kept, columns=_COLUMNS), folder / INDEX, index=False)

    for name, analysis in outcome.analyses.items():
        ending = "" if overview is None else f"-{file_name(name)}"
        analysis.fit.save(folder / f"fit{ending}.nc")
        table = analysis.fit.to_frame()
        if analysis.predictions is not None:
            table = table.join(analysis.predictions.to_frame())
        write_csv(table, folder / f"probability{ending}.csv")
        if analysis.forecast is not None:
            write_csv(analysis.forecast.to_frame(), folder / f"forecast{ending}.csv")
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
    replaced = ", in place of an earlier fit's" if earlier else ""
    note(f"Saved the draws, tables and figures in {folder}{replaced}.")


def _planned(job: Job) -> dict[str, str]:
    """Each file that `job` may write, with the series or the link that it is about."""
    by_series = "by" in job.reading.columns
    several = [series.name for series in job.reading.series] if by_series else list(job.links)
    endings = {f"-{file_name(name)}": name for name in several}
    files = {INDEX: "", "fit.png": "", "summary.csv": ""}
    if not by_series and len(several) == 1:
        endings, files = {"": ""}, {INDEX: ""}
    kinds = ["fit{}.nc", "probability{}.csv"]
    kinds += ["forecast{}.csv"] * bool(job.horizon) + ["fit{}.png"] * (not by_series)
    files |= {kind.format(ending): name for ending, name in endings.items() for kind in kinds}
    return files | ({"sensitivity.png": ""} if job.sensitivity and not by_series else {})


def _earlier(folder: Path) -> set[str]:
    """The files in `folder` that its index says a fit wrote."""
    if not (folder / INDEX).is_file():
        return set()
    with (folder / INDEX).open(encoding="utf-8", errors="replace", newline="") as file:
        if file.readline().strip() != ",".join(_COLUMNS):
            return set()
        return {row[0] for row in csv.reader(file) if row} & set(os.listdir(folder))
