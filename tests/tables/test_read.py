"""The choice of columns, groups, repeated times and outcomes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from jdiff.errors import InputError
from jdiff.tables import ReadOptions, read_outcomes, read_values

PANEL = "site,t,a,b\nS10,2,1.5,5\nS2,1,2.5,6\nS10,1,3.5,7\nS2,2,4.5,8\n"


def table(header, *columns):
    return (
        header
        + "\n"
        + "".join(",".join(map(str, row)) + "\n" for row in zip(*columns, strict=True))
    )


@pytest.mark.parametrize(
    ("header", "first", "time", "value"),
    [
        ("Time (s),x", [1, 2, 4, 9], "Time (s)", "x"),
        ("depth,x", [10, 20, 30, 40], "depth", "x"),
        ("when,x", ["2020Q1", "2020Q2", "2020Q3", "2021Q1"], "when", "x"),
        ("Open,Close", [3, 1, 4, 1], None, "Close"),
        (",x", [1990, 1991, 1995, 1996], "column 1", "x"),
        ("label,x", list("abcd"), None, "x"),
    ],
)
def test_obvious_columns_need_no_flag(saved, header, first, time, value):
    reading = read_values(saved(table(header, first, [2.5, 1.5, 3.5, 0.5])))
    assert (*reading.columns.get("time", [None]), reading.series[0].name) == (time, value)


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (PANEL, {}, "any of 'a', 'b'.*--value"),
        (PANEL, {"values": "a"}, "rows 3 and 4 have the same time, 1.*--by 'site'.*--duplicates"),
        (PANEL, {"values": "c"}, "no column 'c' for --value.*'site', 't', 'a', 'b'"),
        (PANEL, {"values": "a", "time": "a"}, "for --value and for --time"),
        (PANEL.replace("S2,2", ",2"), {"values": "a", "by": "site"}, "row 5.*names no series"),
        (PANEL.replace("a,b", "a,a"), {"values": "a"}, "--value column3"),
        (table("km,x", [1, 2, 5, 9], [4, 2, 3, 1]), {"values": "x"}, "--time 'km'.*--time none"),
        (table("m,x", ["mai 2020", "juin 2020", "août 2020"], [4, 2, 3]), {}, "--time 'm'"),
        ("land,1,2,3\nA,4,5,4\nB,2,1,3\n", {"values": "all"}, "--header-row"),
        (table(",km,x", [0, 1, 2], [1, 2, 5], [4, 2, 3]), {"values": "x"}, "--time 'km'"),
        (table("day,hour,x", [1, 2], [5, 9], [4, 2]), {}, "any of 'day', 'hour'.*--time"),
    ],
)
def test_doubts_name_the_flag_that_settles_them(saved, content, flags, message):
    with pytest.raises(InputError, match=message):
        read_values(saved(content), **flags)


def test_times_in_several_columns(saved):
    path = saved(table("Year,Quarter,x", [1999, 2000], [4, 1], [1.5, 2.5]))
    assert list(read_values(path).series[0].times.astype(str)) == ["1999Q4", "2000Q1"]
    path = saved(table("Date,Time,x", ["2024-01-01"] * 2, ["09:00", "9:30"], [1.5, 2.5]))
    assert read_values(path).series[0].times[1] == pd.Timestamp("2024-01-01 09:30")
    path = saved(table("year,month,day,x", [1999, 2000], [12, 1], [31, 2], [1.5, 2.5]))
    assert read_values(path, time="year+month+day").span == ("1999-12-31", "2000-01-02")


def test_groups_and_several_value_columns(saved):
    series = read_values(saved(PANEL), values="all", by=" SITE ").series
    assert [(each.name, list(each.values), list(each.rows)) for each in series] == [
        ("S2/a", [2.5, 4.5], [3, 5]),
        ("S2/b", [6, 8], [3, 5]),
        ("S10/a", [3.5, 1.5], [4, 2]),
        ("S10/b", [7, 5], [4, 2]),
    ]
    in_order = read_values(saved(PANEL), time="none", values="a", by="site").series[1]
    assert (list(in_order.times), list(in_order.values)) == ([0, 1], [1.5, 3.5])


def test_two_rows_of_names_are_joined(saved):
    columns = pd.MultiIndex.from_product([["Close", "Open"], ["A", "B"]])
    dates = pd.date_range("2024-01-01", periods=4, name="Date")
    frame = pd.DataFrame(np.arange(16.0).reshape(4, 4), dates, columns)
    assert list(read_values(saved(frame.to_csv()), values="close b").series[0].values) == [
        1,
        5,
        9,
        13,
    ]


@pytest.mark.parametrize("rule", ["first", "last", "mean", "sum"])
def test_rules_for_repeated_times_agree_with_pandas(saved, rule):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"g": rng.integers(3, size=90), "t": rng.integers(20, size=90)})
    frame["x"] = np.where(rng.random(90) < 0.3, np.nan, rng.normal(size=90))
    path = saved(frame.to_csv(index=False))
    series = read_values(path, by="g", options=ReadOptions(duplicates=rule)).series
    groups = frame.groupby(["g", "t"]).x
    expected = groups.agg(rule).where(groups.count() > 0)
    np.testing.assert_allclose(np.concatenate([each.values for each in series]), expected)
    assert_array_equal(series[1].times, expected[1].index)


@pytest.mark.parametrize(
    "words", [("1", "0"), ("1.0", "0.0"), ("yes", "No"), ("TRUE", "FALSE"), ("Y", "N"), ("T", "F")]
)
@pytest.mark.parametrize("name", ["rain", "success"])
def test_spellings_of_outcomes(saved, words, name):
    path = saved(table(f"day,wind,{name}", [1, 2, 3, 4], [3.5] * 4, [*words, "NA", words[0]]))
    assert_array_equal(read_outcomes(path).series[0].values, [1, 0, np.nan, 1])


def test_labelled_outcomes_need_the_label_of_success(saved):
    path = saved(table("year,winner", [1, 2, 3], ["Oxford", "Cambridge", ""]))
    with pytest.raises(InputError, match="--success"):
        read_outcomes(path, y="winner")
    assert_array_equal(read_outcomes(path, success="cambridge").series[0].values, [0, 1, np.nan])


def test_trials_covariates_and_future_rows(saved):
    path = saved("t,y,n,heat,wet,o\n2,0,2,1.5,no,0\n1,2,3,2.5,yes,1\n3,,,3.5,no,0\n4,,5,4.5,no,0\n")
    reading = read_outcomes(path, x=["heat", "wet", "t"], offset="o")
    (series,) = reading.series
    assert (reading.x_columns, series.future_rows) == (["heat", "wet", "t"], 2)
    assert_array_equal(series.trials, [3, 2, np.nan, 5])
    assert_array_equal(series.x, [[2.5, 1, 1], [1.5, 0, 2], [3.5, 0, 3], [4.5, 0, 4]])
    assert_array_equal(series.offset, [1, 0, 0, 0])


def test_summed_outcomes_count_their_trials(saved):
    path = saved("t,y,x\n1,1,5\n1,0,5\n1,,5\n2,1,6\n2,1,7\n")
    options = ReadOptions(duplicates="sum")
    (series,) = read_outcomes(path, options=options).series
    assert (list(series.values), list(series.trials)) == ([1, 2], [2, 2])
    with pytest.raises(InputError, match=r"row 6.*--x differs"):
        read_outcomes(path, x="x", options=options)


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("t,y,n\n1,1,2\n\n2,3,2\n", {}, "row 4, column 'y': '3' is more than the trials"),
        ("t,y\n1,1\n2,2\n", {}, "row 3.*--trials"),
        ("t,y\n1,1\n2,0.5\n", {}, "row 3.*not a count"),
        ("t,y\n1,-1\n2,1\n", {}, "row 2.*not a count"),
        ("t,y\n1,yes\n2,maybe\n3,no\n", {}, "row 3.*'maybe'"),
        ("t,y,n\n1,2,2\n2,1,\n", {}, "row 3, column 'n'.*missing beside an outcome"),
        ("t,y,x\n1,1,2\n2,1,NA\n", {"x": "x"}, "row 3, column 'x'"),
        ("t,y,n\n1,1,1\n2,0,2\n3,0,3\n", {}, "--trials 'n' or --trials none"),
        ("t,a,b\n1,1,1\n2,0,0\n", {}, "--y"),
    ],
)
def test_bad_outcomes_are_refused_with_their_row(saved, content, flags, message):
    with pytest.raises(InputError, match=message):
        read_outcomes(saved(content), **flags)


@pytest.mark.parametrize(
    "option",
    [{"sep": "ab"}, {"decimal": ";"}, {"encoding": "no"}, {"skip_rows": "x"}, {"date_order": "d"}],
)
def test_bad_options(option):
    with pytest.raises(InputError, match="--" + next(iter(option)).replace("_", "-")):
        ReadOptions(**option)
