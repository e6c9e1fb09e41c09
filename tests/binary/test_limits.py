"""Models past a limit are refused before they take memory, and no unit is too small or large."""

import subprocess
import sys
import tracemalloc

import numpy as np
import numpyro.distributions as dist
import pytest

from jdiff import InputError
from jdiff.binary import LocalLevel, Model, Regression, Seasonal, fit

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(1, 1, (60, 2))
Y = RANDOM.binomial(8, 1 / (1 + np.exp(2 - 2 * X[:, 0])))
SPARSE = np.append(np.arange(63), 999_999)


@pytest.mark.parametrize(
    ("make", "times"),
    [
        (lambda: Regression(np.ones((64, 300))), SPARSE),
        (lambda: Regression(np.ones((64, 40))), SPARSE),
        (lambda: Regression(np.ones((64, 199))), np.append(np.arange(63), 229_999)),
        (lambda: Seasonal(20_000, 10_000, drifting=True), np.arange(64)),
    ],
)
def test_a_large_model_is_refused_before_it_is_laid_out(make, times):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"up to 200 states|past the limit"):
            fit(Model(make()), np.arange(64) % 2, times=times, draws=4, warmup=0)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.smoke
@pytest.mark.skipif(sys.platform != "linux", reason="It reads the peak memory as Linux reports it")
def test_a_pass_over_many_covariates_takes_no_memory_of_its_own():
    script = """
import re, jax, numpy as np
from jdiff.statespace.information import condition
from jdiff.statespace.system import Sites, make_system
jax.config.update("jax_enable_x64", True)
system = make_system(20_000, design=np.ones((20_000, 199)), start_sd=1.0)
sites = Sites(*np.ones((2, 20_000)))
run = jax.jit(lambda *given: condition(*given).moments()).lower(system, sites).compile()
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
before = peak()
jax.block_until_ready(run(system, sites))
print(peak() - before)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert (
        int(done.stdout) < 250_000
    )  # kB: the design takes 32 MB, and a pass copies it a few times


def fit_scaled(scale):
    parts = Regression(X[:, 0] * scale) + Regression(X[:, 1] * scale, varying=True)
    return fit(Model(LocalLevel(sd=0.05) + parts), Y, 8, key=0, sampler="hamiltonian")


@pytest.fixture(scope="module")
def unscaled():
    return fit_scaled(1.0)


@pytest.mark.parametrize("scale", [1e-170, 1e-60, 1e160])
def test_the_scale_of_a_covariate_changes_only_its_coefficient(unscaled, scale):
    scaled = fit_scaled(scale)
    assert scaled.converged
    for name, factor in [("probability", 1), ("varying_coefficients", scale)]:
        found, wanted = scaled.draws(name) * factor, unscaled.draws(name)
        error = wanted.std((0, 1)) * np.sqrt(2 / 400)
        np.testing.assert_array_less(abs(found.mean((0, 1)) - wanted.mean((0, 1))), 4 * error)
    found, wanted = (each.parameters["coefficients[x0]"] for each in (scaled, unscaled))
    assert found.mean * scale == pytest.approx(wanted.mean, abs=0.3 * wanted.sd)
    assert found.sd * scale == pytest.approx(wanted.sd, rel=0.2)
    ahead = scaled.forecast(1, x=list(X[-1:].T * scale), trials=8).probability.mean
    assert ahead == pytest.approx(unscaled.probability.mean[-1], abs=0.05)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Regression(X * 1e-310),
        lambda: Regression(X * 1e305),
        lambda: Regression(X * 1e160, dist.Normal(0, 1)),
    ],
)
def test_what_float64_cannot_hold_is_refused(make):
    with pytest.raises(InputError, match=r"'x0' .* float64"):
        make()
