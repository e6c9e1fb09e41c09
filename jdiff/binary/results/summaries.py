"""Means and intervals of draws."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jdiff.errors import InputError
from jdiff.runtime.threads import map_on_threads

DEFAULT_MASS = 0.9
_VALUES_A_BLOCK = 2**19


class Band(NamedTuple):
    """A posterior mean and an equal-tailed interval."""

    mean: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


class Estimate(NamedTuple):
    """One parameter's posterior mean, sd and interval, with its bulk ESS and R-hat."""

    mean: float
    sd: float
    lower: float
    upper: float
    ess: float
    r_hat: float


def entry_labels(
    name: str, shape: tuple[int, ...], labels: Mapping[str, Sequence[str]]
) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Each entry of a parameter: its name, such as "coefficients[age]", and its index."""
    for index in np.ndindex(shape):
        entry = labels[name][index[0]] if name in labels else str(list(index))[1:-1]
        yield f"{name}[{entry}]" if index else name, index


def band(draws: np.ndarray, mass: float = DEFAULT_MASS) -> Band:
    """Summarise draws of shape (chain, draw, ...)."""
    if not 0 < mass < 1:
        raise InputError(f"An interval's mass must lie between 0 and 1, not {mass}.")
    columns = draws.reshape(draws.shape[0] * draws.shape[1], -1)
    width = max(_VALUES_A_BLOCK // len(columns), 8)
    tails = np.array([1 - mass, 1 + mass]) / 2 * (len(columns) - 1)
    below, above = np.floor(tails).astype(int), np.ceil(tails).astype(int)

    def block(first: int) -> np.ndarray:
        # A vectorised sort of each row is several times faster than `np.quantile`.
        rows = np.array(columns[:, first : first + width].T, float, order="C")
        rows.sort()
        ends = rows[:, below] + (tails - below) * (rows[:, above] - rows[:, below])
        return np.vstack([rows.mean(1), ends.T])

    parts = map_on_threads(block, range(0, columns.shape[1], width))
    return Band(*np.concatenate(parts, 1).reshape(3, *draws.shape[2:]))


def band_columns(name: str, curve: Band | None) -> dict[str, np.ndarray]:
    """A band as a table's columns, and none for None."""
    return dict(zip((name, f"{name}_lower", f"{name}_upper"), curve or (), strict=False))
