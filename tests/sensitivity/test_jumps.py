"""Derivatives of the means of thresholds and discrete draws, against their closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import random
from scipy import stats

import jdiff
from jdiff.cli import main
from jdiff.errors import InputError
from jdiff.sensitivity import expected, with_gradients
from jdiff.studies import load
from jdiff.sweep import Mean, whole

PEAK = stats.norm.pdf(0)


def in_a_loop(x, key):
    """The threshold's value reaches the output only on a later turn."""
    step = lambda carry, z: ((1.0 * (x + z > 1), carry[0]), None)  # noqa: E731
    return jax.lax.scan(step, (0.0, 0.0), random.normal(key, (3,)))[0][1]


def waiting_time(x, key):
    goes_on = lambda count: random.uniform(random.fold_in(key, count)) > x  # noqa: E731
    return jax.lax.while_loop(goes_on, lambda count: count + 1, 0)


CASES = {
    "threshold": (lambda x, key: x + random.normal(key) > 1.5, 1.0, stats.norm.pdf(0.5)),
    "at zero": (lambda x, key: x + 30 * random.normal(key) > 0, 0.0, PEAK / 30),
    "near zero": (lambda x, key: x + random.normal(key) > 1, 1e-17, stats.norm.pdf(1)),
    "rare": (lambda x, key: random.bernoulli(key, x), 0.03, 1.0),
    "far from zero": (lambda x, key: x + random.normal(key) > 1000, 1000.0, PEAK),
    "under noise": (
        lambda x, key: jnp.where(x + random.normal(key) > 1000, 1, 0) + 9 * random.normal(key) ** 2,
        1000.0,
        PEAK,
    ),
    "part smooth": (lambda x, key: x * (x + random.normal(key) > 2), 2.0, 0.5 + 2 * PEAK),
    "rare jump": (lambda x, key: x**3 + (x + random.normal(key) > 99), 2.0, 12.0),
    "bernoulli": (lambda x, key: random.bernoulli(key, x), 0.97, 1.0),
    "poisson": (lambda x, key: random.poisson(key, x) ** 2, 4.0, 9.0),
    "choice": (lambda x, key: random.categorical(key, jnp.array([0, x])), np.log(3), 3 / 16),
    "floor": (lambda x, key: jnp.floor(x * random.exponential(key)), 3.0, 0.990792),
    "branch": (
        lambda x, key: jax.lax.cond(x > random.normal(key), lambda: 2.0, lambda: 0.0),
        1.0,
        2 * stats.norm.pdf(1),
    ),
    "scan": (in_a_loop, 1.0, PEAK),
    "while": (waiting_time, 0.4, -1 / 0.4**2),
}


@pytest.mark.parametrize("case", CASES)
def test_the_derivative_of_a_jumping_mean_lies_within_its_error(case):
    function, at, exact = CASES[case]
    found = expected(function, at, key=1, replicates=100_000)
    assert found.derivative["x"] == pytest.approx(exact, abs=3.5 * found.error["x"], rel=1e-9)
    assert found.error["x"] < 0.08 * abs(exact)


@pytest.mark.smoke
def test_a_sweep_differentiates_each_output_in_its_own_way():
    def trial(key, effect, sd, n):
        statistic = effect * n**0.5 / sd + random.normal(key)
        # A choice that depends on no noise is no jump.
        return {"rejects": statistic > 1.96, "scaled": jnp.where(sd > 1, statistic, 0.0)}

    axes = {"effect": [0.2, 0.8], "sd": [2.0], "n": whole([25.0, 50.0])}
    function = with_gradients(trial, ["effect", "sd"])
    found = jdiff.sweep(function, axes, replicates=20_000, reduce=Mean())
    slope = found["n"] ** 0.5 / found["sd"]
    density = PEAK * np.exp(-0.5 * (found["effect"] * slope - 1.96) ** 2)
    for name, exact in [("effect", slope), ("sd", -found["effect"] * slope / found["sd"])]:
        error = found[f"d_rejects_d_{name}_mean_se"]
        assert (abs(found[f"d_rejects_d_{name}_mean"] - density * exact) < 3.5 * error).all()
        assert (error < 0.2 * abs(density * exact)).all()
        assert abs(found[f"d_scaled_d_{name}_mean"] - exact).max() < 1e-12


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda key, n: jnp.sum(random.normal(key, (9,)) * (np.arange(9) < n)), "only in steps"),
        (lambda n: jnp.mean(np.linspace(-3, 3, 99) > n), "only in steps"),
        (lambda n: np.exp(np.asarray(n)), "no derivative in n"),
    ],
)
def test_what_has_no_derivative_is_refused(function, message):
    with pytest.raises(InputError, match=message):
        jdiff.sweep(with_gradients(function, "n"), {"n": [2.5]})


def test_an_expectation_says_what_it_cannot_tell():
    def total(x, key):
        return x["sd"] * jnp.sum(random.normal(key, (9,)) * (np.arange(9) < x["n"]))

    with pytest.raises(InputError, match="'n' only in steps"):
        expected(total, {"n": 4, "sd": 1.0}, key=0)
    with pytest.raises(InputError, match="fails on one side"):
        expected(lambda x, key: x**0.5 + (x > random.normal(key)), 0.0, key=0)
    with pytest.warns(UserWarning, match="No replicate changed"):
        expected(CASES["threshold"][0], 1.0, key=0, scales={"x": 1e-9})


def test_a_config_gives_the_derivative_of_a_designs_power():
    grid = {"T": [40, 60], "step": 0.5, "alpha": [0.28, 0.3, 0.32]}
    config = {"kind": "diffusion", "grid": grid, "summary": {"above": [0, 2.3], "quantiles": 0.5}}
    power = load(config | {"replicates": 100_000}).run().dataset["log_bayes_factor_rate"]
    exact = power.differentiate("alpha").sel(alpha=0.3)

    config |= {"replicates": 4000, "gradients": ["alpha"], "grid": grid | {"alpha": 0.3}}
    result = load(config).run()
    found, error = (result.dataset[f"d_log_bayes_factor_d_alpha_{x}"] for x in ("rate", "rate_se"))
    assert (abs(found - exact) < 4 * error).all()
    assert (error < 0.15 * exact).all()
    assert "d_log_bayes_factor_d_alpha_rate_above_2.3" in result.table()


def test_an_impossible_gradient_fails_in_a_dry_run(tmp_path, capsys):
    config = tmp_path / "study.toml"
    config.write_text('kind = "binary"\ngradients = ["flip"]\n[grid]\nT = 20\nflip = 0.1\n')
    assert main(["run", str(config), "--dry-run", "--set", "record=evidence"]) == 2
    assert "gradients: " in capsys.readouterr().err
