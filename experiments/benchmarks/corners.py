"""Wall time and peak memory of every command and public function, at three sizes. Linux only.

    python -m experiments.benchmarks.corners [GROUP ...] [--rows 70 1500 15000]

Each cell is the first run, which compiles, then a second run, then the peak memory. A command
starts with an empty cache, and its times include the imports. A group of calls shares a process.
"""

import argparse
import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.benchmarks.corner_cases import CALLS, COMMANDS, CONFIGS, SET_UP


def write_inputs(folder: Path, rows: int) -> None:
    random = np.random.default_rng(rows)
    x = random.normal(size=rows)
    table = pd.DataFrame(
        {
            "t": np.arange(rows),
            "uneven": random.exponential(size=rows).cumsum(),
            "value": random.normal(size=rows).cumsum(),
            "x": x,
            "y": 0.5 * x + np.sin(np.arange(rows) / 70) + random.logistic(size=rows) > 0,
            "group": np.arange(rows) * 5 // rows,
        }
    )
    table.to_csv(folder / "data.csv", index=False)
    table.to_parquet(folder / "data.parquet")
    table.to_excel(folder / "data.xlsx", index=False)
    for name, text in CONFIGS.items():
        (folder / f"{name}.toml").write_text(text.replace("ROWS", str(rows)))


def cell(seconds: list[float], kilobytes: int) -> str:
    return f"{seconds[0]:.2f}, {seconds[1]:.2f} s; {kilobytes / 2**20:.1f} GB"


def time_command(command: str, folder: Path) -> str:
    seconds, peak = [], 0
    with tempfile.TemporaryDirectory() as scratch:
        for attempt in range(2):
            arguments = command.replace("OUT", f"{scratch}/{attempt}").split()
            start = time.perf_counter()
            child = subprocess.Popen(
                [sys.executable, "-m", "jdiff", *arguments],
                cwd=folder,
                env=os.environ | {"XDG_CACHE_HOME": scratch},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            _, status, usage = os.wait4(child.pid, 0)
            if status:
                return f"exit {os.waitstatus_to_exitcode(status)}"
            seconds.append(time.perf_counter() - start)
            peak = max(peak, usage.ru_maxrss)
    return cell(seconds, peak)


def time_calls(group: str) -> Iterator[str]:
    """Run a group's lines in this process. Methods that keep their answer are quick again."""
    import jax

    names: dict = {}
    exec(SET_UP, names)
    for line in CALLS[group]:
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
        seconds = []
        for _ in range(2):
            start = time.perf_counter()
            with contextlib.redirect_stdout(sys.stderr):
                exec(line if re.match(r"\w+ = ", line) else f"_ = {line}", names)
            jax.block_until_ready(names.get("_"))
            seconds.append(time.perf_counter() - start)
        peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
        yield cell(seconds, int(peak))


def measure(group: str, rows: int) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder), rows)
        if group in COMMANDS:
            return [time_command(command, Path(folder)) for command in COMMANDS[group]]
        child = [sys.executable, "-m", __spec__.name, group, "--inside", folder]
        cells = subprocess.run(child, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    return cells + ["failed"] * (len(CALLS[group]) - len(cells))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(COMMANDS | CALLS))
    parser.add_argument("--rows", nargs="+", type=int, default=[70, 1_500, 15_000])
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        os.chdir(options.inside)
        for text in time_calls(*options.groups):
            print(text, flush=True)
        sys.exit()
    for group in options.groups or COMMANDS | CALLS:
        columns = [measure(group, rows) for rows in options.rows]
        for name, *cells in zip((COMMANDS | CALLS)[group], *columns, strict=True):
            print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
