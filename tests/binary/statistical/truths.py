"""Models that between them hold every component, each with a NumPy draw from its definition."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from jdiff.binary import (
    AR1,
    Custom,
    LocalLevel,
    LocalLinearTrend,
    Regression,
    Seasonal,
    SmoothTrend,
)

STEPS, PERIOD = 14, 5.5
TIME = np.arange(STEPS)
X = np.column_stack([np.cos(TIME**2), 1 + np.sin(3 * TIME)])
WAVES = np.column_stack(
    [f(2 * np.pi * k * TIME / PERIOD) for k in (1, 2) for f in (np.cos, np.sin)]
)
# The custom component's F, G and the direction of its one shock all change at every step.
LOADING = np.column_stack([np.ones(STEPS), np.sin(TIME)])
TRANSITION = np.array([[[0.8, 0.4 * (-1) ** t], [-0.3, 0.9 - 0.3 * (t % 3)]] for t in TIME])
DIRECTION = np.column_stack([np.cos(TIME), np.sin(2 * TIME + 1)]) * (0.3 + 2 * (TIME % 2))[:, None]
SPREAD = 0.8
CENTRES = {"level_sd": 0.2, "slope_sd": 0.03, "ar_sd": 0.3, "seasonal_sd": 0.15, "shock_sd": 0.3}
CENTRES["coefficient_sd"] = 0.2


class Truth(NamedTuple):
    """One draw of the prior, under the names that a fit gives it."""

    constants: dict
    paths: dict
    predictor: np.ndarray


def components(name, dropped_jacobian=False):
    """Without the Jacobian of the log, a log-normal prior acts as one that is SPREAD² lower."""
    sd = {
        parameter: dist.LogNormal(np.log(centre) - dropped_jacobian * SPREAD**2, SPREAD)
        for parameter, centre in CENTRES.items()
    }
    if name == "level":
        return (
            LocalLevel(sd["level_sd"], dist.Normal(0.3, 0.7))
            + Seasonal(PERIOD, 1, prior=dist.Normal(0.2, 0.5), sd=sd["seasonal_sd"])
            + AR1(dist.Uniform(-0.9, 0.9), sd["ar_sd"])
            + Regression(X, dist.Normal(jnp.array([0.5, -0.2]), 0.6))
        )
    if name == "smooth":
        return (
            SmoothTrend(sd["slope_sd"], dist.Normal(-0.3, 0.7), dist.Normal(0.05, 0.1))
            + Seasonal(PERIOD, 2, prior=dist.Normal(0.0, 0.4))
            + Regression(X[:, 0], dist.Normal(0.4, 0.6), sd=sd["coefficient_sd"])
        )
    custom = Custom(
        LOADING,
        TRANSITION,
        _covariance,
        parameters={"shock_sd": sd["shock_sd"]},
        start=dist.Laplace(0.3, 0.5),
    )
    starts = dist.Normal(0.0, 0.5), dist.Normal(-0.05, 0.1)
    return LocalLinearTrend(sd["level_sd"], sd["slope_sd"], *starts) + custom


def _covariance(values):
    return values["shock_sd"] ** 2 * DIRECTION[:, :, None] * DIRECTION[:, None, :]


def draw(name, random):
    constants = {}

    def sd(parameter):
        constants[parameter] = random.lognormal(np.log(CENTRES[parameter]), SPREAD)
        return constants[parameter]

    def accumulate(start, steps):
        return np.cumsum([start, *steps[:-1]], 0)

    def walk(start, sd):
        return accumulate(start, random.normal(0, sd, (STEPS, *np.shape(start))))

    if name == "level":
        phi, shock = random.uniform(-0.9, 0.9), sd("ar_sd")
        ar = [random.normal(0, shock / np.sqrt(1 - phi**2))]
        while len(ar) < STEPS:
            ar.append(random.normal(phi * ar[-1], shock))
        constants |= {"ar_phi": phi, "coefficients": random.normal([0.5, -0.2], 0.6)}
        parts = {
            "level": walk(random.normal(0.3, 0.7), sd("level_sd")),
            "seasonal": np.sum(
                WAVES[:, :2] * walk(random.normal(0.2, 0.5, 2), sd("seasonal_sd")), 1
            ),
            "ar": np.array(ar),
            "regression": X @ constants["coefficients"],
        }
        return Truth(constants, parts, sum(parts.values()))
    if name == "smooth":
        slope = walk(random.normal(0.05, 0.1), sd("slope_sd"))
        coefficients = walk(random.normal(0.4, 0.6, 1), sd("coefficient_sd"))
        parts = {
            "trend": accumulate(random.normal(-0.3, 0.7), slope),
            "seasonal": WAVES @ random.normal(0, 0.4, 4),
            "varying_regression": X[:, 0] * coefficients[:, 0],
        }
        others = {"slope": slope, "varying_coefficients": coefficients}
        return Truth(constants, parts | others, sum(parts.values()))
    slope = walk(random.normal(-0.05, 0.1), sd("slope_sd"))
    trend = accumulate(random.normal(0, 0.5), slope + random.normal(0, sd("level_sd"), STEPS))
    states, shock = [random.laplace(0.3, 0.5, 2)], sd("shock_sd")
    for time in TIME[1:]:
        states.append(TRANSITION[time] @ states[-1] + DIRECTION[time] * random.normal(0, shock))
    constants["custom_start"] = states[0]
    parts = {"trend": trend, "custom": np.sum(LOADING * states, 1)}
    others = {"slope": slope, "custom_states": np.array(states)}
    return Truth(constants, parts | others, sum(parts.values()))
