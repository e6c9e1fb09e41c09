"""The `jdiff` command: arguments in, tables and progress out."""

from jdiff.cli.app import main
from jdiff.cli.runtime import configure_jax

__all__ = ["configure_jax", "main"]
