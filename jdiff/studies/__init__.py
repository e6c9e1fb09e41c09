"""Studies: a checked TOML config becomes a sweep, and its results a table and a figure."""

from jdiff.studies.config import kinds, load, starter
from jdiff.studies.result import StudyResult
from jdiff.studies.study import Study

__all__ = ["Study", "StudyResult", "kinds", "load", "starter"]
