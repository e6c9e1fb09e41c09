"""Evaluate any function over named axes, in chunks, on every core, a GPU or a cluster.

This package is callable: `jdiff.sweep(function, axes)` is `jdiff.sweep.sweep(function, axes)`.
"""

import inspect
import sys
from types import ModuleType

from jdiff.sweep.axes import linear, logarithmic, static, whole, zipped
from jdiff.sweep.driver import Sweep, sweep
from jdiff.sweep.reducers import Mean, Quantiles, Rate

__all__ = [
    "Mean",
    "Quantiles",
    "Rate",
    "Sweep",
    "linear",
    "logarithmic",
    "static",
    "sweep",
    "whole",
    "zipped",
]


class _CallablePackage(ModuleType):
    """Importing this package binds `jdiff.sweep` to it, which would hide a plain function."""

    __call__ = staticmethod(sweep)
    __signature__ = inspect.signature(sweep)


sys.modules[__name__].__class__ = _CallablePackage
