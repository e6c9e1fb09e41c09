"""A model as JSON. Reading it back builds only jdiff's and NumPyro's own classes."""

import dataclasses
import functools
import inspect
import json
from typing import Any

import equinox as eqx
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints, transforms

from jdiff.binary import components, links
from jdiff.binary.model import Model

_BASES = (eqx.Module, dist.Distribution, transforms.Transform, constraints.Constraint)


def _name(kind: type) -> str:
    """Both libraries have a StudentT."""
    return f"{kind.__module__.partition('.')[0]}.{kind.__name__}"


@functools.cache
def _classes() -> dict[str, type]:
    modules = components, links, dist, transforms, constraints
    kinds = [Model, *(kind for module in modules for kind in vars(module).values())]
    return {_name(k): k for k in kinds if isinstance(k, type) and issubclass(k, _BASES)}


# Arguments that a distribution keeps under another name, or that repeat another argument.
_ATTRIBUTES = {"base_distribution": "base_dist"}
_REDUNDANT = {"validate_args", "covariance_matrix", "precision_matrix", "args", "kwargs"}


def model_to_text(model: Model) -> str | None:
    """None for a model that holds the user's own functions or classes."""
    try:
        text = json.dumps(_encode(model))
        model_from_text(text)
    except (TypeError, AttributeError):
        return None
    return text


def model_from_text(text: str) -> Model:
    return _decode(json.loads(text))


def _encode(item: Any) -> Any:
    if item is None or isinstance(item, bool | int | float | str):
        return item
    if isinstance(item, tuple | list):
        return {type(item).__name__: [_encode(entry) for entry in item]}
    if isinstance(item, dict):
        return {"dict": {key: _encode(value) for key, value in item.items()}}
    if hasattr(item, "__array__"):
        return {"array": np.asarray(item).tolist()}
    kind = type(item)
    if _classes().get(_name(kind)) is not kind:
        raise TypeError(kind)
    if isinstance(item, eqx.Module):
        names = [field.name for field in dataclasses.fields(item)]
    else:
        names = [name for name in inspect.signature(kind).parameters if name not in _REDUNDANT]
    fields = {name: _encode(getattr(item, _ATTRIBUTES.get(name, name))) for name in names}
    return {"class": _name(kind), "fields": fields}


def _decode(item: Any) -> Any:
    match item:
        case {"tuple": entries}:
            return tuple(map(_decode, entries))
        case {"list": entries}:
            return list(map(_decode, entries))
        case {"dict": entries}:
            return {key: _decode(value) for key, value in entries.items()}
        case {"array": values}:
            return np.array(values)
        case {"class": name, "fields": fields}:
            return _build(_classes()[name], _decode({"dict": fields}))
    return item


def _build(kind: type, fields: dict[str, Any]) -> Any:
    if not issubclass(kind, eqx.Module):
        return kind(**fields)
    module = object.__new__(kind)
    for field in dataclasses.fields(kind):
        object.__setattr__(module, field.name, fields.get(field.name, field.default))
    return module
