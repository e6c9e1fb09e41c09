"""Check the default device against the CPU, and time a sweep, a panel and a many-chain fit.

    python -m experiments.benchmarks.gpu [--scale 0.1]

Each side runs in a process of its own. Without a GPU both sides are the CPU, and the report says
so. It needs neither pydantic, ArviZ nor h5netcdf, and exits with 1 if the results disagree.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

Workload = Callable[[], tuple[Any, Any]]
"""Gives results, and how far another device's may be from them."""


def sweep(scale: float) -> Workload:
    from jdiff.diffusion.streaming import StreamedPath, Truth
    from jdiff.sweep import Mean, Sweep, logarithmic, whole

    def factor(key: Any, alpha: Any, steps: np.ndarray, b: np.ndarray) -> Any:
        path = StreamedPath(key, Truth(alpha, theta=0.5, sigma=1.0, x0=0.0, step=0.1), steps)
        return (1 - b) * (path.likelihood(alpha).peak - path.likelihood(0.0).peak)[:, None]

    axes = {
        "alpha": logarithmic(0.01, 2, 16),
        "steps": whole(500 * np.arange(1, 21)),
        "b": whole(logarithmic(0.001, 0.5, 10)),
    }
    replicates = max(int(2**19 * scale), 2)
    study = Sweep(
        factor, axes, replicates=replicates, reduce=Mean(), shared_noise=True, memory="16GB"
    )

    def run() -> tuple[Any, Any]:
        means = study.run()["value_mean"].values
        return means, 1e-8 * (1 + abs(means))

    return run


def panel(scale: float) -> Workload:
    from jdiff import compare

    walks = np.random.default_rng(0).normal(size=(max(int(20_000 * scale), 2), 200)).cumsum(axis=1)
    return lambda: (np.asarray(compare(walks).log_bayes_factor["mean_reverting"]), 1e-6)


def chains(scale: float) -> Workload:
    from jdiff import binary, datasets

    rain, model = datasets.seattle(), binary.Model(binary.LocalLevel())

    def run() -> tuple[Any, Any]:
        options = {"chains": max(int(256 * scale), 4), "draws": 500, "key": 0, "progress": False}
        sd = binary.fit(model, rain["y"], rain["n"], **options).parameters["level_sd"]
        # Rounding sends chains apart, so they agree only within their Monte Carlo errors.
        return sd.mean, 5 * sd.sd * np.sqrt(2 / sd.ess)

    return run


def measure(scale: float) -> dict[str, Any]:
    import jax

    report: dict[str, Any] = {"device": jax.devices()[0].device_kind}
    for prepare in (sweep, panel, chains):
        run, times = prepare(scale), []
        for _ in range(2):
            started = time.perf_counter()
            values, tolerance = run()
            times.append(time.perf_counter() - started)
        report[prepare.__name__] = [np.ravel(x).tolist() for x in (times, values, tolerance)]
    return report


def compare_devices(scale: float) -> bool:
    command = [sys.executable, "-m", __spec__.name, "--scale", str(scale), "--one-side"]
    cpu, other = (
        json.loads(subprocess.check_output(command, env=os.environ | settings))
        for settings in ({"JAX_PLATFORMS": "cpu"}, {})
    )
    del cpu["device"]
    device, all_agree = other["device"], True
    if device == "cpu":
        print("JAX finds no GPU, so this compares the CPU with itself.")
    for name, (cpu_times, expected, tolerance) in cpu.items():
        times, values, _ = other[name]
        agree = bool(np.all(abs(np.subtract(values, expected)) <= tolerance))
        all_agree &= agree
        print(
            f"{name:7} cpu {cpu_times[1]:8.3f} s   {device} {times[1]:8.3f} s "
            f"(first run {times[0]:.1f} s)   {cpu_times[1] / times[1]:6.1f} ×   "
            + ("results agree" if agree else "RESULTS DIFFER")
        )
    return all_agree


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="the size of each workload")
    parser.add_argument("--one-side", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one_side:
        print(json.dumps(measure(arguments.scale)))
    else:
        sys.exit(0 if compare_devices(arguments.scale) else 1)
