"""Many short binary series on one core: `posterior` beside mgcv and another checkout's `fit_many`.

    python experiments/benchmarks/posterior.py [CASE ...] [--beside CHECKOUT] [--series 1000]

Each series has 200 single outcomes, and every model has its default priors. mgcv is timed if
Rscript is on the path. The peers get the first `--peer-series` series, after a call that compiles.
The case "study" times `jdiff run` on 3 links, 2 lengths and 200 replicates, cold and then warm.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import numpy as np
from scipy.signal import lfilter
from scipy.special import ndtr

from jdiff import binary
from jdiff.cli import configure_jax

STEPS = 200
MGCV = """
suppressMessages(library(mgcv))
Y <- as.matrix(read.table(commandArgs(TRUE)[1])); t <- seq_len(ncol(Y))
one <- function(y) predict(gam(y ~ s(t), family = binomial("probit")), se.fit = TRUE)
invisible(one(Y[1, ]))
cat(sum(system.time(for (i in seq_len(nrow(Y))) one(Y[i, ]))[1:2]) / nrow(Y))
"""
STUDY = """
kind = "binary"
replicates = {}
grid = {{ T = [100, 200], link = ["probit", "logit", "t:4"] }}
"""


def case_of(name: str, count: int) -> tuple[binary.Model, np.ndarray]:
    random = np.random.default_rng(0)
    x, uniforms = random.normal(size=(STEPS, 2)), random.random((count, STEPS))
    shocks = np.random.default_rng(1).normal(size=(count, 1 + STEPS))
    predictor = 0.5 * shocks[:, :1] + 0.1 * shocks[:, 1:].cumsum(1)
    model = binary.Model(binary.LocalLevel(), binary.StudentT(4.0) if name == "t" else None)
    if name == "ar1":
        predictor = lfilter([0.3], [1, -0.9], shocks[:, 1:]) + x @ [0.5, -0.5]
        model = binary.Model(binary.AR1() + binary.Regression(np.c_[np.ones(STEPS), x]))
    return model, 1.0 * (uniforms < ndtr(predictor))


def timed(function, model: binary.Model, y: np.ndarray) -> tuple:  # noqa: ANN001
    """The result, the CPU seconds a series, and those of a first call on a tenth of the series."""
    start = time.process_time()
    function(model, y[: max(len(y) // 10, 32)], key=1)
    middle = time.process_time()
    return function(model, y, key=0), (time.process_time() - middle) / len(y), middle - start


def output_of(*command: object, checkout: Path | None = None, **variables: str) -> str:
    environment = os.environ | variables | ({"PYTHONPATH": str(checkout)} if checkout else {})
    done = subprocess.run(
        list(map(str, command)), env=environment, cwd=checkout, check=True, stdout=subprocess.PIPE
    )
    return done.stdout.decode()


def compare(name: str, options: argparse.Namespace, folder: Path) -> None:
    model, y = case_of(name, options.series)
    found, seconds, first = timed(binary.posterior, model, y)
    print(
        f"{name}: posterior {1e3 * seconds:.1f} ms a series, compiling "
        f"{first - seconds * max(len(y) // 10, 32):.1f} s; {found.reliable.mean():.1%} reliable"
    )
    peers = {"fit_many": timed(binary.fit_many, model, y[: options.peer_series])[1]}
    if options.beside:
        arguments = __file__, name, "--peer-series", options.peer_series, "--only-fit-many"
        peers["the other fit_many"] = float(
            output_of(sys.executable, *arguments, checkout=options.beside)
        )
    if name == "level" and shutil.which("Rscript"):
        np.savetxt(folder / "y.txt", y[: options.peer_series], "%d")
        (folder / "gam.R").write_text(MGCV)
        peers["mgcv"] = float(output_of("Rscript", folder / "gam.R", folder / "y.txt"))
    for peer, theirs in peers.items():
        print(f"    {peer} {1e3 * theirs:.1f} ms, {theirs / seconds:.1f} times as long", flush=True)


def study(checkout: Path | None, replicates: int, folder: Path) -> None:
    (folder / "study.toml").write_text(STUDY.format(replicates))
    for state in ("cold", "warm"):
        before, name = resource.getrusage(resource.RUSAGE_CHILDREN), "other" if checkout else "own"
        command = "-m", "jdiff", "run", folder / "study.toml", "--out", folder / (name + state)
        cache = str(folder / f"cache-{name}")
        output_of(sys.executable, *command, checkout=checkout, JAX_COMPILATION_CACHE_DIR=cache)
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])
        print(f"study, {name}, {replicates} replicates, {state}: {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["level", "t", "ar1", "study"], metavar="CASE")
    parser.add_argument("--series", type=int, default=1000)
    parser.add_argument("--peer-series", type=int, default=100)
    parser.add_argument("--peer-replicates", type=int, default=200)
    parser.add_argument("--beside", type=Path)
    parser.add_argument("--only-fit-many", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = scratch
        configure_jax()
        for name in options.names:
            if options.only_fit_many:
                print(timed(binary.fit_many, *case_of(name, options.peer_series))[1])
            elif name == "study":
                study(None, 200, Path(scratch))
                if options.beside:
                    study(options.beside, options.peer_replicates, Path(scratch))
            else:
                compare(name, options, Path(scratch))
