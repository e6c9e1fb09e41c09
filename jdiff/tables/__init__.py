"""Users' files: one reader for `compare`, `fit` and configs."""

from jdiff.tables.options import ReadOptions

__all__ = ["ReadOptions"]
