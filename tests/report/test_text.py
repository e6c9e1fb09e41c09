import csv
import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from jdiff.errors import printable
from jdiff.report import Report, Table
from jdiff.report.text import file_name, file_names, netcdf_name, write_csv

NAMES = ["../up", "a/b", "a_b", "a b", "", ".", "CON", "-rf", "x" * 400, "é\n", "\x1b[31m", "降水"]


def test_control_characters_are_shown_not_obeyed():
    assert printable("\x1b[2J[red]é\n\u202e") == r"\x1b[2J[red]é\n\u202e"


def test_file_names_are_distinct_and_stay_in_their_folder(tmp_path):
    for name in NAMES:
        (tmp_path / file_name(name)).touch()
    assert len(list(tmp_path.iterdir())) == len(NAMES)
    assert file_name("GDP_2020") == "GDP_2020"


def test_netcdf_names_survive_a_file(tmp_path):
    dataset = xr.Dataset({netcdf_name(name): index for index, name in enumerate(NAMES)})
    dataset.to_netcdf(tmp_path / "names.nc", engine="h5netcdf")
    assert xr.load_dataset(tmp_path / "names.nc", engine="h5netcdf").equals(dataset)
    assert len(dataset) == len(NAMES)


def test_csv_holds_no_formula_and_keeps_negative_numbers():
    index = pd.Index(["@a", "b;=1"], name="+name")
    frame = pd.DataFrame(
        {"=x": ["=1+1", " -2"], "kind": pd.Categorical(["=c", "d"]), "v": -1.5}, index
    )
    assert list(csv.reader(io.StringIO(write_csv(frame)))) == [
        ["'+name", "'=x", "kind", "v"],
        ["'@a", "'=1+1", "'=c", "-1.5"],
        ["b;'=1", "' -2", "d", "-1.5"],
    ]
    assert frame.iloc[0, 0] == "=1+1"


class Result(Report):
    def blocks(self):
        rows = [["<b>\x1b", np.float32(0.5)], ["long name", 12345.6], ["c", np.nan]]
        return ["On <i>.", Table(["model", "value"], rows)]


def test_a_report_prints_as_text_and_as_escaped_html():
    assert str(Result()).split("\n") == [
        "On <i>.",
        "",
        "model       value",
        r"<b>\x1b    0.5000",
        "long name   12346",
        "c               -",
    ]
    page = Result()._repr_html_()
    assert "<td>&lt;b&gt;" in page
    assert "<i>" not in page


@pytest.mark.parametrize(("rows", "lines"), [(4, 5), (1000, 7)])
def test_a_long_table_loses_its_middle(rows, lines):
    text = str(Table(["n"], [[row] for row in range(rows)], max_rows=4))
    assert len(text.split("\n")) == lines
    assert str(rows - 1) in text


def test_file_names_differ_by_more_than_case():
    names = file_names(["ab", "AB", "Ab", "Cd", "\u212b", "\u00e5"])
    assert len({name.casefold() for name in names.values()}) == 6
    assert names["Cd"] == "Cd"
