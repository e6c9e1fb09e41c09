import json

import numpy as np
import pandas as pd
import pytest

from jdiff import compare, datasets
from jdiff.cli import main


@pytest.fixture
def nile(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    datasets.nile().rename_axis("year").to_csv("nile.csv")
    return "nile.csv"


def document(capsys, *arguments):
    assert main(["compare", *arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.smoke
def test_json_has_the_reference_values(nile, capsys):
    found = document(capsys, nile, "--plain")
    assert found["log_bayes_factor"]["stationary"] == pytest.approx(9.53568, abs=1e-4)
    assert sum(found["probability"].values()) == pytest.approx(1)


def test_flags_reach_the_library(nile, capsys):
    flags = "--plain --log --alpha 0.5 --sigma 0.2 --level 6.8 --method fractional"
    found = document(capsys, nile, *flags.split(), "--model", "drift=3", "--model", "stationary=1")
    options = {"alpha": 0.5, "sigma": 0.2, "level": 6.8, "models": {"drift": 3, "stationary": 1}}
    expected = compare(np.log(datasets.nile()), plain=True, method="fractional", **options)
    assert found["log_bayes_factor"] == pytest.approx(expected.log_bayes_factor)
    assert found["probability"] == pytest.approx(expected.probability)


def test_each_part_has_a_flag(nile, capsys):
    found = document(capsys, nile, "--period", "5", "--without", "shift", "--weight", "noise=0.5")
    expected = compare(datasets.nile(), period=5, shift_weight=0, noise_weight=0.5)
    assert found["probability"] == pytest.approx(expected.probability)
    assert found["findings"]["seasons"][0]["steps"] == 5
    assert document(capsys, nile)["findings"]["shift"]["time"] == 1899


def test_groups_each_get_a_status(nile, capsys):
    rows = pd.read_csv(nile).assign(river=["=short"] * 2 + ["long"] * 98)
    rows.to_csv("rivers.csv", index=False)
    found = document(capsys, "rivers.csv", "--by", "river", "--plain", "--csv", "out.csv")
    assert {x["series"]: x["status"] for x in found} == {
        "=short": "fewer than 4 points",
        "long": "ok",
    }
    assert len(pd.read_csv("out.csv")) == 2


def test_the_printed_answer_with_windows_and_a_figure(nile, capsys, tmp_path):
    assert main(["compare", nile, "--plain", "--rolling", "90", "--plot", "nile.png"]) == 0
    printed = capsys.readouterr().out
    assert "The series returns after a shock" in printed
    assert "Runs of 90 values" in printed
    assert (tmp_path / "nile.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("values", "flags", "cause"),
    [
        ([3, 1, 0, 2, 5], "--log", "row 4"),
        ([3, 3, 3, 3, 3], "--plain", "constant"),
        ([3, 1, 4, 1, 5], "--sigma 0", "sigma"),
        ([3, 1, 4, 1, 5], "--model drift=x --model brownian=1", "weight"),
        ([3, 1, 4, 1, 5], "--weight break=0.1", "one of season"),
        ([3, 1, 4, 1, 5], "--weight shift=0.1 --without shift", "once"),
        ([3, 1, 4, 1, 5], "--csv in.csv", "input file"),
    ],
)
def test_bad_input_exits_with_2(nile, capsys, values, flags, cause):
    pd.DataFrame({"time": range(5), "value": values}).to_csv("in.csv", index=False)
    assert main(["compare", "in.csv", *flags.split()]) == 2
    assert cause in capsys.readouterr().err
