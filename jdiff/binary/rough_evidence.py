"""The evidence as exactly as a check or a choice of model needs it."""

from typing import Any

import numpy as np

from jdiff.binary.evidence import estimate
from jdiff.binary.keys import Keys
from jdiff.binary.target import Target
from jdiff.runtime.precision import in_float64

_RUNS, _MOST_ERROR = 256, 0.5


@in_float64
def rough_log_evidence(target: Target, key: Any = 0) -> float:
    """The log evidence to within a few tenths. One key serves, so that checks agree.

    It is NaN where a handful of runs carry it, since it could then be far out.
    """
    raw: Any = Keys(key)()
    evidence: Any = estimate(raw, target, _RUNS)
    return float(evidence.value) if evidence.standard_error < _MOST_ERROR else np.nan
