"""Which column plays which part: as named, or where it is obvious."""

import contextlib
import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from jdiff.errors import InputError, quoted, quoted_list
from jdiff.tables.cells import UNCOMPUTED, Cells, mask
from jdiff.tables.kinds import TRUTH, Kind, bare_name, is_age_name, is_time_name, name_key
from jdiff.tables.numbers import parse_numbers
from jdiff.tables.time_parts import joined_time, obvious_parts

_VALUE_NAMES = {"value", "values", "obsvalue", "close", "adjclose", "closelast"}
_OUTCOME_NAMES = {"y", "outcome", "outcomes", "success", "successes", "response"}
_TRIALS_NAMES = {"n", "trials", "ntrials", "total", "size"}
_YEAR = re.compile(r"(?<!\d)(1[89]|20)\d\d(?!\d)")
_COUNTER = re.compile(
    r"(trial|run|lap|attempt|round|rep(etition|licate)?|session|block|sample|obs|row|index|idx)?"
    r"(no|nr|num(ber)?|id)?"
)
_MAY_BE_DURATION = re.compile("time|second|minute|hour")
# The share of its steps that a column of times takes in one direction, with room for groups.
_ONE_WAY = 0.8
_LARGEST_CODE = 3


class Chooser:
    """Hands out a table's columns, each for one part only."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self.taken: dict[int, str] = {}
        self._kinds: dict[int, Kind] = {}

    def named(self, name: str | None, flag: str) -> int | None:
        """The column that a flag names, whatever the letter case and spaces."""
        if name is None or self.is_keyword(name, "none"):
            return None
        names = self.cells.names
        found = self._by_key.get(name_key(name), [])
        found = [column for column in found if names[column] == name] or found
        if not found:
            raise InputError(
                f"{self.cells.source} has no column {quoted(name)} for {flag}. "
                f"Its columns are {quoted_list(names, 30)}. "
                "If they are not, give --header-row or --sep."
            )
        if len(found) > 1:
            raise InputError(
                f"{self.cells.source} has {len(found)} columns called {quoted(name)}. "
                f"Choose by position, as in {flag} column{found[0] + 1}."
            )
        return self._take(found[0], flag)

    def all_named(self, names: Sequence[str] | str, flag: str) -> list[int]:
        """The columns that a repeatable flag names."""
        found = [self.named(name, flag) for name in ([names] if isinstance(names, str) else names)]
        return [column for column in found if column is not None]

    def is_keyword(self, name: str | None, keyword: str) -> bool:
        """Whether a flag says "none" or "all", and no column has that name."""
        return name is not None and name.lower() == keyword and keyword not in self._by_key

    def time(self, name: str | None) -> int | None:
        """The column of times, or None if the rows are to be taken in order."""
        if name is not None and name_key(name) not in self._by_key and "+" in name:
            columns = self.all_named(name.split("+"), "--time")
            return self._joined_time(columns) if columns else None
        if name is not None:
            return self.named(name, "--time")

        named = [column for column in self.free() if is_time_name(self.cells.names[column])]
        by_name = {bare_name(self.cells.names[column]): column for column in named}
        dated = [column for column in named if self._kind(column) == "date"]
        parts = [] if dated else obvious_parts(self.cells, self.free()[:30])
        if {"date", "time"} <= by_name.keys() and self._is_date_and_clock(
            by_name["date"], by_name["time"]
        ):
            parts = [by_name["date"], by_name["time"]]
        if parts:
            return self._joined_time([self._take(each, "--time") for each in parts])

        found = dated or [column for column in self.free()[:30] if self._kind(column) == "date"]
        found = found or [column for column in named if self._kind(column) != "empty"]
        found = found or [
            column
            for column, flag in self.taken.items()
            if flag == "--x" and is_time_name(self.cells.names[column])
        ]
        if len(found) > 1 and not self._are_one_clock(found):
            raise self._which(found, "the times", "--time")
        for twin in found[1:]:
            self.taken[twin] = "a copy of the times"
        if not found:
            return self._leading_time()
        # Beside "trial", a "time" that goes up and down is how long each trial took.
        counters = [column for column in self.free() if self._is_counter(column)]
        may_last = _MAY_BE_DURATION.match(bare_name(self.cells.names[found[0]]))
        if counters and may_last and 0 < self._one_way(found[0]) < _ONE_WAY:
            raise self._which([counters[0], found[0]], "the times", "--time")
        return self._take(found[0], "--time")

    def values(self, every: bool) -> list[int]:
        """The one obvious column of values, or every column of numbers."""
        found = self._numeric()
        if not (every and found):
            found = [
                self._only(self._called(found, _VALUE_NAMES) or found, "the values", "--value")
            ]
            if self._is_counter(found[0]):
                name = quoted(self.cells.names[found[0]])
                raise InputError(
                    f"{self.cells.source}: the column {name} seems only to number the rows. Name "
                    f"the column of values with --value, and give --time {name} if it is the time."
                )
        return [self._take(column, "--value") for column in found]

    def outcome(self, labelled: bool) -> int:
        """The one obvious column of outcomes."""
        numeric = self._numeric()
        found = self._called(self.free(), _OUTCOME_NAMES)
        if not found and labelled:
            found = [column for column in self.free() if self._kind(column) == "text"]
        counts = [
            column for column in numeric if column not in self._called(numeric, _TRIALS_NAMES)
        ]
        binary = [
            column
            for column in counts
            if {cell.lower() for cell in self.cells.sample(column)}
            <= {"0", "1", "0.0", "1.0", *TRUTH}
        ]
        # Beside a column of trials, one of zeros and ones need not be the outcome.
        found = found or (binary if counts == numeric else []) or counts
        return self._take(self._only(found, "the outcomes", "--y"), "--y")

    def trials(self, outcomes: np.ndarray | None) -> int | None:
        """The column of trials, if its name and the outcomes (None for shares) leave no doubt."""
        found = self._called(self._numeric(), _TRIALS_NAMES)
        if not found:
            return None
        column = self._only(found, "the trials", "--trials")
        if outcomes is None or np.isnan(outcomes).all():
            return self._take(column, "--trials")
        name = self.cells.names[column]
        sample = self.cells.sample(column)[:10]
        # "n" also numbers rows, and a "size" beside zeros and ones may be a covariate.
        repeats = name.lower() == "n" and len(set(sample)) < len(sample)
        # Counts that are never 0 and far below their trials are likelier to be codes.
        known = np.unique(outcomes[~np.isnan(outcomes)])
        is_coded = set(known) <= set(range(1, _LARGEST_CODE + 1)) and len(known) > 1
        if is_coded and np.nanmedian(parse_numbers(self.cells, column)) > known.max():
            raise InputError(
                f"{self.cells.source}, row {self.cells.rows[(outcomes > 1).argmax()]}: outcomes "
                f"from 1 to {known.max():.0f} may be codes or counts. Name the code that means 1 "
                f"with --success, or give --trials {quoted(name)} if they are counts."
            )
        if "trials" in name.lower() or repeats or (outcomes > 1).any():
            return self._take(column, "--trials")
        raise InputError(
            f"{self.cells.source}: no outcome is above 1, so {quoted(name)} may or may not count "
            f"trials. Give --trials {quoted(name)} or --trials none."
        )

    def free(self) -> list[int]:
        """The columns that play no part yet."""
        return [column for column in range(len(self.cells.names)) if column not in self.taken]

    @cached_property
    def _by_key(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        for column, name in enumerate(self.cells.names):
            columns.setdefault(name_key(name), []).append(column)
        return {f"column{index + 1}": [index] for index in range(len(self.cells.names))} | columns

    @property
    def _has_index(self) -> bool:
        """Whether the first column alone lacks a name, as the row labels of pandas and R do."""
        names = self.cells.names
        return names[0] == "column 1" and names[-1] != f"column {len(names)}"

    def _take(self, column: int, flag: str) -> int:
        # A trend in time is a fair covariate.
        if column in self.taken and (self.taken[column], flag) != ("--x", "--time"):
            name = quoted(self.cells.names[column])
            raise InputError(f"The column {name} is given for {self.taken[column]} and for {flag}.")
        if self.cells.has_formulas:
            self.cells.refuse(
                mask(pc.equal(self.cells.columns[column], UNCOMPUTED)),
                column,
                "stands for a formula whose value the workbook does not store. Open and save it in "
                "a spreadsheet program, or leave the row out with --skip-rows {row}.",
            )
        self.taken[column] = flag
        return column

    def _kind(self, column: int) -> Kind:
        if column not in self._kinds:
            self._kinds[column] = self.cells.kind(column)
        return self._kinds[column]

    def _called(self, columns: list[int], names: set[str]) -> list[int]:
        return [column for column in columns if bare_name(self.cells.names[column]) in names]

    def _numeric(self) -> list[int]:
        """Free columns of numbers, without row labels and calendar fields if there are others."""
        found = [column for column in self.free() if self._kind(column) == "number"]
        names = self.cells.names
        return [
            column
            for column in found
            if not (column == 0 and self._has_index) and not is_time_name(names[column])
        ] or found

    def _only(self, found: list[int], what: str, flag: str) -> int:
        if len(found) != 1:
            raise self._which(found, what, flag)
        return found[0]

    def _which(self, found: list[int], what: str, flag: str) -> InputError:
        names = self.cells.names
        if not found:
            return InputError(
                f"{self.cells.source}: none of the columns {quoted_list(names)} seems to hold "
                f"{what}. Name one with {flag}, or check --sep and --header-row."
            )
        every = ", or take them all with --value all" if flag == "--value" else ""
        return InputError(
            f"{self.cells.source}: any of {quoted_list([names[column] for column in found])} "
            f"could hold {what}. Choose with {flag}{every}."
        )

    def _are_one_clock(self, columns: list[int]) -> bool:
        with contextlib.suppress(InputError):
            first, *others = (parse_numbers(self.cells, column) for column in columns)
            return all(np.array_equal(first, other) for other in others)
        return False

    def _is_counter(self, column: int) -> bool:
        is_named = _COUNTER.fullmatch(bare_name(self.cells.names[column]))
        return bool(is_named and np.mean(self._steps(column) == 1) >= _ONE_WAY)

    def _one_way(self, column: int) -> float:
        """The share of a column's changes that go its usual way; 0 if it holds no numbers."""
        steps = self._steps(column)
        up, down = int((steps > 0).sum()), int((steps < 0).sum())
        return max(up, down) / max(up + down, 1)

    def _steps(self, column: int) -> np.ndarray:
        with contextlib.suppress(InputError):
            if self._kind(column) == "number" and len(self.cells.rows) > 1:
                return np.diff(parse_numbers(self.cells, column))
        return np.full(1, np.nan)

    def _leading_time(self) -> int | None:
        """A first column that counts evenly is the time. If it mostly rises, it may be."""
        free = self.free()
        if not free or len(self.cells.rows) < 3:
            return None
        first, name = free[0], quoted(self.cells.names[free[0]])
        doubt = InputError(
            f"{self.cells.source}: the column {name} could hold the times. "
            f"Give --time {name}, or --time none to take the rows as evenly spaced."
        )
        if self._kind(first) == "text" and all(map(_YEAR.search, self.cells.sample(first))):
            raise doubt
        has_values = any(flag in ("--value", "--y") for flag in self.taken.values())
        has_values = has_values or any(self._kind(column) == "number" for column in free[1:])
        ages = [column for column in free if is_age_name(self.cells.names[column])]
        ages = [
            column
            for column in ages
            if self._one_way(column) >= (0.5 if column == first else _ONE_WAY)
        ]
        if ages and has_values:
            return self._take(self._only(ages, "the times", "--time"), "--time")
        if self._kind(first) != "number" or not has_values:
            return None
        steps = self._steps(first)
        one_way = max((steps > 0).mean(), (steps < 0).mean())
        is_index = first == 0 and self._has_index
        if is_index and self.cells.sample(first)[0] in ("0", "1") and (steps == 1).all():
            self.taken[first] = "row numbers"
            return self._leading_time()
        if one_way == 1 and (is_index or np.allclose(steps, steps[0], rtol=1e-6, atol=0)):
            return self._take(first, "--time")
        if one_way >= _ONE_WAY and {self.taken[left] for left in range(first)} <= {
            "--by",
            "row numbers",
        }:
            raise doubt
        return None

    def _is_date_and_clock(self, date: int, clock: int) -> bool:
        cells = self.cells.sample(clock)
        # Digits alone are a time of day if their first zero is kept, as in 0930.
        is_packed = {len(cell) for cell in cells} in ({4}, {6}) and min(cells)[0] == "0"
        is_clock = all(":" in cell[:3] or (is_packed and cell.isdigit()) for cell in cells or [""])
        return self._kind(date) == "date" and is_clock

    def _joined_time(self, columns: list[int]) -> int:
        """Add a column that spells out a time which the file has in parts."""
        cells = self.cells
        cells.columns.append(joined_time(cells, columns))
        cells.names.append("+".join(cells.names[column] for column in columns))
        return self._take(len(cells.names) - 1, "--time")
