"""Good numbers that are not data, and the honest ones that look like them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from jdiff.errors import InputError
from jdiff.tables import ReadOptions, read_outcomes, read_values

RNG = np.random.default_rng(0)
WALK = np.round(50 + RNG.normal(size=40).cumsum(), 2)
COINS = RNG.integers(2, size=40)
STEPS = range(40)


def with_cell(cells, cell, at=7):
    return [cell if row == at else each for row, each in enumerate(cells)]


def values_of(path, read=read_values, **options):
    return read(path, options=ReadOptions(**options)).series[0].values


@pytest.mark.parametrize(
    "code", ["-999", "-99.99", "9999", "-9999.0", "999.9", "998", "-1", "-32768", "9.96921e+36"]
)
def test_a_missing_code_is_asked_about(columns, code):
    path = columns({"t": STEPS, "x": with_cell(WALK, code)})
    with pytest.raises(InputError, match=r"row 9.*--missing none") as error:
        read_values(path)
    offered = str(error.value).split("--missing ")[1].split()[0]
    assert_array_equal(values_of(path, missing=offered), with_cell(WALK, np.nan))
    assert values_of(path, missing="none")[7] == float(code)


def test_codes_in_covariates_trials_labels_and_single_precision(columns, saved):
    path = columns({"t": STEPS, "y": COINS, "x": with_cell(WALK - 50, -999)})
    with pytest.raises(InputError, match=r"row 9, column 'x'.*--missing -999"):
        read_outcomes(path, x="x")
    with pytest.raises(InputError, match=r"row 9, column 'n'.*--missing 9999"):
        read_outcomes(columns({"t": STEPS, "y": COINS, "n": with_cell([20] * 40, 9999)}))
    with pytest.raises(InputError, match=r"row 9.*--missing 99"):
        read_outcomes(columns({"t": STEPS, "y": with_cell(COINS + 1, 99)}), success="2")
    path = saved(pd.DataFrame({"x": np.float32(with_cell(WALK, -99.99))}).to_parquet())
    with pytest.raises(InputError, match=r"--missing -99\.99 "):
        read_values(path)
    assert np.isnan(values_of(path, missing="-99.99")[7])


def test_a_code_is_found_beside_another_and_below_a_wide_positive_range(columns):
    path = columns({"t": STEPS, "x": with_cell(with_cell(WALK, -999), -9999, 20)})
    with pytest.raises(InputError, match="--missing -999 "):
        values_of(path, missing="-9999")
    with pytest.raises(InputError, match="--missing -999 "):
        read_values(columns({"t": STEPS, "x": with_cell(np.arange(1, 41) ** 3, -999)}))


@pytest.mark.parametrize(
    "values",
    [
        with_cell(WALK, 5000),
        with_cell(WALK, -731.5),
        with_cell(WALK - 50, -9.5),
        [*range(960, 1000)],
        with_cell([98] * 40, 99),
        2 * COINS - 1,
        RNG.integers(-1, 2, 40),
        1e25 * WALK,
    ],
)
def test_honest_extremes_are_read(columns, values):
    assert_array_equal(values_of(columns({"t": STEPS, "x": values})), values)


@pytest.mark.parametrize("labels", [[""] * 40, [f"s{row}" for row in STEPS]])
@pytest.mark.parametrize(
    "footer", ["Min,40\nMax,60\nN,40\n", "\nMedian:,50\nStd. dev.,3\n", "Average,50\nSource: me\n"]
)
def test_labelled_summaries_are_skipped(columns, labels, footer):
    path = columns({"name": labels, "x": WALK}, footer)
    assert_array_equal(values_of(path), WALK)


def test_other_labels_are_skipped_beside_known_ones_and_else_asked_about(columns):
    path = columns({"name": [""] * 40, "x": WALK}, "N,40\nMin,40\nQ1,45\n")
    assert_array_equal(values_of(path), WALK)
    path = columns({"name": [""] * 40, "x": WALK}, "Lowest,40\nHighest,60\n")
    with pytest.raises(InputError, match=r"row 42.*--footer-rows 2"):
        read_values(path)
    assert_array_equal(values_of(path, footer_rows=2), WALK)
    assert len(values_of(path, footer_rows=0)) == 42


@pytest.mark.parametrize(
    "footer", [f"{WALK.sum():.1f}\n", f"\n{WALK.sum()}\n{WALK.mean()}\n", f"{WALK.mean()}\n"]
)
def test_an_unlabelled_total_is_asked_about(columns, footer):
    path, count = columns({"x": WALK}, footer), len(footer.split())
    with pytest.raises(InputError, match=rf"row 4[23].*rows above.*--footer-rows {count} "):
        read_values(path)
    assert_array_equal(values_of(path, footer_rows=count), WALK)


def test_a_total_of_successes_and_trials_is_asked_about(columns):
    path = columns({"y": COINS * 3, "n": [5] * 40}, f"{3 * COINS.sum()},200\n")
    with pytest.raises(InputError, match=r"row 42.*--footer-rows 1"):
        read_outcomes(path)


def test_ordinary_series_raise_no_doubt(columns):
    rng = np.random.default_rng(1)
    for size in rng.integers(6, 60, 100):
        for values in (rng.choice([-1, 1], size).cumsum(), rng.poisson(2, size)):
            assert_array_equal(values_of(columns({"x": values})), values)


@pytest.mark.parametrize(
    ("success", "failure"), [("+", "-"), ("+", "−"), ("-", "+"), ("None", "some"), ("2", "1.0")]
)
def test_labels_that_look_missing_but_are_plainly_outcomes(columns, success, failure):
    path = columns({"t": STEPS, "y": with_cell(np.where(COINS, success, failure), "NA")})
    (series,) = read_outcomes(path, success=success).series
    assert_array_equal(series.values, with_cell(COINS, np.nan))


@pytest.mark.parametrize("other", ["None", "missing", "", "-"])
@pytest.mark.parametrize(("label", "success"), [("seen", "seen"), ("yes", None), ("1", None)])
def test_a_lone_other_label_that_looks_missing_is_asked_about(columns, label, success, other):
    path, name = columns({"t": STEPS, "y": np.where(COINS, label, other)}), other or "blank"

    def read(**options):
        return read_outcomes(path, success=success, options=ReadOptions(**options)).series[0].values

    with pytest.raises(InputError, match=rf"row \d+.*--failure '?{name}'? or --missing"):
        read()
    assert_array_equal(read(failure=name), COINS)
    assert_array_equal(read(missing=name), np.where(COINS, 1, np.nan))


def test_none_among_grades_is_asked_about_but_not_among_yes_and_no(columns):
    with pytest.raises(InputError, match="--failure 'None'"):
        read_outcomes(columns({"y": ["mild", "None", "severe"] * 3}), success="severe")
    (series,) = read_outcomes(columns({"y": ["no", "None", "yes"] * 2}), success="yes").series
    assert_array_equal(series.values, [0, np.nan, 1] * 2)


def test_percentages_are_shares_of_the_trials(columns):
    def table(name, cells):
        return columns({"t": [1, 2, 3], name: cells, "n": [1000, 200, 200]})

    counts = [450, 101, 0]
    assert_array_equal(values_of(table("yes", ["45%", "50.5 %", "0%"]), read_outcomes), counts)
    with pytest.raises(InputError, match=r"row 2.*--outcome-unit percent"):
        read_outcomes(table("approve (%)", [45, 50, 0]))
    path = table("y", [0.45, 0.505, 0])
    with pytest.raises(InputError, match="--outcome-unit proportion"):
        read_outcomes(path)
    assert_array_equal(values_of(path, read_outcomes, outcome_unit="proportion"), counts)
    with pytest.raises(InputError, match=r"row 2.*--trials"):
        read_outcomes(columns({"t": [1, 2, 3], "y": ["1%", "0%", "1%"]}))


@pytest.mark.parametrize("name", ["size", "n", "total"])
def test_codes_one_and_two_are_not_taken_for_counts(columns, name):
    path = columns({"t": STEPS, "y": COINS + 1, name: np.arange(40) % 7 + 20})
    with pytest.raises(InputError, match=rf"row \d+.*--success.*--trials '{name}'"):
        read_outcomes(path)
    assert_array_equal(read_outcomes(path, success="2").series[0].values, COINS)
    assert_array_equal(read_outcomes(path, trials=name).series[0].values, COINS + 1)
    assert read_outcomes(columns({"y": COINS + 1, name: [2] * 40})).columns["trials"] == [name]


def test_hundreds_beside_thousands_points(columns):
    path = columns({"t": range(4), "x": ["998", "1.001", "997", "1.012"]})
    with pytest.raises(InputError, match=r"row 3.*--decimal"):
        read_values(path)
    assert list(values_of(path, decimal=",")) == [998, 1001, 997, 1012]
    assert list(values_of(columns({"t": range(3), "x": ["2", "1.001", "3"]}))) == [2, 1.001, 3]


def test_a_trial_is_not_the_value_nor_its_duration_the_time(columns):
    path = columns({"trial": STEPS, "time": WALK})
    with pytest.raises(InputError, match="--time"):
        read_values(path)
    for flags in ({"time": "trial"}, {"values": "time"}):
        assert_array_equal(read_values(path, **flags).series[0].values, WALK)
    with pytest.raises(InputError, match="--time"):
        read_outcomes(columns({"trial": STEPS, "time": WALK, "y": COINS}))
    with pytest.raises(InputError, match="--value"):
        read_values(columns({"trial": STEPS, "time": np.sort(WALK)}))


def test_one_faulty_series_spares_the_others(columns):
    values = [1, "-inf", 2, 3, 4, 5, 6, 0, 7, 8, 9, 4]
    path = columns({"g": "aaabbbcccddd", "t": [1, 2, 3, 1, 1, 3, *[1, 2, 3] * 2], "x": values})
    reading = read_values(path, by="g").in_logs()
    infinite, repeated, zero, good = (series.problem for series in reading.series)
    assert ("row 3" in infinite, "rows 5 and 6" in repeated, "row 9" in zero) == (True,) * 3
    assert good is None
    assert "Cannot use 'b'" in reading.description
    with pytest.raises(InputError, match="rows 5 and 6"):
        reading.series[1].to_fit()
    assert_array_equal(reading.series[3].values, np.log([8, 9, 4]))
