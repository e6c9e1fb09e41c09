"""Running `weigh` over a panel in chunks of a few fixed shapes, so that little is compiled."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jdiff.diffusion.comparison.assumptions import DEFAULT_WEIGHTS, Assumptions
from jdiff.diffusion.comparison.evidence import Evidence, weigh
from jdiff.diffusion.comparison.panel import Panel, Sheet
from jdiff.diffusion.comparison.series import BLOCK, GROUP, Observations
from jdiff.runtime.precision import in_float64
from jdiff.runtime.programs import IN_ORDER, ONE_THREAD, QUICK_COMPILE, WIDE_VECTORS, program
from jdiff.runtime.threads import map_on_threads

# Blocks of padding are skipped, so one generous size can serve every ordinary file.
# The default comparison also searches the padding for seasons, so it has a size below that.
_LEAST, SMALL, _MEDIUM = 2**12, 2**14, 2**17
_MANY = 1000  # this many series repay a program cut to their own length
_CHUNK_POINTS = 2**18
# The kernels are far too small to be worth spreading over threads.
_OPTIONS = WIDE_VECTORS | ONE_THREAD | IN_ORDER


def padded_size(count: Any, plain: bool) -> Any:
    """The number of increments to which a series with `count` of them is padded."""
    power = 2 ** np.ceil(np.log2(np.maximum(count, _MEDIUM))).astype(int)
    return np.select([(count <= _LEAST) & (not plain), count <= SMALL], [_LEAST, SMALL], power)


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


def _weigh_rows(
    data: Observations,
    assumptions: Assumptions,
    used: int,
    detailed: bool,
    vectorised: bool,
) -> Evidence:
    one = jax.jit(lambda row: weigh(row, assumptions, detailed=detailed))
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


# A program for a few series compiles far longer than it runs.
_FOR_MANY, _FOR_FEW = (
    program(_weigh_rows, ("detailed", "vectorised"), _OPTIONS | more)
    for more in ({}, QUICK_COMPILE)
)


class _Chunk(NamedTuple):
    """Rows of a sheet, and the shape and the kind of the program that takes them."""

    sheet: Sheet
    rows: np.ndarray
    size: int
    height: int
    is_cut: bool  # to these rows' own length


def _chunks(panel: Panel, least_count: int, plain: bool) -> Iterator[_Chunk]:
    for sheet in panel.sheets:
        sizes = padded_size(np.maximum(sheet.data.count, least_count), plain)
        kinds = 2 * sizes + sheet.regular
        for kind in np.unique(kinds):
            rows, size = np.flatnonzero(kinds == kind), int(kind // 2)
            if is_cut := len(rows) >= _MANY:
                longest = max(int(sheet.data.count[rows].max()), 1)
                size = longest + -longest % (GROUP if longest <= BLOCK else BLOCK)
            height = min(max(_CHUNK_POINTS // size, 1), 256)
            for start in range(0, len(rows), height):
                yield _Chunk(sheet, rows[start : start + height], size, height, is_cut)


def whole(evidence: Evidence) -> Evidence:
    return evidence


def without_paths(evidence: Any) -> Evidence:
    return evidence._replace(details=evidence.details._replace(removed=None))


def without_details(evidence: Evidence) -> Evidence:
    return evidence._replace(details=None)


def weigh_panel(
    panel: Panel,
    assumptions: Assumptions,
    keep: Callable[[Evidence], Any] = without_details,
    least_count: int = 0,
) -> Any:
    """What `keep` makes of each chunk's evidence, in NumPy and in the panel's order.

    `least_count` pads as for that many increments, to reuse a longer series' program.
    """
    assumptions = _with_every_number(assumptions)

    @in_float64
    def run(chunk: _Chunk) -> tuple[np.ndarray, Any]:
        sheet, rows, size, height, is_cut = chunk
        # Only a program of their own is worth a second version, without the details.
        detailed = not is_cut or keep is not without_details
        vectorised = is_cut and assumptions.plain and bool(sheet.regular[rows[0]])
        data, members = padded(sheet, rows, size, height), sheet.members[rows]
        weigh_rows = _FOR_MANY if is_cut or size > SMALL else _FOR_FEW
        found = weigh_rows(data, assumptions, len(rows), detailed=detailed, vectorised=vectorised)
        return members, keep(jax.tree.map(lambda x: np.asarray(x)[: len(rows)], found))

    return join(map_on_threads(run, _chunks(panel, least_count, assumptions.plain)))


def _with_every_number(given: Assumptions) -> Assumptions:
    """With a number for each default, so that one program serves whichever of them are given."""
    usual = {} if given.plain else DEFAULT_WEIGHTS | {"period": 0.0}
    if given.alpha is None:
        usual |= {"shortest_half_life": math.nan, "longest_half_life": math.nan}

    def fields(assumptions: Assumptions) -> list[Any]:
        return [getattr(assumptions, name) for name in usual]

    filled = [
        float(y if x is None else x) for x, y in zip(fields(given), usual.values(), strict=True)
    ]
    return eqx.tree_at(fields, given, filled, is_leaf=lambda leaf: leaf is None) if usual else given


def join(chunks: Any) -> Any:
    """Chunks of places and pytrees of arrays, as one pytree in the panel's order."""
    members, trees = zip(*chunks, strict=True)
    order = np.argsort(np.concatenate(members))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[order], *trees)
