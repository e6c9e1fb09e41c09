from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from jdiff import compare, datasets
from jdiff.errors import InputError
from jdiff.studies import load
from tests.binary.statistical import grid

CONFIGS = Path(__file__).parents[2] / "configs"
GDP = {"dataset": "gdp", "log": True}


@pytest.mark.parametrize(
    "changes",
    [
        ["compare.plain=true", "compare.fit_alpha=false", "bounds={longest_half_life=[2.5, 200]}"],
        pytest.param([], marks=pytest.mark.slow),
    ],
)
def test_the_gdp_study_finds_where_compare_crosses_the_threshold(changes, tmp_path):
    study = load(
        CONFIGS / "gdp_sensitivity.toml",
        [*changes, "verdict.threshold=1.3" if changes else "seed=0"],
    )
    result = study.run(out=tmp_path)
    stored = xr.load_dataset(tmp_path / "results.nc").squeeze("series")
    point = dict(zip(stored["bounded"].values, stored["tipping_point"].values, strict=True))
    factors = compare(np.log(datasets.gdp()), plain=bool(changes), **point).log_bayes_factor
    lead = factors["drift"] - factors["mean_reverting"]
    assert lead == pytest.approx(study.verdict.threshold, abs=1e-3)
    assert (stored["influence"].size, stored["failed"].item()) == (203, False)
    assert "longest_half_life" in result.table()["assumption"].tolist()
    assert "The smallest change found" in str(result)
    assert len(result.save_extras(tmp_path)) == 2


@pytest.mark.slow
def test_the_rain_study_agrees_with_the_grid(tmp_path):
    result = load(CONFIGS / "rain_sensitivity.toml").run(out=tmp_path)
    data, stored = datasets.seattle(), result.dataset.squeeze("series")

    def factor(nu=4.0, scale=0.5):
        cdfs = grid.link_cdf("probit"), grid.link_cdf("t", nu)
        return np.subtract(*(grid.solve(data["y"], data["n"], f, sd_scale=scale)[0] for f in cdfs))

    exact = [(factor(4.02) - factor(3.98)) / 0.04, (factor(4, 0.505) - factor(4, 0.495)) / 0.01]
    found = stored["derivative"].sel(assumption=["nu", "level_sd.scale"])
    print(f"Derivatives {found.values}; by the grid {exact}")
    np.testing.assert_allclose(found, exact, 0.05)
    assert stored["curve"].sel(bounded="nu")[0].item() == pytest.approx(factor(1.0), abs=0.1)
    assert stored["maximum_converged"]
    assert len(result.save_extras(tmp_path)) == 2


def test_a_study_of_one_fit_and_of_a_design(tmp_path):
    datasets.seattle()[150:210].to_csv(tmp_path / "rain.csv")
    outcomes = {"file": str(tmp_path / "rain.csv")}
    result = load({"kind": "sensitivity", "outcomes": outcomes, "fit": {"link": "t:4"}}).run()
    assert result.dataset["largest_shift"].size == 4
    assert "Power-scaling" in str(result)
    design = {"alpha": 0.4, "theta": 0.5, "step": 0.2, "steps": 50, "against": "brownian"}
    result = load({"kind": "sensitivity", "design": design | {"replicates": 64}}).run()
    assert result.dataset["derivative"].sel(assumption="step") > 0


@pytest.mark.parametrize(
    ("config", "output"),
    [
        ({"kind": "series", "data": GDP, "grid": {"sigma": 0.02}}, "log_bayes_factor"),
        (
            {
                "kind": "diffusion",
                "replicates": 3,
                "grid": {"T": [5, 10], "step": 0.5, "theta": 0.5},
            },
            "log_bayes_factor",
        ),
    ],
)
def test_gradients_beside_values_are_their_differences(config, output):
    config = config | {"gradients": ["alpha"]}
    config["grid"] = config["grid"] | {"alpha": [0.2999, 0.3, 0.3001]}
    found = load(config).run().dataset
    values, slopes = found[output], found[f"d_{output}_d_alpha"]
    by_differences = (values.isel(alpha=2) - values.isel(alpha=0)) / 2e-4
    np.testing.assert_allclose(slopes.isel(alpha=1), by_differences, 1e-6)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({}, "one of the tables"),
        ({"data": GDP, "fit": {"trend": "smooth"}}, "needs .outcomes."),
        ({"outcomes": {"dataset": "seattle"}, "bounds": {"nu": [1, 2]}}, "two links"),
        ({"data": GDP, "bounds": {"alpha": [1]}}, "bounds.alpha"),
        ({"kind": "compare", "data": GDP, "gradients": ["alpha"]}, "gradients: 'alpha'"),
    ],
)
def test_bad_configs_are_refused(config, message):
    with pytest.raises(InputError, match=message):
        _ = load({"kind": "sensitivity"} | config).sweep
