"""Users' files: one reader for `compare`, `fit` and configs.

`files` turns bytes into cells, `header` finds the table among them, `choice` picks its
columns, `numbers` and `dates` parse those, and `series` sorts and groups the rows.
"""

from typing import TYPE_CHECKING

from jdiff.runtime.lazy import on_first_use
from jdiff.tables.options import ReadOptions

if TYPE_CHECKING:
    from jdiff.tables.read import read_outcomes, read_values
    from jdiff.tables.reading import Reading, Series

__all__ = ["ReadOptions", "Reading", "Series", "read_outcomes", "read_values"]

# So that `jdiff --help` does not pay for pandas.
__getattr__ = on_first_use(
    __name__,
    {"Reading": "reading", "Series": "reading", "read_outcomes": "read", "read_values": "read"},
)
