"""The `jdiff` command: arguments in, tables and progress out."""

from jdiff.cli.app import main
from jdiff.runtime.settings import configure_jax

__all__ = ["configure_jax", "main"]
