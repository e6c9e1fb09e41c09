"""Running `weigh` over a panel in chunks of a few fixed shapes, so that little is compiled."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jdiff.diffusion.comparison.assumptions import Assumptions
from jdiff.diffusion.comparison.evidence import Evidence, weigh_on_clocks
from jdiff.diffusion.comparison.panel import Panel, Sheet
from jdiff.diffusion.comparison.series import BLOCK, Observations
from jdiff.runtime.precision import in_float64
from jdiff.runtime.programs import ONE_THREAD, WIDE_VECTORS, program
from jdiff.runtime.threads import map_on_threads

# Blocks of padding are skipped, so one generous size can serve every ordinary file.
SMALL, _MEDIUM = 2**14, 2**17
_MANY = 1000  # this many series repay a program cut to their own length
_CHUNK_POINTS = 2**18
# The kernels are far too small to be worth spreading over threads.
_OPTIONS = WIDE_VECTORS | ONE_THREAD | {"xla_cpu_enable_concurrency_optimized_scheduler": False}


def padded_size(count: Any) -> Any:
    """The number of increments to which a series with `count` of them is padded."""
    power = 2 ** np.ceil(np.log2(np.maximum(count, _MEDIUM))).astype(int)
    return np.where(count <= SMALL, SMALL, power)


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
    data: Observations,
    assumptions: Assumptions,
    clocks: Any,
    used: int,
    detailed: bool,
    vectorised: bool,
) -> Evidence:
    one = jax.jit(lambda row: weigh_on_clocks(row, assumptions, clocks, detailed=detailed))
    if vectorised:
        return jax.vmap(one)(data)

    # One series at a time, each stopping when its own quadrature is done.
    def row(index: Any) -> Observations:
        return jax.tree.map(lambda x: x[index], data)

    def store(index: Any, results: Evidence) -> Evidence:
        return jax.tree.map(lambda x, y: x.at[index].set(y), results, one(row(index)))

    shapes = one.eval_shape(row(used))
    blank = jax.tree.map(lambda x: jnp.zeros((len(data.count), *x.shape), x.dtype), shapes)
    return jax.lax.fori_loop(0, used, store, blank)


class _Chunk(NamedTuple):
    """Rows of a sheet, and the shape and the kind of the program that takes them."""

    sheet: Sheet
    rows: np.ndarray
    size: int
    height: int
    is_cut: bool  # to these rows' own length


def _chunks(panel: Panel, least_count: int) -> Iterator[_Chunk]:
    for sheet in panel.sheets:
        sizes = padded_size(np.maximum(sheet.data.count, least_count))
        kinds = 2 * sizes + sheet.regular
        for kind in np.unique(kinds):
            rows, size = np.flatnonzero(kinds == kind), int(kind // 2)
            if is_cut := len(rows) >= _MANY:
                longest = max(int(sheet.data.count[rows].max()), 1)
                size = longest + -longest % (8 if longest <= BLOCK else BLOCK)
            height = min(max(_CHUNK_POINTS // size, 1), 256)
            for start in range(0, len(rows), height):
                yield _Chunk(sheet, rows[start : start + height], size, height, is_cut)


def without_tables(members: np.ndarray, evidence: Evidence) -> Evidence:
    return evidence._replace(posterior=None)


def weigh_panel(
    panel: Panel,
    assumptions: Assumptions,
    keep: Callable[[np.ndarray, Evidence], Any] = without_tables,
    least_count: int = 0,
    clock: int | None = None,
) -> Any:
    """What `keep` makes of each chunk's places and evidence, in NumPy and in the panel's order.

    `least_count` pads as for that many increments, to reuse a longer series' program. `clock`
    settles the clock where the assumptions leave it open.
    """
    if assumptions.alpha is None:
        assumptions = _with_open_range(assumptions)
    clocks = np.array([clock != 1, clock != 0])

    @in_float64
    def run(chunk: _Chunk) -> tuple[np.ndarray, Any]:
        sheet, rows, size, height, is_cut = chunk
        # Only a program of their own is worth a second version, without the tables.
        detailed = not is_cut or keep is not without_tables
        vectorised = is_cut and assumptions.plain and bool(sheet.regular[rows[0]])
        data, members = padded(sheet, rows, size, height), sheet.members[rows]
        found = _weigh_rows(
            data, assumptions, clocks, len(rows), detailed=detailed, vectorised=vectorised
        )
        return members, keep(members, jax.tree.map(lambda x: np.asarray(x)[: len(rows)], found))

    return join(map_on_threads(run, _chunks(panel, least_count)))


def _with_open_range(assumptions: Assumptions) -> Assumptions:
    """With NaN for a default half-life, so that one program serves every range."""

    def ends(assumptions: Assumptions) -> list[Any]:
        return [assumptions.shortest_half_life, assumptions.longest_half_life]

    filled = [math.nan if end is None else float(end) for end in ends(assumptions)]
    return eqx.tree_at(ends, assumptions, filled, is_leaf=lambda leaf: leaf is None)


def join(chunks: Any) -> Any:
    """Chunks of places and pytrees of arrays, as one pytree in the panel's order."""
    members, trees = zip(*chunks, strict=True)
    order = np.argsort(np.concatenate(members))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[order], *trees)
