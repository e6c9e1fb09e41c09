import os
import signal
import threading
import time
from contextlib import contextmanager

import jax
import pytest
import xarray as xr

from jdiff.errors import InputError
from jdiff.sweep import Mean, Sweep
from jdiff.sweep.store import Store


@contextmanager
def local_cluster(folder, workers, **options):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=folder / "dask",
        **options,
    ) as cluster:
        yield cluster


def test_a_cluster_that_loses_a_worker_gives_the_same_results(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")

    def draw(key, scale):
        return scale * jax.random.uniform(key) + 1e-12

    sweep = Sweep(draw, {"scale": [1.0, 2.0, 3.0]}, replicates=640, reduce=Mean(), chunk_size=32)
    with (
        local_cluster(tmp_path, 2) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        workers = set(client.run(os.getpid).values())
        assert len(workers - {os.getpid()}) == 2
        save, killed = Store.save_chunk, []

        def save_and_kill(store, index, parts):
            save(store, index, parts)
            if index >= 10 and not killed:
                killed.append(min(workers))
                os.kill(killed[0], signal.SIGKILL)

        monkeypatch.setattr(Store, "save_chunk", save_and_kill)
        results = sweep.run(out=tmp_path / "out", scheduler=cluster.scheduler_address)

    assert killed
    assert results.attrs["device"] == "dask cluster"
    xr.testing.assert_equal(results, sweep.run())


def test_a_chunk_that_ends_every_worker_is_reported(tmp_path):
    dask = pytest.importorskip("dask")
    sweep = Sweep(lambda n: os._exit(1), {"n": [0]}, vectorize=False)
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        local_cluster(tmp_path, 1) as cluster,
        pytest.raises(InputError, match="ended every dask worker"),
    ):
        sweep.run(scheduler=cluster.scheduler_address)


def test_no_workers_and_then_no_scheduler_are_both_reported(tmp_path, caplog):
    def close_once_warned():
        for _ in range(600):
            if "has no workers" in caplog.text:
                break
            time.sleep(0.05)
        cluster.sync(cluster.scheduler.close)

    with local_cluster(tmp_path, 0, processes=False, protocol="tcp") as cluster:
        closer = threading.Thread(target=close_once_warned)
        closer.start()
        with pytest.raises(InputError, match="scheduler was lost"):
            Sweep(lambda n: n, {"n": [0]}, vectorize=False).run(scheduler=cluster.scheduler_address)
        closer.join()
    assert caplog.text.count("has no workers") == 1
