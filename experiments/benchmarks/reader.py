"""Time jdiff's reader beside `pandas.read_csv`, which is told the columns and checks nothing.

python experiments/benchmarks/reader.py [ROWS]...
"""

import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from jdiff.report import Table
from jdiff.tables import read_values


def measure(rows: int, path: Path) -> list[float]:
    """The best seconds that each reader takes on a file of timestamps and values."""
    times = np.datetime64("2000-01-01", "s") + 60 * np.arange(rows)
    values = np.random.default_rng(0).normal(size=rows).cumsum().round(4)
    pyarrow.csv.write_csv(pa.table({"time": times, "x": values}), path)
    readers = [
        lambda: read_values(path),
        lambda: pd.read_csv(path, parse_dates=["time"], date_format="ISO8601"),
        lambda: pd.read_csv(path, engine="pyarrow"),
    ]
    repeats = 5 if rows < 1_000_000 else 2
    return [min(timeit.repeat(reader, number=1, repeat=repeats)) for reader in readers]


if __name__ == "__main__":
    sizes = [int(size) for size in sys.argv[1:]] or [200, 100_000, 10_000_000]
    with tempfile.TemporaryDirectory() as folder:
        results = [[rows, *measure(rows, Path(folder) / "series.csv")] for rows in sizes]
    print(Table(["rows", "jdiff", "pandas", "pandas, Arrow engine"], results, title="Seconds"))
