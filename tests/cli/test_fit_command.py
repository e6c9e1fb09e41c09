import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from jdiff.binary import load
from jdiff.cli import main
from tests.binary.statistical import grid

Y = np.random.default_rng(0).binomial(3, 0.3, 40)
SCALE = 1.5 / np.sqrt(40)


@pytest.fixture
def run(tmp_path, capsys):
    def call(table, *flags):
        pd.DataFrame(table).to_csv(tmp_path / "data.csv", index=False)
        status = main(["fit", str(tmp_path / "data.csv"), *map(str, flags)])
        return status, *capsys.readouterr()

    return call


def test_json_forecast_and_files(run, tmp_path):
    table = pd.DataFrame({"year": 1980 + np.arange(40), "y": Y, "n": 3}).drop([7, 8])
    status, out, _ = run(table, "--forecast", 6, "--json", "--out", tmp_path / "out")
    document = json.loads(out)
    exact = grid.solve(table["y"].reindex(range(46)).to_numpy(), 3, sd_scale=SCALE, heavy=True)
    assert status == 0
    assert document["time"] == list(range(1980, 2020))
    np.testing.assert_allclose(document["probability"]["mean"], exact.smoothed[:40], atol=0.02)
    np.testing.assert_allclose(document["forecast"]["mean"], exact.smoothed[40:], atol=0.025)
    assert {"mean", "sd", "ess", "r_hat"} <= set(document["parameters"]["level_sd"])
    assert (
        load(tmp_path / "out/fit.nc").probability.mean.tolist() == document["probability"]["mean"]
    )
    assert (tmp_path / "out/fit.png").stat().st_size > 0


def test_a_folder_holds_one_fit_and_loses_nobody_elses_file(run, tmp_path):
    table, out = {"y": Y, "n": 3}, tmp_path / "out"
    assert run(table, "--forecast", 6, "--out", out)[0] == 0
    (out / "notes.txt").write_text("mine")
    status, _, error = run(table, "--out", out)
    assert (status, "in place of an earlier fit's" in error) == (0, True)
    names = {"files.csv", "fit.nc", "fit.png", "probability.csv", "notes.txt"}
    assert {path.name for path in out.iterdir()} == names

    (out / "forecast.csv").write_text("mine")
    status, _, error = run(table, "--forecast", 6, "--out", out)
    assert (status, "is in the way" in error) == (2, True)
    assert (out / "forecast.csv").read_text() == "mine"
    before = (out / "probability.csv").read_bytes()
    assert main(["fit", str(out / "probability.csv"), "--out", str(out)]) == 2
    assert (out / "probability.csv").read_bytes() == before


def test_overdispersion_is_added_when_the_evidence_is_clear(run):
    random = np.random.default_rng(0)
    table = {"y": random.binomial(900, random.beta(12, 28, 40)), "n": 900}
    document = json.loads(run(table, "--forecast", 2, "--json")[1])
    assert "Overdispersion" in document["model"]
    assert document["checks"]["log_bayes_factor_for_overdispersion"] > 3
    assert np.ptp(document["underlying"]["mean"]) < np.ptp(document["probability"]["mean"]) / 2
    assert {"median", "underlying"} <= document["forecast"].keys()
    assert "so overdispersion is added" in run(table)[1]
    assert run(table, "--overdispersion", "no")[1].startswith("THE COUNTS REJECT")
    assert "Overdispersion" in run({"y": Y, "n": 3}, "--overdispersion", "yes")[1]
    assert "needs counts" in run({"y": Y % 2}, "--overdispersion", "yes")[2]


