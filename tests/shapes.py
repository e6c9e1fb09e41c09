"""Checks of jaxtyping's annotations as the tests run. mypy checks the other annotations."""

import functools
import operator
import re
from types import UnionType
from typing import Union, get_args, get_origin

import beartype
import jax
import jaxtyping
import numpy as np

PACKAGES = ["statespace", "runtime", "sweep", "sensitivity", "studies", "diffusion", "binary"]


def install():
    """Call this before jdiff is imported."""
    # jdiff keeps input on the host until a compiled program takes it.
    jaxtyping.Array = jax.Array | np.ndarray
    jaxtyping.PRNGKeyArray = jaxtyping.PRNGKeyArray | jaxtyping.UInt32[np.ndarray, "2"]
    jaxtyping.install_import_hook([f"jdiff.{name}" for name in PACKAGES], f"{__name__}.check")


def check(signature):
    """jaxtyping calls this on a copy of each function's signature."""
    hints = signature.__annotations__.items()
    signature.__annotations__ = {name: _named(hint) for name, hint in hints if _has_shape(hint)}
    return beartype.beartype(signature) if signature.__annotations__ else signature


def _is_array(hint):
    return isinstance(hint, type) and issubclass(hint, jaxtyping.AbstractArray)


def _has_shape(hint):
    return _is_array(hint) or any(map(_has_shape, get_args(hint)))


def _named(hint):
    """With an axis such as "n+1" as a name of its own: jaxtyping needs n in an earlier argument."""
    if _is_array(hint):
        return hint.dtype[hint.array_type, re.sub(r"[+-]", "_", hint.dim_str)]
    if not _has_shape(hint):
        return hint
    origin, parts = get_origin(hint), tuple(map(_named, get_args(hint)))
    return functools.reduce(operator.or_, parts) if origin in (Union, UnionType) else origin[parts]
