"""What every kind of study shares. A kind adds its tables and says how they become a sweep."""

import functools
import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from jdiff.errors import InputError, nearest, quoted
from jdiff.studies.gradients import check_gradients, sweep_with_gradients
from jdiff.studies.result import StudyResult
from jdiff.studies.values import numbers
from jdiff.sweep import Mean, Quantiles, Rate, Sweep, limits, static, whole, zipped
from jdiff.sweep.reducers import AbstractReducer
from jdiff.sweep.store import FIRST_VERSION, Store, note_version

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


def _refuse_booleans(value: Any) -> Any:
    if isinstance(value, bool):
        raise InputError("This must be a number.")
    return value


Replicates = Annotated[int, Field(ge=1, le=limits.REPLICATES), BeforeValidator(_refuse_booleans)]


class Table(BaseModel):
    """A table of a config. Unknown keys are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Summary(Table):
    """`[summary]`: with this table, replicates are summarised as they come and are not kept."""

    mean: bool = True
    quantiles: Annotated[Any, numbers(0, 1)] = None
    above: Annotated[Any, numbers()] = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.reducers():
            raise InputError("Ask for the mean, for quantiles or for the rate above a threshold.")
        return self

    def reducers(self) -> list[AbstractReducer]:
        return [
            *([Mean()] if self.mean else []),
            *([] if self.quantiles is None else [Quantiles(self.quantiles)]),
            *([] if self.above is None else [Rate(self.above)]),
        ]


class Layout(Table):
    """`[figure]`: which dimension goes where in the figure. What is left out is chosen."""

    x: str | None = None
    color: str | None = None
    column: str | None = None
    row: str | None = None


def _checked_memory(amount: str) -> str:
    limits.parse_bytes(amount)
    return amount


class Study(Table, ABC):
    """A checked config. `sweep` is what it computes, and `run` computes it."""

    starter: ClassVar[str]
    """The config that `jdiff init` writes."""

    kind: str
    title: str = ""
    seed: int = Field(default=0, ge=0, lt=2**63, strict=True)
    replicates: Replicates | None = None
    memory: Annotated[str, AfterValidator(_checked_memory)] = "1GB"
    gradients: list[str] = []
    zip: list[list[str]] = []
    summary: Summary | None = None
    figure: Layout = Layout()

    @abstractmethod
    def build(self) -> Sweep:
        """The sweep, usually from `self.sweep_over`."""

    @property
    def headline(self) -> str:
        """The output that the table and the figure show."""
        return "log_bayes_factor"

    def derive(self, dataset: "xr.Dataset") -> "xr.Dataset":
        """Add to the table and the figure whatever compares cells with each other."""
        return dataset

    def notes(self, summarised: "xr.Dataset") -> list[str]:
        """Warnings to print above the table."""
        return []

    def plot(self, result: StudyResult) -> "Figure":
        """The headline over the grid."""
        from jdiff.report.figures.studies import plot_grid

        middle, lower, upper, band = result.band()
        return plot_grid(
            middle, lower, upper, title=self.title, band=band, **self.figure.model_dump()
        )

    @functools.cached_property
    def sweep(self) -> Sweep:
        """The study as a sweep. Its data are read now, and nothing is computed yet."""
        return self.build()

    def run(
        self, *, out: str | Path | None = None, scheduler: Any = None, progress: bool = False
    ) -> StudyResult:
        """Compute the results. The arguments are those of `jdiff.sweep`."""
        return StudyResult(self, self._results(self.sweep, out, scheduler, progress))

    def _results(
        self, sweep: Sweep, out: str | Path | None, scheduler: Any = None, progress: bool = False
    ) -> "xr.Dataset":
        if out is not None and (released := self._released(Store(Path(out)))) is not None:
            return released
        return sweep.run(out=out, scheduler=scheduler, progress=progress)

    def _released(self, store: Store) -> "xr.Dataset | None":
        """This config's results as the first release stored them.

        Its fingerprints cover the keys that a config had then, so the stored config is compared
        instead. That cannot show a data file to be unchanged.
        """
        manifest = store.manifest()
        if manifest is None or manifest.version or (results := store.load_results()) is None:
            return None
        try:
            stored = self.model_validate_json(results.attrs.get("config", ""))
        except ValidationError:
            return None
        if (stored._identity(), stored.replicates) != (self._identity(), self.replicates):
            return None
        if any(getattr(table, "file", None) for _, table in self):
            cause = f"has results of jdiff {FIRST_VERSION}, which xarray opens, but whose data"
            raise store.refusal(f"{cause} file cannot be checked")
        note_version(store, FIRST_VERSION)
        return results

    def _identity(self) -> str:
        """All of the config that sets a replicate's results."""
        return self.model_dump_json(exclude={"title", "memory", "figure", "replicates"})

    def sweep_over(
        self,
        function: Callable[..., Any],
        grid: Mapping[str, Any],
        *,
        wholes: Collection[str] = (),
        statics: Collection[str] = (),
        codes: Mapping[str, Sequence[str]] | None = None,
        data: Collection[Any] = (),
        source: str = "",
        coords: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Sweep:
        """A sweep of `function`, which gets one keyword for each entry of `grid`.

        Args:
            grid: A list is an axis, as is a dict from labels to values. Any other value is
                fixed, and is kept as a scalar coordinate.
            wholes: Entries that `function` gets as whole arrays when they are lists.
            statics: Entries that it gets as Python values.
            codes: Words that it gets as their index in a list, so that one program serves all.
            data: The arrays read from files, so that results of other data are never resumed.
            source: Words on what was read, which are kept and printed with the results.
            options: Passed to `Sweep`.
        """
        fixed = {name: value for name, value in grid.items() if not isinstance(value, list | dict)}
        axes: dict[str, Any] = {name: grid[name] for name in grid if name not in fixed}
        labels = {name: value for name, value in fixed.items() if value is not None}
        for name, words in (codes or {}).items():
            if name in fixed:
                fixed[name] = words.index(fixed[name])
            else:
                axes[name] = {word: words.index(word) for word in axes[name]}
        for group in self.zip:
            free = [n for n, values in axes.items() if isinstance(values, list) and n not in wholes]
            if wrong := [name for name in group if name not in free]:
                raise InputError(
                    f"zip: {quoted(wrong[0])} cannot be zipped. {nearest(wrong[0], free)}"
                )
            columns = {name: axes.pop(name) for name in dict.fromkeys(group)}
            together = zipped(**columns)
            axes["_".join(group)] = static(together) if columns.keys() & statics else together
        for name in axes.keys() & {*wholes, *statics}:
            axes[name] = (whole if name in wholes else static)(axes[name])

        digest = hashlib.sha256(self._identity().encode())
        for array in map(np.asarray, data):
            digest.update(repr(array.shape).encode() + array.tobytes())
        config = json.dumps(self.model_dump(mode="json", exclude_none=True))
        sweep_of = functools.partial(
            Sweep,
            axes=axes,
            replicates=self.replicates,
            seed=self.seed,
            reduce=self.summary.reducers() if self.summary else [],
            memory=self.memory,
            identity=digest.hexdigest(),
            coords=labels | dict(coords or {}),
            attrs={"config": config, "source": source},
            **options,
        )
        function = functools.partial(function, **fixed)
        if self.gradients:
            check_gradients(self.gradients, grid, statics)
            sweep = sweep_with_gradients(sweep_of, function, self.gradients)
        else:
            sweep = sweep_of(function=function)
        dimensions = [*axes, *(name for name, c in (coords or {}).items() if isinstance(c, list))]
        self._check_figure(dimensions)
        return sweep

    def _check_figure(self, dimensions: list[str]) -> None:
        chosen = self.figure.model_dump(exclude_none=True)
        for place, name in chosen.items():
            if name not in dimensions or list(chosen.values()).count(name) > 1:
                problem = f"figure.{place}: {quoted(name)} is not an axis, or is used twice."
                raise InputError(f"{problem} {nearest(name, dimensions)}")
