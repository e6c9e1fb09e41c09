import errno
import os
import signal
import subprocess
import sys
import time

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jdiff
from jdiff.errors import InputError
from jdiff.sweep import Mean, Quantiles, Rate, Sweep, driver
from jdiff.sweep.grid import Plan
from jdiff.sweep.store import Store

AXES = {"scale": [1.0, 2.0, 3.0]}
OPTIONS = {"replicates": 200, "reduce": Mean(), "chunk_size": 32}


def draw(key, scale):
    return scale * jax.random.uniform(key)


@pytest.fixture(scope="module")
def sweep():
    return Sweep(draw, AXES, **OPTIONS)


def interrupt(sweep, folder, monkeypatch, error, after=5):
    """Stop a run in the middle of writing a file."""
    calls = iter(range(after))

    def fsync(descriptor):
        if next(calls, None) is None:
            raise error

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(type(error)):
            sweep.run(out=folder)


@pytest.mark.smoke
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space"), KeyboardInterrupt()])
@pytest.mark.parametrize("stage", ["chunks", "results"])
def test_a_stopped_run_resumes_with_the_same_bits(sweep, tmp_path, monkeypatch, error, stage):
    stored = 4 if stage == "chunks" else sweep.plan.chunks
    interrupt(sweep, tmp_path, monkeypatch, error, after=1 + stored)
    assert len(list((tmp_path / "chunks").iterdir())) == stored
    saved, save = [], Store.save_chunk
    monkeypatch.setattr(Store, "save_chunk", lambda *a: saved.append(save(*a)))

    xr.testing.assert_identical(sweep.run(out=tmp_path), sweep.run())
    xr.testing.assert_identical(sweep.run(out=tmp_path), sweep.run())
    assert len(saved) == sweep.plan.chunks - stored
    assert not (tmp_path / "chunks").exists()


def test_a_resume_keeps_its_chunks_under_other_settings_and_redoes_damage(
    sweep, tmp_path, monkeypatch
):
    interrupt(sweep, tmp_path, monkeypatch, KeyboardInterrupt())
    damaged = min((tmp_path / "chunks").iterdir())
    damaged.write_bytes(damaged.read_bytes()[:100])
    resumed = jdiff.sweep(draw, AXES, out=tmp_path, **OPTIONS | {"chunk_size": None})
    xr.testing.assert_identical(resumed, sweep.run())


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"axes": {"scale": [1.0, 3.0, 2.0]}},
        {"shared_noise": True},
    ],
)
def test_another_sweeps_folder_is_refused(sweep, tmp_path, change):
    sweep.run(out=tmp_path)
    with pytest.raises(InputError, match="another config's results"):
        jdiff.sweep(draw, out=tmp_path, **{"axes": AXES} | OPTIONS | change)


@pytest.mark.smoke
@pytest.mark.parametrize(
    "use",
    [
        lambda data, x: (x * data).sum(),
        lambda data, x: x * jax.device_put(data),
        lambda data, x: data,
        lambda data, x: jax.lax.fori_loop(0, 2, lambda _, total: total + (x * data).sum(), x),
        lambda data, x: jax.jit(lambda y: jax.lax.cond(y > 0, lambda: data, lambda: -data))(x),
        lambda data, x: x * data[2500],
    ],
    ids=["operand", "device", "output", "loop", "branch", "scalar"],
)
def test_data_in_a_closure_belong_to_the_sweep(tmp_path, use):
    def run(data):
        key = jax.random.key(0)
        return jdiff.sweep(
            lambda x: (use(data, x), jax.random.bits(key)), {"x": [1.0]}, out=tmp_path
        )

    data = np.arange(5000.0)
    xr.testing.assert_identical(run(data), run(data.copy()))
    with pytest.raises(InputError, match="another config's results"):
        run(np.where(data == 2500, 0, data))


def test_foreign_and_busy_folders_are_refused(sweep, tmp_path):
    with Store(tmp_path).locked(), pytest.raises(InputError, match="Another run is writing"):
        sweep.run(out=tmp_path)
    (tmp_path / "results.nc").write_text("mine")
    with pytest.raises(InputError, match="something else"):
        sweep.run(out=tmp_path)
    with pytest.raises(InputError, match="cannot hold results"):
        sweep.run(out=tmp_path / "results.nc")
    assert (tmp_path / "results.nc").read_text() == "mine"
    with pytest.raises(InputError, match="give `identity`"):
        jdiff.sweep(draw, AXES, vectorize=False, out=tmp_path)


def test_a_killed_process_loses_no_finished_chunk(tmp_path):
    script = f"""
import time, jdiff
def cell(n):
    time.sleep(0 if n < 6 else 600)
    return n
jdiff.sweep(cell, dict(n=range(9)), vectorize=False, identity="n", out={str(tmp_path)!r})
"""
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        while len(list(tmp_path.glob("chunks/[0-9]*"))) < 6 and process.poll() is None:
            time.sleep(0.05)
        process.kill()
    assert process.returncode == (-signal.SIGKILL if os.name == "posix" else 1)
    results = jdiff.sweep(
        lambda n: -n, {"n": range(9)}, vectorize=False, identity="n", out=tmp_path
    )
    assert results["value"].values.tolist() == [0, 1, 2, 3, 4, 5, -6, -7, -8]


