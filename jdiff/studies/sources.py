"""`[data]`: where a study's series come from. Files go through the command line's own reader."""

from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import PrivateAttr, ValidationInfo, model_validator

from jdiff.errors import InputError
from jdiff.studies.study import Table
from jdiff.studies.values import listed
from jdiff.tables import ReadOptions
from jdiff.text import quoted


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


class Series(NamedTuple):
    """A series as read: `times` may be dates, and `values` may hold NaN."""

    times: Any
    values: np.ndarray


class ValueSource(Source):
    """Series of real numbers. With `log`, their logarithms."""

    dataset: Literal["gdp", "nile"] | None = None
    value: str | list[str] | None = None
    log: bool = False

    def load(self) -> tuple[dict[str, Series], str]:
        """The series by name, and a description of what was read."""
        if self.dataset:
            from jdiff import datasets

            data = getattr(datasets, self.dataset)()
            return {self.dataset: self._series(data.index, data.to_numpy())}, ""
        from jdiff.tables import read_values

        read = read_values(self.path, self.time, listed(self.value), self.by, options=self.read)
        for series in read.series if self.log else ():
            if (wrong := np.flatnonzero(series.values <= 0)).size:
                raise InputError(
                    f"{read.where(series.rows[wrong[0]])}: `log` needs values above 0."
                )
        return {str(s.name): self._series(s.times, s.values) for s in read.series}, read.description

    def _series(self, times: Any, values: np.ndarray) -> Series:
        return Series(times, np.log(values) if self.log else values)


class Outcomes(NamedTuple):
    """A binary or binomial series as read. Every row has its covariates and its offset."""

    times: Any
    y: np.ndarray
    trials: np.ndarray | None = None
    offset: np.ndarray | None = None
    x: np.ndarray | None = None
    x_names: tuple[str, ...] = ()


class OutcomeSource(Source):
    """Series of outcomes. The keys are the flags of `jdiff fit`."""

    dataset: Literal["seattle", "tokyo"] | None = None
    y: str | None = None
    trials: str | None = None
    x: str | list[str] | None = None
    offset: str | None = None
    success: str | None = None

    def load(self) -> tuple[dict[str, Outcomes], str]:
        """The series by name, and a description of what was read."""
        if self.dataset:
            from jdiff import datasets

            data = getattr(datasets, self.dataset)()
            rain = Outcomes(data.index.to_numpy(), data["y"].to_numpy(), data["n"].to_numpy())
            return {self.dataset: rain}, ""
        from jdiff.tables import read_outcomes

        columns = self.model_dump(include={"time", "y", "trials", "offset", "by", "success"})
        read = read_outcomes(self.path, x=listed(self.x), options=self.read, **columns)
        outcomes = {}
        for series in read.series:
            fields = series.times, series.values, series.trials, series.offset, series.x
            # The reader lets only a row without an outcome lack these.
            predictors = [series.rows, *(field for field in fields[3:] if field is not None)]
            known = ~np.isnan(np.column_stack(predictors)).any(axis=1)
            picked: Any = (None if field is None else field[known] for field in fields)
            outcomes[str(series.name)] = Outcomes(*picked)._replace(x_names=tuple(read.x_columns))
        return outcomes, read.description
