"""Delimited text as cells. Every line becomes a row, whatever its length, so none is lost."""

import collections
import csv
import io
import itertools
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from jdiff.errors import InputError, counted
from jdiff.tables.cells import Cells, text_columns
from jdiff.tables.kinds import kind_of
from jdiff.tables.limits import check_size
from jdiff.tables.options import ReadOptions

_SAMPLE_LINES = 400
_SAMPLE_BYTES = 4_000_000
# Cells further right than this, past the usual end of a row, are kept together as one.
_MOST_EXTRA_CELLS = 8
_COMMENTS = re.compile(rb'(?:[ \t]*(?:"?[#%](?!N/A)[^\n]*)?\n)*+')


def split_text(content: bytes, source: str, options: ReadOptions) -> Cells:
    """Split UTF-8 text into cells. A row that ends early is filled with nulls."""
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not content.endswith(b"\n"):
        content += b"\n"
    lines = content.count(b"\n")
    check_size(source, rows=lines)
    if content.isspace():
        raise InputError(f"{source} is empty.")

    top = _COMMENTS.match(content)
    comments = top[0].split(b"\n")[:-1] if top and top[0].strip() and top[0] != content else []
    try:
        body = content[len(comments) + sum(map(len, comments)) :]
        separator = options.separator or _find_separator(_sample(body), options)
        notes = []
        if comments:
            kept = _commented_header(comments, body, separator, options.header_row)
            content = b"\n".join([*kept, body])
            if count := sum(bool(x.strip()) for x in comments) - sum(map(bool, kept)):
                notes.append(f"skipped {counted(count, 'comment line')}")
        content = _without_padding(content, separator)
        widths = [len(row) for row in _split(_sample(content), separator)]
        width = collections.Counter(widths).most_common(1)[0][0] if widths else 1
        check_size(source, columns=width, cells=lines * width)
        table = _read_rows(content, separator, width)
    except (csv.Error, pa.ArrowInvalid):
        _check_quotes(content, source, options.separator or ",")
        raise InputError(f"{source} cannot be split into cells. Is --sep needed?") from None
    if len(table) < lines:
        _check_quotes(content, source, separator)
    return Cells(
        source, table.columns, np.arange(1, len(table) + 1), options, separator, notes=notes
    )


def _commented_header(
    comments: list[bytes], body: bytes, separator: str, header_row: int | None
) -> list[bytes]:
    """The opening comments as empty lines, but for one that names the columns, as NumPy's does."""
    first = body[: body.index(b"\n")]

    def row(line: bytes) -> list[str]:
        return _split(
            [" ".join(line.decode().split()) if separator == " " else line.decode()], separator
        )[0]

    names = {at: re.sub(rb"^\s*[#%]+ ", b"", line) for at, line in enumerate(comments, 1)}
    is_data = {*map(kind_of, row(first))} - {"text", "empty"} or b"\n" + first + b"\n" in body[
        :_SAMPLE_BYTES
    ]
    if header_row is None and is_data:
        last = [at for at, line in names.items() if re.search(rb"\w", line)][-2:]
        # Of two such lines the second holds the units, if it is as wide.
        fitting = [at for at in last if len(row(names[at])) == len(row(first))]
        header_row = (fitting[0] if len(row(first)) > 2 else fitting[-1]) if fitting else None
    return [line if at == header_row else b"" for at, line in names.items()]


def _sample(content: bytes) -> list[str]:
    """Lines that are likely to be data: the later half of the first few hundred."""
    top = itertools.islice(io.BytesIO(content[:_SAMPLE_BYTES]), _SAMPLE_LINES)
    lines = [line.decode(errors="ignore").strip("\n") for line in top if line.strip()]
    return lines[len(lines) // 2 :][:50]


def _split(lines: list[str], separator: str) -> list[list[str]]:
    return [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines]


def _find_separator(lines: list[str], options: ReadOptions) -> str:
    """Of the characters that split most lines, the one that leaves the most numbers and dates."""
    candidates = "\t;|"
    # Where commas mark decimals, they part cells only if one is followed by something else.
    if options.decimal != "," or any(re.search(r'"|,\d+\.', line) for line in lines):
        candidates += ","
    for group in (candidates, " "):
        scores = {}
        for separator in group:
            rows = [row for row in _split(lines, separator) if len(row) > 1]
            if 2 * len(rows) >= len(lines) and rows:
                kinds = [kind_of(cell) for row in rows for cell in row[:20]]
                scores[separator] = len(kinds) - kinds.count("text") - kinds.count("empty")
        if scores:
            return max(scores, key=scores.__getitem__)
    return candidates[-1]


def _without_padding(content: bytes, separator: str) -> bytes:
    if separator != " ":
        mark = separator.encode()
        is_padded = mark + b' "' in content[:_SAMPLE_BYTES]
        return content.replace(mark + b' "', mark + b'"') if is_padded else content
    content = b"\n" + content.replace(b"\t", b" ")
    while b"  " in content:
        content = content.replace(b"  ", b" ")
    content = content.replace(b"\n ", b"\n").replace(b" \n", b"\n")[1:]
    # R writes no name above its row names.
    if top := re.match(rb'("[^\n]*)\n("[^\n]*)\n', content):
        header, first = _split([line.decode() for line in top.groups()], " ")
        if len(first) == len(header) + 1:
            return b'"" ' + content
    return content


def _read_rows(content: bytes, separator: str, width: int) -> pa.Table:
    """Arrow reads the rows of the usual width, and hands over the others."""
    uneven: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        uneven[row.number - 1] = row.text
        return "skip"

    names = [str(index) for index in range(width + _MOST_EXTRA_CELLS + 1)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(content),
        # With threads, Arrow cannot number the rows that it hands over.
        pyarrow.csv.ReadOptions(column_names=names[:width], use_threads=False, block_size=1 << 24),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=b'"' in content,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), check_utf8=False
        ),
    )
    if not uneven:
        return table
    last = len(names) - 1
    rows = [
        row if len(row) <= last else [*row[:last], "".join(row[last:])]
        for row in _split(list(uneven.values()), separator)
    ]
    widest = max(map(len, rows))
    others = pa.table(text_columns(rows, widest), names=names[:widest])
    is_uneven = np.zeros(len(table) + len(others), bool)
    is_uneven[list(uneven)] = True
    order = np.where(is_uneven, len(table) + is_uneven.cumsum(), (~is_uneven).cumsum()) - 1
    return pa.concat_tables([table, others], promote_options="default").take(order)


def _check_quotes(content: bytes, source: str, separator: str) -> None:
    """A quote that is never closed would swallow the rows after it."""
    lines = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8")
    reader = csv.reader(lines, delimiter=separator, strict=True)
    row = 1
    try:
        for _ in reader:
            row += 1
    except csv.Error:
        raise InputError(
            f"{source}, row {row}: a quotation mark is not closed, or a cell is far too long."
        ) from None
