"""The sweep itself: check it, plan it, run what is missing, label the results."""

import dataclasses
import functools
import hashlib
import json
import math
import platform
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jdiff.errors import InputError, counted
from jdiff.report.progress import progress as progress_bar
from jdiff.runtime.atomic import as_netcdf, write_netcdf
from jdiff.runtime.precision import in_float64
from jdiff.runtime.threads import local_devices
from jdiff.runtime.version import VERSION
from jdiff.sweep import executors, jaxprs, limits, planning
from jdiff.sweep.axes import named_axes
from jdiff.sweep.collector import Collector, own_dims
from jdiff.sweep.evaluators import CompiledEvaluator, HostBatchEvaluator, HostEvaluator
from jdiff.sweep.grid import Cells, Plan
from jdiff.sweep.parts import ERROR, RAW, Parts
from jdiff.sweep.reducers import AbstractReducer
from jdiff.sweep.store import FIRST_VERSION, FORMAT_VERSION, Store, note_version

if TYPE_CHECKING:
    import xarray as xr

_OWN_ATTRIBUTES = "format_version", "seed", "replicates", "versions", "device"


class Sweep:
    """A checked sweep. `plan` says how it would be cut, and `run` computes it.

    Args:
        function: Called with one keyword for each axis, and with `key` if it has that parameter.
            It returns an array, or a dict or other pytree of arrays. It is run in float64.
        axes: Values by name: a list or array, `linear`, `logarithmic`, `zipped`, `whole`,
            `static`, or a dict from labels to values.
        replicates: How often each cell is repeated, each time with its own key.
        seed: With a cell's values and its replicate's number, this alone sets the key.
        reduce: `Mean()`, `Quantiles(...)`, `Rate(...)` or a list of them. Replicates are then
            summarised as they come, and not kept.
        shared_noise: Axes whose values all get the same key, or True for every axis. Differences
            along them are then less noisy, and the random draws are made once.
        dims: The names of each output's own dimensions. An output shaped like all the `whole`
            axes together needs no entry.
        coords: Further coordinates, as xarray takes them.
        attrs: Further attributes of the results.
        vectorize: False calls `function` from Python, once a cell, with Python values. Use it for
            code that JAX cannot trace. An exception then fails its own cell.
        batch: Without `vectorize`, `key` is then a list of up to this many replicates' keys, and
            `function` returns a list of their results.
        memory: The budget for the chunks that run at one time, in bytes or like "2GB".
        chunk_size: At most this many cells times replicates in one compiled call.
        devices: One JAX device for each worker. By default every GPU, or else every CPU core.
        identity: Text that changes whenever the function does. A folder is resumed only by the
            sweep that began it, and the default, a hash of the program, needs `vectorize`.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        axes: Mapping[str, Any],
        *,
        replicates: int | None = None,
        seed: int = 0,
        reduce: AbstractReducer | Sequence[AbstractReducer] = (),
        shared_noise: bool | Collection[str] = False,
        dims: Mapping[str, Sequence[str]] | None = None,
        coords: Mapping[str, Any] | None = None,
        attrs: Mapping[str, Any] | None = None,
        vectorize: bool = True,
        batch: int | None = None,
        memory: int | str = "1GB",
        chunk_size: int | None = None,
        devices: Sequence[Any] | None = None,
        identity: str | None = None,
    ) -> None:
        self.axes = named_axes(axes)
        self.memory = limits.parse_bytes(memory)
        self._replicated = replicates is not None
        self._dims, self._coords, self._attrs = dims or {}, coords or {}, attrs or {}
        self._identity = identity
        self._chunk_size = None if chunk_size is None else _count("chunk_size", chunk_size, 1)
        self._devices = list(devices or local_devices())

        self.grid = Cells(
            axes=[axis for axis in self.axes if not axis.is_whole],
            constants={
                n: v for axis in self.axes if axis.is_whole for n, v in axis.columns.items()
            },
            replicates=1 if replicates is None else _count("replicates", replicates, 1),
            seed=_count("seed", seed, 0),
            shared_noise=_shared_axes(shared_noise, axes),
        )
        limits.refuse_past(limits.REPLICATES, self.grid.replicates, "replicates")
        limits.refuse_past(
            limits.EVALUATIONS, self.cells * self.grid.replicates, "cells × replicates"
        )

        reducers = [reduce] if isinstance(reduce, AbstractReducer) else list(reduce)
        kinds = {type(reducer) for reducer in reducers if isinstance(reducer, AbstractReducer)}
        if len(kinds) < len(reducers) or (reducers and replicates is None):
            raise InputError("`reduce` needs replicates, and one each of Mean, Quantiles and Rate.")
        if clash := axes.keys() & {name for reducer in reducers for name in reducer.coordinates()}:
            raise InputError(f"The name {clash.pop()!r} is taken by a summary. Rename that axis.")
        if vectorize and batch is not None:
            raise InputError("`batch` is for vectorize=False. Otherwise give `chunk_size`.")
        self._batch = 1 if batch is None else _count("batch", batch, 1)
        on_host = HostEvaluator if batch is None else HostBatchEvaluator
        self._evaluator = (CompiledEvaluator if vectorize else on_host)(
            function, self.grid, reducers
        )
        if self._replicated and not self._evaluator.takes_key:
            raise InputError("Replicates differ only in their key: give the function a `key`.")

    @property
    def cells(self) -> int:
        """The number of combinations of the axes' values."""
        return math.prod(map(len, self.axes))

    @functools.cached_property
    @in_float64
    def plan(self) -> Plan:
        """How the sweep is cut into chunks, and the memory they need. This compiles it."""
        self._check_labels()  # Refuse now, and not after the work.
        if not isinstance(self._evaluator, CompiledEvaluator):
            return planning.plan_for_host(self.grid, self._batch)
        on_cpu = self._devices[0].platform == "cpu"
        with jax.default_device(self._devices[0]):
            return planning.plan_for_program(
                self._evaluator, self.memory, len(self._devices), self._chunk_size, on_cpu
            )

    def first_error(self) -> str:
        """What a function that is not vectorised raises in the first cell, if anything."""
        if isinstance(self._evaluator, CompiledEvaluator):
            return ""
        return self._evaluator(self.plan, self.plan.chunk(0))[ERROR][0].item(0)

    def workers(self, plan: Plan) -> list[Any]:
        """The devices at work at one time: as many as the memory budget has room for."""
        return self._devices[: self.memory // max(plan.chunk_bytes, 1)]

    def run(
        self, *, out: str | Path | None = None, scheduler: Any = None, progress: bool = False
    ) -> "xr.Dataset":
        """Compute the results.

        Args:
            out: A folder for `results.nc`. Chunks are kept there as they finish, so the same call
                resumes after any interruption. A call with more `replicates` computes only those.
            scheduler: The address of a dask scheduler, or a `distributed.Client`.
            progress: Whether to draw a progress bar.

        Returns:
            A Dataset with one dimension an axis. `failed` marks each cell and replicate with a
            value that is not finite or a call that raised; with `reduce` it counts them.
        """
        if out is None:
            collector = self._collector(self.plan, {})
            self._compute(self.plan, set(), collector.add, scheduler, progress)
            return self._label(collector, self.plan, scheduler)

        self.check_storable()
        store, fingerprint = Store(Path(out)), self._fingerprint(self.grid.replicates, VERSION)
        if not store.folder.exists():
            _ = self.plan  # A sweep that is refused leaves no folder behind.
        with store.locked():
            return self._run_in(store, fingerprint, scheduler, progress)

    def _run_in(
        self, store: Store, fingerprint: str, scheduler: Any, progress: bool
    ) -> "xr.Dataset":
        """Finish any run that was begun in the store, then add the replicates that still lack."""
        manifest, results, wanted = store.manifest(), store.load_results(), self.grid.replicates
        done = 0 if results is None else int(results.attrs["replicates"])
        if manifest is not None:
            plan, version = manifest.plan, manifest.version or FIRST_VERSION
            if manifest.fingerprint != self._fingerprint(plan.replicates, version):
                raise store.refusal("holds another config's results, or those of other data")
            if results is not None and done == wanted:
                if plan.replicates == done:
                    store.tidy(done)
                return self._reopened(store, results, version)
            if version != VERSION:
                raise store.refusal(f"was begun by jdiff {version}")
            begun = plan.replicates > done and store.finished_chunks()
            if (most := plan.replicates if begun else done) > wanted:
                raise store.refusal(f"has {most:,} replicates, more than are asked for")
            if begun:
                results = self._finish(store, plan, results, scheduler, progress)
                if (done := plan.replicates) == wanted:
                    return results

        reducers = self._evaluator.reducers
        keeps = planning.can_keep_states(self.plan, reducers, self.memory)
        first = done if not reducers or (keeps and store.load_states(done)) else 0
        plan = dataclasses.replace(self.plan, keeps_states=keeps, first=first)
        store.begin(fingerprint, plan)
        return self._finish(store, plan, results, scheduler, progress)

    def _finish(
        self, store: Store, plan: Plan, results: "xr.Dataset | None", scheduler: Any, progress: bool
    ) -> "xr.Dataset":
        """Compute the chunks that the store lacks, and join them to its earlier `results`."""
        if plan.chunk_bytes > self.memory:
            needed = limits.format_bytes(plan.chunk_bytes)
            raise InputError(f"The chunks begun in {store.folder} need {needed}. Raise `memory`.")
        earlier: Parts = {}
        if plan.first:
            if results is not None and self._evaluator.reducers:
                earlier = store.load_states(plan.first)
                kept = [name for name in ("failed", "error") if earlier and name in results]
            else:
                kept = list(map(str, results or ()))
            if results is None or not kept:
                raise store.refusal(f"has lost its first {plan.first:,} replicates")
            earlier |= {(name, RAW): (results[name].values,) for name in kept}
        self._compute(plan, store.finished_chunks(), store.save_chunk, scheduler, progress)
        collector = self._collector(plan, earlier)
        for index in range(plan.chunks):
            collector.add(index, store.load_chunk(index))
        results = self._label(collector, plan, scheduler)
        store.finish(results, collector.states, plan.replicates)
        return results

    def _reopened(self, store: Store, results: "xr.Dataset", version: str) -> "xr.Dataset":
        """Finished results, with today's labels."""
        if version != VERSION:
            note_version(store, version)
            return results
        labelled = results.assign_coords(self._coords).assign_attrs(self._attrs)
        if not labelled.identical(results):
            write_netcdf(store.results, labelled)
        return labelled

    def check_storable(self) -> None:
        """Refuse, before the work, any label or attribute that a netCDF file cannot hold."""
        import xarray as xr

        trials = {f"The attribute {n!r}": xr.Dataset(attrs={n: x}) for n, x in self._attrs.items()}
        for what, trial in (trials | {"A coordinate": self._check_labels()}).items():
            try:
                as_netcdf(trial)
            except Exception as error:  # xarray, h5netcdf and h5py each raise their own kinds.
                raise InputError(
                    f"{what} cannot be saved in netCDF, which holds text, numbers and lists of "
                    f"them: {error}"
                ) from None

    @in_float64
    def _check_labels(self) -> "xr.Dataset":
        """The coordinates alone. Any that do not fit the axes or the outputs are refused."""
        import xarray as xr

        if taken := self._attrs.keys() & set(_OWN_ATTRIBUTES):
            raise InputError(f"The attribute {min(taken)!r} is one that the sweep sets itself.")
        outputs = {
            name: (own_dims(name, shape, self._dims, self.axes), np.broadcast_to(0.0, shape))
            for name, shape in self._evaluator.shapes().items()
        }
        axes = {name: x for axis in self.axes for name, x in axis.coordinates().items()}
        try:
            return xr.Dataset(outputs, axes).assign_coords(self._coords).drop_vars(outputs)
        except (ValueError, TypeError) as error:
            raise InputError(f"`coords` do not fit the results: {error}") from None

    def _collector(self, plan: Plan, earlier: Parts) -> Collector:
        return Collector(self._evaluator, plan, max(limits.RESULT_BYTES, self.memory) * 2, earlier)

    def _compute(
        self,
        plan: Plan,
        finished: set[int],
        keep: Callable[[int, Parts], None],
        scheduler: Any,
        progress: bool,
    ) -> None:
        missing = (index for index in range(plan.chunks) if index not in finished)
        if scheduler is None:
            chunks = executors.on_threads(self._evaluator, plan, missing, self.workers(plan))
        else:
            chunks = executors.on_cluster(self._evaluator, plan, missing, scheduler)
        left = plan.chunks - len(finished)
        title = f"{left:,} of {plan.chunks:,} chunks" if finished else counted(left, "chunk")
        with closing(chunks), progress_bar(title, left, shown=progress) as update:
            for done, (index, parts) in enumerate(chunks, start=1):
                keep(index, parts)
                update(done)

    def _label(self, collector: Collector, plan: Plan, scheduler: Any) -> "xr.Dataset":
        results = collector.dataset(self.axes, self._dims, self._replicated)
        versions = {"jdiff": VERSION, "jax": jax.__version__, "numpy": np.__version__}
        return results.assign_coords(self._coords).assign_attrs(
            format_version=FORMAT_VERSION,
            seed=self.grid.seed,
            replicates=plan.replicates,
            versions=json.dumps(versions | {"python": platform.python_version()}),
            device=self._devices[0].device_kind if scheduler is None else "dask cluster",
            **self._attrs,
        )

    @in_float64
    def _fingerprint(self, replicates: int, version: str) -> str:
        """A hash of all that sets the results, and of nothing that sets only how they are made."""
        evaluator, grid = self._evaluator, self.grid
        if self._identity is not None:
            programs = [self._identity]
        elif isinstance(evaluator, CompiledEvaluator):
            lone = (1,) * len(grid.axes)
            programs = [
                jaxprs.fingerprint(evaluator.traced(v, lone, 1)) for v in evaluator.variants()
            ]
        else:
            raise InputError(
                "With `out` and without `vectorize`, give `identity`: any text that you change "
                "when the function changes, so that old chunks are never taken for new ones."
            )
        # Folders on users' disks hold the hash of this very text.
        described = (
            f"({programs}, Grid(axes=[], constants={{}}, replicates={replicates}, "
            f"seed={grid.seed}, shared_noise=frozenset()), {sorted(grid.shared_noise)}, "
            f"{evaluator.reducers}, {self._dims}, {self._replicated}, {version!r})"
        )
        chosen = "".join(reducer.outputs for reducer in evaluator.reducers)
        digest = hashlib.sha256((described + chosen).encode())
        for axis in self.axes:
            digest.update(axis.identities().tobytes())
            for column in axis.columns.values():
                digest.update(b"" if column.dtype == object else column.tobytes())
        return digest.hexdigest()


def sweep(
    function: Callable[..., Any],
    axes: Mapping[str, Any],
    *,
    out: str | Path | None = None,
    scheduler: Any = None,
    progress: bool = False,
    **options: Any,
) -> "xr.Dataset":
    """Evaluate `function` at every combination of the axes' values, and label the results.

    `Sweep` describes the options (`replicates`, `seed`, `reduce`, `memory`, ...), and `Sweep.run`
    describes `out`, `scheduler`, `progress` and the results.

    Example:
        >>> def noisy(key, scale):
        ...     return {"x": scale * jax.random.normal(key)}
        >>> results = jdiff.sweep(noisy, {"scale": [1.0, 2.0]}, replicates=1000, reduce=Mean())
        >>> results["x_sd"].sel(scale=2.0)
    """
    return Sweep(function, axes, **options).run(out=out, scheduler=scheduler, progress=progress)


def _count(name: str, value: Any, smallest: int) -> int:
    if not isinstance(value, int | np.integer) or not smallest <= value < 2**63:
        raise InputError(f"`{name}` must be a whole number from {smallest} on, not {value!r}.")
    return int(value)


def _shared_axes(chosen: bool | Collection[str], axes: Mapping[str, Any]) -> frozenset[str]:
    if isinstance(chosen, bool):
        return frozenset(axes if chosen else ())
    names = frozenset([chosen] if isinstance(chosen, str) else chosen)
    if unknown := names - axes.keys():
        raise InputError(f"`shared_noise` names {min(unknown)!r}, which is not an axis.")
    return names
