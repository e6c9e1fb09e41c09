"""The values of a config's grid. One value is fixed; a list or a range is an axis."""

import math
from typing import Annotated, Any, get_args

from pydantic import PlainValidator

from jdiff.errors import InputError, nearest, quoted
from jdiff.sweep import limits, linear, logarithmic

MOST_VALUES = 10**5
_RANGE_KEYS = ("from", "to", "count", "scale")


def numbers(
    above: float = -math.inf,
    at_most: float = math.inf,
    *,
    integer: bool = False,
    or_equal: bool = False,
) -> PlainValidator:
    """A number, a list of them, or `{ from = 1, to = 100, count = 5, scale = "log" }`."""

    def check(value: Any) -> Any:
        if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e300:
            raise InputError(
                f"{quoted(value)} is not a number. Write one like 0.5, without quotes."
            )
        if integer and value != int(value):
            raise InputError(f"{value} is not a whole number.")
        if not (above < value <= at_most or (or_equal and value == above)):
            bounds = f"{'at least' if or_equal else 'above'} {above:g}" + (
                f" and at most {at_most:g}" if at_most < math.inf else ""
            )
            raise InputError(f"{value:g} must be {bounds}.")
        return int(value) if integer else float(value)

    def validate(given: Any) -> Any:
        if isinstance(given, dict):
            given = _range(given)
            given = list(dict.fromkeys(map(round, given))) if integer else given
        return each(given, check)

    return PlainValidator(validate)


def choices(literal: Any) -> PlainValidator:
    """One of a `Literal`'s words, or a list of them."""

    def check(value: Any) -> str:
        if value not in get_args(literal):
            raise InputError(f"{quoted(value)} is unknown. {nearest(value, get_args(literal))}")
        return value

    return PlainValidator(lambda given: each(given, check))


def listed(values: Any) -> list[Any]:
    """A list as it is, one value in a list, and None as an empty list."""
    return values if isinstance(values, list) else [] if values is None else [values]


def each(given: Any, check: Any) -> Any:
    """`check` of one value, or of each in a list."""
    if given is None:
        return None
    given = given.tolist() if hasattr(given, "tolist") else given
    if not isinstance(given, list | tuple):
        return check(given)
    if not given:
        raise InputError("A list needs at least one value.")
    limits.refuse_past(MOST_VALUES, len(given), "values")
    return [check(value) for value in given]


def _range(table: dict[str, Any]) -> list[float]:
    if unknown := [key for key in table if key not in _RANGE_KEYS]:
        raise InputError(
            f"A range has no key {quoted(unknown[0])}. {nearest(unknown[0], _RANGE_KEYS)}"
        )
    start, stop, count = (table.get(key) for key in _RANGE_KEYS[:3])
    ends = all(type(end) in (int, float) and abs(end) < 1e300 for end in (start, stop))  # type: ignore[arg-type]
    if not ends or type(count) is not int or table.get("scale") not in (None, "linear", "log"):
        raise InputError('Write a range like { from = 1, to = 100, count = 5, scale = "log" }.')
    limits.refuse_past(MOST_VALUES, count, "values")
    spaced = logarithmic if table.get("scale") == "log" else linear
    # Twelve digits, so that 0.3 in a range is the 0.3 that a user selects by.
    return [float(f"{value:.12g}") for value in spaced(start, stop, count)]  # type: ignore[arg-type]


Positive = Annotated[Any, numbers(above=0)]
Real = Annotated[Any, numbers()]
