"""A Parquet file as cells, which keep their types."""

import io

import numpy as np
import pyarrow as pa

from jdiff.errors import InputError, printable, quoted
from jdiff.tables.cells import Cells
from jdiff.tables.limits import check_size
from jdiff.tables.options import ReadOptions


def read_parquet(content: bytes, source: str, options: ReadOptions) -> Cells:
    import pandas as pd
    import pyarrow.parquet

    try:
        size = pyarrow.parquet.read_metadata(pa.BufferReader(content))
        rows, width = size.num_rows, size.num_columns
        check_size(source, rows=rows, columns=width, cells=rows * width)
        frame = pd.read_parquet(io.BytesIO(content))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source} is a damaged Parquet file: {printable(error)}") from None
    if any(frame.index.names) or not frame.index.equals(pd.RangeIndex(rows)):
        levels = [name or f"column {level}" for level, name in enumerate(frame.index.names, 1)]
        frame = frame.reset_index(names=levels, allow_duplicates=True)
    cells = Cells(source, [], np.arange(1, rows + 1), options)
    for label, series in frame.items():
        name = " ".join(map(str, label if isinstance(label, tuple) else [label])).strip()
        column = pa.table({name: series})[0]
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
            cells.notes.append(f"skipped the column {quoted(name)}, which holds lists or bytes")
        else:
            cells.names.append(name)
            cells.columns.append(column)
    return cells
