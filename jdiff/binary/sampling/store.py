"""Keeping draws within a memory budget."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jdiff.binary.sampling.diagnostics import Diagnostics, diagnose, diagnose_batches

PATH_BYTES = 2**30
# With fewer kept draws than this, noise alone would push some R-hat of a long series past 1.01.
ENOUGH_KEPT = 2048
_MOST_BATCHES = 32


class Draws(NamedTuple):
    """What is recorded of each draw. Every array starts with the draws' axes.

    `constants` are the parameters and coefficients, and `paths` the series. `start` holds the
    first state and the fixed coefficients, and `last_state` is where a forecast sets out from.
    """

    constants: dict[str, Any]
    paths: dict[str, Any]
    start: np.ndarray
    last_state: np.ndarray


class Store:
    """Every draw's constants, and the paths of every `stride`-th draw.

    Where too few paths fit to judge convergence from, sums over batches of all the draws'
    probabilities are kept as well.
    """

    def __init__(self, chains: int, example: Draws) -> None:
        self.count, self.stride, self._batch = 0, 1, 1
        self.draws = jax.tree.map(lambda a: np.empty((chains, 0, *a.shape[1:]), a.dtype), example)
        self._room = max(PATH_BYTES // sum(p[0].nbytes for p in example.paths.values()), chains)
        self._origin = example.paths["probability"][0].copy()
        self._sums = np.zeros((2, chains, 0, len(self._origin)))
        self._chains = chains

    @property
    def _sums_batches(self) -> bool:
        return self._room < 2 * ENOUGH_KEPT

    def reserve(self, count: int) -> None:
        """Make room for `count` draws a chain in all."""
        stride = self.stride
        while self._chains * -(-count // stride) > self._room:
            stride *= 2

        def grown(old: np.ndarray, size: int, step: int = 1) -> np.ndarray:
            new, old = np.empty((self._chains, size, *old.shape[2:]), old.dtype), old[:, ::step]
            new[:, : old.shape[1]] = old
            return new

        kept, step = -(-count // stride), stride // self.stride
        paths = {name: grown(old, kept, step) for name, old in self.draws.paths.items()}
        others = jax.tree.map(lambda old: grown(old, count), self.draws._replace(paths={}))
        self.draws, self.count, self.stride = others._replace(paths=paths), count, stride
        if self._sums_batches:
            while count > _MOST_BATCHES * self._batch:
                self._batch *= 2
                self._sums = np.add.reduceat(self._sums, range(0, self._sums.shape[2], 2), 2)
            missing = -(-count // self._batch) - self._sums.shape[2]
            self._sums = np.pad(self._sums, [(0, 0), (0, 0), (0, missing), (0, 0)])

    def add(self, chain: int, first: int, chunk: Draws) -> None:
        """Record a chain's draws from number `first` on. Any past the reserved room are dropped."""
        size = min(len(chunk.start), self.count - first)
        whole = (jax.tree.leaves(draws._replace(paths={})) for draws in (self.draws, chunk))
        for stored, new in zip(*whole, strict=True):
            stored[chain, first : first + size] = new[:size]
        skip, row = -first % self.stride, -(-first // self.stride)
        for name, path in chunk.paths.items():
            kept = path[skip : size : self.stride]
            self.draws.paths[name][chain, row : row + len(kept)] = kept
        if self._sums_batches:
            for index, probability in enumerate(chunk.paths["probability"][:size], first):
                gap = probability - self._origin
                self._sums[0, chain, index // self._batch] += gap
                self._sums[1, chain, index // self._batch] += gap * gap

    def probability_diagnostics(self) -> Diagnostics:
        if self.stride > 1 and self._sums_batches and self.count >= 4:
            sums, squares = self._sums[:, :, : self.count // self._batch]
            return diagnose_batches(sums, squares, self._batch)
        return diagnose(self.draws.paths["probability"])
