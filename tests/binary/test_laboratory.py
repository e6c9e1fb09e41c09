"""Sessions, categories, a cyclic trend, priors by name, and questions about the curve."""

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special, stats

from jdiff import InputError
from jdiff.binary import (
    AR1,
    Category,
    CyclicTrend,
    LocalLevel,
    Logit,
    Model,
    Regression,
    SmoothTrend,
    backtest,
    covariate_terms,
    fit,
    load,
)
from jdiff.binary.components import Pooled
from jdiff.binary.presets import prior_from_text
from jdiff.binary.series import lay_out

UNIT, TIME = dist.Normal(0, 1), np.array([0, 1, 2, 5, 6, 7, 8, 9])
SESSION = np.array([0, 0, 0, 1, 1, 2, 2, 2])
EARLIER, JUMPS = np.minimum.outer(TIME, TIME), np.minimum.outer(SESSION, SESSION)
X = np.random.default_rng(0).normal(size=(8, 2))


def covariance(model, times):
    series = lay_out(model, np.zeros(len(times)), times=times)

    @jax.jit
    def root(target):
        system = target.system({})
        return jax.jacobian(lambda e: system.trajectory(e).predictor)(np.zeros(system.noise_size))

    rows = np.asarray(root(series.target))[series.timeline.places]
    return rows @ rows.T


def apart(values):
    return np.abs(np.subtract.outer(values, values))


@pytest.mark.parametrize(
    ("component", "expected"),
    [
        (LocalLevel(0.3, UNIT, jump=0.5), 1 + 0.09 * EARLIER + 0.25 * JUMPS),
        (SmoothTrend(0.0, UNIT, 0.0, jump=0.5), 1 + 0.25 * JUMPS),
        (Regression(X, UNIT, sd=0.3, jump=0.5), X @ X.T * (1 + 0.09 * EARLIER + 0.25 * JUMPS)),
        (AR1(0.6, 0.8, carry=0.3), 0.6 ** apart(TIME) * 0.3 ** apart(SESSION)),
    ],
)
def test_the_state_jumps_between_sessions(component, expected):
    model = Model(component, sessions=np.array(["z", "a", "m"])[SESSION])
    np.testing.assert_allclose(covariance(model, TIME), expected, atol=1e-10)


def test_a_categorys_effects_add_up_to_zero():
    found = covariance(Model(Category(list("aabbccca"), sd=0.5)), TIME)
    same = np.equal.outer(list("aabbccca"), list("aabbccca"))
    np.testing.assert_allclose(found, 0.25 * (same - 1 / 3), atol=1e-12)


def test_a_cyclic_trend_is_the_second_order_walk_on_a_circle():
    shift = np.roll(np.eye(200), 1, 0)
    second = shift - 2 * np.eye(200) + shift.T
    expected = 0.01**2 * np.linalg.pinv(second.T @ second, 1e-10) + 1
    found = covariance(Model(CyclicTrend(sd=0.01, start=UNIT)), np.arange(200))
    np.testing.assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize(("scale", "tolerance"), [(1, 1e-10), (0.37, 0.003), (40, 0.25)])
