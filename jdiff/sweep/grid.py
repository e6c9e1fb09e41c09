"""The grid of a sweep, and how it is cut into chunks."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jdiff.sweep.axes import Axis


@dataclass(frozen=True, eq=False)
class Cells:
    """Every cell of a sweep. `axes` leaves out the whole axes, which are in `constants`."""

    axes: list[Axis]
    constants: dict[str, Any]
    replicates: int
    seed: int
    shared_noise: frozenset[str]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    def identities(self, axis: Axis) -> np.ndarray | None:
        """What each entry of an axis adds to a cell's identity; nothing if it shares its noise."""
        return None if axis.name in self.shared_noise else axis.identities()


def cell_key(seed: Any, identity: Any, replicate: Any) -> jax.Array:
    """A cell's key. It depends on no position, so no way of cutting the grid can change it."""
    key = jax.random.key(seed, impl="threefry2x32")
    for word in (identity >> 32, identity, replicate):
        key = jax.random.fold_in(key, word.astype(np.uint32))
    return key


@dataclass(frozen=True)
class Chunk:
    """A box of cells and a run of their replicates: the unit that is computed and stored."""

    cells: tuple[slice, ...]
    replicates: range


@dataclass(frozen=True)
class Plan:
    """How a grid is cut.

    Attributes:
        shape: The number of values on each axis.
        replicates: The number of replicates of each cell.
        tile: The shape of a chunk's box of cells.
        batch: The replicates in one call of the compiled program.
        span: The replicates in one chunk.
        chunk_bytes: The memory that one chunk needs while it runs, if it is known.
        result_bytes: The size of the results, if it is known.
        unreduced_bytes: The size that the results would have with every replicate kept.
        first: The replicates before this one come from an earlier run.
        keeps_states: Whether the summaries' states are kept, so that replicates can be added.
    """

    shape: tuple[int, ...]
    replicates: int
    tile: tuple[int, ...]
    batch: int
    span: int
    chunk_bytes: int = 0
    result_bytes: int = 0
    unreduced_bytes: int = 0
    first: int = 0
    keeps_states: bool = False

    @property
    def settles_in_chunks(self) -> bool:
        """Whether a chunk may bring its summaries to their final, smallest form."""
        return self.span >= self.replicates and not self.keeps_states

    @property
    def _counts(self) -> list[int]:
        lengths = *self.shape, self.replicates - self.first
        sizes = zip(lengths, (*self.tile, self.span), strict=True)
        return [math.ceil(length / size) for length, size in sizes]

    @property
    def chunks(self) -> int:
        """The number of chunks."""
        return math.prod(self._counts)

    def chunk(self, index: int) -> Chunk:
        """The chunk with this number. The chunks of one box of cells are consecutive."""
        *corner, run = map(int, np.unravel_index(index, self._counts))
        cells = tuple(
            slice(at * size, min((at + 1) * size, length))
            for at, size, length in zip(corner, self.tile, self.shape, strict=True)
        )
        return Chunk(cells, range(self.first + run * self.span, self.replicates)[: self.span])
