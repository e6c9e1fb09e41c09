"""The series that a binary study simulates."""

from typing import Any

import numpy as np

from jdiff import binary
from jdiff.binary.presets import link_from_text
from jdiff.binary.priors import is_prior, normal
from jdiff.errors import InputError
from jdiff.studies.values import listed
from jdiff.tables import Series

# These stand in the results as coordinates, even where a config leaves them out.
TRUTH_DEFAULTS = {"trials": 1, "true_link": "probit", "true_sd": 0.1, "flip": 0.0}
TRUTH_KEYS = (
    "T",
    *TRUTH_DEFAULTS,
    "true_trend",
    "true_phi",
    "true_period",
    "true_effect",
    "true_overdispersion",
    "true_rate",
)
_START_SD, _PHI = 0.5, 0.9
# A trend that must meet its start needs shocks this much larger to go as far.
_CYCLIC_GAIN = 5.4


def simulated(
    rng: np.random.Generator, *, T: int, trials: int, flip: float, **truth: Any
) -> tuple[Series, np.ndarray]:
    """A series with a share of its outcomes flipped, and its true probabilities."""
    link, effect = link_from_text(truth["true_link"]), truth["true_effect"]
    rate = truth["true_rate"]
    offset = 0.0 if rate is None else float(_quantile(link, rate))
    seed = int(rng.integers(2**63))
    x = None if effect is None else np.random.default_rng(seed).normal(size=(T, 1))
    offset += 0 if x is None else effect * x[:, 0]
    drawn = binary.simulate(_true_model(T, link, **truth), T, trials, offset=offset, key=seed)
    y = drawn.y - rng.binomial(drawn.y, flip) + rng.binomial(trials - drawn.y, flip)
    rows = np.arange(T)
    series = Series("simulated", rows, np.asarray(y), rows, np.full(T, trials), x=x)
    return series, np.asarray(drawn.probability)


def _quantile(link: binary.AbstractLink, rate: float) -> Any:
    if any(map(is_prior, link.parameters().values())):
        raise InputError("`true_rate` needs a true link with a fixed nu, such as t:4.")
    return link.from_log_odds(np.log(rate / (1 - rate)))


def _true_model(
    T: int,
    link: binary.AbstractLink,
    *,
    true_trend: str | None,
    true_sd: float,
    true_phi: float | None,
    true_period: float | None,
    true_overdispersion: float | None,
    **_: Any,
) -> binary.Model:
    """`true_sd` is that of a level's step. Other trends wander about as far in the whole span."""
    start, slope_sd = normal(0.0, _START_SD), true_sd * np.sqrt(3) / T
    intercept = binary.Regression(np.ones(T), start)
    parts: Any = {
        "level": lambda: binary.LocalLevel(true_sd, start),
        "smooth": lambda: binary.SmoothTrend(slope_sd, start, 0.0),
        "linear": lambda: binary.LocalLinearTrend(true_sd, slope_sd, start, 0.0),
        "cyclic": lambda: binary.CyclicTrend(sd=_CYCLIC_GAIN * slope_sd, start=start),
        "ar1": lambda: binary.AR1(_PHI if true_phi is None else true_phi, true_sd) + intercept,
        "none": lambda: intercept,
    }[true_trend or "level"]()
    for period in listed(true_period):
        parts += binary.Seasonal(period)
    if true_overdispersion:
        parts += binary.Overdispersion(true_overdispersion)
    return binary.Model(parts, link)
