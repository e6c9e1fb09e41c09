"""A file as people save it gives the same series as a clean one."""

import io
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

from jdiff.errors import InputError
from jdiff.tables import ReadOptions, limits, read_values

DATES = pd.to_datetime(["2024-01-12", "2024-01-15", "2024-01-16", "2024-01-17", "2024-02-01"])
VALUES = [1234.5, 1240.25, np.nan, -998.125, 1301.0]
BODY = "2024-01-12,1234.5\n2024-01-15,1240.25\n2024-01-16,\n2024-01-17,-998.125\n2024-02-01,1301\n"
CLEAN = "date,price\n" + BODY
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
FRAME = pd.DataFrame({"date": DATES, "price": VALUES})

FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": "# " + CLEAN.replace(",\n", ",NA\n").replace(",", "   "),
    "r row names": '"date" "price"\n'
    + "".join(
        f'"{row}" {line.replace(",", " ")}\n'
        for row, line in enumerate(BODY.replace(",\n", ",NA\n").split(), 1)
    ),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace(";1", ";1."),
    "thousands spaces": GERMAN.replace(";1", ";1\u202f"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("1301", '"1,301"'),
    "currency": CLEAN.replace(",1", ",$1").replace(",-", ",−$"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "title": "Prices, as exported\n\n" + CLEAN,
    "details": "Source,Bank\nRows,5\nDate,2024-03-01\n" + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "units": "date,price\n(day),(EUR)\n" + BODY,
    "details below": '"";price;flags\nDecimals;4;\nUpdated;14.04.2022 16:01;\n'
    + GERMAN.split("\n", 1)[1].replace(";\n", ";.;No value\r").replace("\n", ";\n"),
    "three header rows": "Field,price\nTicker,ABC\nDate,\n" + BODY,
    "empty rows": "\n" + CLEAN.replace("5\n", "5\n\n  \n,\n"),
    "trailing comma": CLEAN.replace("\n", ",\n"),
    "trailing comma in the data only": "date,price\n" + BODY.replace("\n", ",\n"),
    "short row": CLEAN.replace("16,\n", "16\n"),
    "names": " DATE , Price \n" + BODY.replace(",", ", "),
    "quoted with spaces": "".join(
        '"{}", "{}"\n'.format(*line.split(",")) for line in CLEAN.split()
    ),
    "footnotes": CLEAN + "Total,2777.625\n\nSource: a bank\n",
    "newest first": "date,price\n" + "\n".join(BODY.split()[::-1]),
    "unsorted": "date,price\n" + "\n".join(BODY.split()[index] for index in (3, 0, 4, 2, 1)),
    "no header": BODY,
    "numeric name": "date,0\n" + BODY,
    "pandas index": FRAME.to_csv(),
    **{f"missing as {word}": CLEAN.replace("16,", f"16,{word}") for word in (".", "NA", "n/a")},
}


def assert_clean(reading):
    (series,) = reading.series
    assert list(series.times) == list(DATES)
    np.testing.assert_array_equal(series.values, VALUES)
    assert (reading.rows, reading.rows_without_value) == (5, 1)


@pytest.mark.smoke
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_series(saved, form):
    assert_clean(read_values(saved(FORMS[form])))


def test_the_description_says_what_was_read_and_skipped(saved):
    reading = read_values(saved("Prices\n" + FORMS["newest first"] + "\nTotal,3\n"))
    assert reading.description.split(": ", 1)[1].split("\n") == [
        "5 rows from 2024-01-12 to 2024-02-01, 1 without a value.",
        "Columns: time 'date'; value 'price'.",
        "Notes: skipped row 1 above the data ('Prices'); skipped row 8 below the data ('Total'); "
        "newest first, so reversed.",
    ]
    assert list(reading.series[0].rows) == [7, 6, 5, 4, 3]


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(GERMAN.encode())))
    assert_clean(read_values("-"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_needs_its_flag(saved, encoding):
    path = saved(CLEAN.replace("price", "Größe").encode(encoding))
    with pytest.raises(InputError, match=r"row 1.*--encoding"):
        read_values(path)
    assert_clean(read_values(path, values="größe", options=ReadOptions(encoding=encoding)))


@pytest.mark.parametrize(
    "frame", [FRAME, FRAME.set_index("date"), FRAME.assign(date=DATES.date), FRAME.astype(str)]
)
def test_parquet(saved, frame):
    assert_clean(read_values(saved(frame.to_parquet())))


def test_parquet_keeps_periods_and_categories(saved):
    quarters = pd.PeriodIndex(["2020Q1", "2020Q2"] * 2, freq="Q")
    frame = pd.DataFrame({"site": pd.Categorical(list("bbaa")), "x": [1, 2, 3, 4]}, quarters)
    first, second = read_values(saved(frame.to_parquet()), by="site").series
    assert (first.name, list(first.values), list(second.times)) == ("a", [3, 4], list(quarters[:2]))


def test_a_workbook_with_notes_and_a_title(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    sheet = book.create_sheet("Prices")
    for row in [["A title"], [], [None, "date", "price"]]:
        sheet.append(row)
    for date, value in zip(DATES, VALUES, strict=True):
        sheet.append([None, date, None if np.isnan(value) else value])
    book.save(path := tmp_path / "book.xlsx")
    assert_clean(reading := read_values(path))
    assert list(reading.series[0].rows) == [4, 5, 6, 7, 8]

    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(InputError, match="--sheet"):
        read_values(path)
    assert_clean(read_values(path, options=ReadOptions(sheet="prices")))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (",,\n,,\n", "is empty"),
        ("date,price\n", "no rows of data"),
        ("date,price\n2024-01-01,NA\n2024-01-02,\n", "no|none"),
        (CLEAN.replace("1234.5", "about 12"), "row 2, column 'price': 'about 12' is not a number"),
        (CLEAN.replace("2024-01-12", "soon"), "row 2, column 'date': 'soon' is not a time"),
        ("Title\n\n" + CLEAN.replace("1301", "inf"), "row 8, .*not a finite number"),
        (CLEAN.replace("1240.25", "1240,25"), "row 3, .*one cell more"),
        (CLEAN.replace("2024-01-15", ""), "row 3, .*gives a value no time"),
        ('t,x,note\n1,2.5,\n2,3.5,"open\n3,4.5,\n4,5.5,\n', "row 3: a quotation mark"),
        ("t x z\n1 2 3\n2 5\n3 4 5\n4 4 5\n", "row 3, .*ends the row early"),
        ("0\n0.5\n0.7\n", "--header-row"),
        (b"PAR1 and no more", "damaged"),
        (b"PK\x03\x04 and no more", "not a readable xlsx"),
        (b"\xd0\xcf\x11\xe0", "Save it as xlsx"),
    ],
)
def test_a_bad_file_is_refused_with_its_row(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_values(saved(content))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*absent.csv"):
        read_values(tmp_path / "absent.csv")


def test_the_flags_that_errors_name_settle_them(saved):
    path = saved(CLEAN.replace("16,", "16,ND") + "2024-02-02,oops\n")
    assert_clean(read_values(path, options=ReadOptions(missing=["ND"], skip_rows="7")))
    path = saved("0\n0.5\n0.7\n")
    for header_row, values in [(0, [0, 0.5, 0.7]), (1, [0.5, 0.7])]:
        reading = read_values(path, options=ReadOptions(header_row=header_row))
        assert list(reading.series[0].values) == values


@pytest.mark.parametrize("limit", limits.LIMITS)
@pytest.mark.parametrize("content", [CLEAN, FRAME.to_parquet()], ids=["csv", "parquet"])
def test_limits(saved, monkeypatch, limit, content):
    monkeypatch.setitem(limits.LIMITS, limit, 1)
    with pytest.raises(InputError, match=f"past the limit of 1 {limit}"):
        read_values(saved(content))


def test_no_damaged_file_crashes_or_loses_a_row_silently(saved):
    rng = np.random.default_rng(0)
    forms = list(FORMS.values())
    for _ in range(300):
        text = list(forms[rng.integers(len(forms))])
        for at in rng.integers(len(text), size=2):
            text[at] = rng.choice(
                ["", '"', ",", ";", " ", "\n", "x", "9", "-", ".", ":", "\0", "é"]
            )
        try:
            reading = read_values(saved("".join(text)))
        except InputError:
            continue
        assert reading.rows >= 4 or "skipped" in reading.description, "".join(text)


@pytest.mark.parametrize("cell", ["7.5", " 7.5", "7.5 ", "\u00a07.5", "", "NA", "."])
def test_one_odd_cell_deep_in_a_long_file(saved, cell):
    cells = [cell if row == 777 else f"{row}.5" for row in range(1000)]
    path = saved("t,x\n" + "".join(f"{row},{text}\n" for row, text in enumerate(cells)))
    expected = np.arange(1000) + 0.5
    expected[777] = 7.5 if "7" in cell else np.nan
    np.testing.assert_array_equal(read_values(path).series[0].values, expected)
