"""The local-level model solved on a grid, with NumPy and SciPy alone and no sampling."""

from typing import NamedTuple

import numpy as np
from scipy import fft, special, stats

MIXING_LAWS = {
    "slash": lambda nu: stats.beta(nu, 1),
    "variance-gamma": lambda nu: stats.invgamma(nu / 2, scale=nu / 2),
}


class Solution(NamedTuple):
    """The sd is integrated out of everything. Each array has an entry a time."""

    log_evidence: float
    sd_mean: float
    sd_spread: float
    smoothed: np.ndarray
    smoothed_spread: np.ndarray
    filtered: np.ndarray
    one_step_ahead: np.ndarray
    log_predictive: np.ndarray


def link_cdf(link, nu=None):
    """The CDF of "probit", "logit", "t", "slash" or "variance-gamma"."""
    if link not in MIXING_LAWS:
        return {"probit": special.ndtr, "logit": special.expit, "t": stats.t(nu).cdf}[link]
    levels = special.expit(np.linspace(-34, 34, 273))
    weights, scales = levels * (1 - levels), np.sqrt(MIXING_LAWS[link](nu).ppf(levels))
    return lambda x: special.ndtr(np.multiply.outer(x, scales)) @ (weights / weights.sum())


def solve(
    y,
    trials=1,
    cdf=special.ndtr,
    *,
    sd=None,
    sd_scale=0.5,
    start_sd=2.0,
    reach=12.0,
    points=512,
    heavy=False,
):
    """Forward and backward recursions for a first state N(0, start_sd²); NaN marks a missing y.

    The steps' sd is `sd` if given, and HalfNormal(sd_scale) otherwise, or with `heavy` a
    half Student-t with 3 degrees of freedom, as by default. The walk is reflected at
    ±reach, so raise that, and `points` with it, for long runs of one outcome or heavy tails.
    Rounding hides any density below about 1e-16, so an outcome must not be that surprising.
    """
    seen = ~np.isnan(np.asarray(y, float))
    y, trials = np.where(seen, y, 0), np.where(seen, trials, 0)
    states = reach * ((2 * np.arange(points) + 1) / points - 1)
    success, failure = cdf(states), cdf(-states)
    likelihood = np.exp(
        special.xlogy(y[:, None], success)
        + special.xlogy((trials - y)[:, None], failure)
        - (np.log1p(trials) + special.betaln(y + 1, trials - y + 1))[:, None]
    )
    sds, sd_weights = _sd_rule(sd_scale, heavy) if sd is None else (np.array([sd]), np.ones(1))
    damping = np.exp(-0.5 * (sds[:, None] * np.pi * np.arange(points) / (2 * reach)) ** 2)

    def diffuse(values):
        return np.maximum(fft.idct(fft.dct(values) * damping), 0)

    start = stats.norm.pdf(states, scale=start_sd)
    joint = np.outer(sd_weights, start / start.sum())
    joints, ahead, predictive = [], [], []
    for row in likelihood:
        ahead.append(joint.sum(0) @ success)
        predictive.append(joint.sum(0) @ row)
        joints.append(joint * (row / predictive[-1]))
        joint = diffuse(joints[-1])

    future, marginals = np.ones_like(joint), np.empty_like(likelihood)
    for time in reversed(range(len(y))):
        marginals[time] = (joints[time] * future).sum(0)
        future = diffuse(future * (likelihood[time] / predictive[time]))

    sd_posterior, smoothed = joints[-1].sum(1), marginals @ success
    sd_mean = sd_posterior @ sds
    return Solution(
        np.log(predictive).sum(),
        sd_mean,
        np.sqrt(sd_posterior @ (sds - sd_mean) ** 2),
        smoothed,
        np.sqrt(np.maximum(marginals @ success**2 - smoothed**2, 0)),
        np.array([joint.sum(0) @ success for joint in joints]),
        np.array(ahead),
        np.log(predictive),
    )


def _sd_rule(scale, heavy):
    """Nodes and prior weights, dense near 0 where a long series puts its posterior."""
    nodes, weights = np.polynomial.legendre.leggauss(48)
    root = (nodes + 1) / 2
    sds = (40 if heavy else 7) * scale * root**3
    weights = weights * root**2 * (stats.t(3) if heavy else stats.norm).pdf(sds / scale)
    return sds, weights / weights.sum()
