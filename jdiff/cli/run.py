"""`jdiff run` and `jdiff init`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jdiff.cli.output import note, show
from jdiff.errors import InputError, counted
from jdiff.report.text import file_name
from jdiff.runtime.settings import configure_jax

if TYPE_CHECKING:
    from jdiff.sweep import Sweep


def run(
    config: Annotated[Path, typer.Argument(help="A TOML file. `jdiff init` writes one.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The results' folder; by default results/NAME."),
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change one key, as in grid.alpha=0.5."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the config, and give its cells and memory.")
    ] = False,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the chunks on this dask scheduler.")
    ] = None,
) -> None:
    """Run a study and write DIR/results.nc. Run again, it resumes."""
    configure_jax()
    from jdiff.studies import load

    study = load(config, overrides or ())
    if dry_run:
        study.sweep.check_storable()
        show(_describe(study.sweep))
        return
    changes = [
        text for text in overrides or () if not text.startswith(("memory", "title", "figure"))
    ]
    out = out or Path("results") / file_name(" ".join([config.stem, *sorted(changes)]))
    try:
        result = study.run(out=out, scheduler=scheduler, progress=True)
        written = [out / "results.nc", *result.save_extras(out)]
    except KeyboardInterrupt:
        note(f"Stopped. The finished chunks are in {out}; the same command resumes.")
        raise
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"{out}: {cause}. Mend that, and the same command resumes.") from None
    show(result)
    show(f"\nWrote {', '.join(map(str, written))}")
    if not result.has_values:
        raise typer.Exit(1)


def init(
    file: Annotated[
        Path | None, typer.Argument(help="Where to write it; else it is printed.")
    ] = None,
    kind: Annotated[
        str, typer.Option(help="diffusion, series, compare, binary or sensitivity.")
    ] = "diffusion",
) -> None:
    """Write a starter config for `jdiff run`."""
    from jdiff.studies import starter

    text = starter(kind)
    if file is None:
        show(text.rstrip())
        return
    with file.open("x", encoding="utf-8") as stream:
        stream.write(text)
    show(f"Wrote {file}. Edit it, then: jdiff run {file}")


def _describe(sweep: "Sweep") -> str:
    from jdiff.sweep.limits import format_bytes

    plan = sweep.plan
    axes = " × ".join(f"{len(axis):,} {axis.name}" for axis in sweep.axes if len(axis) > 1)
    workers = len(sweep.workers(plan))
    lines = {
        "Cells": f"{sweep.cells:,}" + (f" = {axes}" if axes else ""),
        "Replicates": f"{plan.replicates:,}",
        "Chunks": f"{plan.chunks:,}, on {counted(workers, 'worker')}",
    }
    if not plan.chunk_bytes:
        lines["Memory"] = "that of one cell for each worker; it is not known beforehand"
    else:
        lines["Memory"] = f"{format_bytes(plan.chunk_bytes * workers)} for the running chunks"
        lines["Results"] = format_bytes(plan.result_bytes)
    if plan.unreduced_bytes > plan.result_bytes > 0:
        lines["Results"] += f" ({format_bytes(plan.unreduced_bytes)} without the summary)"
    return "\n".join(f"{name:<11}{text}" for name, text in lines.items())
