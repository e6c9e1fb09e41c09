"""Results that print as plain tables in a terminal and as HTML in Jupyter."""

import html
import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from jdiff.errors import printable
from jdiff.report.text import terminal_width


def format_cell(cell: Any) -> str:
    """Text as it is, integers in full, other numbers to four significant digits."""
    if getattr(cell, "shape", None) == () and cell.dtype.kind in "biuf":
        cell = cell.item()
    if cell is None:
        return "-"
    if isinstance(cell, bool) or not isinstance(cell, Real):
        return printable(cell)
    if isinstance(cell, Integral):
        return str(cell)
    number = float(cell)
    if math.isnan(number):
        return "-"
    return f"{number:.0f}" if 999.5 <= abs(number) < 1e9 else f"{number:#.4g}"


def _is_number(text: str) -> bool:
    return text.lstrip("<>~+-± ")[:1].isdigit() or text in ("", "-", "...", "inf", "-inf")


@dataclass(frozen=True)
class Table:
    """Rows under a header. Past `max_rows`, only the first and the last rows are shown."""

    header: Sequence[Any]
    rows: Sequence[Sequence[Any]]
    title: str = ""
    max_rows: int = 40

    def _cells(self) -> list[list[str]]:
        rows = list(self.rows)
        if len(rows) > self.max_rows:
            half = max(self.max_rows // 2, 1)
            rows = [*rows[:half], ["..."] * len(self.header), *rows[-half:]]
        return [[format_cell(cell) for cell in row] for row in [self.header, *rows]]

    def _footer(self) -> str:
        return f"({len(self.rows):,} rows)" if len(self.rows) > self.max_rows else ""

    def __str__(self) -> str:
        columns = []
        for column in zip(*self._cells(), strict=True):
            width = max(map(terminal_width, column))
            pad = str.rjust if all(map(_is_number, column[1:])) else str.ljust
            columns.append([pad(x, width + len(x) - terminal_width(x)) for x in column])
        lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
        return "\n".join(filter(None, [printable(self.title), *lines, self._footer()]))

    def _repr_html_(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            return f"<tr>{''.join(f'<{tag}>{_html(cell)}</{tag}>' for cell in cells)}</tr>"

        header, *body = self._cells()
        caption = _html(f"{self.title} {self._footer()}".strip())
        return (
            f"<table><caption>{caption}</caption><thead>{row(header, 'th')}</thead>"
            f"<tbody>{''.join(row(cells, 'td') for cells in body)}</tbody></table>"
        )


def _html(text: str) -> str:
    return html.escape(printable(text))


class Report:
    """A mixin for results: write `blocks`, and get the terminal and the Jupyter forms."""

    def blocks(self) -> Sequence[str | Table]:
        """The paragraphs and tables to show, in order."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(
            "\n".join(map(printable, str(block).split("\n"))) for block in self.blocks()
        )

    def _repr_html_(self) -> str:
        parts = [
            block._repr_html_()
            if isinstance(block, Table)
            else "<p>" + "<br>".join(map(_html, block.split("\n"))) + "</p>"
            for block in self.blocks()
        ]
        # Without these classes, Jupyter typesets whatever stands between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
