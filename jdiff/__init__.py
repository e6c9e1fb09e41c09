"""Which model made this time series, and how fragile is that answer?"""

from typing import TYPE_CHECKING

from jdiff.runtime.lazy import on_first_use
from jdiff.runtime.version import VERSION

if TYPE_CHECKING:
    from jdiff import binary, datasets, diffusion, sensitivity, studies, tables
    from jdiff.binary import fit
    from jdiff.diffusion import compare
    from jdiff.errors import InputError
    from jdiff.sweep import sweep

__version__ = VERSION
__all__ = [
    "InputError",
    "binary",
    "compare",
    "datasets",
    "diffusion",
    "fit",
    "sensitivity",
    "studies",
    "sweep",
    "tables",
]

# So that `jdiff --help` does not pay for JAX.
__getattr__ = on_first_use(
    __name__,
    {name: name for name in __all__}
    | {"InputError": "errors", "compare": "diffusion", "fit": "binary"},
)


def __dir__() -> list[str]:
    return sorted(__all__)
