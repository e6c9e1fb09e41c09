"""`python -m jdiff` is the `jdiff` command."""

import sys

from jdiff.cli import main

sys.exit(main())
