"""The components for a table of covariates."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from jdiff.binary.components.base import AbstractComponent, Sum
from jdiff.binary.components.category import Category
from jdiff.binary.components.regression import Regression
from jdiff.errors import InputError, quoted

if TYPE_CHECKING:
    import pandas as pd


def covariate_terms(table: "pd.DataFrame", varying: Collection[str] = ()) -> Sum:
    """A `Category` for each column of labels, and a `Regression` on the numbers.

    Args:
        table: A row for each outcome.
        varying: The columns of numbers whose coefficients drift. The others stay fixed.
    """
    numbers = [name for name in table if table[name].dtype.kind in "biuf"]
    varying = [varying] if isinstance(varying, str) else list(varying)
    if wrong := [name for name in varying if name not in numbers]:
        raise InputError(f"{quoted(wrong[0])} is not a covariate of numbers, so it cannot vary.")
    parts: list[AbstractComponent] = []
    for drifts in (True, False):
        if names := [name for name in numbers if (name in varying) == drifts]:
            parts.append(Regression(table[names], varying=drifts))
    return Sum((*parts, *(Category(table[name]) for name in table if name not in numbers)))
