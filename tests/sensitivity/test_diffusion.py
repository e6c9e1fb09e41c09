import json

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import optimize

from jdiff import compare, datasets
from jdiff import diffusion as d
from jdiff.cli import main
from jdiff.errors import InputError
from jdiff.sensitivity import local

NILE = datasets.nile().astype(float)
GAPPY = NILE.where(~NILE.index.isin([1880, 1881, 1930]))


def slope(function, at, step=1e-4):
    """Central differences of fourth order, in steps relative to `at`."""
    values = [function(at * (1 + step * k)) for k in (-2, -1, 1, 2)]
    return np.dot([1, -8, 8, -1], values) / (12 * step * at)


def lead(result, model, rival):
    return result.log_bayes_factor[model] - result.log_bayes_factor[rival]


def pair(result):
    return sorted(result.probability, key=result.probability.get, reverse=True)[:2]


@pytest.mark.parametrize("alpha", [1e-9, 0.3])
def test_the_first_papers_factors_against_differences(alpha):
    gdp = np.log(datasets.gdp().to_numpy())
    path = d.Path(np.arange(len(gdp)) / 4, gdp - gdp[0])
    at = {"alpha": alpha, "sigma": 0.018, "b": 0.05, "tau": 0.5, "prior": d.Normal(0.01, 0.05)}
    found = local(lambda x: paper_factors(x, path), at, second=True)
    steps = {"alpha": 1e-4, "sigma": 1e-6, "b": 1e-5, "tau": 1e-4}
    for name, step in steps.items():
        # One-sided, since α may not fall below 0.
        values = [paper_factors(at | {name: at[name] + k * step}, path) for k in range(5)]
        first, second = np.dot([[-25, 48, -36, 16, -3], [35, -104, 114, -56, 11]], values) / 12
        assert found.derivative[name] == pytest.approx(first / step, rel=1e-6)
        rounding = 1e-3 + 1e-15 / at[name] ** 2  # of the log α that `paper_factors` takes away
        assert found.second[name][name] == pytest.approx(second / step**2, rel=1e-3, abs=rounding)
    by_scale = slope(lambda s: paper_factors(at | {"prior": d.Normal(0.01, s)}, path), 0.05)
    assert found.derivative["prior.scale"] == pytest.approx(by_scale, rel=1e-6)


@jax.jit
def paper_factors(x, path):
    both, options = (d.MeanReverting(x["alpha"]), d.Brownian()), {"path": path, "sigma": x["sigma"]}
    return (
        d.log_fbf(*both, b=x["b"], **options)
        + d.log_fbf(*both, training_time=x["tau"], **options)
        + (d.log_ibf(*both, **options) - jnp.log(x["alpha"]))  # W's factor goes as α
        + d.log_cbf(*both, prior=x["prior"], **options)
    )


