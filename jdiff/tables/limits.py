"""How large a file may be."""

from jdiff.errors import InputError

LIMITS = {"bytes": 2_000_000_000, "rows": 20_000_000, "columns": 100_000, "cells": 200_000_000}


def check_size(source: str, **sizes: int) -> None:
    """Refuse a file with more bytes, rows, columns or cells than `LIMITS` allows."""
    for what, size in sizes.items():
        if size > LIMITS[what]:
            raise InputError(
                f"{source} is past the limit of {LIMITS[what]:,} {what}. "
                "Split it, or keep only the rows and columns that you need."
            )
