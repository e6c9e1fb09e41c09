"""Parsed columns as series: grouped, sorted by time, and with repeated times settled."""

import itertools
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jdiff.errors import InputError, counted, quoted
from jdiff.tables.cells import Cells, mask
from jdiff.tables.kinds import bare_name
from jdiff.tables.numbers import NOT_FINITE
from jdiff.tables.options import Duplicates
from jdiff.tables.reading import Series
from jdiff.tables.suspects import checked_times
from jdiff.tables.times import read_times
from jdiff.timeaxis import Times, describe_time, ticks

_TRACK = re.compile("track|traj|particle")


@dataclass
class Arrangement:
    """The file's rows in order of group and time.

    Attributes:
        order: Each sorted row's position in the file; a slice if the file is in order.
        starts: Where each distinct group and time begins among the sorted rows, if any repeats.
        times, bounds: The distinct times of all groups, and where each group begins and ends.
        codes: Each row's group, in the file's order.
        problems: Why a group cannot be used, by its place.
    """

    cells: Cells
    order: np.ndarray | slice
    starts: np.ndarray | None
    times: Times
    groups: list[str]
    codes: np.ndarray
    bounds: list[int]
    problems: dict[int, str]

    def split(
        self, names: list[str], numbers: dict[int, np.ndarray], **fields: np.ndarray
    ) -> Iterator[Series]:
        """One series a group, of these `fields`. `numbers` are the columns that they came from."""
        problems = dict(self.problems)
        for column, values in numbers.items():
            for position in np.flatnonzero(np.isinf(values)).tolist():
                if (group := int(self.codes[position])) not in problems:
                    problem = NOT_FINITE.format(row=self.cells.rows[position])
                    problems[group] = str(self.cells.error(position, column, problem))
        fields = {name: x[self.order] for name, x in (fields | {"rows": self.cells.rows}).items()}
        if self.starts is not None:
            fields = self._merged(fields, self.starts)
        for group, (start, stop) in enumerate(itertools.pairwise(self.bounds)):
            own = {part: field[start:stop] for part, field in fields.items()}
            yield Series(names[group], self.times[start:stop], **own, problem=problems.get(group))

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


def arrange(
    cells: Cells, time: int | None, by: int | None, spare: list[int], on_grid: bool = False
) -> Arrangement:
    """Sort the rows. `spare` are the unused columns, one of which may explain repeated times."""
    size = len(cells.rows)
    groups, row_codes = ([""], np.zeros(size, np.int8)) if by is None else _groups(cells, by)
    order: np.ndarray | slice = slice(None)
    if (row_codes[1:] < row_codes[:-1]).any():
        order = np.argsort(row_codes, kind="stable")
    codes = row_codes[order]
    if time is None:
        times = np.arange(size)[:: -1 if cells.options.time_runs == "backward" else 1]
    else:
        times = read_times(cells, time)
        times = checked_times(cells, time, times, np.arange(size)[order], _bounds(codes), on_grid)
    clock = ticks(times)[order]
    same_group = codes[1:] == codes[:-1]
    if (same_group & (clock[1:] < clock[:-1])).any():
        is_reversed = not (same_group & (clock[1:] > clock[:-1])).any()
        cells.notes.append("newest first, so reversed" if is_reversed else "sorted by time")
        by_time = np.lexsort((clock, codes))
        order, clock = np.arange(size)[order][by_time], clock[by_time]
    times = times[order]

    starts, problems = None, {}
    repeats = same_group & (clock[1:] == clock[:-1])
    rule = cells.options.duplicates
    if repeats.any() and rule is None and on_grid:
        rule = _keep_unless_suspect(cells, np.arange(size)[order], repeats, spare)
    if repeats.any() and rule == "keep":
        cells.notes.append(f"kept {counted(int(repeats.sum()), 'row')} at another's time")
    elif repeats.any() and rule is None:
        positions = np.arange(size)[order]
        faulty, firsts = np.unique(codes[1:][repeats], return_index=True)
        for group, at in zip(faulty, np.flatnonzero(repeats)[firsts], strict=True):
            problems[int(group)] = (
                f"{cells.source}: rows {cells.rows[positions[at]]} and "
                f"{cells.rows[positions[at + 1]]} have the same time, {describe_time(times[at])}. "
                f"{_offer_groups(cells, positions, repeats, spare) if by is None else 'Say'} "
                "what to do with such rows: --duplicates first, last, "
                f"{'sum or keep' if on_grid else 'mean or sum'}."
            )
    elif repeats.any():
        starts = np.flatnonzero(np.r_[True, ~repeats])
        times, codes = times[starts], codes[starts]
        merged = counted(int(repeats.sum()), "repeated time")
        cells.notes.append(f"{merged} merged ({cells.options.duplicates})")

    bounds = _bounds(codes)
    if time is None:
        if cells.rows[-1] - cells.rows[0] >= size:
            cells.notes.append("empty and skipped rows do not count as steps")
        times = np.arange(size) - np.repeat(bounds[:-1], np.diff(bounds))
    return Arrangement(cells, order, starts, times, groups, row_codes, bounds, problems)


