"""What the reader returns: the series, and an account of what was read."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from jdiff.errors import InputError, counted, quoted, quoted_list
from jdiff.report import Report
from jdiff.timeaxis import Times, regular_grid
from jdiff.timeaxis.grid import NoGridError

_MOST_PROBLEMS = 5


@dataclass(frozen=True, eq=False)
class Series:
    """One series, in order of time. Only outcomes may share one. Numbers are float64.

    Attributes:
        name: The group, the column's name, or "group/column".
        times: Numbers or a pandas index; 0, 1, 2, ... if the file has no column of times.
        values: The values or outcomes, NaN where missing.
        rows: The file's own number for each row.
        trials, offset, x: NaN only where the outcome is missing too. `x` has a column a covariate.
        session: A number for each row's session.
        problem: Why this one of several series cannot be used, such as a repeated time.
    """

    name: str
    times: Times
    values: np.ndarray
    rows: np.ndarray
    trials: np.ndarray | None = None
    offset: np.ndarray | None = None
    x: np.ndarray | None = None
    problem: str | None = None
    session: np.ndarray | None = None

    @property
    def future_rows(self) -> int:
        """How many rows follow the last value, as those that hold future covariates do."""
        known = ~np.isnan(self.values[::-1])
        return int(known.argmax()) if known.any() else len(known)

    @property
    def has_predictor(self) -> np.ndarray:
        """Whether each row has all its covariates and its offset."""
        columns = [column for column in (self.x, self.offset) if column is not None]
        return ~np.isnan(np.column_stack([self.rows, *columns])).any(axis=1)

    def to_fit(self, with_future: bool = True) -> "Series":
        """The rows whose predictor is known. The others are gaps in time, which must stay so."""
        if self.problem:
            raise InputError(self.problem)
        if np.isnan(self.values).all():
            raise InputError("Every outcome is missing, so there is nothing to fit.")
        last = len(self.values) - (0 if with_future else self.future_rows)
        rows = np.flatnonzero(self.has_predictor[:last])
        try:
            whole, kept = regular_grid(self.times), regular_grid(self.times[rows])
            alike = np.array_equal(whole.positions[rows] - whole.positions[rows[0]], kept.positions)
        except NoGridError:
            alike = True
        if not alike:
            raise InputError(
                f"The rows step by {whole.step}, but those with covariates by {kept.step}. "
                "Fill in the covariates, or remove the empty rows."
            )
        columns = {name: column for name, column in vars(self).items() if name != "name"}
        return replace(self, **{n: c[rows] for n, c in columns.items() if c is not None})

    @property
    def outcomes(self) -> dict[str, Any]:
        """The data arguments of `fit`."""
        return {"y": self.values, "trials": self.trials, "offset": self.offset, "times": self.times}


@dataclass(frozen=True, eq=False, repr=False)
class Reading(Report):
    """The series in a file.

    Attributes:
        columns: The names of the columns that were used, by their part, such as "time".
        span: The earliest and the latest time, in words.
        notes: Whatever was skipped, reordered or assumed.
        categories: The labels of each covariate that has them. Its column holds their places in
            this list, and -1 for none.
    """

    source: str
    series: list[Series]
    columns: dict[str, list[str]]
    unused_columns: list[str]
    rows: int
    rows_without_value: int
    span: tuple[str, str] | None
    notes: list[str]
    categories: dict[str, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if all(series.problem for series in self.series):
            raise InputError(self.series[0].problem)

    @property
    def x_columns(self) -> list[str]:
        """The covariates' names."""
        return self.columns.get("x", [])

    def in_logs(self) -> "Reading":
        """The same, with the natural log of each value."""
        logs = []
        for series in self.series:
            problem = series.problem
            if (wrong := np.flatnonzero(series.values <= 0)).size:
                problem = problem or (
                    f"{self.source}, row {series.rows[wrong[0]]}: logs need positive values, but "
                    f"this one is {series.values[wrong[0]]:g}."
                )
            with np.errstate(divide="ignore"):
                values = np.log(np.maximum(series.values, 0))
            logs.append(replace(series, values=values, problem=problem))
        return replace(self, series=logs, notes=[*self.notes, "the values are taken in logs"])

    @property
    def description(self) -> str:
        """What was read, in a few lines."""
        size = counted(self.rows, "row")
        if len(self.series) > 1:
            size += f" in {len(self.series):,} series"
        span = (
            f"from {self.span[0]} to {self.span[1]}" if self.span else "in order (no time column)"
        )
        parts = "; ".join(f"{part} {quoted_list(names, 6)}" for part, names in self.columns.items())
        if self.unused_columns:
            parts += f"; not used: {quoted_list(self.unused_columns, 6)}"
        lines = [
            f"Read {self.source}: {size} {span}, {self.rows_without_value:,} without a value.",
            f"Columns: {parts}.",
        ]
        lines += [f"Notes: {'; '.join(self.notes)}."] if self.notes else []
        faulty = [series for series in self.series if series.problem]
        lines += [
            f"Cannot use {quoted(each.name)}. {each.problem}" for each in faulty[:_MOST_PROBLEMS]
        ]
        if more := len(faulty[_MOST_PROBLEMS:]):
            lines.append(f"Cannot use {more:,} more series.")
        return "\n".join(lines)

    def blocks(self) -> list[str]:
        return [self.description]
