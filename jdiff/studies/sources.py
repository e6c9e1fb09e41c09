"""`[data]`: where a study's series come from. Files go through the command line's own reader."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import PrivateAttr, ValidationInfo, model_validator

from jdiff import datasets
from jdiff.errors import InputError, quoted
from jdiff.studies.study import Table
from jdiff.studies.values import listed
from jdiff.tables import Reading, ReadOptions, Series, read_outcomes, read_values
from jdiff.timeaxis import elapsed


class Source(Table):
    """A `file`, found beside the config and read as `[data.read]` says, or a `dataset`."""

    dataset: Any = None
    file: str | None = None
    time: str | None = None
    by: str | None = None
    read: ReadOptions = ReadOptions()
    _folder: Path = PrivateAttr(Path())

    @model_validator(mode="after")
    def _check_source(self, info: ValidationInfo) -> Self:
        if (self.file is None) == (self.dataset is None):
            raise InputError("Give either `file` or `dataset`.")
        given = self.model_dump(exclude_defaults=True).keys() - {"dataset", "log"}
        if self.dataset and given:
            raise InputError(f"{quoted(min(given))} goes with `file`, not with `dataset`.")
        self._folder = (info.context or {}).get("folder", Path())
        return self

    @property
    def path(self) -> Path:
        return self._folder / Path(str(self.file)).expanduser()


class Loaded(NamedTuple):
    """Series by name, a description of what was read, and what `preset_model` must know of x."""

    series: dict[str, Series]
    description: str = ""
    covariates: Mapping[str, Any] = MappingProxyType({})

    def arrays(self) -> list[Any]:
        """All that a result depends on, so that those of other data are never resumed."""
        arrays: list[Any] = [list(self.series)]
        for each in self.series.values():
            columns = (
                elapsed(each.times).values,
                each.values,
                each.trials,
                each.offset,
                each.x,
                each.session,
            )
            # Dates that all shift keep their elapsed times, but not their labels or their months.
            arrays.append(f"{each.times.min()} {each.times.dtype}")
            arrays += [column for column in columns if column is not None]
        return arrays


def _usable(read: Reading) -> dict[str, Series]:
    """The description names the series that are left out."""
    return {series.name: series for series in read.series if not series.problem}


def _embedded(name: str, times: Any, values: Any, trials: Any = None) -> Loaded:
    return Loaded({name: Series(name, times, values, np.arange(len(values)), trials)})


class ValueSource(Source):
    """Series of real numbers. With `log`, their logarithms."""

    dataset: Literal["gdp", "nile"] | None = None
    value: str | list[str] | None = None
    log: bool = False

    def load(self) -> Loaded:
        if self.dataset:
            data = getattr(datasets, self.dataset)()
            values = data.to_numpy()
            return _embedded(self.dataset, data.index, np.log(values) if self.log else values)
        read = read_values(self.path, self.time, listed(self.value), self.by, options=self.read)
        read = read.in_logs() if self.log else read
        return Loaded(_usable(read), read.description)


class OutcomeSource(Source):
    """Series of outcomes. The keys are the flags of `jdiff fit`."""

    dataset: Literal["seattle", "tokyo"] | None = None
    y: str | None = None
    trials: str | None = None
    x: str | list[str] | None = None
    offset: str | None = None
    success: str | None = None
    category: str | list[str] | None = None
    varying_x: str | list[str] | None = None
    session: str | None = None

    def load(self) -> Loaded:
        if self.dataset:
            data = getattr(datasets, self.dataset)()
            return _embedded(self.dataset, data.index.to_numpy(), *data[["y", "n"]].to_numpy().T)
        columns = self.model_dump(include={"time", "y", "trials", "offset", "by", "success"})
        x = list(dict.fromkeys([*listed(self.x), *listed(self.varying_x)]))
        columns |= {"x": x, "category": listed(self.category), "session": self.session}
        read = read_outcomes(self.path, options=self.read, **columns)
        varying = tuple(read.x_columns[x.index(name)] for name in listed(self.varying_x))
        covariates = {"x_names": read.x_columns, "categories": read.categories, "varying": varying}
        return Loaded(_usable(read), read.description, covariates)
