from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from jdiff import datasets
from jdiff import diffusion as d
from jdiff.cli import demo
from jdiff.errors import InputError
from jdiff.runtime.streams import normal_at, stream
from jdiff.studies import load
from jdiff.studies.binary_truth import simulated
from jdiff.sweep.grid import cell_key

CONFIGS = Path(__file__).parents[2] / "configs"
METHODS = [
    "fractional",
    "fractional_common",
    "fractional_specific",
    "intrinsic",
    "intrinsic_raw",
    "intrinsic_differences",
    "intrinsic_w",
    "conventional",
]
PAIRS = ["drift:brownian", "mean_reverting:brownian", "mean_reverting:drift"]
FACTORS = {"method": METHODS, "pair": PAIRS, "b": 0.3, "prior_mean": 0.2, "prior_sd": 2.0}


@jax.jit
def by_the_library(path, alpha, sigma):
    """The same factors, each from its own public function and the stored path."""
    models = d.Brownian(), d.Drift(), d.MeanReverting(alpha)
    options = {"path": path, "sigma": sigma}

    def simultaneous(training):
        return d.simultaneous_log_ibf(models, training=training, **options)

    def factors(i, j):
        pair = models[i], models[j]
        return [
            *(d.log_fbf(*pair, b=b, **options) for b in (0.3, 1 / path.steps.size, None)),
            d.log_ibf(*pair, **options),
            *(simultaneous(t)[i] - simultaneous(t)[j] for t in ("raw", "differences", "w")),
            d.log_cbf(*pair, prior=d.Normal(0.2, 2.0), **options),
        ]

    return jnp.array([factors(1, 0), factors(2, 0), factors(2, 1)]).T


def test_simulated_factors_are_the_librarys():
    truths = {"brownian": d.Brownian(), "drift": d.Drift(), "mean_reverting": d.MeanReverting(0.7)}
    grid = {"truth": list(truths), "T": [10.01, 2], "step": 0.25, "alpha": 0.7, "theta": 0.4}
    grid |= {"assumed_alpha": [0.1, 2], "sigma": [0.5, 2], "x0": 3} | FACTORS
    config = {"kind": "diffusion", "replicates": 2, "zip": [["assumed_alpha", "sigma"]]}
    results = load(config | {"grid": grid, "seed": 5}).run().dataset
    assert results["T"].values.tolist() == [2, 10]

    noise = jax.jit(
        lambda: normal_at(stream(cell_key(5, np.uint64(0), np.int64(1))), np.arange(40))
    )()
    for truth, model in truths.items():
        path = d.advance(
            model, d.State.initial(3.0), np.full(40, 0.25), noise, sigma=2.0, theta=0.4
        )
        cell = results.sel(truth=truth, T=10, replicate=1).isel(assumed_alpha_sigma=1)
        np.testing.assert_allclose(cell["log_bayes_factor"], by_the_library(path, 2.0, 2.0), 1e-10)


def test_a_files_factors_are_the_librarys(tmp_path):
    rng = np.random.default_rng(0)
    times, values = np.cumsum(rng.integers(1, 4, 60)), 5 + rng.normal(size=60).cumsum()
    pd.DataFrame({"t": times, "=cost$_$": values}).to_csv(tmp_path / "data.csv", index=False)
    grid = {"alpha": 0.3, "sigma": 1.2, "level": 4, "T": times[[7, 40]] - times[0]} | FACTORS
    data = {"file": str(tmp_path / "data.csv"), "time": "t"}
    study = {"kind": "series", "title": "$x_$", "data": data, "grid": grid}
    result = load(study).run(out=tmp_path / "out")
    expected = by_the_library(d.Path(times[:41], values[:41] - 4), 0.3, 1.2)
    np.testing.assert_allclose(result.dataset["log_bayes_factor"][0, ..., 1], expected, 1e-10)

    table, _ = result.save_extras(tmp_path / "out")
    assert set(pd.read_csv(table)["series"]) == {"'=cost$_$"}
    pd.DataFrame({"t": times, "=cost$_$": -values}).to_csv(tmp_path / "data.csv", index=False)
    with pytest.raises(InputError, match="another config's results"):
        load(study).run(out=tmp_path / "out")


