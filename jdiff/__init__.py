"""Which model made this time series, and how fragile is that answer?"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jdiff import binary, datasets, diffusion, sensitivity, studies
    from jdiff.binary import fit
    from jdiff.diffusion import compare
    from jdiff.errors import InputError
    from jdiff.sweep import sweep

__version__ = "0.1.0"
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
]

_HOMES = {"InputError": "errors", "compare": "diffusion", "fit": "binary"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `jdiff --help` does not pay for JAX."""
    if name in _HOMES:
        return getattr(importlib.import_module(f"jdiff.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"jdiff.{name}")
    raise AttributeError(f"module 'jdiff' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
