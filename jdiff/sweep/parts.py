"""What a batch or a chunk gives: its outputs, or the reducers' states, and its failures."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jdiff.sweep.reducers import AbstractReducer, State

Parts = dict[tuple[str, int], State]
"""Arrays by output and reducer. Unreduced values, failures and errors have the reducer `RAW`."""
RAW = -1
FAILED, ERROR = ("failed", RAW), ("error", RAW)


def start(
    outputs: dict[str, Any], live: Any, rank: int, reducers: Sequence[AbstractReducer]
) -> Parts:
    """The parts of one batch.

    Each output has `rank` axes of cells, then its own, then replicates. `live` is false for the
    replicates that only pad the batch.
    """
    parts: Parts = {}
    failed: Any = False
    for name, values in outputs.items():
        finite = values.__array_namespace__().isfinite(values)
        failed = failed | ~finite.all(axis=tuple(range(rank, values.ndim - 1)))
        parts |= (
            _reduce(name, values, finite & live, reducers) if reducers else {(name, RAW): (values,)}
        )
    return parts | {FAILED: ((failed & live).sum(axis=-1) if reducers else failed,)}


def start_unmasked(
    outputs: dict[str, Any], rank: int, reducers: Sequence[AbstractReducer]
) -> tuple[Parts, Any]:
    """The reduced parts as if nothing had failed, and a total that is finite only if so."""
    parts: Parts = {FAILED: (np.zeros(next(iter(outputs.values())).shape[:rank], np.int64),)}
    for name, values in outputs.items():
        parts |= _reduce(name, values, None, reducers)
    return parts, sum(values.astype(np.float64).sum(axis=-1).sum() for values in outputs.values())


def _reduce(name: str, values: Any, valid: Any, reducers: Sequence[AbstractReducer]) -> Parts:
    values = values.astype(np.float64)
    return {(name, at): r.start(values, valid) for at, r in enumerate(reducers) if r.takes(name)}
