"""Choose how to cut a grid: within the memory budget, near the cache, with work for every core."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from jdiff.errors import InputError
from jdiff.sweep import limits
from jdiff.sweep.evaluators import CompiledEvaluator
from jdiff.sweep.grid import Cells, Plan
from jdiff.sweep.jaxprs import largest_array, size_in_bytes
from jdiff.sweep.reducers import AbstractReducer

# On a CPU a batch is fastest when it stays near the cache and still fills the vector units.
CACHE_BYTES = 4 * 10**6
VECTOR_BATCH = 128
# Enough chunks for a progress bar and a cheap resume; their partial sums must fit on a disk.
WANTED_CHUNKS = 256
PARTIAL_BYTES = 10**9
# Quantiles take more replicates only if the old ones are kept. More than this would surprise.
KEPT_BYTES = 10**8


def plan_for_host(grid: Cells, replicates_a_call: int) -> Plan:
    """Python calls are slow and uneven, so each is a chunk."""
    plan = Plan(
        grid.shape, grid.replicates, (1,) * len(grid.shape), batch=1, span=replicates_a_call
    )
    limits.refuse_past(limits.CHUNKS, plan.chunks, "calls of a function that is not vectorised")
    return plan


def can_keep_states(plan: Plan, reducers: Sequence[AbstractReducer], memory: int) -> bool:
    """Whether the summaries' states are small enough to store beside the results."""
    grows = any(reducer.keeps_replicates for reducer in reducers)
    return bool(reducers) and (not grows or plan.unreduced_bytes <= min(memory // 4, KEPT_BYTES))


def plan_for_program(
    evaluator: CompiledEvaluator, memory: int, workers: int, chunk_size: int | None, on_cpu: bool
) -> Plan:
    """The plan for a compiled function. Its programs are compiled on the way."""
    grid = evaluator.grid
    programs = math.prod(len(axis) for axis in grid.axes if axis.is_static)
    limits.refuse_past(limits.COMPILATIONS, programs, "mixes of static values, each compiled apart")
    sizer = _Sizer(evaluator, memory)
    budget = memory // workers
    if on_cpu:
        sizer.shrink(sizer.chunks_lacking(4 * workers), sizer.cheap_cuts)
    sizer.shrink(sizer.chunks_lacking(workers), sizer.all_cuts)
    if chunk_size is not None:
        sizer.shrink(lambda: math.prod(sizer.sizes) / chunk_size, sizer.all_cuts)

    result_bytes = sizer.result_bytes()
    if result_bytes > max(limits.RESULT_BYTES, memory):
        raise InputError(
            f"The results would take {limits.format_bytes(result_bytes)}, and the limit is "
            f"{limits.format_bytes(max(limits.RESULT_BYTES, memory))}. Summarise the replicates, "
            "use fewer cells, or raise `memory` above that size."
        )
    if on_cpu:
        sizer.shrink(lambda: sizer.estimated_bytes() / CACHE_BYTES, sizer.cheap_cuts)
    sizer.shrink(lambda: sizer.held_bytes() / (budget / 2), sizer.cell_cuts)
    sizer.shrink(lambda: (sizer.held_bytes() + sizer.estimated_bytes()) / budget, sizer.all_cuts)
    sizer.shrink(lambda: (sizer.held_bytes() + sizer.measured_bytes()) / budget, sizer.all_cuts)
    chunk_bytes = sizer.held_bytes() + sizer.measured_bytes()
    if chunk_bytes > memory:
        raise InputError(
            f"One cell needs {limits.format_bytes(chunk_bytes)}, and the memory budget is "
            f"{limits.format_bytes(memory)}. Raise `memory`."
        )

    plan = Plan(grid.shape, grid.replicates, sizer.tile, sizer.batch, grid.replicates)
    if sizer.spans_chunks:
        span = sizer.batch
        if evaluator.reducers and chunk_size is None:
            runs = max(1, min(WANTED_CHUNKS // plan.chunks, PARTIAL_BYTES // result_bytes))
            span *= math.ceil(grid.replicates / (runs * sizer.batch))
        plan = replace(plan, span=span)
    limits.refuse_past(limits.CHUNKS, plan.chunks, "chunks (raise `memory` or `chunk_size`)")
    return replace(
        plan,
        chunk_bytes=chunk_bytes,
        result_bytes=result_bytes,
        unreduced_bytes=sizer.unreduced_bytes,
    )


class _Sizer:
    """The shape of one batch, replicates last, which shrinks until it meets each demand."""

    def __init__(self, evaluator: CompiledEvaluator, memory: int) -> None:
        self.evaluator = evaluator
        grid = evaluator.grid
        self.lengths = [*grid.shape, grid.replicates]
        self.sizes = [1 if axis.is_static else len(axis) for axis in grid.axes] + [grid.replicates]
        self.cell_bytes = 8 * sum(map(math.prod, evaluator.shapes().values())) * grid.replicates
        self.unreduced_bytes = self.cell_bytes * math.prod(grid.shape)
        # Quantiles need every replicate. If all of them are too many to keep, a chunk must hold
        # its cells' replicates to the last, and so has few cells.
        self.spans_chunks = self.unreduced_bytes <= min(memory // 4, PARTIAL_BYTES) or not any(
            reducer.keeps_replicates for reducer in evaluator.reducers
        )

        # A cut is an axis and its smallest size. Cutting an axis that shares its noise repeats
        # work, so those go last.
        shared = [evaluator.takes_key and axis.name in grid.shared_noise for axis in grid.axes]
        apart = [(index, 1) for index in range(len(shared)) if not shared[index]]
        self.cell_cuts = apart + [(index, 1) for index in range(len(shared)) if shared[index]]
        self.cheap_cuts = [*apart, (-1, VECTOR_BATCH)]
        self.all_cuts = [*apart, (-1, VECTOR_BATCH // 4), *self.cell_cuts, (-1, 1)]

    @property
    def tile(self) -> tuple[int, ...]:
        return tuple(self.sizes[:-1])

    @property
    def batch(self) -> int:
        return self.sizes[-1]

    def shrink(self, excess: Callable[[], float], cuts: list[tuple[int, int]]) -> None:
        """Make the cuts in turn while `excess`, the ratio of need to allowance, is over 1."""
        for index, smallest in cuts:
            while self.sizes[index] > smallest and (ratio := excess()) > 1:
                size = max(int(self.sizes[index] / max(ratio, 1.5)), smallest)
                even = math.ceil(self.lengths[index] / math.ceil(self.lengths[index] / size))
                # Equal pieces waste the least padding; whole vectors waste the fewest lanes.
                self.sizes[index] = min(size, -(-even // 16) * 16 if index == -1 else even)

    def chunks_lacking(self, wanted: int) -> Callable[[], float]:
        counted = slice(None if self.spans_chunks else -1)
        return lambda: (
            wanted
            / math.prod(
                math.ceil(length / size)
                for length, size in zip(self.lengths[counted], self.sizes[counted], strict=True)
            )
        )

    def _traced(self) -> Iterator[Any]:
        for variant in self.evaluator.variants():
            yield self.evaluator.traced(variant, self.tile, self.batch)

    def result_bytes(self) -> int:
        """The size of the finished results."""
        first, *others = (traced.out_info for traced in self._traced())
        if any(_shapes(other) != _shapes(first) for other in others):
            raise InputError("The function must return the same names and shapes in every cell.")
        cells, replicates = math.prod(self.lengths[:-1]), self.lengths[-1]
        if not self.evaluator.reducers:
            return (size_in_bytes(first) // math.prod(self.sizes) + 1) * cells * replicates
        statistics = sum(reducer.size for reducer in self.evaluator.reducers)
        return self.unreduced_bytes // replicates * statistics + 8 * cells

    def held_bytes(self) -> int:
        """Replicates that wait for their quantiles, and the sorted copy."""
        if self.spans_chunks:
            return 0
        return 2 * self.cell_bytes * math.prod(self.tile)

    def estimated_bytes(self) -> int:
        """A guess that needs no compiling: a program's outputs and twice its largest array."""
        return max(
            size_in_bytes(traced.out_info) + 2 * largest_array(traced) for traced in self._traced()
        )

    def measured_bytes(self) -> int:
        """What the compiler says, with room for the reducers' copies of the outputs."""
        usages = [
            self.evaluator.compiled(variant, self.tile, self.batch).memory_analysis()
            for variant in self.evaluator.variants()
        ]
        return max(usage.temp_size_in_bytes + 4 * usage.output_size_in_bytes for usage in usages)


def _shapes(outputs: dict[str, Any]) -> dict[str, Any]:
    return {name: values.shape for name, values in outputs.items()}
