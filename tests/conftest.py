import gc
import os
from pathlib import Path

import jax
import pytest

from tests import shapes

shapes.install()

from jdiff.runtime.settings import fuse_larger_loops  # noqa: E402

fuse_larger_loops()

# Each worker keeps to one core. XLA's threads are very slow when they must share cores.
# tests/runtime/test_threads.py runs the threaded paths all the same.
if "PYTEST_XDIST_WORKER" in os.environ and hasattr(os, "sched_setaffinity"):
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cores[int(os.environ["PYTEST_XDIST_WORKER"][2:]) % len(cores)]})

# Two devices, so that sharded sweeps and parallel chains are really tested.
jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_enable_x64", True)

# Many tests compile the same programs, and commands must not write to the user's own cache.
CACHE = Path(__file__).parents[1] / ".pytest_cache" / "compiled"
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(CACHE))
jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
os.environ.setdefault("MPLBACKEND", "agg")


@pytest.fixture(autouse=True)
def _free_programs():
    """Each compiled program maps memory, and Linux allows a process 65,530 such regions."""
    yield
    regions = Path("/proc/self/maps")
    if regions.exists() and regions.read_bytes().count(b"\n") > 35_000:
        jax.clear_caches()
        gc.collect()