def test_rows_may_share_a_time_unless_they_look_like_a_panel_or_like_copies(run):
    table = pd.DataFrame({"day": np.arange(40) // 2, "y": Y, "n": 3})
    houses = table.assign(house=list("abcdefgh") * 5)
    status, out, _ = run(houses, "--x", "house", "--forecast", 2, "--effects", "--json")
    document = json.loads(out)
    assert (status, document["time"]) == (0, table["day"].tolist())
    assert {"house_sd", "house_effect[h]"} < document["parameters"].keys()
    assert (document["forecast"]["time"], len(document["effects"])) == ([20, 21], 8)
    assert "--by 'site'" in run(table.assign(site=["a", "b"] * 20))[2]
    assert "sum or keep" in run(pd.concat([table[::2]] * 2))[2]


@pytest.mark.slow
def test_sessions_lapses_priors_and_a_drifting_weight(run, tmp_path):
    table = {"y": Y, "n": 3, "block": np.arange(40) // 10, "cue": np.cos(np.arange(40))}
    flags = [
        "--session",
        "block",
        "--varying-x",
        "cue",
        "--chance",
        0.1,
        "--lapse",
        "--above",
        0.12,
    ]
    status, out, _ = run(
        table, *flags, "--prior", "level_sd=0", "--json", "--out", tmp_path / "out"
    )
    document = json.loads(out)
    names = {"level_jump_sd", "coefficient_sd[cue]", "coefficient_jump_sd[cue]", "lapse"}
    assert (status, document["parameters"].keys()) == (0, names)
    assert min(document["probability"]["lower"]) >= 0.1
    assert document["first_above"]["level"] == 0.12
    assert "weight[cue]" in pd.read_csv(tmp_path / "out/probability.csv")


def test_a_pooled_fit_is_one_object_with_its_series(run, tmp_path):
    table = {"rat": np.repeat(list("dcba"), 10), "y": Y, "n": 3}
    flags = ["--by", "rat", "--pool", "--forecast", 2, "--above", 0.05, "--out", tmp_path / "out"]
    status, out, _ = run(table, *flags, "--json")
    document = json.loads(out)
    assert (status, len(document["probability"]["mean"])) == (0, 10)
    assert [each["series"] for each in document["series"]] == list("abcd")
    assert document["series"][0]["forecast"]["time"] == [10, 11]
    saved = pd.read_csv(tmp_path / "out/probability.csv")
    assert saved[saved["series"] == "d"]["y"].tolist() == Y[:10].tolist()
    assert load(tmp_path / "out/fit.nc").converged
    assert "not with --trend" in run(table, "--by", "rat", "--pool", "--trend", "ar1")[2]


def test_a_failure_to_converge_comes_first_and_exits_with_3(run):
    status, out, _ = run({"y": Y, "n": 3}, "--max-draws", 20)
    assert status == 3
    assert out.startswith("NOT CONVERGED")


def test_by_goes_on_past_an_empty_series(run):
    table = {"site": ["a"] * 40 + ["b"] * 30 + ["c"] * 2, "y": [*Y, *Y[:30], None, None], "n": 3}
    status, out, _ = run(table, "--by", "site", "--json")
    a, b, c = json.loads(out)
    assert (status, a["status"], len(b["probability"]["mean"])) == (0, "ok", 30)
    assert "missing" in c["status"]


@pytest.mark.slow
def test_links_are_ranked_by_evidence(run):
    _, out, _ = run({"y": Y, "n": 3}, "--link", "probit", "--link", "t:4", "--json")
    rate, law = Y.mean() / 3, stats.t(4)
    unit = stats.norm.pdf(stats.norm.ppf(rate)) / law.pdf(law.ppf(rate))
    exact = {
        name: grid.solve(Y, 3, cdf, sd_scale=SCALE * size, start_sd=2 * size, heavy=True)
        for name, cdf, size in [("probit", stats.norm.cdf, 1), ("t:4", law.cdf, unit)]
    }
    document = json.loads(out)
    assert document[0]["log_evidence"] > document[1]["log_evidence"]
    for entry in document:
        assert entry["log_evidence"] == pytest.approx(exact[entry["link"]].log_evidence, abs=0.05)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--nu", 4], "--nu needs"),
        (["--link", "t:4", "--nu", 5], "no number of its own"),
        (["--link", "cauchy"], "no link named"),
        (["--link", "logit", "--sampler", "augmentation"], "not a scale mixture"),
        (["--trend", "cubic"], "no trend named"),
        (["--varying"], "needs --x"),
        (["--x", "dose", "--forecast", 2], "add a row for 41"),
    ],
)
def test_refusals(run, flags, message):
    status, out, error = run(
        {"day": np.arange(1, 41), "y": Y, "n": 3, "dose": Y / 7}, "--y", "y", *flags
    )
    assert (status, out) == (2, "")
    assert message in error


def test_groups_that_differ_only_in_case_keep_their_own_files(run, tmp_path):
    table = {"site": ["ab"] * 40 + ["AB"] * 40, "y": [*Y, *(3 - Y)], "n": 3}
    assert run(table, "--by", "site", "--out", tmp_path / "out")[0] == 0
    assert len({path.name.lower() for path in tmp_path.glob("out/fit-*.nc")}) == 2
    index = pd.read_csv(tmp_path / "out/files.csv").set_index("of")["jdiff_fit_file"]
    assert load(tmp_path / "out" / index["AB"].min()).data.successes.tolist() == list(3 - Y)


def test_a_second_fit_never_lies_beside_the_first(run, tmp_path, monkeypatch):
    """What a kill would leave is what the folder holds before each change to it."""
    out, moments = tmp_path / "out", []

    def files():
        return {x.name: x.read_bytes() for x in out.iterdir() if x.is_file() and x.name[0] != "."}

    def watched(change):
        return lambda *given, **more: moments.append(files()) or change(*given, **more)

    run({"y": Y, "n": 3}, "--out", out)
    first = files()
    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(Path, name, watched(getattr(Path, name)))
        run({"y": 3 - Y, "n": 3}, "--out", out)
    second = files()
    for moment in moments:
        owners = [
            {name for name in fit if moment.get(name) == fit[name]} - {"files.csv"}
            for fit in (first, second)
        ]
        assert not all(owners)
        assert len(max(owners, key=len)) == len(first) - 1 or "UNFINISHED.txt" in moment

    for name, content in next(x for x in moments if "UNFINISHED.txt" in x).items():
        (out / name).write_bytes(content)
    assert run({"y": Y, "n": 3}, "--out", out)[0] == 0
    assert files().keys() == first.keys()
