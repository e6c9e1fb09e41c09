"""Summaries over replicates, taken as a sweep goes, each with its Monte Carlo error.

Replicates lie on the last axis. Values that are not finite are left out, and counted as failures.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from jdiff.errors import InputError

State = tuple[Any, ...]


@dataclass(frozen=True)
class AbstractReducer(ABC):
    """A summary that is built from batches of replicates.

    Args:
        outputs: A regular expression for the names of the outputs to summarise; by default all.
    """

    outputs: str = field(default="", kw_only=True, repr=False)
    keeps_replicates: ClassVar[bool] = False
    """Whether the state grows with the replicates until it is settled."""

    def takes(self, name: str) -> bool:
        """Whether this summary is made of the output `name`."""
        return not self.outputs or bool(re.fullmatch(self.outputs, name))

    @abstractmethod
    def start(self, values: Any, valid: Any) -> State:
        """The state of one batch. `values` is NumPy's or JAX's; `valid` is a mask or None."""

    @abstractmethod
    def merge(self, left: State, right: State) -> State:
        """The state of two batches together."""

    def settle(self, state: State) -> State:
        """The state in its smallest form, once a cell's last replicate is in."""
        return state

    @abstractmethod
    def finish(self, state: State) -> dict[str, np.ndarray]:
        """The statistics by suffix. A dimension in `coordinates` comes last."""

    def coordinates(self) -> dict[str, np.ndarray]:
        """The dimension that this summary adds, if any."""
        return {}

    @property
    def size(self) -> int:
        """How many numbers `finish` gives for one value: three, or two for each coordinate."""
        return 2 * sum(map(len, self.coordinates().values())) or 3


@dataclass(frozen=True)
class Mean(AbstractReducer):
    """`NAME_mean`, its standard error `NAME_mean_se`, and the standard deviation `NAME_sd`."""

    def start(self, values: Any, valid: Any) -> State:
        xp = values.__array_namespace__()
        count = _count(values, valid)
        mean = _masked(values, valid, 0.0).sum(axis=-1) / xp.maximum(count, 1.0)
        return count, mean, (_masked(values - mean[..., None], valid, 0.0) ** 2).sum(axis=-1)

    def merge(self, left: State, right: State) -> State:
        count, gap = left[0] + right[0], right[1] - left[1]
        share = right[0] / np.maximum(count, 1)
        return count, left[1] + share * gap, left[2] + right[2] + left[0] * share * gap**2

    def finish(self, state: State) -> dict[str, np.ndarray]:
        count, mean, squares = state
        sd = np.sqrt(squares / np.where(count > 1, count - 1, np.nan))
        return {"mean": np.where(count > 0, mean, np.nan), "mean_se": sd / count**0.5, "sd": sd}


@dataclass(frozen=True)
class Rate(AbstractReducer):
    """`NAME_rate`, the share of replicates above each threshold, and `NAME_rate_se`."""

    above: float | Sequence[float] = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "above", _distinct(self.above, "thresholds"))

    def start(self, values: Any, valid: Any) -> State:
        usable = _masked(values, valid, -np.inf)
        hits = (_count(values, usable > level) for level in np.ravel(self.above))
        return _count(values, valid), *hits

    def merge(self, left: State, right: State) -> State:
        return tuple(a + b for a, b in zip(left, right, strict=True))

    def finish(self, state: State) -> dict[str, np.ndarray]:
        count = np.where(state[0] > 0, state[0], np.nan)[..., None]
        hits = np.stack(state[1:], axis=-1)
        # Half a hit and half a miss keep the error from reading 0 when every replicate agrees.
        smoothed = (hits + 0.5) / (count + 1)
        return {"rate": hits / count, "rate_se": np.sqrt(smoothed * (1 - smoothed) / count)}

    def coordinates(self) -> dict[str, np.ndarray]:
        return {"above": np.ravel(self.above)}


@dataclass(frozen=True)
class Quantiles(AbstractReducer):
    """`NAME_quantile`, exact sample quantiles, and `NAME_quantile_se`.

    A cell's replicates are held until its last is in, so large sweeps take few cells at a time.
    """

    levels: float | Sequence[float] = (0.05, 0.5, 0.95)
    keeps_replicates: ClassVar[bool] = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "levels", _distinct(self.levels, "quantile levels"))
        if not all(0 < level < 1 for level in np.ravel(self.levels)):
            raise InputError(f"Quantile levels lie between 0 and 1, unlike {self.levels}.")

    def start(self, values: Any, valid: Any) -> State:
        return (_masked(values, valid, np.inf),)

    def merge(self, left: State, right: State) -> State:
        return left + right

    def settle(self, state: State) -> State:
        ordered = np.concatenate(state, axis=-1)
        ordered.sort(axis=-1)
        count = np.isfinite(ordered).sum(axis=-1, keepdims=True)
        last = np.maximum(count - 1, 0)

        def quantile(levels: np.ndarray) -> np.ndarray:
            position = levels * last
            below = position.astype(int)
            low, high = (
                np.where(count > 0, np.take_along_axis(ordered, index, axis=-1), np.nan)
                for index in (below, np.minimum(below + 1, last))
            )
            return low + (position - below) * (high - low)

        # The error of a level is binomial; the slope of the quantile function carries it over.
        levels = np.ravel(self.levels)
        error = np.sqrt(levels * (1 - levels) / np.maximum(count, 1))
        low, high = np.maximum(levels - 2 * error, 0), np.minimum(levels + 2 * error, 1)
        slope = (quantile(high) - quantile(low)) / (high - low)
        return quantile(levels), np.where(count > 1, slope * error, np.nan)

    def finish(self, state: State) -> dict[str, np.ndarray]:
        return {"quantile": state[0], "quantile_se": state[1]}

    def coordinates(self) -> dict[str, np.ndarray]:
        return {"quantile": np.ravel(self.levels)}


def _masked(values: Any, valid: Any, fill: float) -> Any:
    return values if valid is None else values.__array_namespace__().where(valid, values, fill)


def _count(values: Any, chosen: Any) -> Any:
    if chosen is None:
        return values.__array_namespace__().full(values.shape[:-1], np.float64(values.shape[-1]))
    return chosen.astype(np.float64).sum(axis=-1)


def _distinct(numbers: float | Sequence[float], what: str) -> tuple[float, ...]:
    values = tuple(np.ravel(numbers).astype(float).tolist())
    if not 0 < len(set(values)) == len(values) <= 100 or np.isnan(values).any():
        raise InputError(f"Give 1 to 100 different {what}.")
    return values
