"""What a gradient costs in evaluations, and what a fit's sensitivity costs in fits.

Name the parts to run: diffusion, evidence, fit; by default all. Compilation is left out.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist

from jdiff import binary, datasets
from jdiff import diffusion as d

jax.config.update("jax_enable_x64", True)
RAIN = datasets.seattle()


def seconds(work: Callable[[], Any]) -> float:
    """The median of a few runs, after one that compiles."""
    times: list[float] = []
    while len(times) < 6 or (sum(times[1:]) < 0.3 and len(times) < 200):
        began = time.perf_counter()
        jax.block_until_ready(work())
        times.append(time.perf_counter() - began)
    return float(np.median(times[1:]))


def report(name: str, function: Callable[..., Any], *arguments: Any) -> None:
    """The gradient is in the first argument, and the value is computed with it."""
    arguments = jax.device_put(arguments)
    programs = jax.jit(function), jax.jit(jax.value_and_grad(function))
    value, both = (seconds(lambda run=run: run(*arguments)) for run in programs)
    count = sum(np.size(leaf) for leaf in jax.tree.leaves(arguments[0]))
    print(
        f"{name:42}{count:4} numbers {1e3 * value:8.3f} ms, gradient {both / value:.1f}x",
        flush=True,
    )


def diffusion() -> None:
    def factor(x: dict[str, Any], path: d.Path) -> Any:
        return d.log_fbf(d.MeanReverting(x["alpha"]), d.Drift(), path, sigma=x["sigma"], b=x["b"])

    def lead(assumptions: d.Assumptions, data: d.Observations) -> Any:
        return d.weigh(data, assumptions).log_bayes_factor["mean_reverting"]

    def in_values(values: Any) -> Any:
        return lead(d.Assumptions(), d.Observations.evenly(values, 1.0))

    walk = np.random.default_rng(0).normal(size=100_000).cumsum()
    at = {"alpha": 0.1, "sigma": 1.0, "b": 0.01}
    report("log_fbf, 100,000 points", factor, at, d.Path(np.arange(len(walk)), walk))
    gdp = np.log(datasets.gdp())
    cases = [("plain, GDP", gdp, True), ("default, GDP", gdp, False)]
    for name, values, plain in [*cases, ("default, 10,000 points", walk[:10_000], False)]:
        data = d.Observations.evenly(np.asarray(values), 1.0)
        assumptions = d.spell_out(data, d.Assumptions(plain=plain))
        report(f"compare, {name}", lead, assumptions, data)
    report("compare, default, GDP, in its values", in_values, gdp.to_numpy())


def evidence() -> None:
    def value(x: list[Any]) -> Any:
        level = binary.LocalLevel(sd=dist.HalfNormal(x[1]), start=dist.Normal(x[2], x[3]))
        model = binary.Model(level, binary.StudentT(x[0]))
        return binary.log_evidence(model, RAIN["y"], RAIN["n"], key=0).value

    report("log_evidence, Seattle, Student-t", value, [4.0, 0.5, 0.0, 2.0])


def fit() -> None:
    day = 2 * np.pi * np.arange(366) / 366
    x = np.column_stack([np.cos(day), np.sin(day)])
    at = np.array([2.0, 20.0, 0.0, 2.0, 0.0, 0.0, 1.0, 1.0, 2.0, 0.1])

    def refit(v: np.ndarray) -> binary.Fit:
        level = binary.LocalLevel(sd=dist.Gamma(*v[:2]), start=dist.Normal(*v[2:4]))
        parts = level + binary.Regression(x, dist.Normal(v[4:6], v[6:8]))
        model = binary.Model(parts, binary.StudentT(binary.GammaAboveOne(*v[8:])))
        return binary.fit(model, RAIN["y"], RAIN["n"], key=0, progress=False)

    one = seconds(lambda: refit(at).probability)
    table = seconds(lambda: refit(at).sensitivity().shifts)
    whole = seconds(lambda: str(refit(at).sensitivity()))
    began = time.perf_counter()
    for move in np.concatenate([np.eye(10), -np.eye(10)]):
        _ = refit(at + 0.05 * move).probability
    central = time.perf_counter() - began
    print(f"One fit of Seattle: {1e3 * one:.0f} ms. In fits, that one included:")
    count = len(refit(at).sensitivity().shifts)
    print(f"  every mean's derivative in {count} numbers: {table / one:.2f}")
    print(f"  with power-scaling and influence too: {whole / one:.2f}")
    print(f"  central differences: {central / one:.1f}")


if __name__ == "__main__":
    parts = {"diffusion": diffusion, "evidence": evidence, "fit": fit}
    for name in sys.argv[1:] or parts:
        parts[name]()
