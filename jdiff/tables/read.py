"""The two ways in: real values for `compare`, and counts of successes for `fit`."""

import dataclasses
import os
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from jdiff.errors import InputError, counted, quoted, quoted_list
from jdiff.tables.cells import Cells, is_text, mask
from jdiff.tables.choice import Chooser
from jdiff.tables.files import read_cells
from jdiff.tables.numbers import parse_numbers
from jdiff.tables.options import Direction, ReadOptions
from jdiff.tables.outcomes import (
    counts_from_shares,
    outcome_unit,
    parse_outcomes,
    refuse_non_counts,
    refuse_unnamed_failures,
)
from jdiff.tables.reading import Reading, Series
from jdiff.tables.series import Arrangement, arrange, read_labels, settle_unlabelled
from jdiff.tables.suspects import refuse_missing_codes, refuse_unlabelled_totals
from jdiff.timeaxis import describe_time

Parts = dict[str, Sequence[int | None]]
_DEFAULTS = ReadOptions()
_FEW_LABELS = 10


def read_values(
    path: str | os.PathLike[str],
    time: str | None = None,
    values: Sequence[str] | str = (),
    by: str | None = None,
    options: ReadOptions = _DEFAULTS,
    time_runs: Direction | None = None,
) -> Reading:
    """Read one series for each column in `values` and each label in the column `by`.

    Columns that are left out are chosen if they are obvious. `time="none"` takes the rows in
    order, `values="all"` takes every column of numbers, and the path "-" is standard input.
    `time_runs="backward"` reads ages, and `options` has the other flags. Whatever is ambiguous or
    malformed raises `InputError`, with the row and the remedy. Among several series, one with an
    infinite value or a repeated time gets a `problem` instead.
    """
    if options.duplicates == "keep":
        raise InputError(
            "Only outcomes can share a time. Use --duplicates first, last, mean or sum."
        )
    cells = read_cells(path, dataclasses.replace(options, time_runs=time_runs or options.time_runs))
    choose = Chooser(cells)
    names = [values] if isinstance(values, str) else list(values or ())
    every = len(names) == 1 and choose.is_keyword(names[0], "all")
    value_columns = [] if every else choose.all_named(names, "--value")
    by_column = choose.named(by, "--by")
    if by_column is not None:
        settle_unlabelled(cells, by_column)
    time_column = choose.time(time)
    value_columns = value_columns or choose.values(every)

    _drop_timeless_rows(cells, time_column, value_columns)
    numbers = [parse_numbers(cells, column, finite=False) for column in value_columns]
    for column, column_values in zip(value_columns, numbers, strict=True):
        refuse_missing_codes(cells, column, column_values)
        if time_column is None:
            refuse_unlabelled_totals(cells, column, column_values)
    arranged = arrange(cells, time_column, by_column, choose.free())
    by_value = []
    for column, column_values in zip(value_columns, numbers, strict=True):
        suffix = [cells.names[column]] if by_column is None or len(numbers) > 1 else []
        labels = ["/".join(filter(None, [group, *suffix])) for group in arranged.groups]
        by_value.append(arranged.split(labels, {column: column_values}, values=column_values))
    series = [each for group in zip(*by_value, strict=True) for each in group]
    parts: Parts = {"time": [time_column], "value": value_columns, "by": [by_column]}
    return _reading(choose, arranged, series, numbers, parts)