def test_the_gdp_config_gives_the_reference_value(tmp_path):
    result = load(CONFIGS / "gdp.toml", ["grid.alpha=[0.1, 0.2]"]).run()
    cell = {"alpha": 0.2, "sigma": 0.018, "method": "intrinsic"}
    found = result.dataset["log_bayes_factor"].sel(cell).item()
    assert found == pytest.approx(58.7947255386 - 69.9892260844, abs=1e-8)
    assert len(result.save_extras(tmp_path)) == 2


def test_compare_gives_the_reference_values_and_fails_one_cell_alone(tmp_path):
    grid = {"plain": True, "points": [100, 101]}
    result = load({"kind": "compare", "data": {"dataset": "nile"}, "grid": grid}).run()
    factors = result.dataset["log_bayes_factor"].sel(points=100, series="nile")
    np.testing.assert_allclose(factors, [0, -2.62073, 8.68565, 9.53568], atol=1e-4)
    assert "1 of 2 evaluations failed" in str(result)
    assert "has 100 points, not 101" in str(result)
    assert len(result.save_extras(tmp_path)) == 2


def test_the_tokyo_config_gives_the_reference_values_on_seattle(monkeypatch, tmp_path):
    monkeypatch.setattr(datasets, "tokyo", datasets.seattle)
    settings = ["grid.link=[probit]", "grid.trend=level", "grid.sd_prior=0.5", "grid.start_prior=2"]
    result = load(CONFIGS / "tokyo.toml", settings).run()
    (row,) = result.table().itertuples()
    assert row.log_evidence == pytest.approx(-435.466, abs=0.05)
    assert row.level_sd == pytest.approx(0.0953, abs=4 * 0.0237 / 400**0.5)
    assert (row.converged, row.model_probability) == (1, 1)
    assert result.dataset["probability"].sel(time=180).item() == pytest.approx(0.1607, abs=0.015)
    assert len(result.save_extras(tmp_path)) == 2


def test_a_binary_file_with_gaps_keeps_its_dates(tmp_path):
    data = datasets.seattle().set_axis(pd.date_range("2012-01-01", periods=366, name="date"))
    data = data.drop(data.index[100:130])
    data.to_csv(tmp_path / "rain.csv", sep=";")
    (tmp_path / "rain.toml").write_text(
        'kind = "binary"\nrecord = "fit"\nsampler.draws = 8\n'
        'data = { file = "rain.csv", y = "y", trials = "n", read.sep = ";" }'
    )
    result = load(tmp_path / "rain.toml").run(out=tmp_path / "out")
    np.testing.assert_array_equal(result.dataset["time"], data.index)
    assert "NOT CONVERGED" in str(result)
    assert len(result.save_extras(tmp_path)) == 2


