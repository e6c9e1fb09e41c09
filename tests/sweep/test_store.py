import errno
import os
import signal
import subprocess
import sys
import time

import jax
import numpy as np
import pytest
import xarray as xr

import jdiff
from jdiff.errors import InputError
from jdiff.sweep import Mean, Sweep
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
        {"replicates": 201},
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
    with Store(tmp_path, "").locked(), pytest.raises(InputError, match="Another run is writing"):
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
