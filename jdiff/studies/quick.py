"""A study small enough to show off in seconds."""

from jdiff.studies.config import load
from jdiff.studies.result import StudyResult


def demo() -> StudyResult:
    """How fast the evidence for mean reversion grows, at three rates. It is run in memory."""
    config = {
        "kind": "diffusion",
        "title": "Evidence for mean reversion, on paths that do revert",
        "replicates": 1000,
        "grid": {"T": [10, 20, 50, 100, 200], "step": 0.1, "alpha": [0.05, 0.2, 0.8], "theta": 0.5},
        "summary": {"above": 0},
    }
    return load(config).run()
