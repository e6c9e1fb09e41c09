"""Users' times as the mathematics needs them: as elapsed time, or as steps on a regular grid.

Pandas is imported only when the times are not plain numbers.
"""

from jdiff.timeaxis.clock import Elapsed, elapsed
from jdiff.timeaxis.grid import MAX_STEPS, Grid, regular_grid
from jdiff.timeaxis.times import Times, as_times, ticks
from jdiff.timeaxis.words import describe_duration, describe_time

__all__ = [
    "MAX_STEPS",
    "Elapsed",
    "Grid",
    "Times",
    "as_times",
    "describe_duration",
    "describe_time",
    "elapsed",
    "regular_grid",
    "ticks",
]
