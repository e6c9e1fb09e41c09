"""One model with covariates, an offset and a learned ν."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

from jdiff import InputError
from jdiff.binary import (
    AR1,
    Custom,
    GammaAboveOne,
    LocalLevel,
    Model,
    Regression,
    Seasonal,
    Slash,
    StudentT,
    fit,
    load,
)
from jdiff.binary.results.model_text import model_from_text, model_to_text

RANDOM = np.random.default_rng(0)
DAYS = pd.date_range("2024-03-01", periods=200, tz="Europe/Berlin")
X = pd.DataFrame(
    {
        "dose/kg": np.linspace(-2, 2, 200)[RANDOM.permutation(200)],
        "$age$": RANDOM.normal(40, 1, 200),
    }
)
OFFSET = RANDOM.normal(0, 0.3, 200)
Y = pd.Series(RANDOM.random(200) < stats.norm.cdf(3 * X["dose/kg"].to_numpy() + OFFSET), DAYS)
FLIPPED = DAYS[X["dose/kg"].argmax()]
Y[FLIPPED] = False


def fit_on(x):
    model = Model(LocalLevel(sd=0.01) + Regression(x), StudentT())
    return fit(model, Y, offset=OFFSET, key=0, sampler="hamiltonian")


@pytest.fixture(scope="module")
def result():
    return fit_on(X)


def test_the_flipped_outcome_is_the_outlier_and_informs_nu(result):
    assert result.converged
    assert result.outliers[0] == FLIPPED
    assert np.median(result.outlier_weight) == pytest.approx(1, abs=0.1)
    prior = stats.gamma(2, scale=10)
    expected = prior.isf(prior.sf(1) * np.array([0.95, 0.05]))
    np.testing.assert_allclose(result.nu_information.prior, expected, rtol=1e-3)
    assert result.nu_information.bits > 0.5
    assert "a good deal about nu" in str(result)


def test_contributions_add_up_to_the_probability(result):
    by_hand = stats.t.cdf(result.draws("predictor"), result.draws("nu")[..., None])
    np.testing.assert_allclose(result.draws("probability"), by_hand, atol=1e-5)
    assert result.to_datatree()["posterior"]["covariate"].values.tolist() == list(X)
    assert result.parameters["coefficients[dose/kg]"].lower > 1


def test_units_and_origins_leave_the_probabilities_alone(result):
    moved = fit_on(1e6 * X + 273e6)
    error = result.draws("probability").std((0, 1)) * np.sqrt(2 / 400)
    np.testing.assert_array_less(
        np.abs(moved.probability.mean - result.probability.mean), 4 * error
    )


def test_future_covariates_with_other_dates_are_refused(result):
    backwards = X[:3].set_axis(result.series.timeline.future(3)[::-1])
    with pytest.raises(InputError, match="different indexes"):
        result.forecast(3, x=backwards, offset=0.0)


def test_forecast_matches_covariates_by_name(result):
    rows = X.iloc[-3:]
    forecast = result.forecast(3, x=rows[list(X)[::-1]], offset=OFFSET[-3:])
    np.testing.assert_allclose(forecast.probability.mean, result.probability.mean[-3:], atol=0.01)
    assert len(result.plot(forecast).axes) == 3
    with pytest.raises(InputError, match="future covariates"):
        result.forecast(3, offset=0)


def test_save_and_load_keep_names_zones_and_the_model(result, tmp_path):
    result.save(tmp_path / "fit.nc")
    loaded = load(tmp_path / "fit.nc")
    assert str(loaded) == str(result)
    assert loaded.time.equals(DAYS)
    ahead = [each.forecast(3, x=X.iloc[:3], offset=0).to_frame() for each in (loaded, result)]
    pd.testing.assert_frame_equal(*ahead)


@pytest.mark.parametrize(
    "prior",
    [
        dist.TruncatedNormal(0.2, 1.0, low=0.0),
        dist.InverseGamma(2.0, 0.1),
        dist.TransformedDistribution(
            dist.Beta(2.0, 3.0),
            dist.transforms.AffineTransform(0.0, 2.0, dist.constraints.unit_interval),
        ),
        GammaAboveOne(3.0, 0.5),
    ],
)
def test_priors_survive_as_text(prior):
    model = Model(AR1(sd=prior) + Seasonal(7.5), Slash(2.0)).for_series(10)
    again = model_from_text(model_to_text(model))
    assert again.describe() == model.describe()
    assert again.priors()["ar_sd"].log_prob(1.3) == prior.log_prob(1.3)


def test_code_is_never_stored():
    assert model_to_text(Model(Custom([1.0], [[1.0]], lambda values: np.eye(1)))) is None