SUMMARIES = [Mean(), Quantiles(), Rate(above=1)]


def sometimes_failing(key, scale):
    x = scale * jax.random.uniform(key, (2,))
    return {"x": jax.numpy.where(x < 0.1, np.nan, x)}


@pytest.mark.smoke
@pytest.mark.parametrize("reduce", [(), SUMMARIES], ids=["kept", "summarised"])
@pytest.mark.parametrize("chunk_size", [None, 32])
def test_more_replicates_give_a_fresh_runs_results(tmp_path, monkeypatch, reduce, chunk_size):
    def sweep_of(count):
        return Sweep(
            sometimes_failing, AXES, replicates=count, reduce=reduce, chunk_size=chunk_size
        )

    computed, chunk = set(), Plan.chunk
    monkeypatch.setattr(
        Plan, "chunk", lambda *a: computed.update(chunk(*a).replicates) or chunk(*a)
    )
    for done, count in [(0, 7), (7, 50), (50, 301)]:
        computed.clear()
        results = sweep_of(count).run(out=tmp_path)
        assert computed == set(range(done, count))
    fresh = sweep_of(301).run()
    xr.testing.assert_allclose(results, fresh, rtol=1e-13)
    rounded = ["x_mean", "x_mean_se", "x_sd"] if reduce else []
    xr.testing.assert_identical(results.drop_vars(rounded), fresh.drop_vars(rounded))
    with pytest.raises(InputError, match="has 301 replicates, more than"):
        sweep_of(50).run(out=tmp_path)
    xr.testing.assert_identical(sweep_of(301).run(out=tmp_path), results)


@pytest.mark.parametrize("reduce", [(), SUMMARIES], ids=["kept", "summarised"])
def test_python_calls_are_never_repeated_across_stops_and_failures(tmp_path, monkeypatch, reduce):
    calls = []

    def cell(key, scale):
        calls.append(x := float(scale * jax.random.uniform(key)))
        if x < 1.2:  # Always, at the first scale.
            raise ValueError("small")
        return x

    def sweep_of(count):
        options = {"vectorize": False, "identity": "cell", "devices": jax.devices()[:1]}
        return Sweep(cell, AXES, replicates=count, reduce=reduce, **options)

    sweep_of(2).run(out=tmp_path)
    interrupt(sweep_of(5), tmp_path, monkeypatch, KeyboardInterrupt())
    assert sweep_of(2).run(out=tmp_path).attrs["replicates"] == 2
    calls.clear()
    results = sweep_of(8).run(out=tmp_path)
    assert len(calls) == 3 * 8 - 3 * 2 - 4
    xr.testing.assert_identical(results, sweep_of(8).run())


def test_lost_summaries_cost_only_time(sweep, tmp_path):
    jdiff.sweep(draw, AXES, out=tmp_path, **OPTIONS | {"replicates": 20})
    (tmp_path / "summaries-20.npz").write_bytes(b"damaged")
    xr.testing.assert_identical(sweep.run(out=tmp_path), sweep.run())
    assert [path.name for path in tmp_path.glob("summaries*")] == ["summaries-200.npz"]


@pytest.mark.parametrize(
    "labels",
    [
        {"attrs": {"notes": {"by": "me"}}},
        {"attrs": {"notes": None}},
        {"attrs": {"notes": True}},
        {"attrs": {"notes": "a\0b"}},
        {"attrs": {"seed": 3}},
        {"coords": {"notes": ("n", [1, 2, 3])}},
        {"coords": {"notes": ("n", [object(), 2])}},
    ],
)
def test_what_cannot_be_saved_is_refused_before_the_work(tmp_path, labels):
    calls = []
    options = {"vectorize": False, "identity": "n", "out": tmp_path / "out"} | labels
    with pytest.raises(InputError, match=r"attribute '(notes|seed)'|coord"):
        jdiff.sweep(lambda n: calls.append(n) or n, {"n": [1, 2]}, **options)
    assert (calls, os.listdir(tmp_path)) == ([], [])


def test_finished_results_take_todays_labels_of_any_century(tmp_path):
    for year in ("2020", "1500", "1500", "2600"):
        days = pd.date_range(f"{year}-01-01", periods=3, unit="s").to_numpy()
        results = jdiff.sweep(draw, AXES, out=tmp_path, coords={"day": ("scale", days)})
        assert (results["day"].values == days).all()
        assert xr.load_dataset(tmp_path / "results.nc")["day"].dt.year[0] == int(year)


def test_another_version_opens_finished_results_and_adds_nothing(
    sweep, tmp_path, monkeypatch, caplog
):
    results = sweep.run(out=tmp_path)
    monkeypatch.setattr(driver, "VERSION", "99")
    xr.testing.assert_identical(sweep.run(out=tmp_path), results)
    assert f"computed by jdiff {jdiff.__version__}" in caplog.text
    with pytest.raises(InputError, match="was begun by jdiff"):
        jdiff.sweep(draw, AXES, out=tmp_path, **OPTIONS | {"replicates": 300})
