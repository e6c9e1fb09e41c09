"""Users' files: one reader for `compare`, `fit` and configs.

`files` and `delimited` turn bytes into cells, `header` finds the table among them, `choice` picks
its columns, `numbers` and `dates` parse those, and `series` sorts and groups the rows.
"""

import importlib
from typing import TYPE_CHECKING, Any

from jdiff.tables.options import ReadOptions

if TYPE_CHECKING:
    from jdiff.tables.read import read_outcomes, read_values
    from jdiff.tables.reading import Reading, Series

__all__ = ["ReadOptions", "Reading", "Series", "read_outcomes", "read_values"]

_HOMES = {"Reading": "reading", "Series": "reading", "read_outcomes": "read", "read_values": "read"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `jdiff --help` does not pay for pandas."""
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
