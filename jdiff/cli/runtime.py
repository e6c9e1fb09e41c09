"""The process-wide JAX settings that the command line chooses, and the library never does."""

import contextlib
import os
import sys

from platformdirs import user_cache_path

from jdiff.threads import usable_cores


def fuse_larger_loops() -> None:
    """Let JAX 0.10 compile a filter with covariates into one loop, which is five times faster.

    Python 3.12 gets a later JAX, which needs no help. Call this before JAX starts.
    """
    flags = os.environ.get("XLA_FLAGS", "")
    if sys.version_info < (3, 12) and "xla_backend_extra_options" not in flags:
        option = "xla_cpu_small_while_loop_byte_threshold=16384"
        os.environ["XLA_FLAGS"] = f"{flags} --xla_backend_extra_options={option}".strip()


def configure_jax(cpu_devices: int | None = 1) -> None:
    """Turn on float64 and the persistent compile cache. Call it before any JAX work.

    `cpu_devices` is how many devices the CPU is split into; None gives one for each core.
    Whatever the user has set through JAX's own environment variables is kept.
    """
    import jax

    jax.config.update("jax_enable_x64", True)

    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        # A home folder that cannot be written costs compile time, and nothing else.
        with contextlib.suppress(OSError):
            folder = user_cache_path("jdiff", appauthor=False) / "compiled"
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)

    flags = os.environ.get("XLA_FLAGS", "")
    if jax.config.values["jax_num_cpu_devices"] < 0 and "host_platform_device_count" not in flags:
        # JAX refuses once it has computed anything, as when `main` is called from Python.
        with contextlib.suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", cpu_devices or usable_cores())
