"""Many alike problems of uneven difficulty, solved in turn by one compiled program on each core."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jdiff.runtime import loops
from jdiff.runtime.precision import in_float64
from jdiff.runtime.programs import ONE_THREAD, WIDE_VECTORS, program
from jdiff.runtime.threads import map_on_threads, usable_cores


def in_turn(function: Callable[..., Any], static_argnames: tuple[str, ...] = ()) -> Callable:
    """A program of (count, *stacks) that applies `function` to the first `count` of the stacks.

    Unlike under `vmap`, an easy problem does not wait for a hard one.
    """

    def chunk(count: Any, *stacks: Any, **static: Any) -> Any:
        def one(index: Any) -> Any:
            return function(*jax.tree.map(lambda stack: stack[index], stacks), **static)

        size = len(jax.tree.leaves(stacks)[0])
        return loops.fill(one, 0, count, loops.tables_for(one, size))

    chunk.__module__, chunk.__qualname__ = function.__module__, function.__qualname__
    return program(chunk, static_argnames, WIDE_VECTORS | ONE_THREAD)


def map_chunks(work: Callable[[np.ndarray, int], Any], total: int, size: int) -> Sequence[Any]:
    """`work(indices, count)` on every core. Of the `size` indices, the first `count` are new."""
    count = min(size, -(-total // usable_cores()))

    @in_float64
    def chunk(first: int) -> Any:
        indices = np.arange(first, first + size).clip(max=total - 1)
        return work(indices, min(count, total - first))

    return map_on_threads(chunk, range(0, total, count))
