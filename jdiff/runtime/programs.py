"""Traced programs kept on disk between processes.

JAX's own cache spares a new process the compiling, but not the tracing, which is most of what is
left of a small analysis. A stored program is known only by jdiff's source and its arguments'
structure, so storing is safe only where no user's code can take part: the command turns it on.
"""

import functools
import hashlib
import os
import pickle
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from jdiff.runtime.atomic import write_atomically

# Compiler options: for a hot loop, a program that compiles longer than it runs, and a trivial one.
WIDE_VECTORS: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}
QUICK_COMPILE = {"xla_backend_optimization_level": 1}
UNOPTIMISED = {"xla_backend_optimization_level": 0}
# For a program that runs on threads of its own. XLA's would only contend with those.
ONE_THREAD = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
# For a program of many small kernels, which gains nothing from running them side by side.
IN_ORDER = {"xla_cpu_enable_concurrency_optimized_scheduler": False}

_enabled = False


def options_for_own_thread(device: Any) -> dict[str, Any]:
    """Compiler options for a hot program of which every core runs a copy."""
    return WIDE_VECTORS | ONE_THREAD if device.platform == "cpu" else {}


def keep_programs() -> None:
    """Keep every `program` beside JAX's compile cache, for the rest of this process."""
    global _enabled
    _enabled = True


def program(
    function: Callable, static_argnames: tuple[str, ...] = (), compiler_options: dict | None = None
) -> Callable:
    """`jax.jit`, for a function that is called with its static arguments by keyword.

    Under a trace it becomes part of the caller's program, without the `compiler_options`.
    """
    import jax

    from jdiff.runtime.precision import is_staged, is_traced

    inner = jax.jit(function, static_argnames=static_argnames)
    outer = jax.jit(inner, static_argnames=static_argnames, compiler_options=compiler_options)
    loaded: dict[Any, tuple[Callable, Any]] = {}
    loading = threading.Lock()

    @functools.wraps(function)
    def call(*args: Any, **static: Any) -> Any:
        if is_traced(args) or is_staged():
            return inner(*args, **static)
        if not (folder := _enabled and jax.config.values["jax_compilation_cache_dir"]):
            return outer(*args, **static)
        leaves, tree = jax.tree.flatten(args)
        signature = tree, tuple(map(jax.typeof, leaves)), tuple(static.items())
        with loading:
            if signature not in loaded:
                name = function.__module__, function.__qualname__, signature, _fingerprint()
                path = Path(folder) / f"traced-{hashlib.sha256(repr(name).encode()).hexdigest()}"
                code, outputs = _read(path) or _write(path, _trace(function, args, static))
                stored = jax.jit(
                    jax.export.deserialize(code).call, compiler_options=compiler_options
                )
                loaded[signature] = (
                    stored.lower(*signature[1]).compile(),
                    jax.tree.structure(outputs),
                )
        run, outputs = loaded[signature]
        return jax.tree.unflatten(outputs, run(*leaves))

    return call


def _trace(function: Callable, args: tuple, static: dict[str, Any]) -> tuple[bytearray, Any]:
    import jax

    leaves, tree = jax.tree.flatten(args)
    skeletons = []

    def flat(*leaves: Any) -> list:
        results, structure = jax.tree.flatten(function(*jax.tree.unflatten(tree, leaves), **static))
        # Equinox's tree structures do not survive pickling, but its modules do.
        skeletons.append(jax.tree.unflatten(structure, range(len(results))))
        return results

    return jax.export.export(jax.jit(flat))(*leaves).serialize(), skeletons[0]


def _read(path: Path) -> Any:
    """None unless the entry is whole. Even one changed bit could be another program."""
    with suppress(OSError):
        checksum, _, content = path.read_bytes().partition(b"\n")
        if checksum == _checksum(content):
            return pickle.loads(content)
    return None


def _write(path: Path, entry: Any) -> Any:
    content = pickle.dumps(entry)
    # A cache that cannot be written costs time, and nothing else.
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, _checksum(content) + b"\n" + content)
    return entry


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _fingerprint() -> tuple:
    """Everything but its arguments that a trace depends on."""
    import jax

    libraries = [sys.modules.get(name) for name in ("jax", "numpy", "numpyro", "equinox")]
    settings = sorted(item for item in os.environ.items() if item[0].startswith("JAX_"))
    versions = [library and library.__version__ for library in libraries]
    return _source(), versions, settings, jax.default_backend(), str(jax.numpy.result_type(float))


@functools.cache
def _source() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
