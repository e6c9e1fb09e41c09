"""Models chosen by name, as the command line and configs choose them."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import numpyro.distributions as dist

from jdiff.binary.components import (
    AR1,
    AbstractComponent,
    CyclicTrend,
    LocalLevel,
    LocalLinearTrend,
    Overdispersion,
    Regression,
    Seasonal,
    SmoothTrend,
    Sum,
    covariate_terms,
)
from jdiff.binary.distributions import HalfStudentT, TanhNormal
from jdiff.binary.links import AbstractLink, GammaAboveOne, Lapsing, link_named
from jdiff.binary.model import Model
from jdiff.binary.priors import Parameter
from jdiff.errors import InputError, quoted

if TYPE_CHECKING:
    import pandas as pd

TRENDS: dict[str, Any] = {
    "level": LocalLevel,
    "linear": LocalLinearTrend,
    "smooth": SmoothTrend,
    "cyclic": CyclicTrend,
    "ar1": AR1,
    "none": None,
}


_PRIORS: dict[str, Any] = {
    law.__name__.lower(): law
    for law in (
        *(dist.Normal, dist.StudentT, dist.Laplace, dist.Cauchy, dist.Uniform, dist.Beta),
        *(dist.HalfNormal, dist.HalfCauchy, dist.LogNormal, dist.Gamma, dist.InverseGamma),
        *(dist.Exponential, HalfStudentT, TanhNormal, GammaAboveOne),
    )
}


def prior_from_text(text: str | float) -> Parameter:
    """The fixed value or the prior that a text such as "0.1" or "HalfNormal(0.5)" asks for."""
    call = re.fullmatch(r"\s*(\w+)\s*\((.*)\)\s*", str(text))
    try:
        if call is None:
            return float(text)
        numbers = [float(number) for number in call[2].split(",")]
        if not np.isfinite(numbers).all() or (
            call[1].lower() == "uniform" and numbers != sorted(set(numbers))
        ):
            raise ValueError
        return _PRIORS[call[1].lower()](*numbers, validate_args=True)
    except (KeyError, TypeError, ValueError):
        laws = ", ".join(law.__name__ for law in _PRIORS.values())
        raise InputError(
            f"{quoted(text)} is neither a number nor a valid prior such as Normal(0, 2). The laws "
            f"are {laws}."
        ) from None


def link_from_text(
    text: str, nu: float | None = None, chance: float | None = None, lapse: bool = False
) -> AbstractLink:
    """The link that a text such as "t" or "slash:2" asks for.

    Args:
        nu: Serves where the text gives none.
        chance: A floor under the probability.
        lapse: Whether to learn a lapse rate.
    """
    name, colon, number = text.partition(":")
    try:
        own_nu = float(number) if colon else nu
    except ValueError:
        raise InputError(f"In the link {text!r}, a number must follow the colon.") from None
    link = link_named(name, own_nu)
    if colon and "nu" not in link.parameters():
        raise InputError(f"The {name} link has no nu.")
    return Lapsing(link, chance, None if lapse else 0.0) if lapse or chance is not None else link


def takes_nu(text: str) -> bool:
    """Whether a link's text leaves its ν open."""
    return ":" not in text and "nu" in link_from_text(text).parameters()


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
    categories: Mapping[str, Sequence[str]] | None = None,
    varying: bool | Collection[str] = False,
    overdispersion: bool = False,
    sessions: np.ndarray | None = None,
    priors: Mapping[str, Parameter] | None = None,
    **trend_parameters: Any,
) -> Model:
    """A trend, seasonal patterns and covariates. "ar1" and "none" get an intercept too.

    `covariate_parts` says what `x`, `x_names`, `categories` and `varying` are.
    """
    if trend not in TRENDS:
        raise InputError(f"There is no trend named {trend!r}. Choose from {', '.join(TRENDS)}.")
    parts: list[AbstractComponent] = [TRENDS[trend](**trend_parameters)] if TRENDS[trend] else []
    parts += [Seasonal(period, harmonics, drifting=drifting) for period in periods]
    ones = np.ones(rows) if trend in ("ar1", "none") else None
    parts += covariate_parts(x, x_names, categories, varying, ones)
    if overdispersion:
        parts.append(Overdispersion())
    if sessions is not None:
        # A row with no outcome may have no session, which is -1, and stays in the one before.
        sessions = sessions[np.maximum.accumulate(np.arange(rows) * (sessions >= 0))]
    model = Model(Sum(tuple(parts)), link, sessions=sessions)
    return model.with_priors(priors) if priors else model


def covariate_parts(
    x: np.ndarray | None,
    names: Sequence[str],
    categories: Mapping[str, Sequence[str]] | None = None,
    varying: bool | Collection[str] = False,
    ones: np.ndarray | None = None,
) -> list[AbstractComponent]:
    """The components for a file's covariates.

    Args:
        x: A column for each of `names`.
        categories: The labels of those columns that hold codes.
        varying: Whether all the numbers' coefficients drift, or which do.
        ones: A column for an intercept.
    """
    if x is None:
        return [] if ones is None else [Regression(ones, names=["(intercept)"])]
    table = covariate_table(x, names, categories)
    numbers = [name for name in names if name not in (categories or {})]
    drifting = (numbers if varying else []) if isinstance(varying, bool) else varying
    if ones is not None:
        table.insert(0, "(intercept at mean x)" if drifting else "(intercept)", ones)
    return list(covariate_terms(table, drifting).parts)


def covariate_table(
    x: np.ndarray, names: Sequence[str], categories: Mapping[str, Sequence[str]] | None
) -> "pd.DataFrame":
    """A file's covariates with their labels. A code of -1 is a row with no label."""
    import pandas as pd

    table = pd.DataFrame(x, columns=list(names))
    for name, labels in (categories or {}).items():
        table[name] = pd.Categorical.from_codes(table[name].astype(int), list(labels))
    return table