def _bounds(codes: np.ndarray) -> list[int]:
    return [0, *(np.flatnonzero(codes[1:] != codes[:-1]) + 1).tolist(), len(codes)]


def settle_unlabelled(cells: Cells, by: int) -> None:
    """Skip or label the rows that name no series. In tracks they are unlinked spots."""
    rule, text = cells.options.unlabelled, cells.columns[by].cast(pa.string()).fill_null("")
    is_track = bool(_TRACK.match(bare_name(cells.names[by])))
    empty = mask(
        cells.text(by).is_null() if is_track else pc.equal(pc.utf8_trim_whitespace(text), "")
    )
    if not empty.any():
        return
    # A label on each series' first row alone is a merged cell, saved as text.
    labels = text.filter(~empty)
    is_filled_down = not empty[0] and len(pc.unique(labels)) == len(labels)
    if rule == "above" and not empty[0]:
        cells.columns[by] = labels.take(np.cumsum(~empty) - 1)
    elif (rule == "skip" or (is_track and not is_filled_down)) and not empty.all():
        rows = counted(int(empty.sum()), "row")
        cells.notes.append(f"skipped {rows} with no {quoted(cells.names[by])}")
        cells.keep(~empty)
    else:
        cells.refuse(
            empty,
            by,
            "names no series. Give --unlabelled skip to leave such rows out, or --unlabelled above "
            "if each goes with the row above.",
        )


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
    return groups, codes


def read_labels(cells: Cells, column: int, needed: np.ndarray) -> tuple[list[str], np.ndarray]:
    """A column's labels, and each row's place among them; -1 for an empty cell."""
    labels, codes = _groups(cells, column)
    if labels[0] != "":
        return labels, codes.astype(float)
    problem = "is missing beside an outcome. Fill it in, or leave the outcome empty too."
    cells.refuse((codes == 0) & needed, column, problem)
    return labels[1:], codes - 1.0


def _keep_unless_suspect(
    cells: Cells, order: np.ndarray, repeats: np.ndarray, spare: list[int]
) -> Duplicates | None:
    """Outcomes may share a time, unless they look like several series or like copies."""
    earlier, later = order[:-1][repeats][:1000], order[1:][repeats][:1000]

    def same(column: pa.ChunkedArray) -> bool:
        return column.take(earlier).equals(column.take(later))

    # In a panel, most labels turn up at most times.
    labels = _label_counts(cells, order, repeats, spare).values()
    is_panel = any(count * np.sum(~repeats) < 2 * len(order) for count in labels)
    return None if is_panel or all(map(same, cells.columns)) else "keep"


def _offer_groups(cells: Cells, order: np.ndarray, repeats: np.ndarray, spare: list[int]) -> str:
    sizes = _label_counts(cells, order, repeats, spare)
    column = quoted(cells.names[min(sizes, key=sizes.__getitem__)]) if sizes else "COLUMN"
    return f"If the file holds several series, give --by {column}. If not, say"


def _label_counts(
    cells: Cells, order: np.ndarray, repeats: np.ndarray, spare: list[int]
) -> dict[int, int]:
    """The columns that differ between the rows at one time, and how few values each has."""
    earlier, later = order[:-1][repeats][:1000], order[1:][repeats][:1000]
    sizes = {
        column: len(pc.unique(cells.columns[column]))
        for column in spare[:30]
        if cells.kind(column) in ("text", "number")
        and pc.all(
            pc.not_equal(cells.columns[column].take(earlier), cells.columns[column].take(later))
        ).as_py()
    }
    return {column: size for column, size in sizes.items() if 2 * size <= len(order)}
