"""Files that jdiff 0.1.0 wrote open whole. `said.json` holds what it made of them itself."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jdiff import binary, studies
from jdiff.binary.sensitivity.numbers import numbers_of

HERE = Path(__file__).parent
SAID = json.loads((HERE / "said.json").read_text(encoding="utf-8"))
FUTURE = {"covariates": np.array([[0.0, 40.0], [6.0, 40.0]])}


def numbers_in(text):
    words = [word.strip("(),.%") for word in text.split()]
    return {word for word in words if "." in word and word.lstrip("-")[:1].isdigit()}


@pytest.mark.parametrize(
    "name",
    [
        *(pytest.param(name, marks=pytest.mark.smoke) for name in ("covariates", "year_1500")),
        *("seasonal", "dateutil_zone", "named_offset"),
    ],
)
@pytest.mark.filterwarnings("ignore:The zone 'IST' is unknown")
def test_a_released_fit_opens_whole(name, tmp_path):
    fit, said = binary.load(HERE / f"{name}.nc"), SAID[name]
    np.testing.assert_allclose(fit.draws("probability").mean((0, 1)), said["probability"])
    assert {key: each.mean for key, each in fit.parameters.items()} == pytest.approx(
        said["parameters"]
    )
    assert numbers_in(said["printout"]) <= numbers_in(str(fit))

    forecast = fit.forecast(2, x=FUTURE.get(name), trials=5)
    draws = fit.draws("probability")[..., 0].size
    np.testing.assert_allclose(forecast.probability.mean, said["forecast"], atol=draws**-0.5)
    times = [*fit.time, *forecast.time]
    if name == "named_offset":  # The release kept the offset's name, and not its size.
        assert times == list(map(pd.Timestamp, said["times"]))
    else:
        assert list(map(str, times)) == said["times"]
    assert fit.plot(forecast).axes

    fit.save(tmp_path / "again.nc")
    assert binary.load(tmp_path / "again.nc").to_frame().equals(fit.to_frame())


@pytest.mark.parametrize("name", ["covariates", "seasonal"])
def test_a_released_fit_still_has_its_sensitivity(name):
    sensitivity = binary.load(HERE / f"{name}.nc").sensitivity()
    assert numbers_in(SAID[name]["sensitivity"]) <= numbers_in(str(sensitivity))
    assert sensitivity.plot().axes


@pytest.mark.parametrize("kind", ["diffusion", "binary"])
def test_a_released_study_opens_whole_and_is_not_run_again(kind, tmp_path):
    out = shutil.copytree(HERE / kind, tmp_path / kind)
    result = studies.load(SAID[kind]["config"]).run(out=out)
    assert numbers_in(SAID[kind]["printout"]) <= numbers_in(str(result))
    assert [path.name for path in result.save_extras(out)] == ["results.csv", "results.png"]
    assert (out / "results.nc").read_bytes() == (HERE / kind / "results.nc").read_bytes()


@pytest.mark.parametrize("name", ["covariates", "seasonal"])
def test_a_model_that_is_given_again_gets_the_released_default_priors(name):
    stored = binary.load(HERE / f"{name}.nc")
    given = binary.Model(binary.AR1() + binary.Seasonal(4, 1))
    if name == "covariates":
        part = stored.model.components[1]
        regression = binary.Regression(part.x, names=part.names)
        given = binary.Model(binary.LocalLevel() + regression, binary.StudentT())
    again = binary.load(HERE / f"{name}.nc", model=given)
    found, wanted = (numbers_of(each.series.target) for each in (again, stored))
    assert {key: x.value for key, x in found.items()} == pytest.approx(
        {key: x.value for key, x in wanted.items()}
    )
    ahead = [each.forecast(2, x=FUTURE.get(name), trials=5) for each in (again, stored)]
    np.testing.assert_allclose(*(each.probability_draws for each in ahead))
