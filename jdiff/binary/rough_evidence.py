"""The evidence as exactly as a check or a choice of model needs it."""

from typing import Any

import numpy as np

from jdiff.binary.evidence import estimate
from jdiff.binary.keys import Keys
from jdiff.binary.target import Target
from jdiff.runtime.precision import in_float64

_RUNS = 256


@in_float64
def rough_log_evidence(target: Target, key: Any = 0) -> float:
    """The log evidence to within a few tenths. One key serves, so that checks agree."""
    raw: Any = Keys(key)()
    return float(np.asarray(estimate(raw, target, _RUNS).value))
