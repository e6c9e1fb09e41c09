"""Many alike problems of uneven difficulty, solved in turn by one compiled program on each core."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jdiff.runtime import loops
from jdiff.runtime.precision import in_float64
from jdiff.runtime.programs import ONE_THREAD, WIDE_VECTORS, program
from jdiff.runtime.threads import map_on_threads, usable_cores


def in_turn(function: Callable[..., Any], static_argnames: tuple[str, ...] = ()) -> Callable:
    """`solve(problems, size, **static)`, which stacks up to `size` `function(*problem)`.

    One program serves any number. Unlike under `vmap`, an easy problem waits for no hard one.
    """

    def chunk(count: Any, stacks: tuple, **static: Any) -> Any:
        def one(index: Any) -> Any:
            return function(*jax.tree.map(lambda stack: stack[index], stacks), **static)

        size = len(jax.tree.leaves(stacks)[0])
        return loops.fill(one, 0, count, loops.tables_for(one, size))

    chunk.__module__, chunk.__qualname__ = function.__module__, function.__qualname__
    compiled = program(chunk, static_argnames, WIDE_VECTORS | ONE_THREAD)

    def solve(problems: list[tuple], size: int, **static: Any) -> Any:
        count = len(problems)
        stacks = jax.tree.map(
            lambda *leaves: np.stack(leaves + leaves[:1] * (size - count)), *problems
        )
        found = compiled(np.int64(count), stacks, **static)
        return jax.tree.map(lambda stack: np.asarray(stack)[:count], found)

    return solve


def map_chunks(work: Callable[[np.ndarray], Any], total: int, size: int) -> list[Any]:
    """`work(indices)` on every core, for runs of up to `size` of the `total` indices."""
    size = min(size, -(-total // usable_cores()))
    return map_on_threads(in_float64(work), np.split(np.arange(total), range(size, total, size)))
