"""The axes of a sweep: what the function receives, how results are labelled, who each cell is."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from jdiff.errors import InputError
from jdiff.runtime.noise import mix64
from jdiff.sweep import limits


@dataclass(frozen=True, eq=False)
class Axis:
    """One dimension of a sweep. An unnamed column, under "", takes the axis's own name."""

    columns: dict[str, np.ndarray]
    labels: np.ndarray | None = None
    is_static: bool = False
    is_whole: bool = False
    name: str = field(default="", kw_only=True)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def coordinates(self) -> dict[str, tuple[str, np.ndarray]]:
        """This axis as xarray coordinates."""
        shown = self.columns if self.labels is None else {self.name: self.labels}
        return {name: (self.name, values) for name, values in shown.items()}

    def identities(self) -> np.ndarray:
        """64 bits for each entry, from names and values alone and never from positions."""
        return sum(
            (_hash(name, values) for name, (_, values) in self.coordinates().items()),
            start=np.zeros(len(self), np.uint64),
        )


def linear(start: float, stop: float, count: int) -> np.ndarray:
    """`count` equally spaced values, both ends included."""
    _check_count(count)
    return np.linspace(start, stop, count)


def logarithmic(start: float, stop: float, count: int) -> np.ndarray:
    """`count` values in equal ratios, both ends included."""
    _check_count(count)
    if not (start > 0 and stop > 0):
        raise InputError(f"A logarithmic range needs positive ends, not {start} and {stop}.")
    return np.geomspace(start, stop, count)


def zipped(**columns: Iterable[Any]) -> Axis:
    """Arguments that move together along one axis: `zipped(alpha=[1, 2], step=[0.1, 0.05])`."""
    arrays = {name: _column(values) for name, values in columns.items()}
    lengths = {name: len(values) for name, values in arrays.items()}
    if len(set(lengths.values())) != 1:
        raise InputError(f"Zipped values need equal lengths, but these are {lengths}.")
    return Axis(arrays, is_static=not all(map(_is_numeric, arrays.values())))


def whole(values: Iterable[Any]) -> Axis:
    """An axis that the function receives as one NumPy array, and returns as a dimension.

    Use it where one pass gives every value, as one path gives every horizon.
    """
    return replace(_axis(values), is_whole=True)


def static(values: Iterable[Any] | Axis) -> Axis:
    """An axis whose values reach the function as Python objects, so that they can set shapes.

    Each value is compiled apart. Axes of text are static without being told.
    """
    return replace(_axis(values), is_static=True)


def named_axes(axes: Mapping[str, Any]) -> list[Axis]:
    """Check and name the axes that a user gave."""
    named, taken = [], {"key", "replicate", "failed", "error"}
    for name, values in axes.items():
        try:
            axis = _axis(values)
        except InputError as error:
            raise InputError(f"Axis {name!r}: {error}") from None
        columns = {column or name: array for column, array in axis.columns.items()}
        axis = replace(axis, columns=columns, name=name)
        if clash := taken & {name, *columns}:
            raise InputError(f"The name {clash.pop()!r} is reserved or used by two axes.")
        if "/" in name:
            raise InputError(f"Axis {name!r}: netCDF allows no slash in a name.")
        taken |= {name, *columns}
        if len(np.unique(axis.identities())) < len(axis):
            raise InputError(f"Axis {name!r} repeats a value. To repeat a cell, use replicates.")
        named.append(axis)
    return named


def _axis(values: Any) -> Axis:
    if isinstance(values, Axis):
        return values
    labels = None
    if isinstance(values, Mapping):
        labels, objects = np.array([str(label) for label in values]), list(values.values())
        numbers = all(isinstance(value, int | float | np.number) for value in objects)
        column = _column(objects) if numbers else np.fromiter(objects, object)
    else:
        column = _column(values)
    return Axis({"": column}, labels, is_static=not _is_numeric(column))


def _column(values: Any) -> np.ndarray:
    if isinstance(values, str) or np.isscalar(values) or not hasattr(values, "__len__"):
        raise InputError(f"Expected a list of values, not {values!r}.")
    _check_count(len(values))
    column = np.asarray(values)
    mixed = column.dtype.kind == "U" and not all(isinstance(value, str) for value in values)
    if column.ndim != 1 or column.dtype.kind not in "biufU" or mixed:
        raise InputError(
            "Values must be all numbers or all text. Label anything else: {'label': value, ...}."
        )
    return column


def _check_count(count: int) -> None:
    if count < 1:
        raise InputError("An axis needs at least one value.")
    limits.refuse_past(limits.AXIS_LENGTH, count, "values on one axis")


def _is_numeric(column: np.ndarray) -> bool:
    return column.dtype.kind in "biuf"


def _hash(name: str, values: np.ndarray) -> np.ndarray:
    if not _is_numeric(values):
        bits = np.array([_hash_text(value) for value in values], np.uint64)
    else:
        # 2 and 2.0 are one cell, and so are 0.0 and -0.0. Integers keep the digits a float drops.
        rounded = values.astype(np.float64) + 0.0
        bits = rounded.view(np.uint64)
        if values.dtype.kind in "iu":
            bits = np.where(np.abs(rounded) >= 2.0**53, values.astype(np.uint64), bits)
    return mix64(bits + _hash_text(name))


def _hash_text(text: str) -> np.uint64:
    return np.uint64(int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()))
