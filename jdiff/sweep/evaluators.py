"""Two ways to compute a chunk: one compiled program for all its cells, or a Python call a cell."""

import functools
import inspect
import itertools
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jdiff.errors import InputError
from jdiff.runtime.precision import in_float64
from jdiff.runtime.programs import options_for_own_thread
from jdiff.sweep.grid import Cells, Chunk, Plan, cell_key
from jdiff.sweep.parts import ERROR, FAILED, RAW, Parts, start, start_unmasked
from jdiff.sweep.reducers import AbstractReducer, State

# A call's outputs, or else its error.
_Outcome = tuple[dict[str, np.ndarray], str]


class AbstractEvaluator(ABC):
    """Computes chunks. It is pickled to a cluster's workers."""

    def __init__(
        self, function: Callable[..., Any], grid: Cells, reducers: Sequence[AbstractReducer]
    ) -> None:
        self.function, self.grid, self.reducers = function, grid, tuple(reducers)
        self.takes_key = "key" in inspect.signature(function).parameters
        self.identities = [grid.identities(axis) for axis in grid.axes]

    @abstractmethod
    def _batches(self, plan: Plan, chunk: Chunk) -> Iterator[Parts]: ...

    @in_float64
    def __call__(self, plan: Plan, chunk: Chunk, stop: threading.Event | None = None) -> Parts:
        total: Parts = {}
        for parts in self._batches(plan, chunk):
            if stop is not None and stop.is_set():
                raise InterruptedError
            for slot, state in parts.items():
                total[slot] = self.merge(slot, total[slot], state) if slot in total else state
        return {slot: self._settle(slot, state, plan, chunk) for slot, state in total.items()}

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each output in one cell, if that is known before any is computed."""
        return {}

    def merge(self, slot: tuple[str, int], left: State, right: State) -> State:
        """Join the states of two runs of replicates of the same cells."""
        if slot[1] != RAW:
            return self.reducers[slot[1]].merge(left, right)
        if not self.reducers:
            return left + right
        return (
            np.where(left[0] == "", right[0], left[0]) if slot == ERROR else left[0] + right[0],
        )

    def _settle(self, slot: tuple[str, int], state: State, plan: Plan, chunk: Chunk) -> State:
        if slot[1] != RAW and plan.settles_in_chunks:
            return self.reducers[slot[1]].settle(state)
        if self.reducers:
            return state
        return (np.concatenate(state, axis=-1)[..., : len(chunk.replicates)],)

    def _call(self, arguments: dict[str, Any], key: Callable[[], jax.Array]) -> dict[str, Any]:
        keyed = {"key": key()} if self.takes_key else {}
        return _named(self.function(**self.grid.constants, **arguments, **keyed))


class CompiledEvaluator(AbstractEvaluator):
    """One `vmap` for each axis, so that work which an axis does not affect is done once for it."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._programs: dict[Any, Any] = {}
        self._lock = threading.Lock()
        self._cell = functools.cache(self._jit_cell)
        self.traced = functools.cache(self._trace)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.function, self.grid, self.reducers)

    def variants(self) -> list[tuple[int, ...]]:
        """The corners of the grid that need a program each: one for each mix of static values."""
        ranges = [range(len(axis) if axis.is_static else 1) for axis in self.grid.axes]
        return list(itertools.product(*ranges))

    def compiled(self, variant: tuple[int, ...], tile: tuple[int, ...], batch: int) -> Any:
        """The program for one batch, compiled for the default device."""
        device = jax.config.values["jax_default_device"] or jax.local_devices()[0]
        with self._lock:
            if (variant, tile, batch, device) not in self._programs:
                options = options_for_own_thread(device)
                lowered = self.traced(variant, tile, batch).lower()
                self._programs[variant, tile, batch, device] = lowered.compile(options)
            return self._programs[variant, tile, batch, device]

    def _batches(self, plan: Plan, chunk: Chunk) -> Iterator[Parts]:
        corner = [cells.start for cells in chunk.cells]
        variant = tuple(
            at * axis.is_static for at, axis in zip(corner, self.grid.axes, strict=True)
        )
        program = self.compiled(variant, plan.tile, plan.batch)
        inputs = self._inputs(corner, plan.tile)
        unpadded: Any = (*(slice(cells.stop - cells.start) for cells in chunk.cells), ...)
        for first in chunk.replicates[:: plan.batch]:
            outputs = program(inputs, np.array([self.grid.seed, first, chunk.replicates.stop]))
            live = np.arange(plan.batch) < chunk.replicates.stop - first
            parts = self._summarise(outputs, live, len(plan.tile))
            yield jax.tree.map(lambda array: np.asarray(array)[unpadded], parts)

    def _summarise(self, outputs: dict[str, Any], live: np.ndarray, rank: int) -> Parts:
        """A program of its own: joined to the first, XLA would redo the outputs for each sum."""
        if not self.reducers:
            return start({name: np.asarray(v) for name, v in outputs.items()}, live, rank, ())
        if live.all():
            # Masks cost more than the sums do, and a finite total shows that none was needed.
            parts, total = _start_without_masks(outputs, rank, self.reducers)
            if np.isfinite(total):
                return parts
        return _start_with_masks(outputs, live, rank, self.reducers)

    def _inputs(self, corner: Sequence[int], tile: tuple[int, ...]) -> list[Any]:
        """Each axis's numbers and identities. The last value pads a tile at the grid's edge."""
        inputs = []
        for axis, identities, at, size in zip(
            self.grid.axes, self.identities, corner, tile, strict=True
        ):
            rows = np.minimum(np.arange(at, at + size), len(axis) - 1)
            columns = {} if axis.is_static else {n: v[rows] for n, v in axis.columns.items()}
            inputs.append((columns, None if identities is None else identities[rows]))
        return inputs

    def shapes(self) -> dict[str, tuple[int, ...]]:
        corner = (0,) * len(self.grid.axes)
        entries = jax.tree.map(lambda rows: rows[0], self._inputs(corner, (1,) * len(corner)))
        outputs = self._cell(corner).eval_shape(np.int64(0), entries, np.int64(0))
        return {name: values.shape for name, values in outputs.items()}

    def _jit_cell(self, variant: tuple[int, ...]) -> Any:
        statics: dict[str, Any] = {}
        for axis, at in zip(self.grid.axes, variant, strict=True):
            if axis.is_static:
                statics |= {name: values.item(at) for name, values in axis.columns.items()}

        def cell(seed: Any, entries: list[Any], replicate: Any) -> dict[str, Any]:
            identity = sum((part for _, part in entries if part is not None), jnp.uint64(0))
            numbers = {name: value for columns, _ in entries for name, value in columns.items()}
            outputs = self._call(statics | numbers, lambda: cell_key(seed, identity, replicate))
            return {name: jnp.asarray(values) for name, values in outputs.items()}

        return jax.jit(cell)

    def _trace(self, variant: tuple[int, ...], tile: tuple[int, ...], batch: int) -> Any:
        def program(inputs: list[Any], counters: jax.Array) -> dict[str, Any]:
            seed, first, stop = counters
            # Replicates are innermost: they are many and alike, which suits the vector units.
            mapped = jax.vmap(self._cell(variant), (None, None, 0), out_axes=-1)
            for index in reversed(range(len(tile))):
                along = [0 if other == index else None for other in range(len(tile))]
                mapped = jax.vmap(mapped, (None, along, None), axis_size=tile[index])
            # Padding repeats the last replicate, and is masked or cut off.
            return mapped(seed, inputs, jnp.minimum(first + jnp.arange(batch), stop - 1))

        return jax.jit(program).trace(self._inputs(variant, tile), np.zeros(3, np.int64))


