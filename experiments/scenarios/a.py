"""Held-out scenarios, set A: ten random walks and ten reverting series.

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


def real_gdp(rng: Generator) -> Series:
    n = 240
    sd = 0.010 - 0.005 * unit_step(rng, n, 0.45, 0.65)
    growth = 0.007 + autoregress(sd * rng.normal(size=n), 0.35)
    return np.round(3200 * np.exp(np.cumsum(growth)), 1), None


def share_price(rng: Generator) -> Series:
    n = 1500
    shocks = rng.standard_t(5, n) * np.sqrt(0.6)
    variance = 1.5e-4
    for i in range(n):
        shocks[i] *= np.sqrt(variance)
        variance = 3e-6 + 0.08 * shocks[i] ** 2 + 0.9 * variance
    return np.round(48 * np.exp(np.cumsum(0.0002 + shocks)), 2), None


def shop_sales(rng: Generator) -> Series:
    n = 180
    months = np.array([0.86, 0.84, 0.95, 0.96, 1.0, 0.98, 1.0, 1.01, 0.95, 0.99, 1.1, 1.45])
    level = np.cumsum(rng.normal(0.004, 0.018, n)) + rng.normal(0, 0.008, n)
    return np.round(2.4e6 * np.exp(level) * np.resize(months, n), -3), None


def gyro_bias(rng: Generator) -> Series:
    n = 2000
    y = np.cumsum(rng.normal(0, 2e-6, n)) + rng.normal(0, 5e-6, n)
    return 3e-4 + y + wild_spikes(rng, n, 8, 1.2e-4), None


def bird_count(rng: Generator) -> Series:
    n = 64
    counts = rng.poisson(4200 * np.exp(np.cumsum(rng.normal(-0.003, 0.09, n))))
    return with_gaps(rng, counts.astype(float), 0.08), None


def fuel_stock(rng: Generator) -> Series:
    n = 624
    t = np.arange(n, dtype=float)
    season = 11 * sine_wave(rng, t, 52.18) + 4 * sine_wave(rng, t, 26.09)
    y = 330 + np.cumsum(rng.normal(0, 1.8, n)) + season - 24 * unit_step(rng, n, 0.25, 0.75)
    return np.round(y, 1), None


def bond_trades(rng: Generator) -> Series:
    n = 420
    days = np.cumsum(0.01 + rng.gamma(0.7, 3.0, n))
    price = 98 + diffusing(rng, days, 0.22) + 0.09 * rng.choice([-1, 1], n)
    return np.round(price * 32) / 32, days


def factory_output(rng: Generator) -> Series:
    n = 400
    y = np.cumsum(rng.normal(0.15, 0.9, n)) + damped_cycle(rng, n, 0.15, 48, 0.9)
    start = rng.integers(40, n - 40)
    y[start : start + 3] -= [9, 12, 4]
    return np.round(100 + y, 1), None


def app_users(rng: Generator) -> Series:
    n = 730
    week = np.resize([0.04, 0.06, 0.06, 0.05, 0.01, -0.12, -0.1], n)
    drift = 0.0025 - 0.0022 * unit_step(rng, n, 0.3, 0.7)
    level = np.cumsum(drift + 0.01 * rng.standard_t(4, n)) + rng.normal(0, 0.01, n)
    return with_gaps(rng, np.round(18000 * np.exp(level + week)), 0.01, 2, 12), None


def policy_rate(rng: Generator) -> Series:
    n = 130
    pressure = settled(rng, n, 1.0, 0.5)
    moves = np.sign(pressure) * np.digitize(np.abs(pressure), [0.9, 2.1])
    return 9 + 0.25 * np.cumsum(moves), None


def air_temperature(rng: Generator) -> Series:
    n = 1826
    winter = np.cos(2 * np.pi * (np.arange(n) - 18) / 365.25)
    weather = autoregress((2.0 + 0.7 * winter) * rng.normal(size=n), 0.85, -0.12)
    return with_gaps(rng, np.round(10.5 - 9 * winter + weather, 1), 0.01, 2, 35), None


def river_flow(rng: Generator) -> Series:
    n = 100
    y = 1080 - 260 * unit_step(rng, n, 0.25, 0.7) + settled(rng, n, 115, 0.3)
    return np.round(y), 1921.0 + np.arange(n)


def carbon_dioxide(rng: Generator) -> Series:
    n = 480
    years = np.arange(n) / 12
    season = 2.9 * sine_wave(rng, years, 1) + 0.8 * sine_wave(rng, years, 0.5)
    y = 338 + 1.3 * years + 0.014 * years**2 + season + settled(rng, n, 0.28, 0.72)
    return np.round(y, 2), 1980 + years


def power_load(rng: Generator) -> Series:
    n = 1680
    hour = np.arange(n) % 24
    day = 170 * np.exp(-(((hour - 9) / 3) ** 2)) + 240 * np.exp(-(((hour - 18) / 2.8) ** 2))
    weekend = np.arange(n) // 24 % 7 >= 5
    y = 820 + day * (1 - 0.35 * weekend) - 60 * weekend + settled(rng, n, 9, 0.93, df=6)
    return np.round(y), None


def pair_spread(rng: Generator) -> Series:
    n = 1000
    sd = 6 * np.exp(settled(rng, n, 0.1, 0.96))
    return 35 + autoregress(sd * rng.standard_t(4, n), 0.92), None


def hare_pelts(rng: Generator) -> Series:
    n = 160
    log_count = damped_cycle(rng, n, 0.38, 9.6, 0.82) + rng.normal(0, 0.12, n)
    return np.round(21000 * np.exp(log_count), -2), None


def well_nitrate(rng: Generator) -> Series:
    n = 220
    days = np.cumsum(rng.choice([3, 7, 14, 28, 60], n, p=[0.15, 0.3, 0.3, 0.2, 0.05])).astype(float)
    y = 42 - 0.003 * days + 2 * sine_wave(rng, days, 365.25) + relaxing(rng, days, 2.0, 24)
    return np.round(y + rng.normal(0, 0.5, n) + wild_spikes(rng, n, 2, 11), 1), days


def cold_store(rng: Generator) -> Series:
    n = 900
    phase = (np.arange(n) + rng.uniform(0, 37.4)) % 37.4
    y = -19 + 5 * np.exp(-phase / 2) + settled(rng, n, 0.3, 0.9)
    return np.round(2 * y) / 2, None


def crop_yield(rng: Generator) -> Series:
    n = 120
    trend = 1.6 + 0.004 * np.arange(n) + 0.075 * np.cumsum(unit_step(rng, n, 0.3, 0.5))
    drought = (rng.random(n) < 0.05) * rng.uniform(0.12, 0.3, n)
    return np.round(trend * np.exp(settled(rng, n, 0.06, 0.25) - drought), 2), None


def hotel_nights(rng: Generator) -> Series:
    n = 72
    t = np.arange(n, dtype=float)
    season = np.resize([-0.3, 0.05, 0.42, -0.17], n) * (1 + t / 150)
    return np.round((510 + 5 * t) * (1 + season) + settled(rng, n, 17, 0.3)), None


SCENARIOS = [
    ("quarterly GDP with momentum and calmer later years", False, real_gdp),
    ("daily share price with volatility clusters, in cents", False, share_price),
    ("monthly shop sales with a growing December peak", False, shop_sales),
    ("drifting gyroscope bias with read noise and glitches", False, gyro_bias),
    ("yearly seabird count with missed surveys", False, bird_count),
    ("weekly fuel stocks with a 52.18-week season and a redefinition", False, fuel_stock),
    ("thinly traded bond at uneven times with bid-ask bounce", False, bond_trades),
    ("monthly factory output with a business cycle and a strike", False, factory_output),
    ("daily app users with weekends, a slowdown and logging gaps", False, app_users),
    ("monthly interest rate in quarter points, often unchanged", False, policy_rate),
    ("daily air temperature with rougher winters and outages", True, air_temperature),
    ("yearly river flow that drops after a dam", True, river_flow),
    ("monthly carbon dioxide on a steepening trend with a season", True, carbon_dioxide),
    ("hourly power load with daily and weekly patterns", True, power_load),
    ("daily spread of two shares with heavy tails and stormy spells", True, pair_spread),
    ("yearly hare pelts in a skewed ten-year cycle", True, hare_pelts),
    ("well nitrate sampled at uneven times on a falling trend", True, well_nitrate),
    ("cold store sensor in half degrees with defrost spikes", True, cold_store),
    ("yearly crop yield that takes off, with droughts", True, crop_yield),
    ("short quarterly hotel nights with a growing season", True, hotel_nights),
]
