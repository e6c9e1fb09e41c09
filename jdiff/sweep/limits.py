"""What a sweep may ask for. Each limit is checked before anything of that size is allocated."""

import re

from jdiff.errors import InputError

AXIS_LENGTH = 10**7
REPLICATES = 10**9
EVALUATIONS = 10**13
CHUNKS = 10**6
COMPILATIONS = 256
RESULT_BYTES = 4 * 10**9

_UNITS = {"B": 1, "kB": 10**3, "MB": 10**6, "GB": 10**9, "TB": 10**12}


def refuse_past(limit: int, amount: int, what: str) -> None:
    """Raise `InputError` if `amount` of `what` is over the limit."""
    if amount > limit:
        raise InputError(f"Too many {what}: {amount:,}, and the limit is {limit:,}.")


def parse_bytes(amount: int | str) -> int:
    """A number of bytes from an integer or from text such as "500MB" or "2 GiB"."""
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) *(?:([kmgt])(i?))?b?", str(amount).strip().lower())
    if not match or float(match[1]) == 0:
        raise InputError(f'{amount!r} is not an amount of memory. Write it like "500MB" or "2GB".')
    power = "kmgt".index(match[2]) + 1 if match[2] else 0
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def format_bytes(amount: float) -> str:
    """Three digits and a unit."""
    unit = next((unit for unit, size in _UNITS.items() if amount < 999.5 * size), "TB")
    return f"{amount / _UNITS[unit]:.3g} {unit}"