@pytest.mark.slow
def test_a_binary_study_takes_categories_sessions_lapses_and_priors(tmp_path):
    rows = np.arange(24)
    table = {"y": rows % 3 > 0, "side": np.where(rows % 2, "L", "R"), "block": rows // 8}
    pd.DataFrame(table).to_csv(tmp_path / "task.csv", index=False)
    data = {"file": str(tmp_path / "task.csv"), "y": "y", "x": "side", "session": "block"}
    config = {"kind": "binary", "record": "fit", "data": data, "priors": {"level_sd": 0.1}}
    found = load(config | {"grid": {"chance": 0.5, "lapse": "yes"}}).run().dataset
    assert {"lapse", "level_jump_sd"} <= {name.removeprefix("fitted_") for name in found}
    assert sum("side_effect" in name for name in found) == 2
    assert "level_sd" not in found
    assert found["lower"].min() >= 0.5


def test_rows_without_covariates_cannot_lengthen_the_time_step(tmp_path):
    table = pd.DataFrame({"day": range(8), "y": [1, None, 0, None] * 2, "dose": [1, None] * 4})
    table.to_csv(tmp_path / "doses.csv", index=False)
    data = {"file": str(tmp_path / "doses.csv"), "y": "y", "x": "dose"}
    with pytest.raises(InputError, match="step by 1, but those with covariates by 2"):
        load({"kind": "binary", "data": data}).run()


def test_simulated_binary_series_are_recovered_worse_when_flipped(tmp_path):
    small = ["replicates=4", "grid.T=366", "grid.link=probit", "grid.flip=[0, 0.2]"]
    result = load(CONFIGS / "binary_simulation.toml", [*small, "grid.sd_prior=0.5"]).run()
    clean, flipped = result.table().itertuples()
    assert result.failures == (0, 8)
    assert clean.coverage_mean > 0.8 > flipped.coverage_mean
    assert 1.5 * clean.rmse_mean < flipped.rmse_mean
    assert len(result.save_extras(tmp_path)) == 2


def test_the_true_model_is_chosen_and_more_replicates_keep_the_first(tmp_path):
    grid = {"T": 200, "true_trend": ["none", "level"], "true_sd": 0.2, "trend": ["none", "level"]}
    config = {"kind": "binary", "grid": grid | {"sd_prior": 0.5}, "record": "evidence"}
    few = load(config | {"replicates": 5}).run(out=tmp_path)
    more = load(config | {"replicates": 20}).run(out=tmp_path)
    assert more.dataset["log_evidence"].isel(replicate=slice(5)).equals(few.dataset["log_evidence"])
    chosen = more.summarised["chosen_mean"].transpose("true_trend", "trend").values
    np.testing.assert_allclose(chosen.sum(1), 1)
    assert chosen[0, 0] >= 0.9
    assert chosen[1, 1] >= 0.7


def test_every_part_of_a_binary_truth_reaches_the_series():
    truth = {"true_link": "logit", "true_trend": "ar1", "true_sd": 1e-9, "true_phi": 0.5}
    truth |= {
        "true_period": None,
        "true_effect": 0.7,
        "true_overdispersion": 0.2,
        "true_rate": 0.01,
    }
    series, chance = simulated(np.random.default_rng(0), T=4000, trials=50, flip=0, **truth)
    fitted = stats.linregress(series.x[:, 0], special.logit(chance))
    assert fitted.slope == pytest.approx(0.7, abs=4 * fitted.stderr)
    assert fitted.stderr * np.sqrt(4000) == pytest.approx(0.2, rel=0.06)
    assert fitted.intercept == pytest.approx(special.logit(0.01), abs=4 * 0.5)
    assert series.values.mean() == pytest.approx(50 * chance.mean(), rel=0.1)


def test_the_large_sweep_at_a_small_size(tmp_path):
    sweep = load(CONFIGS / "large_sweep.toml").sweep
    assert sweep.cells * sweep.grid.replicates * 8 > 100e9
    result = load(CONFIGS / "large_sweep.toml", ["replicates=20"]).run()
    means = result.dataset["log_bayes_factor_mean"].squeeze()
    # The right α gains α/4 a unit of time, of which the fraction b is spent on training.
    right = means.sel(alpha=2, assumed_alpha=2, T=2000)
    np.testing.assert_allclose(right, (1 - right["b"]) * 2 / 4 * 2000, rtol=0.06)
    assert len(result.save_extras(tmp_path)) == 2


def test_memory_does_not_grow_with_the_horizon():
    short, long = (
        load(CONFIGS / "quickstart.toml", [f"grid.T=[{T}]", "grid.b=0.1"]).sweep.plan.chunk_bytes
        for T in (10, 10**8)
    )
    assert long < 1.1 * short


def test_every_shipped_config_is_run_by_some_test():
    tests = "".join(
        path.read_text("utf-8") for path in Path(__file__).parents[1].rglob("test_*.py")
    )
    # Those of configs/paper/, and the design study, are run with their figures.
    assert all(path.name in tests for path in CONFIGS.glob("*.toml") if path.stem != "design")


@pytest.mark.smoke
def test_the_demo_finds_more_evidence_with_time():
    result = demo._sweep()
    assert (result.dataset["log_bayes_factor_mean"].diff("T") > 0).all()
    assert len(result.table()) == 15
    assert len(result.plot().axes[0].lines) == 3