def read_outcomes(
    path: str | os.PathLike[str],
    time: str | None = None,
    y: str | None = None,
    trials: str | None = None,
    x: Sequence[str] | str = (),
    offset: str | None = None,
    by: str | None = None,
    success: str | None = None,
    options: ReadOptions = _DEFAULTS,
    time_runs: Direction | None = None,
    *,
    session: str | None = None,
    category: Sequence[str] | str = (),
) -> Reading:
    """Read binary or binomial series, one for each label in the column `by`.

    Outcomes are counts, or words such as yes and no; `success` names any other label that means
    1. Covariates and an offset are used only if named. A covariate of text is a category, as is
    any in `category`. `session` names a column of sessions. The rest is as in `read_values`.
    """
    if options.duplicates == "mean":
        raise InputError(
            "Outcomes cannot be averaged. Use --duplicates sum, which adds trials too."
        )
    cells = read_cells(path, dataclasses.replace(options, time_runs=time_runs or options.time_runs))
    choose = Chooser(cells)
    y_column, trials_column = choose.named(y, "--y"), choose.named(trials, "--trials")
    x_columns, offset_column = choose.all_named(x or (), "--x"), choose.named(offset, "--offset")
    coded_columns = choose.all_named(category or (), "--category")
    x_columns, session_column = [*x_columns, *coded_columns], choose.named(session, "--session")
    by_column = choose.named(by, "--by")
    if by_column is not None:
        settle_unlabelled(cells, by_column)
    time_column = choose.time(time)
    if y_column is None:
        y_column = choose.outcome(labelled=success is not None)

    _drop_timeless_rows(cells, time_column, [y_column])
    outcomes = parse_outcomes(cells, y_column, success)
    unit = "count" if success is not None else outcome_unit(cells, y_column, outcomes)
    if time_column is None:
        refuse_unlabelled_totals(cells, y_column, outcomes)
    if trials is None and success is None:
        trials_column = choose.trials(outcomes if unit == "count" else None)
    numbers = {}

    def beside_outcomes(column: int) -> np.ndarray:
        found = parse_numbers(cells, column, truth=True, finite=column == trials_column)
        refuse_missing_codes(cells, column, found)
        problem = "is missing beside an outcome. Fill it in, or leave the outcome empty too."
        cells.refuse(np.isnan(found) & ~np.isnan(outcomes), column, problem)
        numbers[column] = found
        return found

    others = {}
    if trials_column is None:
        problem = f"is a {unit}, which needs its number of trials. Name their column with --trials."
        cells.refuse(~np.isnan(outcomes) & (unit != "count"), y_column, problem)
        remedy = (
            "Name the column of trials with --trials, or the label that means 1 with --success."
        )
        cells.refuse(outcomes > 1, y_column, f"is above 1. {remedy}")
        refuse_unnamed_failures(cells, y_column, outcomes)
        if options.duplicates == "sum":
            others["trials"] = np.ones(len(outcomes))
    else:
        others["trials"] = beside_outcomes(trials_column)
        refuse_non_counts(cells, trials_column, others["trials"], "trials.")
        if unit != "count":
            outcomes = counts_from_shares(cells, y_column, outcomes, unit, others["trials"])
        problem = f"is more than the trials in {quoted(cells.names[trials_column])}."
        cells.refuse(outcomes > others["trials"], y_column, problem)
    if offset_column is not None:
        others["offset"] = beside_outcomes(offset_column)
    categories, covariates = {}, []
    for column in x_columns:
        if column in coded_columns or cells.kind(column) == "text":
            names, codes = read_labels(cells, column, ~np.isnan(outcomes))
            if column not in coded_columns and len(names) > max(len(codes) / 2, _FEW_LABELS):
                raise cells.error(0, column, "is neither a number nor a label that recurs.")
            categories[cells.names[column]] = names
        covariates.append(codes if cells.names[column] in categories else beside_outcomes(column))
    if x_columns:
        others["x"] = np.column_stack(covariates)
    if session_column is not None:
        others["session"] = read_labels(cells, session_column, ~np.isnan(outcomes))[1]

    arranged = arrange(cells, time_column, by_column, choose.free(), on_grid=True)
    labels = [group or cells.names[y_column] for group in arranged.groups]
    series = list(arranged.split(labels, numbers, values=outcomes, **others))
    parts: Parts = {
        "time": [time_column],
        "y": [y_column],
        "trials": [trials_column],
        "x": x_columns,
    }
    parts |= {"offset": [offset_column], "session": [session_column], "by": [by_column]}
    reading = _reading(choose, arranged, series, [outcomes], parts)
    return dataclasses.replace(reading, categories=categories)


def _drop_timeless_rows(cells: Cells, time: int | None, values: list[int]) -> None:
    """A row may lack its time only if it lacks its values too."""
    if time is None:
        return

    def missing(column: int) -> np.ndarray:
        raw = cells.columns[column]
        if is_text(raw):
            return mask(cells.text(column).is_null())
        return mask(raw.is_null(nan_is_null=pa.types.is_floating(raw.type)))

    timeless = missing(time)
    if timeless.any():
        has_value = ~np.all([missing(column) for column in values], axis=0)
        problem = "gives a value no time. Fill it in, or leave the row out with --skip-rows {row}."
        cells.refuse(timeless & has_value, time, problem)
        if timeless.all():
            raise InputError(f"{cells.source} has no row with a time.")
        cells.notes.append(f"skipped {counted(int(timeless.sum()), 'row')} with no time or value")
        cells.keep(~timeless)


def _reading(
    choose: Chooser,
    arranged: Arrangement,
    series: list[Series],
    values: list[np.ndarray],
    parts: Parts,
) -> Reading:
    cells, times = choose.cells, arranged.times
    named = {
        part: [cells.names[column] for column in columns if column is not None]
        for part, columns in parts.items()
    }
    missing = np.isnan(np.array(values))
    if missing.all():
        names = named.get("value") or named["y"]
        raise InputError(f"{cells.source} has no values in {quoted_list(names)}.")
    return Reading(
        source=cells.source,
        series=series,
        columns={part: names for part, names in named.items() if names},
        unused_columns=[
            cells.names[column]
            for column in choose.free()
            if cells.names[column] != f"column {column + 1}" or cells.kind(column) != "empty"
        ],
        rows=len(cells.rows),
        rows_without_value=int(missing.any(axis=0).sum()),
        span=(describe_time(times.min()), describe_time(times.max())) if named["time"] else None,
        notes=cells.notes,
    )