class HostEvaluator(AbstractEvaluator):
    """One Python call for each replicate of each cell. An exception fails that call alone."""

    def _evaluate(self, arguments: dict[str, Any], keys: Sequence[Callable]) -> Iterator[_Outcome]:
        for key in keys:
            yield _attempt(functools.partial(self._call, arguments, key))

    def _batches(self, plan: Plan, chunk: Chunk) -> Iterator[Parts]:
        arguments: dict[str, Any] = {}
        identity = 0
        for axis, identities, cells in zip(
            self.grid.axes, self.identities, chunk.cells, strict=True
        ):
            arguments |= {name: values.item(cells.start) for name, values in axis.columns.items()}
            identity += 0 if identities is None else int(identities[cells.start])

        lone = (*[None] * len(plan.shape), ..., None)
        key_of = functools.partial(_compiled_key, self.grid.seed, np.uint64(identity % 2**64))
        keys = [functools.partial(key_of, np.int64(replicate)) for replicate in chunk.replicates]
        for found, error in self._evaluate(arguments, keys):
            outputs = {name: values[lone] for name, values in found.items()}
            parts = (
                start(outputs, np.ones(1, bool), len(plan.shape), self.reducers) if outputs else {}
            )
            marks = {ERROR: np.array(error)} | (
                {FAILED: np.array(1 if self.reducers else True)} if error else {}
            )
            yield parts | {
                slot: (mark[lone[:-1] if self.reducers else lone],) for slot, mark in marks.items()
            }


class HostBatchEvaluator(HostEvaluator):
    """One Python call for a cell's batch of replicates: it takes and returns a list."""

    def _evaluate(self, arguments: dict[str, Any], keys: Sequence[Callable]) -> Iterator[_Outcome]:
        results: list[Any] = []

        def result(number: int) -> dict[str, Any]:
            if not results:
                given = self.grid.constants | arguments | {"key": [key() for key in keys]}
                results.extend(self.function(**given))
            return _named(results[number])

        first = _attempt(lambda: result(0))
        for number in range(len(keys)):
            yield _attempt(functools.partial(result, number)) if results else first


def _attempt(call: Callable[[], dict[str, Any]]) -> _Outcome:
    try:
        return {name: np.asarray(values, np.float64) for name, values in call().items()}, ""
    except (MemoryError, OSError):
        raise  # The machine failed, not the cell: a later run should try it again.
    except Exception as exception:
        return {}, f"{type(exception).__name__}: {exception}"[:300]


_compiled_key = jax.jit(cell_key)
_start_with_masks = jax.jit(start, static_argnums=(2, 3))
_start_without_masks = jax.jit(start_unmasked, static_argnums=(1, 2))


def _named(returned: Any) -> dict[str, Any]:
    """The leaves of whatever a function returned, named by their paths."""
    is_list = lambda node: isinstance(node, list)  # noqa: E731
    leaves = jax.tree.leaves_with_path(
        dict(returned) if isinstance(returned, Mapping) else returned, is_leaf=is_list
    )
    names = [
        jax.tree_util.keystr(path, simple=True, separator="_") or "value" for path, _ in leaves
    ]
    names = [f"value_{name}" if name[0].isdigit() else name for name in names]
    if not names or len({*names, "failed", "error"}) < len(names) + 2:
        raise InputError(
            f"A function must return outputs with distinct names other than 'failed' and 'error'. "
            f"It returned {names}."
        )
    return {name: leaf for name, (_, leaf) in zip(names, leaves, strict=True)}
