"""The `jdiff` command: arguments in, tables and progress out."""

from jdiff.cli.app import main

__all__ = ["main"]
