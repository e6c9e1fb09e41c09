import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize

from jdiff.errors import InputError
from jdiff.sensitivity import argmax, maximise, tipping_point

ORIGIN, SQUARE = {"a": 0.0, "b": 0.0}, {"a": (-1, 1), "b": (-1, 1)}
SAMPLE = np.random.default_rng(0).normal(3, 2, 50)


@pytest.mark.smoke
def test_a_verdict_that_only_two_changes_together_flip():
    found = tipping_point(lambda x: 2.2 - x["a"] - 2 * x["b"], ORIGIN, SQUARE)
    assert found.point == pytest.approx({"a": 0.44, "b": 0.88}, abs=1e-4)
    assert -1e-6 < found.value_there < 0
    assert found.range == pytest.approx((-0.8, 5.2))
    assert "holds for any b from -1 to 1." in str(found)


@pytest.mark.parametrize("seed", range(4))
def test_the_smallest_change_is_that_of_a_constrained_optimiser(seed):
    rng = np.random.default_rng(seed)
    slope, root = rng.uniform(0.5, 2, 3), rng.normal(0, 0.4, (3, 3))

    def margin(x):
        return 1.5 - slope @ x - 0.3 * ((root @ x) ** 2).sum()

    ends = [(-1.7, 0.3), (-1, 1), (-1, 1)]
    found = tipping_point(margin, np.zeros(3), {f"x[{i}]": end for i, end in enumerate(ends)})
    best = optimize.minimize(
        lambda x: x @ x,
        np.zeros(3),
        bounds=ends,
        constraints={"type": "eq", "fun": margin},
        tol=1e-12,
    )
    point = np.array(list(found.point.values()))
    np.testing.assert_allclose(point, best.x, atol=2e-3)
    assert margin(point) == pytest.approx(found.value_there, abs=1e-12)
    assert found.value_there < 0


def test_one_assumption_alone_from_either_side_of_a_threshold():
    found = tipping_point(lambda x: jnp.log(x["h"]), {"h": 20.0}, {"h": (1, 100)}, np.log(3))
    assert "holds for any h above 3 (tried up to 100)" in str(found)
    assert found.curves["h"].derivative == pytest.approx(1 / 20)
    assert len(found.plot().axes) == 1
    below = tipping_point(lambda x: x**2 - 0.25, 0.0, {"x": (-1, 2)})
    assert below.curves["x"].holds == pytest.approx((-0.5, 0.5))
    assert below.value_there > 0


def test_no_flip_is_reported_with_the_range_and_no_claim_past_a_gap():
    found = tipping_point(lambda x: 1 + (x["a"] - 0.3) ** 2 + (x["b"] + 0.2) ** 2, ORIGIN, SQUARE)
    assert found.point is None
    assert found.range == pytest.approx((1, 1 + 1.3**2 + 1.2**2))
    assert "found no change" in str(found)
    gap = tipping_point(lambda x: 1 + jnp.sqrt(x + 0.51), 0.0, {"x": (-1, 1)})
    assert gap.curves["x"].holds == (-0.5, 1)


@pytest.mark.parametrize("bounds", [{"a": (1, 2)}, {"a": (1, -1)}, {"c": (0, 1)}, {"a": 3}, {}])
def test_bad_bounds_are_refused(bounds):
    with pytest.raises(InputError):
        tipping_point(lambda x: x["a"] + 1, ORIGIN, bounds)


def log_likelihood(x, sample=SAMPLE):
    return jax.scipy.stats.norm.logpdf(sample, x["mean"], x["sd"]).sum()


@pytest.mark.parametrize("unit", [1, 1e-6, 1e6])
def test_a_maximum_has_the_textbook_standard_errors(unit):
    sample, bounds = SAMPLE * unit, {"sd": (1e-3 * unit, np.inf)}
    found = maximise(lambda x: log_likelihood(x, sample), {"mean": unit, "sd": unit}, bounds=bounds)
    sd = sample.std()
    assert found.converged
    assert found.estimate == pytest.approx({"mean": sample.mean(), "sd": sd}, rel=1e-6)
    assert found.standard_error == pytest.approx({"mean": sd / 50**0.5, "sd": sd / 10}, rel=1e-5)


def test_a_failed_maximum_says_so():
    start = {"mean": 0.0, "sd": 1.0}
    bounded = maximise(log_likelihood, start, bounds={"sd": (0.1, 1.5)})
    assert (bounded.status, bounded.estimate["sd"]) == ("on a bound", 1.5)
    assert bounded.standard_error["mean"] == pytest.approx(1.5 / 50**0.5)
    assert np.isnan(bounded.standard_error["sd"])
    assert str(bounded).startswith("ON A BOUND: the maximum in sd")
    assert str(maximise(log_likelihood, start, most_steps=1)).startswith("NOT CONVERGED")
    assert maximise(lambda x: -(x**2), 1.0, bounds={"x": (1e-9, 2)}).on_bound == ["x"]
    for ridge in (lambda x: -((x["a"] + 3 * x["b"] - 1) ** 2), lambda x: -jnp.exp(x["a"] + x["b"])):
        assert not maximise(ridge, ORIGIN).converged
    assert not maximise(lambda x: -jnp.exp(x), 0.0).converged


def test_an_optimum_is_differentiated_implicitly():
    def best_sd(sample):
        def function(x):
            return log_likelihood({"mean": x[0], "sd": jnp.exp(x[1])}, sample)

        return jnp.exp(argmax(function, jnp.zeros(2))[1])

    value, gradient = jax.jit(jax.value_and_grad(best_sd))(SAMPLE)
    assert value == pytest.approx(SAMPLE.std(), rel=1e-12)
    np.testing.assert_allclose(gradient, (SAMPLE - SAMPLE.mean()) / (50 * SAMPLE.std()), atol=1e-12)
