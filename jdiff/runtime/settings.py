"""The process-wide JAX settings that the command line chooses, and the library never does."""

import contextlib
import glob
import os
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

FUSE_LOOPS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=4000000"
_DAMAGED = re.compile(r"Error reading persistent compilation cache entry for '(.*?)'")


def configure_jax() -> None:
    """Turn on float64 and the persistent compile cache. Call it before any JAX work.

    Whatever the user has set through JAX's own environment variables is kept.
    """
    import jax

    jax.config.update("jax_enable_x64", True)

    fuse_larger_loops()
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        # A home folder that cannot be found or written costs compile time, and nothing else.
        with contextlib.suppress(ImportError, OSError):
            from platformdirs import user_cache_path

            folder = user_cache_path("jdiff", appauthor=False) / "compiled"
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if not isinstance(warnings.showwarning, _CacheMender):
        warnings.showwarning = _CacheMender(warnings.showwarning)


def fuse_larger_loops() -> None:
    """JAX 0.10 compiles only the smallest loops whole, and the others run several times slower."""
    import jax

    flags = os.environ.get("XLA_FLAGS", "")
    if jax.__version_info__ < (0, 11) and "xla_backend_extra_options" not in flags:
        os.environ["XLA_FLAGS"] = f"{flags} {FUSE_LOOPS}".strip()


class _CacheMender:
    """Deletes the damaged entries of JAX's cache, so that they cost one compile.

    JAX names such an entry only in a warning, and never writes over it.
    """

    def __init__(self, show: Callable[..., None]) -> None:
        self.show = show

    def __call__(self, message: Warning | str, *where: Any, **more: Any) -> None:
        import jax

        if not (damaged := _DAMAGED.match(str(message))):
            return self.show(message, *where, **more)
        folder = Path(jax.config.values["jax_compilation_cache_dir"])
        for entry in folder.glob(f"{glob.escape(damaged[1])}-*-cache"):
            with contextlib.suppress(OSError):
                entry.unlink()
