"""A progress bar on standard error, for terminals and notebooks."""

import io
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from jdiff.errors import printable

_QUIET_SECONDS = 1.0
_REFRESH_SECONDS = 0.25


@contextmanager
def progress(
    description: str, total: float | None = None, shown: bool = True
) -> Iterator[Callable[..., None]]:
    """A bar with the time left. Yields `update(done, total=None)`, which any thread may call.

    The bar appears once the work has lasted a second, and never in a file or a pipe.
    """
    state = {"completed": 0.0, "total": total}

    def update(done: float, total: float | None = None) -> None:
        state.update(completed=done, total=state["total"] if total is None else total)

    watched = sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
    if not (shown and watched):
        yield update
        return
    finished = threading.Event()
    painter = threading.Thread(target=_paint, args=(description, state, finished), daemon=True)
    painter.start()
    try:
        yield update
    finally:
        finished.set()
        painter.join()


def _paint(description: str, state: dict, finished: threading.Event) -> None:
    if finished.wait(_QUIET_SECONDS):
        return
    from rich import progress as parts
    from rich.console import Console

    # Rich only renders the line: its own live display needs widgets in a notebook.
    width = min(shutil.get_terminal_size().columns - 1, 79)
    console = Console(file=io.StringIO(), width=width, force_terminal=True, force_jupyter=False)
    bar = parts.Progress(
        parts.TextColumn("{task.description}", markup=False),
        parts.BarColumn(),
        parts.TaskProgressColumn(),
        parts.TimeRemainingColumn(),
        console=console,
    )
    task = bar.add_task(printable(description), **state)
    while True:
        bar.update(task, **state)
        with console.capture() as line:
            console.print(bar.make_tasks_table(bar.tasks))
        print("\r" + line.get().split("\n")[0], end="", file=sys.stderr, flush=True)
        if finished.wait(_REFRESH_SECONDS):
            break
    print("\r" + " " * width + "\r", end="", file=sys.stderr, flush=True)
