"""Effective samples per CPU second: `fit` beside NumPyro's NUTS, on one core, in one run.

    python experiments/benchmarks/binary.py [CASE ...] [--seeds 3] [--long FILE] [--births FILE]

The measure is the smallest bulk ESS over every parameter and every probability. Set-up and warm-up
count, and compilation is reported apart. Both sides make the same number of draws; NUTS warms up
only one chain, which favours it. The Tokyo data come from `jdiff.datasets.tokyo()`. The long series
and the births are simulated, unless files with columns y, x1, x2 and y, n are given.
"""

import argparse
import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import binary_peers as peers
import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from scipy.signal import lfilter
from scipy.special import ndtr

from jdiff import binary, datasets
from jdiff.binary.sampling.diagnostics import diagnose

jax.config.update("jax_enable_x64", True)
numpyro.enable_validation(False)
NUTS_WARMUP = 500


class Case(NamedTuple):
    model: binary.Model
    y: np.ndarray
    n: np.ndarray | None
    draws: int
    peer: Callable | None = None
    peer_arguments: tuple = ()
    sampler: str = "auto"


def long_series(file: str | None, steps: int = 5000) -> tuple[np.ndarray, np.ndarray]:
    if file:
        table = pd.read_csv(file)
        return table["y"].to_numpy(float), np.column_stack(
            [np.ones(len(table)), table["x1"], table["x2"]]
        )
    random = np.random.default_rng(0)
    x = np.column_stack([np.ones(steps), random.normal(size=(steps, 2))])
    state = lfilter([0.3], [1, -0.95], random.normal(size=steps))
    return 1.0 * (random.random(steps) < ndtr(state + x @ [-0.5, 0.8, -0.5])), x


def long_model(x: np.ndarray, link: Any = None) -> binary.Model:
    state = binary.AR1(dist.Uniform(-1, 1), dist.HalfNormal(1))
    return binary.Model(state + binary.Regression(x, prior=dist.Normal(0, 2)), link)


def births(file: str | None) -> tuple[np.ndarray, np.ndarray]:
    if file:
        return tuple(pd.read_csv(file)[["y", "n"]].to_numpy(float).T)
    random = np.random.default_rng(0)
    n = random.integers(20_000, 100_000, 261)
    return 1.0 * random.binomial(n, ndtr(0.03 + 0.0007 * random.normal(size=261).cumsum())), 1.0 * n


def cases(options: argparse.Namespace) -> dict[str, Case]:
    y, n = datasets.tokyo()[["y", "n"]].to_numpy(float).T
    long_y, x = long_series(options.long)
    boys, babies = births(options.births)
    steps = np.arange(3000)
    rare = 1.0 * (np.random.default_rng(1).random(3000) < ndtr(-2.35 + 0.3 * np.sin(steps / 300)))
    angles = 2 * np.pi * np.outer(np.arange(366), np.arange(1, 6)) / 366
    waves = np.column_stack([np.cos(angles), np.sin(angles)])
    seasonal = binary.Seasonal(366, 5, prior=dist.Normal(0, 0.4), sd=dist.HalfNormal(0.02))
    trend = binary.SmoothTrend(dist.HalfNormal(0.01), dist.Normal(0, 2), dist.Normal(0, 0.1))

    def level(link: Any = None) -> binary.Model:
        return binary.Model(binary.LocalLevel(dist.HalfNormal(0.5), dist.Normal(0.0, 2.0)), link)

    def expert(order: int, pilot_sd: float) -> tuple:
        return peers.expert_walk, (y, n, peers.singular_basis(366, order, pilot_sd))

    table = {
        "level": Case(level(), y, n, 2500, *expert(1, 0.14)),
        "smooth": Case(binary.Model(trend), y, n, 2500, *expert(2, 0.005)),
        "long": Case(long_model(x), long_y, None, 1000, peers.autoregression, (long_y, x.T.copy())),
        "nu": Case(level(binary.StudentT()), y, n, 500, peers.level_with_t_link, (y, n)),
        "eleven-states": Case(
            binary.Model(binary.LocalLevel(dist.HalfNormal(0.5), dist.Normal(0.0, 2.0)) + seasonal),
            y,
            n,
            500,
            peers.level_and_drifting_waves,
            (y, n, waves),
        ),
        "rare": Case(level(), rare, None, 500, peers.level, (rare, None)),
        "births": Case(level(), boys, babies, 500, peers.level, (boys, babies)),
        "level-augmentation": Case(level(), y, n, 2500, sampler="augmentation"),
    }
    for name, nu in {"logit": None, "t": 4.0, "slash": 2.0, "variance-gamma": 4.0}.items():
        link = binary.link_named(name, nu)
        table[f"level-{name}"] = Case(level(link), y, n, 2500)
        table[f"smooth-{name}"] = Case(binary.Model(trend, link), y, n, 2500)
        table[f"long-{name}"] = Case(long_model(x, link), long_y, None, 1000)
    return table


class Summary(NamedTuple):
    rate: float
    mean: np.ndarray
    error: np.ndarray


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def measure(sample: Callable[[int], dict], seeds: int) -> Summary:
    """The median rate, and every quantity's mean over all seeds with its Monte Carlo error."""
    rates, means, variances = [], [], []
    for seed in range(1, seeds + 1):
        draws, seconds = timed(lambda seed=seed: sample(seed))
        columns = [draws[name].reshape(*draws[name].shape[:2], -1) for name in sorted(draws)]
        ess = np.concatenate([diagnose(column).ess for column in columns])
        rates.append(ess.min() / seconds)
        means.append(np.concatenate([column.mean((0, 1)) for column in columns]))
        variances.append(np.concatenate([column.var((0, 1)) for column in columns]) / ess)
    return Summary(np.median(rates), np.mean(means, 0), np.sqrt(np.sum(variances, 0)) / seeds)


def compare(name: str, case: Case, seeds: int) -> None:
    def ours(seed: int) -> dict:
        result = binary.fit(
            case.model, case.y, case.n, key=seed, draws=case.draws, sampler=case.sampler
        )
        return result.run.draws.constants | {"probability": result.draws("probability")}

    first, first_seconds = timed(lambda: ours(0))
    names, again_seconds = tuple(first), timed(lambda: ours(0))[1]
    del first
    own = measure(ours, seeds)
    line = (
        f"{name:22} jdiff {own.rate:7.0f} ESS/s (compiles in {first_seconds - again_seconds:.1f} s)"
    )
    if case.peer is not None:
        program = peers.sampler(case.peer, NUTS_WARMUP, 4 * case.draws, names)
        run, seconds = timed(
            lambda: program.lower(jax.random.key(0), *case.peer_arguments).compile()
        )
        peer = measure(
            lambda s: jax.device_get(run(jax.random.key(s), *case.peer_arguments)), seeds
        )
        gap = np.max(np.abs(own.mean - peer.mean) / np.hypot(own.error, peer.error))
        line += (
            f"  NUTS {peer.rate:6.1f} ({seconds:.1f} s)  ratio {own.rate / peer.rate:.1f}"
            f"  largest gap {gap:.1f} standard errors{'' if gap < 5 else '  POSTERIORS DISAGREE'}"
        )
    print(line, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--long")
    parser.add_argument("--births")
    options = parser.parse_args()
    table = cases(options)
    print(f"jax {jax.__version__}")
    for name in options.names or table:
        compare(name, table[name], options.seeds)
