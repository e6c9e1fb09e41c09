"""Parsed columns as series: grouped, sorted by time, and with no time twice."""

import itertools
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jdiff.errors import InputError, counted, quoted
from jdiff.tables.cells import Cells
from jdiff.tables.reading import Series
from jdiff.tables.times import parse_times
from jdiff.timeaxis import Times, describe_time, ticks


@dataclass
class Arrangement:
    """The file's rows in order of group and time.

    Attributes:
        order: Each sorted row's position in the file; a slice if the file is in order.
        starts: Where each distinct group and time begins among the sorted rows, if any repeats.
        times, bounds: The distinct times of all groups, and where each group begins and ends.
    """

    cells: Cells
    order: np.ndarray | slice
    starts: np.ndarray | None
    times: Times
    groups: list[str]
    bounds: list[int]

    def split(self, names: list[str], values: np.ndarray, **others: np.ndarray) -> Iterator[Series]:
        """One series a group. `others` are the trials, the offset and the covariates."""
        fields = {"values": values, "rows": self.cells.rows, **others}
        fields = {name: field[self.order] for name, field in fields.items()}
        if self.starts is not None:
            fields = self._merged(fields, self.starts)
        for name, (start, stop) in zip(names, itertools.pairwise(self.bounds), strict=True):
            own = {part: field[start:stop] for part, field in fields.items()}
            yield Series(name, self.times[start:stop], **own)

    def _merged(self, fields: dict[str, np.ndarray], starts: np.ndarray) -> dict[str, np.ndarray]:
        """Apply the rule for duplicates. A row without a value never displaces one with."""
        rule, known = self.cells.options.duplicates, ~np.isnan(fields["values"])
        counts, size = np.add.reduceat(known, starts, dtype=int), len(known)
        if rule == "last":
            chosen = np.maximum.reduceat(np.where(known, np.arange(size), 0), starts)
        else:
            chosen = np.minimum.reduceat(np.where(known, np.arange(size), size), starts)
        chosen = np.where(counts > 0, chosen, starts)
        merged = {name: field[chosen] for name, field in fields.items()}
        if rule in ("first", "last"):
            return merged

        for name in fields.keys() & {"values", "trials"}:
            total = np.add.reduceat(np.where(known, fields[name], 0), starts)
            total /= np.maximum(counts, 1) if rule == "mean" else 1
            merged[name] = np.where(counts > 0, total, merged[name])
        for name in fields.keys() & {"x", "offset"}:
            kept = np.repeat(merged[name], np.diff(starts, append=size), axis=0)
            differs = known & (kept != fields[name]).reshape(size, -1).any(axis=1)
            if differs.any():
                raise InputError(
                    f"{self.cells.source}, row {fields['rows'][differs.argmax()]}: --duplicates "
                    f"sum cannot add rows at one time whose --{name} differs."
                )
        return merged


def arrange(cells: Cells, time: int | None, by: int | None, spare: list[int]) -> Arrangement:
    """Sort the rows. `spare` are the unused columns, one of which may explain repeated times."""
    size = len(cells.rows)
    groups, codes = ([""], np.zeros(size, np.int8)) if by is None else _groups(cells, by)
    times = np.arange(size) if time is None else parse_times(cells, time)
    clock = ticks(times)

    order: np.ndarray | slice = slice(None)
    if (codes[1:] < codes[:-1]).any():
        order = np.argsort(codes, kind="stable")
        codes, clock = codes[order], clock[order]
    same_group = codes[1:] == codes[:-1]
    if (same_group & (clock[1:] < clock[:-1])).any():
        is_reversed = not (same_group & (clock[1:] > clock[:-1])).any()
        cells.notes.append("newest first, so reversed" if is_reversed else "sorted by time")
        by_time = np.lexsort((clock, codes))
        order, clock = np.arange(size)[order][by_time], clock[by_time]
    times = times[order]

    starts = None
    repeats = same_group & (clock[1:] == clock[:-1])
    if repeats.any():
        if cells.options.duplicates is None:
            raise _repeated_time(cells, np.arange(size)[order], repeats, times, by, spare)
        starts = np.flatnonzero(np.r_[True, ~repeats])
        times, codes = times[starts], codes[starts]
        merged = counted(int(repeats.sum()), "repeated time")
        cells.notes.append(f"{merged} merged ({cells.options.duplicates})")

    bounds = [0, *(np.flatnonzero(codes[1:] != codes[:-1]) + 1).tolist(), len(codes)]
    if time is None:
        if cells.rows[-1] - cells.rows[0] >= size:
            cells.notes.append("empty and skipped rows do not count as steps")
        times = np.arange(size) - np.repeat(bounds[:-1], np.diff(bounds))
    return Arrangement(cells, order, starts, times, groups, bounds)


def _groups(cells: Cells, by: int) -> tuple[list[str], np.ndarray]:
    """The labels in natural order, and each row's. NA is a label here: it may be Namibia."""
    text = cells.columns[by].cast(pa.string()).fill_null("")
    distinct = pc.unique(text)
    labels = [" ".join(unicodedata.normalize("NFC", each).split()) for each in distinct.to_pylist()]

    def natural(label: str) -> tuple[list[str], str]:
        return [
            part.zfill(30) if part.isdigit() else part for part in re.split(r"(\d+)", label)
        ], label

    groups = sorted(set(labels), key=natural)
    code_of = {group: code for code, group in enumerate(groups)}
    codes = np.array([code_of[label] for label in labels], np.min_scalar_type(len(groups)))
    codes = codes[pc.index_in(text, distinct).to_numpy()]
    if "" in code_of:
        problem = "names no series. Fill it in, or leave the row out with --skip-rows {row}."
        cells.refuse(codes == code_of[""], by, problem)
    return groups, codes


def _repeated_time(
    cells: Cells,
    order: np.ndarray,
    repeats: np.ndarray,
    times: Times,
    by: int | None,
    spare: list[int],
) -> InputError:
    at = int(repeats.argmax())
    earlier, later = order[:-1][repeats][:1000], order[1:][repeats][:1000]
    remedy = "Say"
    if by is None:
        # A column of labels differs between the rows at one time, and has few values.
        sizes = {
            column: len(pc.unique(cells.columns[column]))
            for column in spare[:30]
            if cells.kind(column) in ("text", "number")
            and pc.all(
                pc.not_equal(cells.columns[column].take(earlier), cells.columns[column].take(later))
            ).as_py()
        }
        labels = [column for column in sizes if 2 * sizes[column] <= len(order)]
        column = quoted(cells.names[min(labels, key=sizes.__getitem__)]) if labels else "COLUMN"
        remedy = f"If the file holds several series, give --by {column}. If not, say"
    return InputError(
        f"{cells.source}: rows {cells.rows[earlier[0]]} and {cells.rows[later[0]]} have the same "
        f"time, {describe_time(times[at])}. {remedy} what to do with such rows: "
        "--duplicates first, last, mean or sum."
    )
