"""A file's cells, with the names and row numbers that errors cite."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jdiff.errors import InputError, quoted
from jdiff.tables.kinds import MISSING, TRUTH, Kind, kind_of, usual_kind
from jdiff.tables.options import ReadOptions

_SAMPLE_SIZE = 100
# Stands for a formula whose value a workbook lacks. Like Excel's errors, it passes for a number.
UNCOMPUTED = "#FORMULA!"


def is_text(column: pa.ChunkedArray) -> bool:
    """Whether the cells still have to be parsed. Only Parquet brings other types."""
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def is_bare(column: pa.ChunkedArray) -> bool:
    """Whether every cell ends in a digit and starts with a visible ASCII character.

    Such a column has nothing to trim and nothing missing. Reading just the two ends from Arrow's
    buffers is several times faster than finding that out cell by cell.
    """
    if column.null_count or not pa.types.is_string(column.type):
        return False
    for chunk in filter(len, column.chunks):
        _, offsets, content = chunk.buffers()
        ends = np.frombuffer(offsets, np.int32, len(chunk) + 1, 4 * chunk.offset)
        if not (ends[1:] > ends[:-1]).all():
            return False
        characters = np.frombuffer(content, np.int8)
        first, last = characters.take(ends[:-1]), characters.take(ends[1:] - 1)
        if first.min() <= ord(" ") or last.min() < ord("0") or last.max() > ord("9"):
            return False
    return True


def mask(condition: pa.ChunkedArray) -> np.ndarray:
    """An Arrow condition in NumPy, false where the cell is missing."""
    return np.asarray(condition.fill_null(False), dtype=bool)


@dataclass
class Cells:
    """A table as the file has it.

    Attributes:
        source: What messages call the file.
        rows: The file's own number for each row, as a spreadsheet would show it.
        separator: The character between cells, in a text file.
        has_formulas: Whether any cell is `UNCOMPUTED`.
        notes: Whatever was skipped or assumed, for the description of what was read.
    """

    source: str
    columns: list[pa.ChunkedArray]
    rows: np.ndarray
    options: ReadOptions
    separator: str | None = None
    names: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    has_formulas: bool = False
    _texts: dict[int, pa.ChunkedArray] = field(default_factory=dict)
    _samples: dict[int, list[str]] = field(default_factory=dict)

    def keep(self, wanted: np.ndarray) -> None:
        """Leave only the rows where `wanted` is true."""
        count, first = int(np.count_nonzero(wanted)), int(wanted.argmax()) if wanted.size else 0
        if wanted[first : first + count].all():
            self.columns = [column.slice(first, count) for column in self.columns]
            self.rows = self.rows[first : first + count]
        else:
            self.columns = [column.filter(wanted) for column in self.columns]
            self.rows = self.rows[wanted]
        self._texts.clear()
        self._samples.clear()

    def text(self, column: int) -> pa.ChunkedArray:
        """A column's cells without outer spaces, and null where they spell a missing value."""
        if column not in self._texts:
            self._texts[column] = self._cleaned(self.columns[column])
        return self._texts[column]

    def _cleaned(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        cells = cells if is_text(cells) else cells.cast(pa.string())
        if len(cells) > _SAMPLE_SIZE and not self.options.missing and is_bare(cells):
            return cells
        cells = pc.utf8_trim_whitespace(cells)
        missing = pc.is_in(cells, self._missing)
        return pc.if_else(missing, None, cells) if pc.any(missing).as_py() else cells

    @cached_property
    def _missing(self) -> pa.Array:
        return pa.array([*MISSING, *self.options.missing])

    def sample(self, column: int) -> list[str]:
        """Some of a column's cells that are not missing, from all along it."""
        if column not in self._samples:
            found = self._cleaned(_spaced(self.columns[column])).drop_null()
            found = found if len(found) else _spaced(self.text(column).drop_null())
            self._samples[column] = found.to_pylist()
        return self._samples[column]

    def kind(self, column: int) -> Kind:
        """What most of a column's cells are. Yes and no count as numbers."""
        held = self.columns[column].type
        if pa.types.is_temporal(held) or isinstance(held, pa.BaseExtensionType):
            return "date"
        sample = self.sample(column)
        if sample and all(cell.lower() in TRUTH for cell in sample):
            return "number"
        kind = usual_kind(map(kind_of, sample[:: len(sample) // 20 + 1]))
        return "number" if kind == "truth" else kind

    def error(self, position: int, column: int, problem: str) -> InputError:
        """An error that cites one cell: `problem` is what follows the cell in the sentence."""
        cell = self.columns[column][int(position)].as_py()
        shown = "an empty cell" if cell is None or cell == "" else quoted(cell)
        return InputError(
            f"{self.source}, row {self.rows[position]}, column {quoted(self.names[column])}: "
            f"{shown} {problem}"
        )

    def refuse(self, bad: np.ndarray, column: int, problem: str) -> None:
        """Raise for the first bad cell, if there is one. `{row}` stands for its row's number."""
        if bad.any():
            position, others = int(bad.argmax()), int(bad.sum()) - 1
            problem = problem.replace("{row}", str(self.rows[position]))
            raise self.error(
                position, column, problem + f" ({others:,} more like it)" * (others > 0)
            )


def _spaced(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Four short runs of cells. Slices cost nothing, while `take` would join the chunks first."""
    if len(cells) <= _SAMPLE_SIZE:
        return cells
    run = _SAMPLE_SIZE // 4
    parts = [cells.slice((len(cells) - run) * third // 3, run) for third in range(4)]
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks])


def text_columns(rows: Sequence[Sequence[str]], width: int) -> list[pa.Array]:
    """Rows of any length as columns, with nulls where a row ends early."""
    return [
        pa.array([row[index] if index < len(row) else None for row in rows], pa.string())
        for index in range(width)
    ]