@pytest.mark.parametrize(
    "options",
    [
        {"plain": True},
        pytest.param({"clock": "elapsed"}, marks=pytest.mark.slow),
        pytest.param(
            {
                "plain": True,
                "alpha": 1e-4,
                "sigma": 150.0,
                "level": 1e3,
                "method": "fractional",
                "b": 0.1,
            },
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_comparison_with_gaps_against_differences_of_compare(options):
    result = compare(GAPPY, **options)
    question = {"model": "mean_reverting", "against": "brownian"}
    found = result.sensitivity({}, **question)
    assert found.local.value == pytest.approx(lead(result, *question.values()), abs=1e-9)
    for name, at in found.local.at.items():

        def again(x, name=name):
            return lead(compare(GAPPY, **options | found.local.at | {name: x}), *question.values())

        assert found.local.derivative[name] == pytest.approx(slope(again, at), rel=1e-6, abs=1e-9)

    influence = found.influence.to_series() / np.diff(GAPPY.dropna()).std()
    assert len(influence) == 97
    for year in (1871, 1882, 1970):

        def moved(x, year=year):
            values = GAPPY.where(GAPPY.index != year, x)
            return lead(compare(values, **options), *question.values())

        assert influence[year] == pytest.approx(slope(moved, GAPPY[year]), rel=1e-6)


def test_a_tipping_point_flips_the_verdict_of_compare():
    result = compare(GAPPY, plain=True)
    found = result.sensitivity(
        {"training_time": (0.5, 2), "model_prior.mean_reverting": (1e-4, 1e3)}
    )
    weights = result.assumptions.model_prior | {
        "mean_reverting": found.tipping.point["model_prior.mean_reverting"]
    }
    time = found.tipping.point["training_time"]
    there = compare(GAPPY, plain=True, models=weights, training_time=time)
    assert pair(there) == pair(result)[::-1]
    assert np.subtract(*(there.probability[x] for x in pair(there))) < 1e-6
    assert "log posterior odds" in str(found)
    assert len(found.plot().axes) == 4


def test_a_probability_follows_the_prior_weights():
    result = compare(GAPPY, plain=True)
    best, second = pair(result)
    found = result.sensitivity({}, quantity="probability").local
    assert found.value == pytest.approx(result.probability[best])
    assert found.elasticity[f"model_prior.{best}"] == pytest.approx(1 - result.probability[best])
    assert found.elasticity[f"model_prior.{second}"] == pytest.approx(-result.probability[second])


@pytest.mark.parametrize(
    "arguments",
    [
        {"bounds": {"alpha": (1, 2)}},
        {"bounds": {"longest_half_life": (0.01, 200)}},
        {"bounds": {"training_time": (0, 2)}},
        {"model": "drift", "against": "drift"},
        {"model": "walk"},
        {"quantity": "odds"},
    ],
)
def test_bad_questions_are_refused(arguments):
    with pytest.raises(InputError):
        compare(GAPPY, plain=True).sensitivity(**arguments)


def test_the_best_alpha_is_that_of_the_curve():
    result = compare(GAPPY, plain=True)

    def curve(alpha):
        return result.half_life_curve(np.log(2) / alpha)["stationary"].item()

    best = optimize.minimize_scalar(lambda a: -curve(a), bounds=(0.1, 2), options={"xatol": 1e-8})
    bend = sum(curve(best.x + step) + best.fun for step in (-1e-3, 1e-3))
    found = result.fit_alpha("stationary")
    assert found.converged
    assert found.estimate["alpha"] == pytest.approx(best.x, rel=1e-5)
    assert found.standard_error["alpha"] == pytest.approx(1e-3 / np.sqrt(-bend), rel=1e-4)
    assert result.fit_alpha("stationary", (0.01, 0.1)).status == "on a bound"


def test_the_evidence_does_not_jump_where_a_far_start_fades():
    walk = np.random.default_rng(1500).normal(size=1500).cumsum()
    curve = compare(walk).half_life_curve(np.geomspace(200, 800, 40))["stationary"]
    assert np.abs(np.diff(curve)).max() < 0.15


def test_a_designs_gradient_is_the_difference_of_simulations():
    at = {"alpha": 0.4, "theta": 0.5, "step": 0.2}
    found = d.design_sensitivity(**at, steps=50, against="brownian", replicates=64, key=3)

    @jax.jit
    def mean(x):
        def one(key):
            model, times = d.MeanReverting(x["alpha"]), x["step"] * jnp.arange(51)
            path = d.simulate(model, times, key=key, sigma=1.0, theta=x["theta"])
            return d.log_fbf(model, d.Brownian(), path, sigma=1.0)

        return jax.vmap(one)(jax.random.split(jax.random.key(3), 64)).mean()

    assert found.value == pytest.approx(mean(at))
    for name, value in at.items():
        by_differences = slope(lambda x, name=name: mean(at | {name: x}), value)
        assert found.derivative[name] == pytest.approx(by_differences, rel=1e-6)


def test_the_command_on_one_series_and_on_many(tmp_path, capsys):
    table = pd.DataFrame({"flow": GAPPY, "flat": 1.0})
    table.rename_axis("year").to_csv(tmp_path / "nile.csv")
    command = ["compare", str(tmp_path / "nile.csv"), "--plain", "--value", "flow"]
    assert main([*command, "--sensitivity"]) == 0
    assert "The verdict holds for any longest_half_life" in capsys.readouterr().out
    assert main([*command, "--value", "flat", "--bound", "training_time=0.5:2", "--json"]) == 0
    flow, flat = json.loads(capsys.readouterr().out)
    assert flow["sensitivity"]["tipping"]["curves"].keys() == {"training_time"}
    assert len(flow["sensitivity"]["influence"]["values"]) == 97
    assert "sensitivity" not in flat
    for bound in (
        "training_time=2",
        "training_time=3:2",
        "1:2",
        "speed=1:2",
        "training_time=1:inf",
    ):
        assert main([*command, "--bound", bound]) == 2
