"""Models chosen by name, as the command line and configs choose them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jdiff.binary.components import (
    AR1,
    AbstractComponent,
    LocalLevel,
    LocalLinearTrend,
    Overdispersion,
    Regression,
    Seasonal,
    SmoothTrend,
    Sum,
)
from jdiff.binary.links import AbstractLink, link_named
from jdiff.binary.model import Model
from jdiff.errors import InputError

TRENDS: dict[str, Any] = {
    "level": LocalLevel,
    "linear": LocalLinearTrend,
    "smooth": SmoothTrend,
    "ar1": AR1,
    "none": None,
}


def link_from_text(text: str, nu: float | None = None) -> AbstractLink:
    """The link that a text such as "t" or "slash:2" asks for. `nu` serves where it gives none."""
    name, colon, number = text.partition(":")
    try:
        own_nu = float(number) if colon else nu
    except ValueError:
        raise InputError(f"In the link {text!r}, a number must follow the colon.") from None
    link = link_named(name, own_nu)
    if colon and not hasattr(link, "nu"):
        raise InputError(f"The {name} link has no nu.")
    return link


def takes_nu(text: str) -> bool:
    """Whether a link's text leaves its ν open."""
    return ":" not in text and hasattr(link_from_text(text), "nu")


def preset_model(
    rows: int,
    link: AbstractLink,
    trend: str = "level",
    *,
    periods: Sequence[float] = (),
    harmonics: int | None = None,
    drifting: bool = False,
    x: np.ndarray | None = None,
    x_names: Sequence[str] = (),
    varying: bool = False,
    overdispersion: bool = False,
    **trend_parameters: Any,
) -> Model:
    """A trend, seasonal patterns and covariates. "ar1" and "none" get an intercept too."""
    if trend not in TRENDS:
        raise InputError(f"There is no trend named {trend!r}. Choose from {', '.join(TRENDS)}.")
    parts: list[AbstractComponent] = [TRENDS[trend](**trend_parameters)] if TRENDS[trend] else []
    parts += [Seasonal(period, harmonics, drifting=drifting) for period in periods]
    columns = dict(zip(x_names, [] if x is None else x.T, strict=True))
    if varying and columns:
        parts.append(Regression(x, varying=True, names=x_names))
        columns = {}
    if trend in ("ar1", "none"):
        label = "(intercept at mean x)" if varying and x is not None else "(intercept)"
        columns = {label: np.ones(rows)} | columns
    if columns:
        parts.append(Regression(np.column_stack(list(columns.values())), names=list(columns)))
    if overdispersion:
        parts.append(Overdispersion())
    return Model(Sum(tuple(parts)), link)
