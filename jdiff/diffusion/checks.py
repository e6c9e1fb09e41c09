"""Checks of numbers whose values are known. Traced numbers pass unchecked."""

from typing import Any

import numpy as np

from jdiff.errors import InputError
from jdiff.runtime.precision import is_traced


def require_positive(name: str, value: Any, *, or_zero: bool = False) -> None:
    if value is None or is_traced(value):
        return
    number = np.asarray(value, float)
    if not np.all(np.isfinite(number) & ((number >= 0) if or_zero else (number > 0))):
        wanted = "zero or positive" if or_zero else "positive"
        raise InputError(f"{name} must be {wanted} and finite, not {value}.")


def require_fraction(b: Any, remedy: str = "") -> None:
    if not is_traced(b) and not np.all((np.asarray(b) > 0) & (np.asarray(b) <= 1)):
        raise InputError(f"The training fraction b must lie in (0, 1], not {b}.{remedy}")


def require_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}.")
