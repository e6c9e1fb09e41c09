"""Using every core from one process. Compiled JAX programs and NumPy both release the GIL."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores() -> int:
    """The cores that this process may run on, which a scheduler can make fewer than all."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def local_devices() -> list[Any]:
    """One entry a worker: each GPU once, or the CPU once for each core that may be used."""
    import jax

    devices = jax.local_devices()
    if devices[0].platform != "cpu":
        return list(devices)
    return [devices[0]] * usable_cores()


def map_on_threads(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    on_interrupt: Callable[[], None] = lambda: None,
) -> list[Result]:
    """`function` of each item, in order, on a thread for each core.

    After an error or Ctrl-C, `on_interrupt` can tell the calls that are still running to end.
    """
    items = list(items)
    workers = min(usable_cores(), len(items))
    if workers < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(workers) as pool:
        try:
            return list(pool.map(function, items))
        except BaseException:
            on_interrupt()
            raise
