"""Tables with a column for each time and a row for each series, as the World Bank's are."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from jdiff.errors import InputError, counted
from jdiff.tables.cells import Cells
from jdiff.tables.kinds import is_time_name, kind_of

# 1960, R's X1960, the FAO's Y1960, and the World Bank's "1960 [YR1960]".
_YEAR = re.compile(r"(?:[XYF]|YR)?((?:1[6-9]|2[01])\d\d)(?:\.0| \[YR\d{4}\])?")
_FEWEST_TIMES = 3


def times_across(row: Sequence[str]) -> dict[int, str]:
    """The cells that are years or dates, by their column, if there are enough to be a series."""
    times = {
        column: year[1] if (year := _YEAR.fullmatch(cell)) else cell
        for column, cell in enumerate(row)
        if _YEAR.fullmatch(cell) or kind_of(cell) == "date"
    }
    steps = np.diff([int(time) for time in times.values() if time.isdigit()])
    is_regular = not steps.size or (
        abs(np.sign(steps).sum()) == len(steps) and np.mean(steps == np.median(steps)) > 0.5
    )
    return times if len(set(times.values())) >= _FEWEST_TIMES and is_regular else {}


def lengthen(cells: Cells) -> None:
    """Give a wide table the columns "time" and "value", and a row for each of its cells."""
    layout, times = cells.options.layout, times_across(cells.names)
    if layout == "wide" and not times:
        raise InputError(
            f"{cells.source}: --layout wide needs columns named by years or dates. "
            "If a row holds them, give it with --header-row."
        )
    labels = [column for column in range(len(cells.names)) if column not in times]
    if layout == "long" or not times:
        return
    # With days down the side, the years are the series.
    if layout is None and any(
        is_time_name(cells.names[column]) or cells.kind(column) == "date" for column in labels[:1]
    ):
        return
    rows, across = np.divmod(np.arange(len(cells.rows) * len(times)), len(times))
    values = pa.chunked_array(
        [chunk for column in times for chunk in cells.columns[column].cast(pa.string()).chunks]
    )
    cells.columns = [
        *(cells.columns[column].take(rows) for column in labels),
        pa.chunked_array([list(times.values())]).take(across),
        values.take(across * len(cells.rows) + rows),
    ]
    cells.names = [*(cells.names[column] for column in labels), "time", "value"]
    cells.rows = cells.rows[rows]
    cells.keep(np.ones(len(rows), bool))
    cells.notes.append(
        f"the times run across {counted(len(times), 'column')}; --layout long takes them as series"
    )
