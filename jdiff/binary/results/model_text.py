"""A model as JSON. Reading it back builds only jdiff's and NumPyro's own classes."""

import dataclasses
import functools
import json
from typing import Any

import equinox as eqx
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints, transforms

from jdiff.binary import components, distributions, links, units
from jdiff.binary.model import Model
from jdiff.binary.priors import constructor_arguments

_BASES = (eqx.Module, dist.Distribution, transforms.Transform, constraints.Constraint)


def _name(kind: type) -> str:
    """Both libraries have a StudentT."""
    return f"{kind.__module__.partition('.')[0]}.{kind.__name__}"


@functools.cache
def _classes() -> dict[str, type]:
    modules = components, links, distributions, units, dist, transforms, constraints
    kinds = [Model, *(kind for module in modules for kind in vars(module).values())]
    return {_name(k): k for k in kinds if isinstance(k, type) and issubclass(k, _BASES)}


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
        fields = {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
    else:
        fields = constructor_arguments(item)
    return {"class": _name(kind), "fields": {name: _encode(v) for name, v in fields.items()}}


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
