"""A time that a file spreads over several columns, as the text of one."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from jdiff.errors import InputError, quoted
from jdiff.tables.cells import Cells
from jdiff.tables.kinds import bare_name

# Each part's names, in the order in which a time is written. The second of each pair are too
# short to be sure of, so they count only where --time names them or a whole date is there.
_NAMES = {
    "year": ("(iso|epi|mmwr)?year|yr|yyyy|jahr", "yy?"),
    "quarter": ("quarter|qtr|quartal", "q"),
    "month": ("month|mon?|mth|monat", "mm?|mn"),
    "week": ("(iso|epi|mmwr)?week|wk|woche", "ww?|kw"),
    "day": ("day|dy|dd|tag|date", "d|da|doy|dayofyear|yday"),
    "hour": ("hour|hr|hh", "h"),
    "minute": ("minute", "min|mi"),
    "second": ("second", "sec|ss?"),
}
_DATE_AND_CLOCK = ["year", "month", "day", "hour", "minute", "second"]
_MARKS = {"quarter": "Q", "month": "-", "week": "W", "day": "-", "hour": " "}


def _part(name: str, named: bool = True) -> str | None:
    for part, (sure, short) in _NAMES.items():
        if re.fullmatch(f"{sure}|{short}" if named else sure, bare_name(name)):
            return part
    return None


def obvious_parts(cells: Cells, columns: list[int]) -> list[int]:
    """The columns that make a time by their names: a year, and what divides it."""
    found, sure = (
        {
            part: column
            for column in reversed(columns)
            if (part := _part(cells.names[column], named))
            and (part in ("month", "quarter", "week") or cells.kind(column) == "number")
        }
        for named in (True, False)
    )
    # Beside "month", "d" is likelier to be a measurement than the day.
    found = sure if "month" in sure and len(cells.names[sure["month"]]) > 2 else found | sure
    if "year" in sure and {"month", "day"} <= found.keys():
        clock = [sure[part] for part in _DATE_AND_CLOCK[3:] if part in sure and "hour" in sure]
        return [found[part] for part in _DATE_AND_CLOCK[:3]] + clock
    part = next((part for part in ("month", "week", "quarter") if part in sure), None)
    return [sure["year"], sure[part]] if part and "year" in sure else []


def joined_time(cells: Cells, columns: list[int]) -> pa.ChunkedArray:
    """Parts are known by their names, or else taken as year, month, day, hour, minute, second."""
    texts = [
        pc.replace_substring_regex(
            cells.text(column).cast(pa.string()), r"^[QqWwMm]?(\d+)(\.0+)?$", r"\1"
        )
        for column in columns
    ]
    parts = [_part(cells.names[column]) for column in columns]
    if cells.options.time_format:
        # With a code for each column, the format itself says what stands between them.
        marks = re.split("%.", cells.options.time_format)[1:-1]
        return _join(texts, marks if len(marks) == len(texts) - 1 else [" "] * (len(texts) - 1))
    if cells.kind(columns[0]) == "date" or len("".join(cells.sample(columns[0])[:1])) == len(
        "20240131"
    ):
        parts = ["day", *(_DATE_AND_CLOCK[3 : 2 + len(parts)] if parts[1] == "hour" else ["clock"])]
    elif None in parts or len(set(parts)) < len(parts):
        parts = list(_DATE_AND_CLOCK[: len(parts)]) if len(parts) > 2 else []
    if len(parts) != len(columns):
        names = quoted("+".join(cells.names[column] for column in columns))
        raise InputError(
            f"{cells.source}: the names in --time {names} do not say which parts of a time these "
            "are. Give --time-format, such as %Y-%m, or %Y-%V for weeks and %Y-%q for quarters."
        )

    text = dict(zip(parts, texts, strict=True))
    if "year" not in text and "day" in text:
        text["day"] = pc.replace_substring_regex(text["day"], r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")
    elif "month" not in text and "day" in text:
        text["day"] = pc.utf8_lpad(text["day"], 3, "0")
    if "clock" in text:
        # 930 is 09:30, and 93000 is 09:30:00.
        clock = text.pop("clock")
        width = 6 if pc.max(pc.utf8_length(clock)).as_py() > 4 else 4
        if pc.all(pc.utf8_is_digit(clock)).as_py():
            clock = pc.replace_substring_regex(pc.utf8_lpad(clock, width, "0"), r"(\d\d)", r"\1:")
        return pc.binary_join_element_wise(text["day"], pc.utf8_rtrim(clock, ":"), " ")
    if "hour" in text:
        text.setdefault("minute", pc.if_else(text["hour"].is_valid(), "00", None))
    order = [part for part in _NAMES if part in text]
    return _join([text[part] for part in order], [_MARKS.get(part, ":") for part in order[1:]])


def _join(texts: list[pa.ChunkedArray], marks: list[str]) -> pa.ChunkedArray:
    joined = texts[0]
    for text, mark in zip(texts[1:], marks, strict=True):
        padded = text if mark == "Q" else pc.utf8_lpad(text, 2, "0")
        joined = pc.binary_join_element_wise(joined, padded, mark)
    return joined
