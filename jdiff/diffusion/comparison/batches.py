"""Running `weigh` over a panel in chunks of a few fixed shapes, so that little is compiled."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jdiff.diffusion.comparison.assumptions import Assumptions
from jdiff.diffusion.comparison.evidence import Evidence, weigh
from jdiff.diffusion.comparison.panel import Panel, Sheet
from jdiff.diffusion.comparison.series import BLOCK, Observations
from jdiff.programs import WIDE_VECTORS, program

# Blocks of padding are skipped, so one generous size can serve every ordinary file.
_SMALL, _MEDIUM = 2**14, 2**17
_MANY = 1000  # this many series repay a program cut to their own length
_CHUNK_POINTS = 2**18
# The kernels are far too small to be worth spreading over threads.
_OPTIONS = WIDE_VECTORS | {"xla_cpu_enable_concurrency_optimized_scheduler": False}
MOST_DETAILED = 256  # beyond this many series, intervals are computed only when asked for


def padded_size(count: Any) -> Any:
    """The number of increments to which a series with `count` of them is padded."""
    power = 2 ** np.ceil(np.log2(np.maximum(count, _MEDIUM))).astype(int)
    return np.where(count <= _SMALL, _SMALL, power)


def padded(sheet: Sheet, rows: np.ndarray, size: int, height: int) -> Observations:
    """The given rows of a sheet, all regular or all not, in arrays of `height` rows."""

    def fill(source: np.ndarray) -> np.ndarray:
        if source.ndim == 1:
            return np.concatenate([source[rows], np.zeros(height - len(rows), source.dtype)])
        target, width = np.zeros((height, size + 1)), min(size + 1, source.shape[1])
        target[: len(rows), :width] = source[rows, :width]
        target[: len(rows), width:] = target[: len(rows), width - 1 : width]
        return target

    data = sheet.data._replace(times=None) if sheet.regular[rows[0]] else sheet.data
    return jax.tree.map(fill, data)


@functools.partial(program, static_argnames=("detailed", "vectorised"), compiler_options=_OPTIONS)
def _weigh_rows(
    data: Observations, assumptions: Assumptions, used: int, detailed: bool, vectorised: bool
) -> Evidence:
    one = jax.jit(functools.partial(weigh, detailed=detailed))
    if vectorised:
        return jax.vmap(one, (0, None))(data, assumptions)

    # One series at a time, each stopping when its own quadrature is done.
    def row(index: Any) -> Observations:
        return jax.tree.map(lambda x: x[index], data)

    def store(index: Any, results: Evidence) -> Evidence:
        return jax.tree.map(lambda x, y: x.at[index].set(y), results, one(row(index), assumptions))

    shapes = one.eval_shape(row(used), assumptions)
    blank = jax.tree.map(lambda x: jnp.zeros((len(data.count), *x.shape), x.dtype), shapes)
    return jax.lax.fori_loop(0, used, store, blank)


def _chunks(
    panel: Panel, assumptions: Assumptions, detailed: bool, least_count: int
) -> Iterator[tuple[np.ndarray, Evidence]]:
    for sheet in panel.sheets:
        sizes = padded_size(np.maximum(sheet.data.count, least_count))
        kinds = 2 * sizes + sheet.regular
        for kind in np.unique(kinds):
            rows, size, vectorised = np.flatnonzero(kinds == kind), int(kind // 2), False
            if len(rows) >= _MANY:
                longest = max(int(sheet.data.count[rows].max()), 1)
                size = longest + -longest % (8 if longest <= BLOCK else BLOCK)
                vectorised = assumptions.plain and bool(kind % 2)
            height = min(max(_CHUNK_POINTS // size, 1), 256)
            for start in range(0, len(rows), height):
                chunk = rows[start : start + height]
                data = padded(sheet, chunk, size, height)
                yield (
                    sheet.members[chunk],
                    _weigh_rows(
                        data, assumptions, len(chunk), detailed=detailed, vectorised=vectorised
                    ),
                )


def weigh_in_chunks(
    panel: Panel, assumptions: Assumptions, *, detailed: bool, least_count: int = 0
) -> Iterator[tuple[np.ndarray, Evidence]]:
    """Places in the panel with their evidence in NumPy. Float64 must be on while this runs.

    `least_count` pads as for that many increments, to reuse a longer series' program.
    """

    def fetch(members: np.ndarray, evidence: Evidence) -> tuple[np.ndarray, Evidence]:
        return members, jax.tree.map(lambda x: np.asarray(x)[: len(members)], evidence)

    # Stay one chunk ahead, so that the next is prepared while this one is computed.
    running = None
    for started in _chunks(panel, assumptions, detailed, least_count):
        if running is not None:
            yield fetch(*running)
        running = started
    if running is not None:
        yield fetch(*running)


def join(chunks: Any) -> Any:
    """Chunks of places and pytrees of arrays, as one pytree in the panel's order."""
    members, trees = zip(*chunks, strict=True)
    order = np.argsort(np.concatenate(members))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[order], *trees)
