"""Held-out scenarios, set B: ten random walks and ten reverting series.

Each entry of SCENARIOS is (name, reverts, make). make(rng) returns (values, times or None), of
a fixed length. In a walk, shocks last for ever. In a reverting series they die away, with a
half-life of at most 1/40 of the length, around a level or trend that may shift, bend or carry
seasons. Missing values are NaN, and times, where given, are strictly increasing.
"""

import numpy as np
from numpy.random import Generator

from experiments.scenarios.parts import (
    Series,
    autoregress,
    damped_cycle,
    diffusing,
    relaxing,
    settled,
    sine_wave,
    unit_step,
    wild_spikes,
    with_gaps,
)


def consumer_prices(rng: Generator) -> Series:
    n = 300
    inflation = 0.0022 + settled(rng, n, 0.0016, 0.5, 0.2)
    season = np.resize([-5, -2, 1, 3, 3, 2, -3, -1, 1, 1, 0, 0], n) * 1e-3
    level = np.cumsum(inflation) + season + 0.02 * unit_step(rng, n, 0.2, 0.8)
    return np.round(62 * np.exp(level), 1), None


def exchange_rate(rng: Generator) -> Series:
    n = 1040
    i = np.arange(n)
    later = unit_step(rng, n, 0.3, 0.7)
    steps = (0.002 + 0.003 * later) * rng.standard_t(4, n)
    rate = 6.4 * np.exp(np.cumsum(steps) + 0.13 * later)
    return with_gaps(rng, np.round(rate, 4), 0.03), (i + 2 * (i // 5)).astype(float)


def clock_offset(rng: Generator) -> Series:
    n = 1300
    t = np.arange(n, dtype=float)
    nanos = np.cumsum(rng.normal(0, 1.0, n)) + 0.12 * t + 6e-5 * t**2
    nanos += 4 * sine_wave(rng, t, 90) + rng.normal(0, 0.6, n)
    return 1e-9 * nanos, 1.7e9 + 960 * t


def glacier_mass(rng: Generator) -> Series:
    n = 76
    balance = -0.15 - 0.5 * unit_step(rng, n, 0.5, 0.7) + rng.normal(0, 0.65, n)
    return np.round(np.cumsum(balance), 2), 1948.0 + np.arange(n)


def ground_marker(rng: Generator) -> Series:
    n = 1900
    t = np.arange(n, dtype=float)
    y = np.cumsum(rng.normal(0.02, 0.55, n)) + rng.normal(0, 1.0, n)
    y += (
        4 * sine_wave(rng, t, 365.25) + 1.2 * sine_wave(rng, t, 13.66) + wild_spikes(rng, n, 12, 18)
    )
    return with_gaps(rng, 4_512_330 + y / 1000, 0.04, 3, 45), None


def fossil_size(rng: Generator) -> Series:
    n = 110
    ages = np.cumsum(rng.lognormal(2.3, 0.8, n))
    error = rng.normal(0, 9 / np.sqrt(rng.integers(8, 50, n)))
    return np.round(410 + diffusing(rng, ages, 1.4) + error, 1), ages


def coin_price(rng: Generator) -> Series:
    n = 800
    sd = 0.004 * np.exp(settled(rng, n, 0.15, 0.95))
    steps = sd * rng.standard_t(3, n) + wild_spikes(rng, n, 4, 0.06)
    return 0.037 * np.exp(np.cumsum(steps)), None


def building_jobs(rng: Generator) -> Series:
    n = 140
    t = np.arange(n, dtype=float)
    a, b = np.cumsum(rng.normal(0, 0.7, (2, n)), axis=1)
    season = (-34 + a) * np.cos(np.pi * t / 2) + (9 + b) * np.sin(np.pi * t / 2)
    return np.round(1250 + np.cumsum(1.5 + settled(rng, n, 10, 0.45)) + season), None


def body_weight(rng: Generator) -> Series:
    n = 500
    week = np.resize([0.3, 0.1, 0.0, -0.1, -0.2, -0.15, 0.15], n)
    y = 82 + np.cumsum(rng.normal(0, 0.15, n)) + settled(rng, n, 0.2, 0.3) + week
    return with_gaps(rng, np.round(y, 1), 0.2, 2, 14), None


def herd_size(rng: Generator) -> Series:
    n = 365
    phase = (np.arange(n) / 52.18 + rng.random()) % 1
    season = 0.12 * np.minimum(phase / 0.1, (1 - phase) / 0.9)
    y = 56000 * np.exp(np.cumsum(rng.normal(0, 0.008, n)) + season)
    y[rng.choice(n, 2, replace=False)] /= 10
    return np.round(y, -1), None


def tide_gauge(rng: Generator) -> Series:
    n = 1440
    t = np.arange(n, dtype=float)
    tide = 1.25 * sine_wave(rng, t, 12.4206) + 0.35 * sine_wave(rng, t, 23.9345)
    y = 3.1 + tide + settled(rng, n, 0.035, 0.94, df=4) + rng.normal(0, 0.015, n)
    return with_gaps(rng, np.round(y, 2), 0.005, 1, 50), None


def flu_visits(rng: Generator) -> Series:
    n = 520
    peak = np.exp(4 * (sine_wave(rng, np.arange(n, dtype=float), 52.18) - 1))
    return rng.poisson((60 + 520 * peak) * np.exp(settled(rng, n, 0.12, 0.75))).astype(float), None


def ocean_anomaly(rng: Generator) -> Series:
    n = 840
    warming = 0.9 * np.linspace(0, 1, n) ** 2.5
    y = warming + damped_cycle(rng, n, 0.06, 44, 0.88) + rng.normal(0, 0.1, n)
    return np.round(y - 0.3, 2), None


def line_pressure(rng: Generator) -> Series:
    n = 1200
    level = 415 + 22 * unit_step(rng, n, 0.2, 0.4) - 35 * unit_step(rng, n, 0.6, 0.85)
    y = level + settled(rng, n, 1.6, 0.88) + rng.normal(0, 0.7, n)
    y[rng.choice(n, 5, replace=False)] = 0
    return np.round(y, 1), None


def spot_power(rng: Generator) -> Series:
    n = 700
    week = np.resize([0.05, 0.07, 0.07, 0.06, 0.02, -0.1, -0.2], n)
    bursts = autoregress((rng.random(n) < 0.02) * rng.exponential(0.6, n), 0.5)
    return np.round(52 * np.exp(week + bursts + settled(rng, n, 0.08, 0.85)), 2), None


def star_brightness(rng: Generator) -> Series:
    n = 360
    nights = np.arange(1461)
    seen = np.sort(rng.choice(nights[nights % 365 < 240], n, replace=False))
    days = 58000 + seen + rng.uniform(-0.12, 0.12, n)
    error = rng.normal(0, rng.uniform(0.01, 0.05, n))
    return np.round(14.2 + relaxing(rng, days, 0.14, 8) + error, 3), days


def broadband_lines(rng: Generator) -> Series:
    n = 200
    curve = 12 + 60 / (1 + np.exp(-(np.arange(n) - rng.uniform(80, 120)) / 38))
    return np.round(curve + settled(rng, n, 1.1, 0.5), 1), None


def first_blossom(rng: Generator) -> Series:
    n = 60
    y = 112 - 0.17 * np.arange(n) + settled(rng, n, 4.5, 0.15)
    return with_gaps(rng, np.round(y), 0.05), 1964.0 + np.arange(n)


def road_deaths(rng: Generator) -> Series:
    n = 216
    law = unit_step(rng, n, 0.4, 0.7)
    season = np.resize([0, -12, -8, -13, -5, -7, -2, -1, 1, 9, 17, 21], n) / 100
    level = 0.0006 * np.arange(n) - 0.2 * law - 0.002 * np.cumsum(law)
    rate = 420 * np.exp(level + season + settled(rng, n, 0.04, 0.6))
    return rng.poisson(rate).astype(float), None


def factory_survey(rng: Generator) -> Series:
    n = 330
    shocks = (1.9 - 1.0 * unit_step(rng, n, 0.3, 0.6)) * rng.standard_t(7, n)
    shocks[rng.integers(n // 2, n - 20)] -= 11
    return np.round(52 + autoregress(shocks, 1.12, -0.29), 1), None


SCENARIOS = [
    ("monthly price index with sticky inflation and a tax rise", False, consumer_prices),
    ("exchange rate on business days with a devaluation", False, exchange_rate),
    ("clock offset in seconds with ageing and a daily wobble", False, clock_offset),
    ("yearly cumulative glacier mass with faster recent loss", False, glacier_mass),
    ("daily ground position with two seasons, outages and bad fixes", False, ground_marker),
    ("shell size down a sediment core at uneven ages", False, fossil_size),
    ("hourly coin price with jumps and very heavy tails", False, coin_price),
    ("quarterly building jobs with a slowly changing season", False, building_jobs),
    ("daily body weight with water noise, weekends and skipped days", False, body_weight),
    ("weekly herd size with a sharp calving season and typing errors", False, herd_size),
    ("hourly sea level with two tides and storm surges", True, tide_gauge),
    ("weekly flu visits with sharp winter peaks", True, flu_visits),
    ("monthly ocean anomaly with an irregular cycle and bending warming", True, ocean_anomaly),
    ("pipe pressure with two set-point changes and dropouts to zero", True, line_pressure),
    ("daily power price with cheap weekends and fading spikes", True, spot_power),
    ("flickering star observed on clear nights in seasons", True, star_brightness),
    ("monthly broadband share along an S-shaped curve", True, broadband_lines),
    ("day of first blossom over sixty years, getting earlier", True, first_blossom),
    ("monthly road deaths with a season and a law that alters level and slope", True, road_deaths),
    ("monthly business survey with momentum, calming, and one crash", True, factory_survey),
]
