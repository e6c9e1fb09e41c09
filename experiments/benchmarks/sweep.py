"""A diffusion sweep in jdiff, in NumPy and SciPy, and in Numba, on one core and then on all.

    python -m experiments.benchmarks.sweep

Each simulates 4,096 paths of 10,000 steps at each of 16 α, in float64, and gives the mean and sd
of the fractional Bayes factor for M2 against M1 at 20 T and 10 b. All three share their draws
between the α, remove the trend, and keep the same three sums for each path.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

REPLICATES, STRETCH, HORIZONS, STEP = 4096, 500, 20, 0.1
ALPHAS, FRACTIONS = np.geomspace(0.01, 2, 16), np.geomspace(0.001, 0.5, 10)
RHOS, COUNTS = np.exp(-ALPHAS * STEP), STRETCH * np.arange(1, HORIZONS + 1)
RATES, BATCH = len(ALPHAS), 32


def numpy_sums(rng: np.random.Generator, sums: np.ndarray, shocks: np.ndarray) -> None:
    from scipy.signal import lfilter

    noise = rng.standard_normal((BATCH, HORIZONS, STRETCH))
    shocks[:] = np.vecdot(noise, noise).cumsum(1)
    ramp = np.arange(1.0, COUNTS[-1] + 1).reshape(HORIZONS, STRETCH)
    for index, rho in enumerate(RHOS):
        w = lfilter([1.0], [1.0, -rho], noise.reshape(BATCH, -1)).reshape(noise.shape)
        last = w[..., -1]
        lagged = np.vecdot(w[..., 1:], w[..., :-1])
        lagged[:, 1:] += last[:, :-1] * w[:, 1:, 0]
        sums[..., index] = last, lagged.cumsum(1), np.vecdot(w, ramp).cumsum(1) - COUNTS * last


def numba_sums(rng: np.random.Generator, sums: np.ndarray, shocks: np.ndarray) -> None:
    """The innermost loop runs over α and is vectorised; four steps share each load and store."""
    for path in range(BATCH):
        state, total = np.zeros((3, RATES)), 0.0
        for horizon in range(HORIZONS):
            noise = rng.standard_normal(STRETCH)
            for k in range(0, STRETCH, 4):
                e1, e2, e3, e4 = noise[k], noise[k + 1], noise[k + 2], noise[k + 3]
                total += e1 * e1 + e2 * e2 + e3 * e3 + e4 * e4
                t = float(horizon * STRETCH + k)
                for a in range(RATES):
                    w0, rho = state[0, a], RHOS[a]
                    w1 = rho * w0 + e1
                    w2 = rho * w1 + e2
                    w3 = rho * w2 + e3
                    state[0, a] = w4 = rho * w3 + e4
                    state[1, a] += w1 * (w0 + w2) + w3 * (w2 + w4)
                    state[2, a] += t * w0 + (t + 1) * w1 + (t + 2) * w2 + (t + 3) * w3
            sums[:, path, horizon] = state
            shocks[path, horizon] = total


def log_factors(sums: np.ndarray, shocks: np.ndarray) -> np.ndarray:
    """By path, b, T and α, with σ = 1. The factor does not depend on θ."""
    last, lagged, moment = sums
    n, shocks, pull = COUNTS[:, None], shocks[..., None], 1 - RHOS
    variance = (1 - RHOS**2) / (2 * ALPHAS)
    squares = (shocks + 2 * RHOS * lagged - last**2) / (1 + RHOS**2)
    changes = shocks - 2 * pull * (lagged - RHOS * squares) + pull**2 * squares
    slopes = n * (1 + pull * (n - 1) * (1 + pull * (2 * n - 1) / 6))
    along = last * (1 + pull * (n - 1)) + pull**2 * moment
    under_drift = (changes - last**2 / n) * variance / STEP + n * np.log(STEP)
    under_reversion = shocks - along**2 / slopes + n * np.log(variance)
    return (1 - FRACTIONS[:, None, None]) * (0.5 * (under_drift - under_reversion))[:, None]


def by_hand(fill: Callable[..., None], cores: int) -> Callable[[], tuple[Any, Any]]:
    def batch(seed: int) -> np.ndarray:
        sums, shocks = np.empty((3, BATCH, HORIZONS, RATES)), np.empty((BATCH, HORIZONS))
        fill(np.random.Generator(np.random.SFC64(seed)), sums, shocks)
        factors = log_factors(sums, shocks)
        return np.array([factors.sum(0), np.einsum("i...,i...->...", factors, factors)])

    def run() -> tuple[Any, Any]:
        with ThreadPoolExecutor(cores) as pool:
            mean, square = sum(pool.map(batch, range(REPLICATES // BATCH))) / REPLICATES
        return mean, np.sqrt(square - mean**2)

    return run


def with_numba(cores: int) -> Callable[[], tuple[Any, Any]]:
    import numba

    return by_hand(numba.njit(numba_sums, nogil=True, fastmath=True), cores)


def with_jdiff(cores: int) -> Callable[[], tuple[Any, Any]]:
    from jdiff.studies import load

    grid = {"T": COUNTS * STEP, "step": STEP, "alpha": ALPHAS, "theta": 0.5, "b": FRACTIONS}
    study = load({"kind": "diffusion", "replicates": REPLICATES, "grid": grid, "summary": {}})

    def run() -> tuple[Any, Any]:
        results = study.run().dataset.squeeze().transpose("b", "T", "alpha")
        return results["log_bayes_factor_mean"].values, results["log_bayes_factor_sd"].values

    return run


def measure(cores: int) -> None:
    peers = {"jdiff": with_jdiff, "Numba": with_numba, "NumPy": lambda n: by_hand(numpy_sums, n)}
    best, reference = {}, None
    for name, prepare in peers.items():
        times, started = [], time.perf_counter()
        run = prepare(cores)
        for _ in range(2 if name == "NumPy" else 12):
            mean, sd = run()
            times.append(time.perf_counter() - started)
            started = time.perf_counter()
        reference = mean if reference is None else reference
        gap = np.max(abs(mean - reference) / (sd * np.sqrt(2 / REPLICATES)))
        assert gap < 4.5, f"{name} is {gap:.1f} standard errors from jdiff"
        best[name] = min(times[1:])
        each = best[name] / (REPLICATES * RATES * COUNTS[-1]) * 1e9
        print(
            f"{cores} core(s)  {name:6} {best[name]:6.3f} s  {each:6.3f} ns a step and α  "
            f"{best[name] / best['jdiff']:5.1f} × jdiff's time  first run {times[0]:.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    allowed = sorted(os.sched_getaffinity(0))
    if sys.argv[1:]:
        measure(len(allowed))
    else:
        for cores in dict.fromkeys([1, len(allowed)]):
            os.sched_setaffinity(0, allowed[:cores])
            subprocess.run([sys.executable, "-m", __spec__.name, "once"], check=True)
