import errno
import json
import os
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr

from jdiff.cli import main

QUICKSTART = str(Path(__file__).parents[2] / "configs" / "quickstart.toml")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.smoke
def test_the_quickstart_survives_a_full_disk_and_keeps_its_folder(capsys, monkeypatch):
    def full(descriptor):
        if len(list(Path().glob("results/*/chunks/[0-9]*"))) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert main(["run", QUICKSTART]) == 2
    assert "No space left on device. Mend that, and the same" in capsys.readouterr().err

    assert main(["run", QUICKSTART]) == 0
    assert "45 cells × 500 replicates" in capsys.readouterr().out
    results = xr.load_dataset("results/quickstart/results.nc")
    factors = results["log_bayes_factor"].squeeze()
    assert dict(factors.sizes) == {"alpha": 3, "b": 3, "T": 5, "replicate": 500}
    assert json.loads(results.attrs["config"])["grid"]["x0"] == 0
    assert {"seed", "versions", "device", "format_version"} <= results.attrs.keys()
    table = pd.read_csv("results/quickstart/results.csv").set_index(["alpha", "b", "T"])
    expected = factors.sel(alpha=0.2, b=0.1, T=50).mean().item()
    assert table.loc[(0.2, 0.1, 50), "log_bayes_factor_mean"] == pytest.approx(expected)

    assert main(["run", QUICKSTART, "--set", "seed=2", "--out", "results/quickstart"]) == 2
    assert "another config's results" in capsys.readouterr().err
    assert main(["run", QUICKSTART, "--set", "memory=2GB", "--set", "title=New"]) == 0
    assert [path.name for path in Path("results").iterdir()] == ["quickstart"]


def test_a_starter_can_be_sized_without_writing_anything(capsys):
    assert main(["init", "mine.toml"]) == 0
    assert main(["init", "mine.toml"]) == 2
    assert main(["run", "mine.toml", "--dry-run"]) == 0
    printed = capsys.readouterr().out
    assert "48 = 2 truth × 8 T × 3 alpha" in printed
    assert "384 kB without the summary" in printed
    assert os.listdir() == ["mine.toml"]


def test_an_oversized_study_is_refused_and_leaves_no_folder(capsys):
    assert main(["run", QUICKSTART, "--set", "replicates=1000000000"]) == 2
    assert "The results would take 363 GB" in capsys.readouterr().err
    assert not os.listdir()


def test_a_config_takes_more_replicates_in_its_own_folder():
    for count, out in [(30, "grown"), (80, "grown"), (80, "fresh")]:
        assert main(["run", QUICKSTART, "--set", f"replicates={count}", "--out", out]) == 0
    grown, fresh = (xr.load_dataset(f"{out}/results.nc") for out in ("grown", "fresh"))
    xr.testing.assert_allclose(grown, fresh, rtol=1e-12)
    assert grown.attrs == fresh.attrs
    assert json.loads(Path("grown/sweep.json").read_text())["plan"]["first"] == 30


def test_shifted_dates_are_other_data_and_any_century_is_kept(capsys):
    def write(first):
        days = pd.date_range(first, periods=30, unit="s")
        pd.DataFrame({"date": days, "y": [0, 1, 1] * 10}).to_csv("data.csv", index=False)

    Path("study.toml").write_text('kind = "binary"\nrecord = "fit"\n[data]\nfile = "data.csv"\n')
    write("1650-03-01")
    assert main(["run", "study.toml"]) == main(["run", "study.toml"]) == 0
    assert str(xr.load_dataset("results/study/results.nc")["time"].values[0])[:10] == "1650-03-01"
    write("1650-03-08")
    assert main(["run", "study.toml"]) == 2
    assert "other data" in capsys.readouterr().err
