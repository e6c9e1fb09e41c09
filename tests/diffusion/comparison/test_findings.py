"""The default comparison says what it found, in words, data and figures."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from jdiff import compare, datasets

STEPS = np.arange(360)


def shocks(seed, size=360):
    return np.random.default_rng(seed).normal(size=size)


def returns(result):
    return result.probability["mean_reverting"] + result.probability["stationary"]


def test_the_nile_returns_to_a_level_that_fell():
    result = compare(datasets.nile())
    assert result.verdict.startswith("The series returns to a level, which fell by about 2")
    assert "around 1899" in result.verdict
    shift = json.loads(json.dumps(result.to_dict()))["findings"]["shift"]
    assert (shift["time"], round(shift["size"], -2)) == (1899, -200)
    assert result.to_frame()["shift_time"].item() == 1899

    (series, *_) = result.plot().axes
    drawn = next(line for line in series.lines if line.get_label() == "stationary").get_ydata()
    flow = datasets.nile()
    np.testing.assert_allclose(drawn[[0, -1]], [flow[:28].mean(), flow[28:].mean()], rtol=0.03)


def test_a_season_momentum_a_break_and_wild_values_combine():
    season = np.tile([6.0, -2, 1, 0, -4, 3, 0, 0, -1, 5, -5, -3], 30)
    values = lfilter([1], [1, -1.0, 0.25], shocks(0)) + season + 15 * (STEPS >= 200)
    values[[50, 51, 300]] = -999
    months = pd.period_range("1990-01", periods=360, freq="M")
    result = compare(pd.Series(values, months))
    found = result.findings
    assert result.probability["stationary"] > 0.9
    (season,) = found["seasons"]
    assert (season["period"], season["steps"]) == pytest.approx((1, 12))
    assert season["size"] == pytest.approx(11, abs=1.5)
    assert (found["shift"]["time"], round(found["shift"]["size"])) == (months[200], 15)
    assert [x["time"] for x in found["wild_values"]] == list(months[[50, 51, 300]])
    for words in ("A season of 1 year (12 steps)", "around 2006-09", "3 wild values"):
        assert words in str(result)
    assert json.loads(json.dumps(result.to_dict()))["findings"]["shift"]["time"] == "2006-09"
    result.plot().savefig(io.BytesIO())


@pytest.mark.parametrize("period", [2, 4, 7, 9.3, 24, 52, 83.7])
def test_a_period_is_found_with_gaps_and_whatever_the_units(period):
    values = shocks(1).cumsum() + (4 + period / 4) * np.cos(2 * np.pi * STEPS / period + 0.3)
    values[np.random.default_rng(2).choice(360, 25)] = np.nan
    result = compare(values)
    assert result.findings["seasons"][0]["steps"] == pytest.approx(period, rel=0.03)
    assert returns(result) < 0.9
    moved = compare(1e6 - 1e-3 * values, 5e8 + 60 * STEPS)
    assert moved.log_bayes_factor == pytest.approx(result.log_bayes_factor, abs=1e-3)


def test_a_stochastic_cycle_is_reversion_and_no_season():
    cycles = lfilter([1], [1, -1.39, 0.69], shocks(3, (20, 360)))
    result = compare(cycles)
    assert np.mean([not found["seasons"] for found in result.findings]) >= 0.9
    assert np.mean(returns(result) > 0.9) >= 0.9


def test_a_cycle_on_a_reverting_series_is_not_called_a_walk():
    cycle = lfilter([1], [1, -2 * 0.88 * np.cos(0.57), 0.88**2], shocks(13, (20, 360)))
    result = compare(cycle + lfilter([1], [1, -0.9], shocks(14, (20, 360))))
    assert np.mean(returns(result) < 0.1) <= 0.05


def test_two_seasons_and_a_given_period():
    hours = np.arange(1200)
    waves = 5 * np.sin(2 * np.pi * hours / 24) + 20 * np.sin(2 * np.pi * hours / 168)
    found = compare(shocks(4, 1200).cumsum() + waves).findings["seasons"]
    assert round(max(x["steps"] for x in found)) == 168
    (given,) = compare(shocks(4).cumsum(), period=10).findings["seasons"]
    assert (given["steps"], given["probability"]) == (10, 1)


def test_noise_a_bend_and_a_wandering_drift_are_named():
    noisy = compare(shocks(5).cumsum() + 4 * shocks(6)).findings["noise"]
    assert noisy["sd"] == pytest.approx(4, rel=0.15)
    bent = compare(shocks(5) + np.minimum(STEPS, 150))
    assert "whose slope fell by about 1 per time unit around 15" in bent.verdict
    assert (
        "whose slope wanders"
        in compare(shocks(5).cumsum() + 0.1 * shocks(7).cumsum().cumsum()).verdict
    )


@pytest.mark.parametrize("at", [2, 3, 4, 5, 355, 356, 357, 358])
def test_a_shift_near_an_end_is_not_half_taken_for_wild_values(at):
    found = compare(shocks(15).cumsum() + 30 * (at <= STEPS)).findings
    assert (found["shift"]["time"], found["wild_count"]) == (at, 0)


def test_a_weight_of_0_leaves_a_part_out():
    values = shocks(8).cumsum() + 5 * np.sin(STEPS / 2) + 500 * (STEPS == 9) + 30 * (STEPS > 99)
    assert not compare(values, season_weight=0).findings["seasons"]
    assert not compare(values, wild_weight=0).findings["wild_count"]
    assert compare(values, shift_weight=0).findings["shift"] == {"probability": 0}


def test_a_pattern_that_is_left_and_a_bound_that_binds_come_first():
    echo = lfilter([1], [1, *[0] * 9, -0.6], shocks(9, 2000))
    result = compare(lfilter([1], [1, -0.95], echo))
    assert result.verdict.startswith("Undecided: the best model leaves a pattern")
    assert result.to_dict()["doubt"] == result.doubt
    slow = lfilter([1], [1, -0.9], shocks(10, 2000))
    assert "piles up at the longest" in compare(slow, half_life=(0.5, 2)).verdict
    assert not compare(slow).doubt


def test_many_series_are_counted_and_match_single_ones():
    rows = np.vstack([shocks(11, (30, 360)), shocks(12, (20, 360)).cumsum(axis=1) + STEPS])
    result = compare(rows)
    counts = str(result).split("\n\n")[0].splitlines()[2:]
    assert sum(int(line.split()[-2]) for line in counts) == 50
    assert counts[0].startswith("returns to a fixed level")
    assert result[49].verdict == result.verdict[49] == compare(rows[49]).verdict
    assert len(result.plot().axes) == 2
    result[3].plot().savefig(io.BytesIO())
