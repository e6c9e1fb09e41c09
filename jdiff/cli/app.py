"""The list of commands, and how every one of them ends.

No command's module imports JAX at its top, so that help and refusals are instant.
"""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

import jdiff
from jdiff.cli import compare, demo, fit, run
from jdiff.cli.output import note, show
from jdiff.errors import InputError

app = typer.Typer(
    help=jdiff.__doc__,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

# Commands
app.command()(demo.demo)
app.command()(compare.compare)
app.command()(fit.fit)
app.command()(run.run)
app.command()(run.init)


def _show_version(asked: bool) -> None:
    if asked:
        show(f"jdiff {jdiff.__version__}")
        raise typer.Exit


@app.callback()
def _common_flags(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status: 2 for bad input, 130 after Ctrl-C."""
    # A name in a script that the figure's font lacks is drawn as boxes, which says enough.
    warnings.filterwarnings("ignore", "Glyph .* missing from")
    try:
        try:
            app(args=arguments, prog_name="jdiff")
        finally:
            sys.stdout.flush()
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # Python flushes once more on its way out, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except InputError as error:
        note(f"Error: {error}")
        return 2
    except OSError as error:
        note(f"Error: {error.filename}: {error.strerror}" if error.filename else f"Error: {error}")
        return 2
    return 0
