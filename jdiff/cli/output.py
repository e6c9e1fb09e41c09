"""Results go to standard output; notes go to standard error."""

import json
import math
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TextIO

from jdiff.errors import InputError, printable, quoted


def show(result: object = "") -> None:
    """Print a result or some text on standard output."""
    _write(result, sys.stdout)


def note(message: object) -> None:
    """Print on standard error, which leaves a JSON document on standard output whole."""
    _write(message, sys.stderr)


def refuse_input_file(path: Path, source: str, remedy: str) -> None:
    """Refuse to write where the data were read from."""
    if path.exists() and os.path.exists(source) and path.samefile(source):
        raise InputError(f"{quoted(path)} is the input file. {remedy}")


def _write(content: object, stream: TextIO) -> None:
    text = "\n".join(map(printable, str(content).split("\n")))
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def print_json(document: Any) -> None:
    """Print strict JSON. Arrays become lists, dates become text, NaN and infinity become null."""
    print(json.dumps(_plain(document), allow_nan=False), flush=True)


def _plain(item: Any) -> Any:
    if item is None or isinstance(item, str | int):
        return item
    if isinstance(item, float):
        return item if math.isfinite(item) else None
    if isinstance(item, Mapping):
        return {str(key): _plain(value) for key, value in item.items()}
    if isinstance(item, list | tuple | range):
        return [_plain(value) for value in item]
    if hasattr(item, "tolist"):
        return _plain((item.astype(str) if item.dtype.kind in "mM" else item).tolist())
    return item.isoformat() if hasattr(item, "isoformat") else str(item)
