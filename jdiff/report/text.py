"""Users' text stays text, wherever it is written."""

import hashlib
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from jdiff.errors import printable

if TYPE_CHECKING:
    import pandas as pd

_STARTS_A_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)
_LONGEST_NAME = 50  # characters of up to 4 bytes, within the 255 bytes that file systems allow


def terminal_width(text: str) -> int:
    """The columns that text takes: two for a character of Chinese, Japanese or Korean."""
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def figure_label(text: object, most: int | None = None) -> str:
    """A label that matplotlib neither typesets as mathematics nor leaves out of a legend.

    Past `most` characters its middle is left out, since names often differ only at an end.
    """
    label = printable(text)
    if most is not None and len(label) > most:
        label = f"{label[: most // 2]}…{label[-((most - 1) // 2) :]}"
    label = label.replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + label if label.startswith("_") else label


def file_name(text: object) -> str:
    """One path component, without a suffix. Different texts get different names."""
    text = str(text)
    name = re.sub(r"[^\w\-]+", "_", text).strip("_-")[:_LONGEST_NAME]
    return name if name == text != "" and not _WINDOWS_DEVICE.fullmatch(name) else _tag(name, text)


def file_names(texts: Collection[Any]) -> dict[Any, str]:
    """`file_name` of each, distinct even where file names ignore case and how accents are coded."""
    names = {text: file_name(text) for text in texts}
    folded = {text: unicodedata.normalize("NFD", name).casefold() for text, name in names.items()}
    uses = Counter(folded.values())
    return {x: _tag(name, str(x)) if uses[folded[x]] > 1 else name for x, name in names.items()}


def netcdf_name(text: object) -> str:
    """A legal name for a netCDF variable or dimension. Different texts get different names."""
    text = str(text)
    name = re.sub(r"^\W+", "", printable(text).replace("/", "_"))[:_LONGEST_NAME].rstrip()
    return name if name == text != "" else _tag(name, text)


def _tag(name: str, original: str) -> str:
    digest = hashlib.sha256(original.encode(errors="backslashreplace")).hexdigest()[:8]
    return f"{name}_{digest}" if name else digest


def write_csv(
    frame: "pd.DataFrame", path: str | os.PathLike[str] | None = None, index: bool = True
) -> str | None:
    """Write CSV in which a spreadsheet finds no formula. Without a path, return the text."""
    safe = frame.rename(index=_as_text, columns=_as_text)
    safe = safe.rename_axis(
        index=[_as_text(name) for name in frame.index.names],
        columns=[_as_text(name) for name in frame.columns.names],
    )
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind in "OU":
            safe.isetitem(position, safe.iloc[:, position].map(_as_text))
    return safe.to_csv(path, index=index)


def _as_text(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    # A spreadsheet in another locale splits at these, and reads what follows as a new cell.
    cell = re.sub(r"([;\t\r\n]\s*)(?=\"*[=+\-@])", r"\1'", cell)
    return "'" + cell if _STARTS_A_FORMULA.match(cell) else cell
