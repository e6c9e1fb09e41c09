"""Studies: a checked TOML config becomes a sweep, and its results a table and a figure."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jdiff.studies.config import kinds, load, starter
    from jdiff.studies.quick import demo
    from jdiff.studies.result import StudyResult
    from jdiff.studies.study import Study

__all__ = ["Study", "StudyResult", "demo", "kinds", "load", "starter"]

_HOMES = {"Study": "study", "StudyResult": "result", "demo": "quick"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the simulator in `paths` can be had without pydantic."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES.get(name, 'config')}"), name)
