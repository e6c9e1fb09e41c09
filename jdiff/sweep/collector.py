"""Join chunks into one labelled Dataset."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jdiff.errors import InputError
from jdiff.sweep import limits
from jdiff.sweep.axes import Axis
from jdiff.sweep.evaluators import AbstractEvaluator
from jdiff.sweep.grid import Chunk, Plan
from jdiff.sweep.parts import ERROR, FAILED, RAW, Parts
from jdiff.sweep.reducers import State

if TYPE_CHECKING:
    import xarray as xr


class Collector:
    """Takes chunks in any order and merges them in one order, so that even rounding repeats.

    `earlier` holds, for the whole grid, the values or the states of the replicates before the
    plan's first.
    """

    def __init__(
        self, evaluator: AbstractEvaluator, plan: Plan, result_limit: int, earlier: Parts
    ) -> None:
        self._evaluator, self._plan, self._room = evaluator, plan, result_limit
        self._earlier = earlier
        self._waiting: dict[int, Parts] = {}
        self._next = 0
        self._running: Parts = {}
        self._arrays: dict[tuple[str, int, str], np.ndarray] = {}
        self.states: Parts = {}
        """The `earlier` of a later run, if the plan keeps states."""
        if not evaluator.reducers:
            everywhere = Chunk((slice(None),) * len(plan.shape), range(plan.first))
            self._place_replicates(everywhere, earlier)

    def add(self, index: int, parts: Parts) -> None:
        self._waiting[index] = parts
        merge = self._summarise if self._evaluator.reducers else self._place_replicates
        while self._next in self._waiting:
            merge(self._plan.chunk(self._next), self._waiting.pop(self._next))
            self._next += 1

    def _place_replicates(self, chunk: Chunk, parts: Parts) -> None:
        replicates = slice(chunk.replicates.start, chunk.replicates.stop)
        for slot, (values,) in parts.items():
            self._place((*slot, ""), values, chunk, replicates)

    def _summarise(self, chunk: Chunk, parts: Parts) -> None:
        reducers, box = self._evaluator.reducers, (*chunk.cells, ...)
        if chunk.replicates.start == self._plan.first:
            self._running = jax.tree.map(lambda array: array[box], self._earlier)
        running = self._running
        for slot, state in parts.items():
            running[slot] = self._join(slot, running[slot], state) if slot in running else state
        if chunk.replicates.stop < self._plan.replicates:
            return
        for (name, index), state in running.items():
            if index == RAW:
                self._place((name, index, ""), state[0], chunk)
                continue
            if self._plan.keeps_states:
                self._keep((name, index), state, box)
            if not self._plan.settles_in_chunks:
                state = reducers[index].settle(state)
            for suffix, values in reducers[index].finish(state).items():
                self._place((name, index, suffix and f"_{suffix}"), values, chunk)

    def _keep(self, slot: tuple[str, int], state: State, box: tuple[Any, ...]) -> None:
        """A cell in which every call raised keeps the state of no replicates at all."""
        blank, rank = 0.0, len(self._plan.shape)
        if self._evaluator.reducers[slot[1]].keeps_replicates:
            # Padding and failures are not finite, so sorting puts them last.
            values, blank = np.sort(np.concatenate(state, -1))[..., : self._plan.replicates], np.inf
            lacking = [(0, 0)] * (values.ndim - 1) + [(0, self._plan.replicates - values.shape[-1])]
            state = (np.pad(values, lacking, constant_values=blank),)
        if slot not in self.states:
            self.states[slot] = tuple(
                np.full((*self._plan.shape, *part.shape[rank:]), blank) for part in state
            )
        for kept, part in zip(self.states[slot], state, strict=True):
            kept[box] = part

    def _join(self, slot: tuple[str, int], left: State, right: State) -> State:
        held = slot[1] != RAW and self._evaluator.reducers[slot[1]].keeps_replicates
        _check_shape(slot[0], *(state[0].shape[: -1 if held else None] for state in (left, right)))
        return self._evaluator.merge(slot, left, right)

    def _place(
        self, slot: tuple[str, int, str], values: Any, chunk: Chunk, replicates: slice | None = None
    ) -> None:
        shape = [*self._plan.shape, *values.shape[len(chunk.cells) :]]
        if replicates is not None:
            shape[-1] = self._plan.replicates
        if slot not in self._arrays:
            self._room -= int(np.prod(shape, dtype=float)) * min(values.dtype.itemsize, 8)
            if self._room < 0:
                raise InputError(
                    f"The results would pass {limits.format_bytes(limits.RESULT_BYTES)}. "
                    "Summarise the replicates, return less, or raise `memory` above their size."
                )
            kind = values.dtype.kind
            blank, dtype = (
                ("", object) if kind in "OU" else (np.nan if kind == "f" else 0, values.dtype)
            )
            self._arrays[slot] = np.full(shape, blank, dtype)
        _check_shape(slot[0], self._arrays[slot].shape, tuple(shape))
        region: Any = (*chunk.cells, ..., *([replicates] if replicates else []))
        self._arrays[slot][region] = values

    def dataset(
        self, axes: Sequence[Axis], dims: Mapping[str, Sequence[str]], replicated: bool
    ) -> "xr.Dataset":
        """The results. `axes` includes the whole ones; `dims` names outputs' own dimensions."""
        import xarray as xr

        reducers = self._evaluator.reducers
        cells = [axis.name for axis in axes if not axis.is_whole]
        coords: dict[str, Any] = {n: c for axis in axes for n, c in axis.coordinates().items()}
        variables = {}
        for (name, index, suffix), array in sorted(self._arrays.items(), key=_failures_last):
            added = {} if index == RAW else reducers[index].coordinates()
            if not reducers:
                added = {"replicate": np.arange(self._plan.replicates)} if replicated else {}
                array = array if replicated else array[..., 0]
            own = array.shape[len(cells) : array.ndim - len(added)]
            if (name, index) == ERROR:
                array = array.astype(str)
            named = own_dims(name, own, dims, axes)
            variables[name + suffix] = ([*cells, *named, *added], array)
            coords |= added
        return xr.Dataset(variables, coords)


def _failures_last(item: tuple[tuple[str, int, str], Any]) -> bool:
    return item[0][:2] in (FAILED, ERROR)


def _check_shape(name: str, first: tuple[int, ...], later: tuple[int, ...]) -> None:
    if first != later:
        raise InputError(f"The output {name!r} must have the same shape in every cell.")


def own_dims(
    name: str, shape: tuple[int, ...], dims: Mapping[str, Sequence[str]], axes: Sequence[Axis]
) -> list[str]:
    """The names of one output's own dimensions. An output that cannot be labelled is refused."""
    if any(name == axis.name or name in axis.columns for axis in axes) or "/" in name:
        raise InputError(f"The output {name!r} has an axis's name or a slash. Rename it.")
    wholes = {axis.name: len(axis) for axis in axes if axis.is_whole}
    if name not in dims:
        matches = shape == tuple(wholes.values())
        return list(wholes) if matches else [f"{name}_dim_{at}" for at in range(len(shape))]
    named = [dims[name]] if isinstance(dims[name], str) else dims[name]
    if len(named) != len(shape) or any(
        wholes.get(str(dim), size) != size for dim, size in zip(named, shape, strict=True)
    ):
        raise InputError(f"The output {name!r} has the shape {shape}, which {named} does not fit.")
    return list(map(str, named))
