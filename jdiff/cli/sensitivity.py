"""The flags that `compare` and `fit` share for sensitivity."""

from typing import Annotated

from jdiff.cli.flags import option, switch
from jdiff.errors import InputError, quoted

Sensitivity = Annotated[
    bool, switch("--sensitivity", "Show how fragile the answer is to each assumption.")
]
Bound = Annotated[
    list[str] | None,
    option(
        "--bound",
        "NAME=LOW:HIGH",
        "Search this far for a flip of the verdict; repeatable. Implies --sensitivity.",
    ),
]


def parse_bounds(texts: list[str] | None) -> dict[str, tuple[float, float]] | None:
    """The `--bound` flags by name, or None if there are none."""
    bounds = {}
    for text in texts or ():
        name, _, ends = text.rpartition("=")
        try:
            low, high = map(float, ends.split(":"))
        except ValueError:
            low = high = 0.0
        if not (name and float("-inf") < low < high < float("inf")):
            raise InputError(
                f"--bound {quoted(text)} should look like NAME=2:50, the lower end first."
            )
        if name in bounds:
            raise InputError(f"--bound names {quoted(name)} twice.")
        bounds[name] = low, high
    return bounds or None
