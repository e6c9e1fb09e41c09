"""Where chunks run: on threads of this process, or on the workers of a dask cluster."""

import itertools
import logging
import math
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import jax

from jdiff.errors import InputError
from jdiff.sweep.evaluators import AbstractEvaluator
from jdiff.sweep.grid import Plan
from jdiff.sweep.parts import Parts

Finished = Generator[tuple[int, Parts], None, None]

_POLL_SECONDS, _SILENT_SECONDS = 1, 3
_RESUMES = "Finished chunks are kept in the results' folder, if any, and the same call resumes."
_LOST = f"The dask scheduler was lost. {_RESUMES}"
_KILLED = (
    "One chunk ended every dask worker that tried it, most likely for lack of memory. Give the "
    f"workers more, or fewer threads. {_RESUMES}"
)
_NO_WORKERS = "The dask scheduler has no workers. Waiting for one; `dask worker ADDRESS` starts it."


def on_threads(
    evaluator: AbstractEvaluator, plan: Plan, indices: Iterable[int], devices: Sequence[Any]
) -> Finished:
    """Compute chunks, a thread for each entry of `devices`. XLA runs without Python's lock."""
    idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for device in devices:
        idle.put(device)
    stop = threading.Event()

    def compute(index: int) -> Parts:
        device = idle.get()
        try:
            with jax.default_device(device):
                return evaluator(plan, plan.chunk(index), stop)
        finally:
            idle.put(device)

    pool = ThreadPoolExecutor(len(devices))
    try:
        yield from _as_finished(
            lambda i: pool.submit(compute, i), indices, lambda: len(devices) + 1
        )
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def on_cluster(
    evaluator: AbstractEvaluator, plan: Plan, indices: Iterable[int], scheduler: Any
) -> Finished:
    """Compute chunks on dask.distributed. `scheduler` is an address or a `Client`."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError("A scheduler needs dask: install jdiff's `cluster` extra.") from None
    with ExitStack() as stack:
        client = scheduler
        if not isinstance(scheduler, Client):
            try:
                client = stack.enter_context(Client(scheduler, set_as_default=False, timeout=10))
            except (OSError, ValueError) as error:
                raise InputError(f"No dask scheduler answers at {scheduler}: {error}") from None
        patience = time.monotonic() + _SILENT_SECONDS

        def window() -> int:
            nonlocal patience
            try:
                threads = sum(client.nthreads().values())
            except (OSError, RuntimeError, AttributeError):  # The last, once the client has closed.
                raise InputError(_LOST) from None
            if threads:
                patience = time.monotonic() + _SILENT_SECONDS
            elif time.monotonic() > patience:
                # Workers may be in a batch queue, so this is no error.
                logging.getLogger("jdiff").warning(_NO_WORKERS)
                patience = math.inf
            return 2 * max(threads, 4)

        # As a task's result the evaluator stays on each worker with its compiled programs, and
        # dask can make it again if they all die.
        remote = client.submit(_unwrap, _Opaque(evaluator), pure=False)
        try:
            yield from _as_finished(
                lambda index: client.submit(_compute, remote, _Opaque(plan), index, pure=False),
                indices,
                window,
            )
        except KilledWorker:
            raise InputError(_KILLED) from None
        except Exception as error:
            if client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise InputError(_LOST) from None


def _as_finished(
    submit: Callable[[int], Any], indices: Iterable[int], window: Callable[[], int]
) -> Finished:
    """Keep only a few futures alive, so that finished chunks do not pile up in memory."""
    waiting = iter(indices)
    running: dict[Any, int] = {}
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    while True:
        for index in itertools.islice(waiting, max(window() - len(running), 0)):
            future = submit(index)
            running[future] = index
            future.add_done_callback(finished.put)
        if not running:
            return
        try:
            future = finished.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            continue
        yield running.pop(future), future.result()


class _Opaque:
    """Keeps dask from taking a dataclass apart in search of futures."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _unwrap(wrapped: _Opaque) -> Any:
    return wrapped.content


def _compute(evaluator: AbstractEvaluator, plan: _Opaque, index: int) -> Parts:
    return evaluator(plan.content, plan.content.chunk(index))
