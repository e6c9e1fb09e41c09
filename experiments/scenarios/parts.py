"""The processes from which the held-out scenarios are built."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.signal import lfilter

Array = NDArray[np.float64]
Series = tuple[Array, Array | None]


def autoregress(shocks: Array, *coefs: float) -> Array:
    """Pass shocks through an autoregression that starts at rest."""
    return np.asarray(lfilter([1.0], [1.0, *(-c for c in coefs)], shocks), dtype=float)


def settled(rng: Generator, n: int, sd: float, *coefs: float, df: float | None = None) -> Array:
    """Draw a settled autoregression, with normal or Student t shocks of scale sd."""
    shocks = rng.normal(size=n + 400) if df is None else rng.standard_t(df, n + 400)
    return autoregress(sd * shocks, *coefs)[400:]


def damped_cycle(rng: Generator, n: int, sd: float, period: float, damping: float) -> Array:
    """Draw a damped stochastic cycle."""
    return settled(rng, n, sd, 2 * damping * np.cos(2 * np.pi / period), -(damping**2))


def relaxing(rng: Generator, times: Array, sd: float, half_life: float) -> Array:
    """Draw an Ornstein-Uhlenbeck process of overall spread sd at the given times."""
    out = rng.normal(0, sd, len(times))
    for i, keep in enumerate(0.5 ** (np.diff(times) / half_life), start=1):
        out[i] = keep * out[i - 1] + np.sqrt(1 - keep**2) * out[i]
    return out


def diffusing(rng: Generator, times: Array, sd: float) -> Array:
    """Draw Brownian motion, of spread sd per unit of time, at the given times."""
    return np.cumsum(rng.normal(0, sd * np.sqrt(np.diff(times, prepend=times[0]))))


def sine_wave(rng: Generator, t: Array, period: float) -> Array:
    """Return a unit sine wave of random phase."""
    return np.sin(2 * np.pi * (t / period + rng.random()))


def wild_spikes(rng: Generator, n: int, count: int, size: float) -> Array:
    """Return zeros with a few wild values of either sign."""
    out = np.zeros(n)
    signs = rng.choice([-1, 1], count)
    out[rng.choice(n, count, replace=False)] = size * signs * rng.uniform(0.6, 1.5, count)
    return out


def with_gaps(rng: Generator, y: Array, share: float, outages: int = 0, length: int = 0) -> Array:
    """Blank a share of scattered values and some runs of values."""
    out = np.where(rng.random(len(y)) < share, np.nan, y)
    for start in rng.integers(1, len(y) - length, outages):
        out[start : start + length] = np.nan
    return out


def unit_step(rng: Generator, n: int, low: float, high: float) -> Array:
    """Return a unit step at a random point between two fractions of the length."""
    return (np.arange(n) >= n * rng.uniform(low, high)).astype(float)
