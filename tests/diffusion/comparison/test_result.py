import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter

from jdiff import InputError, compare, datasets
from jdiff.diffusion.comparison import batches, wording
from tests.diffusion.comparison import reference

RNG = np.random.default_rng(0)
WALK = RNG.normal(size=60).cumsum()
REVERTING = 10 + lfilter([1], [1, -0.5], RNG.normal(size=60))


def factor(result):
    return result.log_bayes_factor["stationary"]


def test_every_form_of_input_gives_the_same_answer():
    expected = [factor(compare(x, plain=True)) for x in (WALK, REVERTING[:40])]
    padded = np.append(REVERTING[:40], np.full(20, np.nan))
    days = pd.date_range("2020-01-01", periods=60)
    for values, times in [
        (np.stack([WALK, padded]), None),
        (np.ma.masked_invalid(np.stack([WALK, padded])), np.stack([np.arange(60)] * 2)),
        (pd.DataFrame({"a": WALK, "b": padded}, days).sample(frac=1, random_state=0), None),
        (pd.DataFrame({"a": WALK, "b": padded}).astype("Float64"), days),
        ([list(WALK), REVERTING[:40]], None),
        ({"a": WALK[::-1], "b": REVERTING[:40]}, {"b": days[:40], "a": days[::-1]}),
    ]:
        np.testing.assert_allclose(factor(compare(values, times, True)), expected, atol=1e-8)


def test_a_gap_is_missing_time():
    gappy = np.where(np.arange(60) % 7 < 2, np.nan, WALK)
    kept = np.flatnonzero(~np.isnan(gappy))
    assert factor(compare(gappy, plain=True)) == factor(compare(WALK[kept], kept, True))


