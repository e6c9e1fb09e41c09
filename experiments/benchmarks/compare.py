"""`compare` beside loops over arch's unit-root tests, and its time against a series' length.

    taskset -c 0 python experiments/benchmarks/compare.py panel
    taskset -c 0 python experiments/benchmarks/compare.py length
    python experiments/benchmarks/compare.py command

Needs the `benchmarks` extra. Compilation is timed apart, as the first call's excess.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

import jdiff


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def mixed_series(count: int, length: int, rng: np.random.Generator) -> np.ndarray:
    """Equal shares of walks, drifting walks, noisy walks, and half-lives of 1, 3 and 10."""
    series = np.empty((count, length))
    kinds = [(1, 0, 0), (1, 0.5, 0), (1, 0, 1), (0.5, 0, 0), (0.79, 0, 0), (0.93, 0.1, 0)]
    for first, (rho, drift, noise) in enumerate(kinds):
        rows = series[first :: len(kinds)]
        rows[:] = lfilter([1], [1, -rho], rng.normal(size=rows.shape))
        rows += drift * np.arange(length) + noise * rng.normal(size=rows.shape)
    return series


def panel(count: int, length: int) -> None:
    from arch.unitroot import DFGLS, KPSS, ZivotAndrews

    rng = np.random.default_rng(0)
    series = mixed_series(count, length, rng)
    uneven = np.cumsum(rng.exponential(size=length))

    def loop(test: type) -> list[float]:
        return [test(row, trend="ct").pvalue for row in series[:300]]

    tests = DFGLS, KPSS, ZivotAndrews
    rivals = [min(seconds(partial(loop, test)) for _ in range(3)) / 300 for test in tests]
    baseline = rivals[0]
    each = ", ".join(
        f"{test.__name__} {x * 1e6:.0f}" for test, x in zip(tests, rivals, strict=True)
    )
    print(f"{count:,} series of {length} points; µs each on 300 of them: {each}")
    season = 5 * np.sin(2 * np.pi * np.arange(length) / 12)

    def report(name: str, rows: int, work: Callable[[np.ndarray], object]) -> None:
        first, warm = (seconds(partial(work, series[:1000])) for _ in range(2))
        each = seconds(partial(work, series[:rows])) / rows
        print(
            f"{name:26} {rows:6} series {each * 1e6:7.1f} µs each {baseline / each:6.1f} x DF-GLS"
            f" {sum(rivals) / each:7.1f} x all three  compiling {first - warm:.1f} s"
        )

    for name, plain in [("plain", True), ("default", False)]:
        compare = partial(jdiff.compare, plain=plain)
        report(name, count, compare)
        report(f"{name}, uneven times", 1000, partial(compare, times=uneven))
        report(f"{name}, with intervals", 1000, lambda x, run=compare: run(x).estimates())
    report("default, with a season", 1000, lambda x: jdiff.compare(x + season))


def length(longest: int) -> None:
    rng = np.random.default_rng(0)
    print("nanoseconds a point, for a series with a half-life of 10 steps")
    for size in (10**k for k in range(4, 8) if 10**k <= longest):
        series = lfilter([1], [1, -0.93], rng.normal(size=size))
        cells = []
        for name, plain in [("plain", True), ("default", False)]:
            # A constant series of the same length compiles the same program.
            jdiff.compare(np.zeros((1, size)), plain=plain)
            taken = seconds(partial(jdiff.compare, series, plain=plain))
            cells.append(f"{name} {taken / size * 1e9:7.1f}")
        print(f"{size:12,}", *cells, sep="   ", flush=True)


def command() -> None:
    with tempfile.TemporaryDirectory() as folder:
        file, cache = Path(folder, "series.csv"), Path(folder, "cache")
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}

        def run(*arguments: str) -> float:
            line = [sys.executable, *arguments]
            return seconds(
                partial(subprocess.run, line, env=environment, check=True, capture_output=True)
            )

        def compare(rows: int) -> float:
            values = np.random.default_rng(0).normal(size=rows).cumsum()
            file.write_text("time,value\n" + "".join(f"{t},{x}\n" for t, x in enumerate(values)))
            return run("-m", "jdiff", "compare", str(file))

        cold, compiled = compare(255), len(list(cache.iterdir()))
        warm = min(compare(rows) for rows in (256, 257, 258))
        imports = min(run("-c", "import jax, pandas") for _ in range(3))
        print(f"empty cache {cold:.2f} s, warm {warm:.2f} s, imports {imports:.2f} s")
        added = len(list(cache.iterdir())) - compiled
        print(f"{warm / imports:.2f} x imports; programs compiled for longer files: {added}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["panel", "length", "command"])
    parser.add_argument("--series", type=int, default=20_000)
    parser.add_argument("--points", type=int, help="200 for panel; up to a million for length")
    options = parser.parse_args()
    if options.part == "panel":
        panel(options.series, options.points or 200)
    elif options.part == "length":
        length(options.points or 10**6)
    else:
        command()
