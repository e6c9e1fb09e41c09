"""From a TOML file to a checked `Study`, or to one message that says where it is wrong.

A config is data: no value in it is evaluated, imported or used as the name of a file to write.
"""

import copy
import importlib
import pkgutil
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from jdiff.errors import InputError, nearest, quoted
from jdiff.studies.study import Study

MOST_BYTES = 10**6

Location = tuple[str | int, ...]


def kinds() -> list[str]:
    """The kinds of study: one for each module of `jdiff.studies.catalogue`."""
    folder = Path(__file__).parent / "catalogue"
    return sorted(module.name for module in pkgutil.iter_modules([str(folder)]))


def starter(kind: str = "diffusion") -> str:
    """The text of a small config of this kind, with comments."""
    return _study_class(kind).starter


def load(config: str | Path | Mapping[str, Any], overrides: Iterable[str] = ()) -> Study:
    """Check a config.

    Args:
        config: A TOML file, or the same as a dict. A data file in it is found beside the config.
        overrides: Changes such as "replicates=100" or "grid.alpha=[0.1, 1]".
    """
    if isinstance(config, Mapping):
        name, text, folder, document = "config", "", Path(), copy.deepcopy(dict(config))
    else:
        name, text, folder = str(config), _read(Path(config)), Path(config).parent
        try:
            document = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name} is not valid TOML: {error}") from None
    overridden = [_override(document, override) for override in overrides]

    def where(location: Location) -> str:
        path = ".".join(map(str, location))
        if any(changed[: len(location)] == location[: len(changed)] for changed in overridden):
            return f"--set {path}" if location else name
        line = _line_of(text, location)
        return name + (f", line {line}" if line else "") + (f", {path}" if path else "")

    try:
        study = _study_class(document.get("kind"))
    except InputError as error:
        raise InputError(f"{where(('kind',))}: {error}") from None
    try:
        return study.model_validate(document, context={"folder": folder})
    except ValidationError as failure:
        # A misspelt key also leaves the right one missing, so it is the better thing to report.
        first = min(failure.errors(), key=lambda error: error["type"] not in _UNKNOWN_KEY)
        raise InputError(f"{where(first['loc'])}: {_explain(study, first)}") from None


def _study_class(kind: Any) -> type[Study]:
    if kind not in kinds():
        problem = "This key is missing." if kind is None else f"{quoted(kind)} is unknown."
        raise InputError(f"{problem} {nearest(kind or '', kinds())}")
    return importlib.import_module(f"jdiff.studies.catalogue.{kind}").STUDY


def _read(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. `jdiff init` writes a config.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8, which TOML requires. Save it as UTF-8.") from None
    if len(text) > MOST_BYTES:
        raise InputError(f"{path} is over {MOST_BYTES:,} characters, the limit for a config.")
    return text


def _override(document: dict[str, Any], override: str) -> Location:
    path, equals, text = override.partition("=")
    if not equals:
        raise InputError(f"--set {quoted(override)} should look like grid.alpha=0.5.")
    *tables, key = location = tuple(part.strip() for part in path.split("."))
    for table in tables:
        document = document.setdefault(table, {})
        if not isinstance(document, dict):
            raise InputError(f"--set {path}: {quoted(table)} is not a table.")
    try:
        document[key] = tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        # Shells eat quotes, so bare words are text.
        text = text.strip()
        is_list = text.startswith("[") and text.endswith("]")
        document[key] = [word.strip() for word in text[1:-1].split(",")] if is_list else text
    return location


_UNKNOWN_KEY = ("extra_forbidden", "unexpected_keyword_argument")


def _explain(study: type[Study], error: Any) -> str:
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if error["type"] == "missing":
        return "This key is missing."
    if error["type"] not in _UNKNOWN_KEY:
        return f"{error['msg']}, not {quoted(error['input'])}."
    *table, key = error["loc"]
    known = _keys(study)
    if homes := [place for place, keys in known.items() if key in keys]:
        home = f"under [{'.'.join(homes[0])}]" if homes[0] else "at the top, above the first table"
        return f"This key belongs {home}."
    return f"This key is unknown. {nearest(key, known.get(tuple(table), ()))}"


def _keys(model: Any, table: tuple[str, ...] = ()) -> dict[tuple[str, ...], list[str]]:
    """The valid keys of each table."""
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        return (
            {table: list(fields)} if (fields := getattr(model, "__dataclass_fields__", ())) else {}
        )
    keys = {table: list(model.model_fields)}
    for name, field in model.model_fields.items():
        for inner in (field.annotation, *get_args(field.annotation)):
            keys |= _keys(inner, (*table, name))
    return keys


def _line_of(text: str, location: Location) -> int | None:
    """The line that sets the longest part of `location`. tomllib keeps no positions."""
    table: tuple[str, ...] = ()
    best, longest = None, 0
    for number, line in enumerate(text.split("\n"), start=1):
        if not (match := re.match(r"\s*(?:\[([\w. \"]+)\]\s*(?:#|$)|([\w. \"-]+)=)", line)):
            continue
        parts = tuple(part.strip(' "') for part in (match[1] or match[2]).split("."))
        table, path = (parts, parts) if match[1] else (table, table + parts)
        if len(path) > longest and path == location[: len(path)]:
            best, longest = number, len(path)
    return best
