"""How flags are declared, and those that `compare` and `fit` share."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from jdiff.tables.options import ReadOptions


def option(flag: str, metavar: str | None, text: str, **limits: Any) -> Any:
    """A flag that takes a value. Its text gives the default, if that needs saying."""
    return typer.Option(flag, metavar=metavar, help=text, show_default=False, **limits)


def switch(flag: str, text: str) -> Any:
    return typer.Option(flag, help=text)


File = Annotated[
    str,
    typer.Argument(metavar="FILE", help="A CSV, TSV, Parquet or xlsx file; - is standard input."),
]
Time = Annotated[
    str | None, option("--time", "COL", "The column of times; 'none' takes the rows in order.")
]
By = Annotated[str | None, option("--by", "COL", "The column that tells several series apart.")]
Json = Annotated[bool, switch("--json", "Print one JSON document and nothing else.")]

_READ_FLAGS = [
    ("sep", str, "CHAR", "The character between cells, or tab or space."),
    ("decimal", str, "MARK", "The decimal mark: . or ,"),
    ("encoding", str, "NAME", "The file's encoding, if it is not UTF-8."),
    ("sheet", str, "NAME", "The sheet of a workbook."),
    ("header_row", int, "N", "The row of column names; 0 if there is none."),
    ("skip_rows", str, "ROWS", "Rows to leave out, such as 2-4,158."),
    ("date_order", str, "ORDER", "How to read 01/02/24: dmy, mdy or ymd."),
    ("time_format", str, "FORMAT", "A strptime format for the times, such as %Y%m%d."),
    ("missing", list[str], "TEXT", "A further spelling of a missing value; repeatable."),
    ("duplicates", str, "RULE", "For several rows at one time: first, last, mean, sum or keep."),
    ("time_runs", str, "WAY", "forward, or backward if larger is earlier, as for ages."),
    ("trust_times", bool, None, "Accept a time that is far from the others or out of step."),
    ("footer_rows", int, "N", "How many of the last rows are not data."),
    ("layout", str, "SHAPE", "wide if the times run across the columns; else long."),
    ("unlabelled", str, "RULE", "For rows with an empty --by: skip, or above to fill down."),
]
_OUTCOME_FLAGS = [
    ("failure", list[str], "TEXT", "An outcome that looks missing but means 0, such as blank."),
    ("outcome_unit", str, "UNIT", "What the outcomes are: count, percent or proportion."),
]


def with_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reader's flags, which reach it as one argument, `read_options`."""
    own = inspect.signature(command, eval_str=True).parameters
    added = [*_READ_FLAGS, *(_OUTCOME_FLAGS if "success" in own else [])]

    @functools.wraps(command)
    def with_flags(**arguments: Any) -> None:
        flags = {name: arguments.pop(name) for name, *_ in added}
        given = {name: value for name, value in flags.items() if value is not None}
        command(**arguments, read_options=ReadOptions(**given))

    parameters = [parameter for parameter in own.values() if parameter.name != "read_options"]
    for name, kind, metavar, text in added:
        flag = option("--" + name.replace("_", "-"), metavar, text)
        parameters.append(
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=None,
                annotation=Annotated[kind | None, flag],  # type: ignore[operator]
            )
        )
    with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_flags
