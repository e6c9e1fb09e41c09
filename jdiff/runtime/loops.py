"""Loops over compiled steps: part of the caller's program under a trace, else on every core."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jdiff.runtime.precision import in_float64, is_staged, is_traced
from jdiff.runtime.tangents import jvp_in_what_moves
from jdiff.runtime.threads import map_on_threads

Tree = TypeVar("Tree")


def while_loop(goes_on: Callable[[Tree], Any], step: Callable[[Tree], Tree], state: Tree) -> Tree:
    """`lax.while_loop`. On the host it compiles nothing itself, and Ctrl-C can end it."""
    if is_traced(state) or is_staged():
        return jax.lax.while_loop(goes_on, step, state)
    while goes_on(state):
        state = jax.device_get(step(state))
    return state


def tables_for(row: Callable[[Any], Tree], lengths: Any) -> Tree:
    """Zeros with room for results of `row`. `lengths` is a prefix of their pytree."""
    zeros = jnp.zeros if is_staged() else np.zeros
    example = jax.eval_shape(row, np.int64(0)) if is_staged() else row(np.int64(0))

    def table(length: int, part: Any) -> Any:
        return jax.tree.map(lambda leaf: zeros((length, *leaf.shape), leaf.dtype), part)

    return jax.tree.map(table, lengths, example)


def fill(row: Callable[[Any], Tree], start: Any, stop: Any, tables: Tree) -> Tree:
    """`tables` with `row(index)` from `start` to `stop`, as far as each table has room."""
    if is_traced(tables):

        def put(index: Any, tables: Tree) -> Tree:
            return jax.tree.map(lambda a, b: a.at[index].set(b, mode="drop"), tables, row(index))

        return jax.lax.fori_loop(start, stop, put, tables)

    @in_float64
    def store(index: np.int64) -> None:
        for table, new in zip(*map(jax.tree.leaves, (tables, row(index))), strict=True):
            table[index : index + 1] = new

    map_on_threads(store, np.arange(int(start), int(stop)))
    return tables


def bounded_while(
    goes_on: Callable[[Tree], Any],
    body: Callable[[Any, Tree], Tree],
    arguments: Any,
    state: Tree,
    most: int,
) -> Tree:
    """Repeat `body(arguments, state)` while `goes_on`, up to `most` times.

    The functions must not close over traced numbers: pass those in `arguments`. A derivative runs
    as a scan of all `most` rounds, which skips those that are not needed.
    """
    body = jax.jit(body)

    @jax.custom_jvp
    def loop(arguments: Any, state: Tree) -> Tree:
        return jax.lax.while_loop(
            lambda now: goes_on(now[0]) & (now[1] < most),
            lambda now: (body(arguments, now[0]), now[1] + 1),
            (state, 0),
        )[0]

    def scanned(arguments: Any, state: Tree) -> Tree:
        def visit(state: Tree, _: None) -> tuple[Tree, None]:
            # With the checkpoint outside, a skipped round would fill its residuals with zeros.
            go = jax.checkpoint(body)
            return jax.lax.cond(goes_on(state), go, lambda _, same: same, arguments, state), None

        return jax.lax.scan(visit, state, length=most)[0]

    loop.defjvp(lambda *both: jvp_in_what_moves(scanned, *both), symbolic_zeros=True)
    return loop(arguments, state)
