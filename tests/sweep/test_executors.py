import os
import signal

import jax
import pytest
import xarray as xr

from jdiff.sweep import Mean, Sweep
from jdiff.sweep.store import Store


def test_a_cluster_that_loses_a_worker_gives_the_same_results(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")

    def draw(key, scale):
        return scale * jax.random.uniform(key) + 1e-12

    sweep = Sweep(draw, {"scale": [1.0, 2.0, 3.0]}, replicates=640, reduce=Mean(), chunk_size=32)
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path / "dask",
        ) as cluster,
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
