"""The `jdiff` command as a process of its own. `python -m jdiff` is the same."""

import gc
import sys


def run() -> None:
    # Importing and tracing make millions of objects and hardly any garbage. Looking for it, as
    # they run and again at exit, would take a third of a small analysis.
    gc.set_threshold(1_000_000)

    from jdiff.cli import main
    from jdiff.runtime.programs import keep_programs

    keep_programs()
    status = main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    run()