def test_pooled_curves_share_one_walk(scale, tolerance):
    at = scale * np.array([0.0, 1, 4, 2, 3, 0, 4, 4])
    pooled = Pooled(np.column_stack([SESSION, at]), float(at.max()), 0.3, 0.2, 0.5, UNIT)
    earlier = np.minimum.outer(at, at)
    expected = 1 + 0.09 * earlier + (apart(SESSION) == 0) * (0.25 + 0.04 * earlier)
    np.testing.assert_allclose(covariance(Model(pooled), np.arange(8)), expected, atol=tolerance)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: lay_out(Model(LocalLevel(jump=0.1)), SESSION > 0), "needs sessions"),
        (lambda: lay_out(Model(Regression(X), sessions=SESSION), SESSION > 0), "can jump"),
        (lambda: lay_out(Model(LocalLevel(), sessions=SESSION), [0, 1]), "8 rows"),
        (
            lambda: lay_out(
                Model(LocalLevel(), sessions=SESSION), SESSION > 0, times=[0, 1, 2, 0, 1, 0, 1, 2]
            ),
            "overlap",
        ),
        (lambda: Category(["a", None]), "Row 2"),
        (lambda: lay_out(Model(LocalLevel()).with_priors({"sd": 1.0}), [0, 1]), "level_sd"),
        (lambda: lay_out(Model(LocalLevel()).with_priors({"level_sd": UNIT}), [0, 1]), "lies in"),
        (lambda: prior_from_text("HalfNormal(-1)"), "valid prior"),
        (lambda: prior_from_text("Uniform(2, 1)"), "valid prior"),
        (lambda: prior_from_text("print(1)"), "valid prior"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_priors_by_name_are_those_given_to_the_components():
    def log_prior(model):
        target = lay_out(model, SESSION > 0).target
        values, log_density = target.constrain(np.array([-1.0, 0.3, 0.5]))
        return log_density, *target.system(values).start_sd

    laws = {
        "level_sd": "HalfNormal(0.3)",
        "level_start": "normal(0, 1)",
        "coefficients": "Laplace(0, 2)",
    }
    named = Model(LocalLevel() + Regression(X), Logit())
    named = named.with_priors({name: prior_from_text(text) for name, text in laws.items()})
    given = Model(
        LocalLevel(dist.HalfNormal(0.3), UNIT) + Regression(X, dist.Laplace(0, 2)), Logit()
    )
    np.testing.assert_allclose(log_prior(named), log_prior(given))


RANDOM, DAY = np.random.default_rng(1), np.arange(120)
TABLE = pd.DataFrame(
    {"dose": RANDOM.normal(size=120), "cue": DAY % 2, "lab/site": RANDOM.choice(list("abcde"), 120)}
)
LEVEL, WEIGHT = 2 * special.expit((DAY - 60) / 6) - 1, np.linspace(-0.5, 0.5, 120)
SITE = dict(zip("abcde", [-0.4, -0.2, 0, 0.2, 0.4], strict=True))
PREDICTOR = (
    LEVEL + WEIGHT * TABLE["dose"] + 0.3 * TABLE["cue"] + TABLE["lab/site"].map(SITE)
).to_numpy()
Y = RANDOM.binomial(60, special.ndtr(PREDICTOR))


@pytest.mark.slow
def test_a_table_of_covariates_is_fitted_explained_saved_and_forecast(tmp_path):
    model = Model(LocalLevel() + covariate_terms(TABLE, varying=["dose"]), sessions=DAY // 20)
    fit(model, Y, 60, key=0).save(tmp_path / "fit.nc")
    result = load(tmp_path / "fit.nc")
    assert result.converged
    for site, effect in SITE.items():
        assert result.parameters[f"lab_site_effect[{site}]"].mean == pytest.approx(effect, abs=0.12)
    np.testing.assert_allclose(result.to_frame()["weight[dose]"], WEIGHT, atol=0.25)
    assert "Drifting weights" in str(result)
    assert "weight of dose" in [axis.get_ylabel() for axis in result.plot().axes]

    effects, plain = result.effects, PREDICTOR - 0.3 * TABLE["cue"]
    by_cue = np.mean(special.ndtr(plain + 0.3) - special.ndtr(plain))
    assert effects["cue"].mean == pytest.approx(by_cue, abs=0.03)
    assert effects["dose"].mean == pytest.approx(
        np.mean(WEIGHT * stats.norm.pdf(PREDICTOR)), abs=0.02
    )
    assert effects["lab/site: e"].lower > 0 > effects["lab/site: a"].upper

    future = pd.DataFrame({"lab/site": ["e", None], "cue": 0, "dose": 0.0})
    named, average = special.ndtri(result.forecast(2, x=future, trials=60).median)
    assert named - average == pytest.approx(result.parameters["lab_site_effect[e]"].mean, abs=0.03)
    with pytest.raises(InputError, match="not seen"):
        result.forecast(2, x=future.assign(**{"lab/site": "z"}), trials=60)


def test_the_learning_trial_and_the_order_of_two_times():
    y = np.random.default_rng(0).binomial(20, special.ndtr(LEVEL))
    result = fit(Model(LocalLevel()), y, 20, key=0)
    first, lower = result.first_above(0.5), result.probability.lower
    assert 60 < first < 72
    assert lower[first - 1] < 0.5 < lower[first:].min()
    assert result.first_above(0.99) is None
    assert result.probability_higher(100, than="20") == 1
    with pytest.raises(InputError, match="no row at the time"):
        result.probability_higher(100, 500)


def test_a_backtest_uses_only_the_past_and_scores_it():
    x = np.random.default_rng(0).normal(size=48)
    y = np.random.default_rng(1).binomial(1, special.ndtr(2 * x))
    found = backtest(Model(Regression(x, UNIT)), y, horizon=3, key=0, origins=12)
    assert (found.time[0], found.time[-1], found.unreliable) == (19, 47, 0)
    slopes = np.linspace(-5, 6, 400)[:, None]
    p = special.ndtr(slopes * x)
    logs = np.cumsum(stats.bernoulli.logpmf(y, p), 1) + stats.norm.logpdf(slopes)
    exact = np.sum(special.softmax(logs[:, found.time - 3], 0) * p[:, found.time], 0)
    np.testing.assert_allclose(found.forecasts["model"].mean, exact, atol=0.03)
    loss = -stats.bernoulli.logpmf(y[found.time], found.forecasts["model"].mean).mean()
    assert found.scores["model"].log_score == pytest.approx(loss)
    assert found.scores["constant"].excess > 0.1 > abs(found.scores["static regression"].excess)
    assert len(found.plot().axes) == 3