@pytest.mark.parametrize("plain", [True, False])
def test_a_series_without_an_answer_does_not_stop_the_rest(plain):
    line = 1e9 + 0.1 * np.arange(50)
    result = compare(
        [WALK, [1, 2, 4], [], np.full(9, 0.1), line, line.astype("f4") / 1e9 * 0], plain=plain
    )
    short = "fewer than 4 points"
    assert list(result.status) == ["ok", short, short, "constant", "an exact line", "constant"]
    assert factor(result)[0] == factor(compare(WALK, plain=plain))
    assert np.isnan(result.probability["drift"][1:]).all()
    assert "an exact line" in str(result)
    assert result.to_frame()["sigma"].notna().tolist() == [True] + [False] * 5


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"values": [1, 2, 3]}, "fewer than 4"),
        ({"values": [2] * 9}, "constant"),
        ({"values": np.arange(9, dtype="f4") / 7}, "exact line"),
        ({"values": [1, np.inf, 3, 1]}, "index 1 is infinite"),
        ({"values": [1, 5, 3, 1], "times": [0, 2, 1, 2]}, r"time 2\) shares"),
        ({"values": [1, 5, 3, 1], "times": [0, np.nan, 1, 2]}, "no finite time"),
        ({"values": ["a", "b"]}, "real numbers"),
        ({"values": pd.DataFrame({"city": ["a"], "x": [1]})}, "city"),
        ({"values": np.broadcast_to(0.0, 10**10)}, "up to 30,000,000"),
        ({"values": np.broadcast_to(0.0, (10**6, 10**3))}, "200,000,000"),
        ({"times": [1, 2]}, "shape"),
        ({"alpha": -1}, "positive"),
        ({"sigma": [1, 2]}, "one number"),
        ({"half_life": (5, 2)}, "below the longest"),
        ({"half_life": (500, None)}, "not below the longest"),
        ({"half_life": (1, 2), "alpha": 1}, "not both"),
        ({"models": ["drift", "trend"]}, "trend"),
        ({"models": ["drift"]}, "at least two"),
        ({"method": "conventional"}, "needs a prior"),
        ({"b": 0.1}, "fractional"),
        ({"noise_weight": 0.1}, "plain"),
        ({"period": 12}, "plain"),
        ({"plain": False, "period": 1}, "counts steps"),
        ({"plain": False, "period": 31}, "cover it twice"),
        ({"plain": False, "shift_weight": 0.95}, "add up to more than 1"),
        ({"plain": False, "wild_weight": 2}, "is a probability"),
        ({"plain": False, "values": np.tile([1.0, 5, 2, 3], 15)}, "nothing random left"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        compare(**{"values": WALK, "plain": True} | arguments)


def test_many_series_match_single_ones_and_other_lengths_compile_nothing(monkeypatch):
    rows = np.random.default_rng(1).normal(size=(1001, 20)).cumsum(axis=1)
    many = compare(rows, plain=True)
    assert factor(many)[-1] == pytest.approx(factor(compare(rows[-1], plain=True)), abs=1e-8)
    monkeypatch.setattr(batches, "weigh", None)  # tracing again would now fail
    compare([WALK[:size] for size in range(4, 60)], plain=True)
    alone = compare(np.tile(WALK, 100), plain=True)
    monkeypatch.undo()
    assert alone.status == "ok"
    late, early = (
        many[1000].estimates()["sigma"],
        compare(rows[-1], plain=True).estimates()["sigma"],
    )
    assert late[:3] == pytest.approx(early[:3])


def test_prior_weights_and_subsets_change_only_the_probabilities():
    full = compare(REVERTING, plain=True)
    some = compare(REVERTING, plain=True, models={"stationary": 1, "drift": 3})
    assert list(some.probability) == ["drift", "stationary"]
    odds = np.exp(factor(full) - full.log_bayes_factor["drift"]) / 3
    assert some.probability["stationary"] == pytest.approx(odds / (1 + odds))


def test_intervals_match_a_dense_posterior():
    times = 3.0 * np.arange(60)
    half_lives = np.geomspace(0.75, times[-1], 600)
    logs, laws = [], []
    for alpha in np.log(2) / half_lives:
        matrix = np.exp(-alpha * np.abs(np.subtract.outer(times, times))) / (2 * alpha)
        design = np.column_stack([np.ones(60), times])
        spread = np.linalg.inv(design.T @ np.linalg.solve(matrix, design))
        best = spread @ design.T @ np.linalg.solve(matrix, REVERTING)
        squares = (REVERTING - design @ best) @ np.linalg.solve(matrix, REVERTING - design @ best)
        laws.append([*best, *np.sqrt(np.diag(spread) * squares / 58), squares])
        logs.append(reference.log_marginal(REVERTING, matrix, design.T))
    weights = np.exp(logs - np.max(logs))
    weights /= weights.sum()
    level, drift, level_sd, drift_sd, squares = np.transpose(laws)
    below = {
        "half_life": lambda x: np.interp(x, half_lives, np.cumsum(weights) - weights / 2),
        "level": lambda x: weights @ stats.t.cdf(x, 58, level, level_sd),
        "drift": lambda x: weights @ stats.t.cdf(x, 58, drift, drift_sd),
        "sigma": lambda x: weights @ stats.chi2.sf(squares / x**2, 58),
    }
    for name, interval in compare(REVERTING, times, True).estimates("mean_reverting").items():
        shares = [below[name](x) for x in interval[:3]]
        np.testing.assert_allclose(shares, [0.5, 0.025, 0.975], atol=0.003, err_msg=name)


def test_a_walks_drift_has_the_t_interval():
    steps = np.diff(WALK[:5])
    expected = stats.t.interval(0.8, 3, steps.mean(), stats.sem(steps))
    result = compare(WALK[:5], plain=True).estimates("drift", coverage=0.8)
    assert result["drift"][1:3] == pytest.approx(expected)


def test_a_long_noisy_series_gives_up_its_half_life():
    rng = np.random.default_rng(2)
    hidden = lfilter([1], [1, -(0.5**0.2)], rng.normal(size=16_000))
    result = compare(hidden + 1.3 * rng.normal(size=16_000))
    _, lower, upper, model = result.estimates(coverage=0.999)["half_life"]
    assert (result.blemish, model) == ("noise", "stationary")
    assert 4 < lower < 5 < upper < 6.2


def test_a_cooling_curve_settles_at_room_temperature():
    minutes = np.arange(60)
    noise = 0.2 * np.random.default_rng(3).normal(size=60)
    result = compare(20 + 70 * 0.5 ** (minutes / 8) + noise)
    assert result.verdict.startswith("The series returns to a fixed level")
    assert "starts far" in str(result)
    for name, truth in [("half_life", 8), ("level", 20)]:
        _, lower, upper, _ = result.estimates(coverage=0.99)[name]
        assert truth - 1 < lower < truth < upper < truth + 1


def test_the_curves_agree_with_separate_comparisons():
    result = compare(pd.Series(REVERTING, 2000 + np.arange(60)), plain=True)
    assert factor(compare(REVERTING[10:40], plain=True)) == pytest.approx(
        result.rolling(30, stride=5).loc[2039, "log_bayes_factor_stationary"]
    )
    history = result.over_time()["log_bayes_factor_stationary"]
    assert history[2019] == pytest.approx(factor(compare(REVERTING[:20], plain=True)))
    assert history.iloc[-1] == pytest.approx(factor(result))
    curve = result.half_life_curve()["stationary"]
    average = np.trapezoid(np.exp(curve), np.log(curve.index)) / np.log(59 / 0.25)
    assert np.log(average) == pytest.approx(factor(result), abs=0.01)
    figure = result.plot()
    figure.savefig(io.BytesIO())
    assert [len(axes.lines) for axes in figure.axes] == [5, 4, 4]


@pytest.mark.parametrize("clock", ["observations", pytest.param("elapsed", marks=pytest.mark.slow)])
def test_the_half_life_curve_agrees_with_fixed_rates_and_compiles_nothing(clock, monkeypatch):
    random = np.random.default_rng(2)
    steps = random.choice([0.02, 5.0], 40)
    values = np.cumsum(random.normal(size=40) * np.sqrt(steps if clock == "elapsed" else 1))
    result = compare(values, steps.cumsum())
    assert result.clock == clock
    with monkeypatch.context() as patch:
        patch.setattr(batches, "weigh", None)
        curve = result.half_life_curve([0.01, 3.0, 50.0])["stationary"]
    for half_life, found in curve.items():
        fixed = compare(values, steps.cumsum(), alpha=np.log(2) / half_life)
        assert found == pytest.approx(factor(fixed), rel=0.02, abs=0.1)


def test_a_misspelt_option_and_a_sideways_array_are_pointed_out():
    with pytest.raises(InputError, match="Did you mean 'half_life'"):
        compare(WALK, halflife=(1, 2))
    assert "transpose" in str(compare(WALK.reshape(12, 5), plain=True))
    assert "transpose" not in str(compare(WALK.reshape(5, 12), plain=True))


def test_names_stay_text_in_every_output():
    result = compare({"=SUM(A1)": WALK, "<b>$x^$\x1b[2J": REVERTING}, plain=True)
    assert "\x1b" not in str(result)
    assert "<b>" not in result._repr_html_()
    assert not any(line.startswith("=") for line in result.to_csv().splitlines())
    assert json.loads(json.dumps(result.to_dict()))[0]["series"] == "=SUM(A1)"
    result.plot().savefig(io.BytesIO())
    with pytest.raises(InputError, match="Pick one"):
        result.over_time()


def test_the_verdict_says_what_is_undecided():
    assert compare(WALK[:12]).verdict.startswith("Undecided")
    gdp = compare(np.log(datasets.gdp()))
    assert gdp.verdict.startswith("The series has a trend (>99.9% probable); undecided whether")
    assert "trend per year" in str(gdp)


def test_huge_factors_do_not_overflow():
    result = compare(np.random.default_rng(4).normal(size=10_000), plain=True)
    assert factor(result) > 3000
    assert sum(result.probability.values()) == pytest.approx(1)
    assert [wording.odds(x) for x in (1e4, -np.log(2500), 0)] == [
        "10^4343 to 1",
        "1 to 2,500",
        "even",
    ]
