"""A Parquet file as cells, which keep their types."""

import json

import numpy as np
import pyarrow as pa

from jdiff.errors import InputError, printable, quoted_list
from jdiff.tables.cells import Cells
from jdiff.tables.limits import check_size
from jdiff.tables.options import ReadOptions


def read_parquet(content: bytes, source: str, options: ReadOptions) -> Cells:
    import pandas as pd
    import pandas.core.arrays.arrow.extension_types  # Teaches Arrow about periods.
    import pyarrow.parquet

    try:
        size = pyarrow.parquet.read_metadata(pa.BufferReader(content))
        rows, width = size.num_rows, size.num_columns
        check_size(source, rows=rows, columns=width, cells=rows * width)
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
        schema = file.schema_arrow
        skipped = [field.name for field in schema if not _holds_cells(field.type)]
        table = file.read([name for name in schema.names if name not in skipped])
        if about := schema.pandas_metadata:
            # Pandas cannot parse its own names for nested types, even of columns that are left out.
            about["columns"] = [x for x in about["columns"] if x["field_name"] not in skipped]
            table = table.replace_schema_metadata({"pandas": json.dumps(about)})
        frame = table.to_pandas()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source} is a damaged Parquet file: {printable(error)}") from None
    if any(frame.index.names) or not frame.index.equals(pd.RangeIndex(rows)):
        levels = [name or f"column {level}" for level, name in enumerate(frame.index.names, 1)]
        frame = frame.reset_index(names=levels, allow_duplicates=True)
    cells = Cells(source, [], np.arange(1, rows + 1), options)
    if skipped:
        cells.notes.append(f"skipped {quoted_list(skipped)}, with lists, records or bytes")
    for label, series in frame.items():
        name = " ".join(map(str, label if isinstance(label, tuple) else [label])).strip()
        column = pa.table({name: series})[0]
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        cells.names.append(name)
        cells.columns.append(column)
    return cells


def _holds_cells(held: pa.DataType) -> bool:
    held = getattr(held, "storage_type", held)
    return not pa.types.is_nested(held) and "binary" not in str(held)
