"""Files as spreadsheets, data portals and trackers write them."""

import io
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from jdiff.errors import InputError
from jdiff.tables import ReadOptions, read_outcomes, read_values


def workbook(rows, stored=None):
    """The bytes of a workbook. `stored` is what each formula's cell holds after its name."""
    book, written, changed = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(written)
    with zipfile.ZipFile(written) as old, zipfile.ZipFile(changed, "w") as new:
        for name in old.namelist():
            part = old.read(name)
            if stored:
                part = re.sub(rb"><f>[^<]*</f><v ?(/>|></v>)", stored, part)
            new.writestr(name, part)
    return changed.getvalue()


def test_formulas_without_a_value_are_refused_where_they_are_used(saved):
    rows = [["t", "a", "b"], [1, 2.5, 1.5], [2, 3.5, "=B3*2"], [3, 1.5, 4.5]]
    for stored in (None, b"><f>B3*2</f><v>0</v>"):
        path = saved(workbook(rows, stored))
        with pytest.raises(InputError, match=r"row 3, column 'b'.*formula"):
            read_values(path, values="b")
        assert list(read_values(path, values="a").series[0].values) == [2.5, 3.5, 1.5]
    for stored, value in [(b"><f>B3*2</f><v>7</v>", 7), (b' t="str"><f>""</f><v></v>', np.nan)]:
        (series,) = read_values(saved(workbook(rows, stored)), values="b").series
        assert_array_equal(series.values, [1.5, value, 4.5])


def test_merged_cells_as_pandas_writes_them(tmp_path):
    path, index = tmp_path / "book.xlsx", [["a", "b"], [1, 2, 3]]
    frame = pd.DataFrame(np.arange(24.0).reshape(6, 4) + 0.5)
    frame.index = pd.MultiIndex.from_product(index, names=["site", "t"])
    frame[[0]].rename(columns={0: "x"}).to_excel(path)
    assert list(read_values(path, by="site").series[1].values) == [12.5, 16.5, 20.5]
    frame.index = pd.date_range("2024-01-01", periods=6, name="Date")
    frame.columns = pd.MultiIndex.from_product([["Close", "Open"], ["A", "B"]])
    frame.to_excel(path)
    assert_array_equal(read_values(path, values="Close B").series[0].values, frame["Close", "B"])


def test_excel_times_that_drift(saved):
    hours = pd.date_range("2024-01-01", periods=50, freq="h")
    drifting = hours - pd.to_timedelta(np.arange(50) // 10, "ms")
    path = saved(workbook([["time", "x"], *([time, 1.5] for time in drifting)]))
    assert list(read_values(path).series[0].times) == list(hours)


@pytest.mark.parametrize(
    "nested",
    [
        pd.Series([[1], [2, 3], []]),
        pd.Series([{"a": 1}, {"a": 2}, None]),
        pd.Series([[1], [2], []], dtype=pd.ArrowDtype(pa.list_(pa.int64()))),
        pd.Series([[("a", 1)]] * 3, dtype=pd.ArrowDtype(pa.map_(pa.string(), pa.int64()))),
    ],
)
def test_a_nested_parquet_column_is_skipped(saved, nested):
    frame = pd.DataFrame({"t": [1, 2, 3], "tags": nested, "x": [1.5, 0.5, 2.5]})
    reading = read_values(saved(frame.to_parquet()))
    assert list(reading.series[0].values) == [1.5, 0.5, 2.5]
    assert "'tags'" in reading.description


@pytest.mark.parametrize("blank", ["", "None"])
def test_unlinked_spots_are_skipped(columns, blank):
    path = columns({"TRACK_ID": [blank, 0, 0, 1, 1, blank], "FRAME": [0, 1] * 3, "X": range(6)})
    reading = read_values(path, values="X", by="TRACK_ID")
    assert [list(series.values) for series in reading.series] == [[2, 1], [4, 3]]
    assert "skipped 2 rows with no 'TRACK_ID'" in reading.description


def test_other_rows_without_a_label_are_asked_about(columns):
    path = columns({"site": ["a", "", "b", ""], "t": [1, 2, 1, 2], "x": [5, 6, 7, 8]})
    with pytest.raises(InputError, match=r"row 3.*--unlabelled skip.*--unlabelled above"):
        read_values(path, by="site")
    for rule, values in [("skip", [7]), ("above", [7, 8])]:
        reading = read_values(path, by="site", options=ReadOptions(unlabelled=rule))
        assert list(reading.series[1].values) == values


COMMENTS = '# Use of these data\n#\n# Since 1958, at 3,400 m; see "notes, and\n# 1 2 3 4\n#\n' * 4
MONTHLY = "".join(f"1958,{month},31{month}.5\n" for month in range(1, 7))


@pytest.mark.parametrize(
    "content",
    [
        COMMENTS + "year,month,co2\n" + MONTHLY,
        COMMENTS + "\n# year,month,co2\n" + MONTHLY,
        COMMENTS.replace("#", "%") + "% year month co2\n" + MONTHLY.replace(",", "   "),
        COMMENTS + "#year month co2\n#yr mo ppm\n" + MONTHLY.replace(",", " "),
    ],
)
def test_comment_lines_above_the_header(saved, content):
    (series,) = read_values(saved(content)).series
    assert (series.name, str(series.times[0]), len(series.times)) == ("co2", "1958-01", 6)
    assert series.rows[-1] == content.count("\n")


def test_a_commented_header_above_labels_is_kept(saved):
    reading = read_outcomes(saved("# shot\nH\nM\nH\n"), success="H")
    assert (reading.series[0].name, list(reading.series[0].values)) == ("shot", [1, 0, 1])


@pytest.mark.parametrize("year", ["{}", "X{}", "{0} [YR{0}]"])
@pytest.mark.parametrize(
    "title", ["", '"Data Source","Indicators",\n\n"Updated","2024-06-28",\n\n']
)
def test_years_across(saved, title, year):
    names = ",".join(year.format(each) for each in range(2001, 2005))
    rows = "Aland,AL,1.5,2.5,,4.5,\nBland,BL,7.5,6.5,5.5,3.5,\nCland,CL,,,,,\n"
    path = saved(f"{title}Country Name,Code,{names},\n{rows}")
    with pytest.raises(InputError, match="--by 'Country Name'"):
        read_values(path)
    first, second, _ = read_values(path, by="country name").series
    assert (first.name, list(second.times)) == ("Aland", [2001, 2002, 2003, 2004])
    assert_array_equal(first.values, [1.5, 2.5, np.nan, 4.5])


def test_years_across_with_days_down_are_series(saved):
    path = saved("day,2001,2002,2003\n1,4,5,6\n2,7,8,9\n3,5,3,1\n")
    assert list(read_values(path, values="2002").series[0].values) == [5, 8, 3]
    reading = read_values(path, by="day", options=ReadOptions(layout="wide"))
    assert list(reading.series[1].values) == [7, 8, 9]
