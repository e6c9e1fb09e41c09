"""Nanoseconds an element, and seconds to compile, for the links' inner loops and JAX's own.

Run it on one core: `taskset -c 0 python experiments/benchmarks/links.py`.
"""

import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.scipy.special import log_ndtr

from jdiff.binary.links import Logit, Probit, Slash, StudentT, VarianceGamma
from jdiff.runtime.noise import standard_normal

STEPS = 100
RNG = np.random.default_rng(0)
PREDICTORS, TRIALS = RNG.normal(size=(366, 16)), RNG.normal(size=732)
SUCCESSES, OUTCOMES = RNG.integers(0, 3, (366, 1)).astype(float), RNG.random(732) < 0.4


def report(name: str, step: Callable[..., Array], start: np.ndarray, link: Any = None) -> None:
    """Time `step(link, key, x)` in a compiled loop, as a sampler would call it."""

    def loop(link: Any, keys: Array, x: Array) -> Array:
        return jax.lax.scan(lambda x, key: (x + 1e-9 * step(link, key, x), None), x, keys)[0]

    run, keys, seconds = jax.jit(loop), jax.random.split(jax.random.key(0), STEPS), []
    for _ in range(4):
        began = time.perf_counter()
        run(link, keys, start).block_until_ready()
        seconds.append(time.perf_counter() - began)
    best = min(seconds)
    print(f"{name:44}{1e9 * best / STEPS / start.size:7.1f} ns{seconds[0] - best:7.2f} s")


def likelihood(link: Any, _: Array, x: Array) -> Array:
    return link.binomial_log_likelihood(x, SUCCESSES, 2 - SUCCESSES)


def with_gradient(link: Any, key: Array, x: Array) -> Array:
    value, gradient = jax.value_and_grad(lambda x: likelihood(link, key, x).sum())(x)
    return value + gradient


def with_new_nu(_: None, key: Array, x: Array) -> Array:
    def column(x: Array) -> Array:
        return likelihood(StudentT(4 + x[0] ** 2), key, x[:, None]).sum()

    return jax.vmap(column, 1)(x)


def with_log_ndtr(_: None, __: Array, x: Array) -> Array:
    return SUCCESSES * log_ndtr(x) + (2 - SUCCESSES) * log_ndtr(-x)


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    print(f"jax {jax.__version__}")
    mixtures = [StudentT(4.0), Slash(2.0), VarianceGamma(4.0)]
    report("likelihood by jax's log_ndtr", with_log_ndtr, PREDICTORS)
    for link in [Probit(), Logit(), *mixtures]:
        name, prepared = type(link).__name__, link.prepared()
        report(f"{name} likelihood", likelihood, PREDICTORS, prepared)
        report(f"{name} likelihood and gradient", with_gradient, PREDICTORS, prepared)
    report("StudentT likelihood, a new nu a column", with_new_nu, PREDICTORS)
    for link in [Probit(), *mixtures]:
        name = f"{type(link).__name__} latent"
        report(name, lambda link, key, x: link.sample_latent(key, x, OUTCOMES), TRIALS, link)
    for link in mixtures:
        report(f"{type(link).__name__} precision", type(link).sample_precision, TRIALS, link)
    report("jax.random.gamma", lambda _, key, x: jax.random.gamma(key, 2.5, x.shape), TRIALS)
    report("standard_normal", lambda _, key, x: standard_normal(key, x.shape), PREDICTORS)
    report("jax.random.normal", lambda _, key, x: jax.random.normal(key, x.shape), PREDICTORS)


if __name__ == "__main__":
    main()
