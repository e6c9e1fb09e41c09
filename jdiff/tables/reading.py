"""What the reader returns: the series, and an account of what was read."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jdiff.report import Report
from jdiff.tables.cells import listed
from jdiff.text import counted
from jdiff.timeaxis import Times


@dataclass(frozen=True, eq=False)
class Series:
    """One series, in order of time and with no time twice. Numbers are float64.

    Attributes:
        name: The group, the column's name, or "group/column".
        times: Numbers or a pandas index; 0, 1, 2, ... if the file has no column of times.
        values: The values or outcomes, NaN where missing.
        rows: The file's own number for each row.
        trials, offset, x: NaN only where the outcome is missing too. `x` has a column a covariate.
    """

    name: str
    times: Times
    values: np.ndarray
    rows: np.ndarray
    trials: np.ndarray | None = None
    offset: np.ndarray | None = None
    x: np.ndarray | None = None

    @property
    def future_rows(self) -> int:
        """How many rows follow the last value, as those that hold future covariates do."""
        known = ~np.isnan(self.values[::-1])
        return int(known.argmax()) if known.any() else len(known)


@dataclass(frozen=True, eq=False, repr=False)
class Reading(Report):
    """The series in a file.

    Attributes:
        columns: The names of the columns that were used, by their part, such as "time".
        span: The earliest and the latest time, in words.
        notes: Whatever was skipped, reordered or assumed.
    """

    source: str
    series: list[Series]
    columns: dict[str, list[str]]
    unused_columns: list[str]
    rows: int
    rows_without_value: int
    span: tuple[str, str] | None
    notes: list[str]

    @property
    def time_column(self) -> str | None:
        """The name of the column of times, if there is one."""
        return self.columns["time"][0] if "time" in self.columns else None

    @property
    def x_columns(self) -> list[str]:
        """The covariates' names."""
        return self.columns.get("x", [])

    def where(self, row: int) -> str:
        """The start of a message about one of a series' `rows`."""
        return f"{self.source}, row {row}"

    @property
    def description(self) -> str:
        """What was read, in a few lines."""
        size = counted(self.rows, "row")
        if len(self.series) > 1:
            size += f" in {len(self.series):,} series"
        span = (
            f"from {self.span[0]} to {self.span[1]}" if self.span else "in order (no time column)"
        )
        parts = "; ".join(f"{part} {listed(names, 6)}" for part, names in self.columns.items())
        if self.unused_columns:
            parts += f"; not used: {listed(self.unused_columns, 6)}"
        lines = [
            f"Read {self.source}: {size} {span}, {self.rows_without_value:,} without a value.",
            f"Columns: {parts}.",
        ]
        return "\n".join([*lines, f"Notes: {'; '.join(self.notes)}."] if self.notes else lines)

    def summary(self) -> dict[str, Any]:
        """What was read, for a JSON document."""
        return vars(self) | {"series": len(self.series)}

    def blocks(self) -> list[str]:
        return [self.description]
