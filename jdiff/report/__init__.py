"""Printed tables, figures, progress, and text that is safe to write anywhere."""

from jdiff.report.printing import Report, Table, format_cell

__all__ = ["Report", "Table", "format_cell"]
