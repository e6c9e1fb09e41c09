"""The threaded paths, which a test worker's single core would never take."""

import os
import threading

import jax
import numpy as np
import pytest
import xarray as xr

from jdiff import binary, compare
from jdiff.runtime.threads import local_devices, map_on_threads
from jdiff.sweep import Mean, Quantiles, Sweep

CORES, PATIENCE = 3, 60


def pretend(monkeypatch, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cores)), raising=False)


@pytest.fixture(autouse=True)
def _several_cores(monkeypatch):
    pretend(monkeypatch, CORES)


def test_calls_run_at_one_time_and_return_in_order():
    together = threading.Barrier(CORES, timeout=PATIENCE)
    assert map_on_threads(lambda x: (together.wait(), x)[1], range(9)) == list(range(9))


def test_an_error_ends_the_other_calls():
    stop, told = threading.Event(), []
    together = threading.Barrier(CORES, timeout=PATIENCE)

    def call(item):
        together.wait()
        told.append(stop.wait(PATIENCE) if item else 1 / 0)

    with pytest.raises(ZeroDivisionError):
        map_on_threads(call, range(CORES), on_interrupt=stop.set)
    assert told == [True, True]


@pytest.mark.smoke
@pytest.mark.parametrize("vectorize", [True, False])
def test_a_sweep_on_threads_gives_the_same_bits_in_float64(vectorize, tmp_path):
    together = threading.Barrier(CORES, timeout=PATIENCE)

    def draw(key, x):
        return 1e-12 + x * jax.random.uniform(key)

    def in_step(key, x):
        if not vectorize:
            together.wait()
        return draw(key, x)

    options = {"replicates": 30, "reduce": [Mean(), Quantiles()], "chunk_size": 4}
    options |= {"axes": {"x": [0.0, 1.0, 2.0]}, "vectorize": vectorize, "identity": "draw"}
    with jax.enable_x64(False):
        threaded = Sweep(in_step, **options)
        assert len(threaded.workers(threaded.plan)) == CORES
        results = threaded.run(out=tmp_path)
    xr.testing.assert_identical(results, Sweep(draw, **options, devices=local_devices()[:1]).run())
    assert results["value_mean"][0] == pytest.approx(1e-12, rel=1e-12, abs=0)


def test_fits_and_panels_do_not_depend_on_the_cores(monkeypatch):
    random = np.random.default_rng(0)
    y, walks = random.binomial(3, 0.3, 40), random.normal(size=(200, 30)).cumsum(1)

    def analyse():
        fit = binary.fit(binary.Model(binary.LocalLevel()), y, 3, key=0)
        return fit.draws("probability"), compare(walks, plain=True).probability["drift"]

    threaded = analyse()
    pretend(monkeypatch, 1)
    for found, wanted in zip(threaded, analyse(), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-9)
