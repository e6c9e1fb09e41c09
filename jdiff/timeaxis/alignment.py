"""Arguments are paired by position, so those that carry pandas labels must agree on them."""

import itertools
from dataclasses import dataclass
from typing import Any

from jdiff.errors import InputError


@dataclass(frozen=True, eq=False)
class RowLabels:
    """A pandas object's index, kept once its values have become an array."""

    index: Any

    @staticmethod
    def of(value: Any) -> "RowLabels | None":
        if isinstance(value, RowLabels):
            return value
        return RowLabels(value.index) if hasattr(value, "iloc") else None


def check_aligned(**arguments: Any) -> None:
    """Refuse pandas objects of one length whose indexes differ."""
    labelled = [(name, rows.index) for name, x in arguments.items() if (rows := RowLabels.of(x))]
    for (first, one), (name, other) in itertools.combinations(labelled, 2):
        if len(one) == len(other) and not (one.equals(other) or _unrelated(one, other)):
            raise InputError(
                f"{first} and {name} have different indexes. Align them first, or pair them by "
                "position with .to_numpy()."
            )


def _unrelated(one: Any, other: Any) -> bool:
    """Whether one index only numbers its rows from 0, and the other holds none of those numbers."""
    import pandas as pd

    rows = pd.RangeIndex(len(one))
    return any(a.equals(rows) and not rows.isin(b).any() for a, b in ((one, other), (other, one)))
