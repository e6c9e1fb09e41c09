import jax
import numpy as np
import pytest
from scipy.integrate import quad
from scipy.signal import lfilter
from scipy.special import logsumexp
from scipy.stats import norm

from jdiff import InputError, compare, datasets
from jdiff.diffusion import (
    Assumptions,
    Brownian,
    Drift,
    MeanReverting,
    Observations,
    Path,
    log_fbf,
    log_ibf,
    spell_out,
    weigh,
)
from tests.diffusion.comparison import reference

RNG = np.random.default_rng(0)
UNEVEN = np.cumsum(RNG.uniform(0.3, 3, 30))
VALUES = 5 + 0.05 * UNEVEN + lfilter([1], [1, -0.7], RNG.normal(size=30))
COOLING = 20 + 30 * np.exp(-np.arange(30) / 4) + 0.5 * RNG.normal(size=30)


def factors(result):
    return np.array([result.log_bayes_factor[x] for x in ("drift", "mean_reverting", "stationary")])


@pytest.mark.smoke
def test_plain_reference_values():
    macro, nile = datasets.macro(), datasets.nile()
    cases = [
        (np.log(macro["realgdp"]), [55.12693, 53.41862, -20.48116]),
        (macro["unemp"], [-2.69989, -4.05613, -1.12439]),
        (np.log(macro["pop"]), [311.09551, 307.74752, -36.80395]),
        (macro["realint"], [-2.99757, 15.21957, 21.63508]),
        (nile, [-2.62073, 8.68565, 9.53568]),
        (nile[nile.index % 7 > 1], [-2.45289, 6.76254, 7.44165]),
    ]
    for series, expected in cases:
        np.testing.assert_allclose(factors(compare(series, plain=True)), expected, 0, 2e-5)


def increments(t):
    """A walk's covariance, given its first value."""
    return np.minimum.outer(t[1:], t[1:])


def test_a_given_level_conditions_on_the_first_value():
    t, y = UNEVEN - UNEVEN[0], VALUES[1:] - VALUES[0]
    logs = []
    for place, weight in reference.unit_rule(48):
        alpha = np.log(2) / reference.between(np.median(np.diff(t)) / 4, t[-1], place)
        left = np.exp(-alpha * t[1:])
        matrix = reference.covariance(t, alpha)[1:, 1:] - np.outer(left, left) / (2 * alpha)
        logs.append(
            np.log(weight) + reference.log_marginal(y + (VALUES[0] - 4) * (1 - left), matrix)
        )
    expected = logsumexp(logs) - reference.log_marginal(y, increments(t))
    assert factors(compare(VALUES, UNEVEN, plain=True, level=4.0))[2] == pytest.approx(
        expected, abs=1e-4
    )


def test_with_everything_given_it_is_the_papers_comparison():
    path, given = Path(UNEVEN, VALUES), {"plain": True, "alpha": 0.2, "sigma": 0.8, "level": 0.0}
    reverting = log_ibf(MeanReverting(0.2), Drift(), path, sigma=0.8)
    for method, factor in [("intrinsic", log_ibf), ("fractional", log_fbf)]:
        drift = factor(Drift(), Brownian(), path, sigma=0.8)
        result = compare(VALUES, UNEVEN, method=method, **given)
        np.testing.assert_allclose(factors(result)[:2], [drift, drift + reverting])


def test_the_fractional_method_is_ohagans():
    t, y = UNEVEN - UNEVEN[0], VALUES[1:] - VALUES[0]
    matrix = increments(t)
    whole, part = (
        reference.log_marginal(y, matrix, [t[1:]], b=b) - reference.log_marginal(y, matrix, b=b)
        for b in (1, 2 / 29)
    )
    result = compare(VALUES, UNEVEN, plain=True, alpha=0.2, method="fractional")
    assert result.log_bayes_factor["drift"] == pytest.approx(whole - part)


@pytest.mark.parametrize(
    ("mean", "sd", "size"), [(0, 1, 30), (5, 0.01, 30), (3, 0.25, 30), (0, 2, 4)]
)
def test_the_conventional_method_matches_quadrature_even_when_the_prior_is_wrong(mean, sd, size):
    t, y = UNEVEN[:size] - UNEVEN[0], VALUES[1:size] - VALUES[0]
    matrix = increments(t)
    null = reference.log_marginal(y, matrix)

    def integrand(theta):
        return np.exp(
            reference.log_marginal(y - theta * t[1:], matrix) - null + norm(mean, sd).logpdf(theta)
        )

    ends = min(mean - 9 * sd, -1), mean + 9 * sd
    expected = np.log(quad(integrand, *ends, points=[0, mean - 9 * sd, mean], epsabs=0)[0])
    result = compare(VALUES[:size], UNEVEN[:size], plain=True, alpha=0.2, prior=(mean, sd))
    assert result.log_bayes_factor["drift"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("rho", [0.5, 0.999, 1.0])
def test_the_quadrature_is_right_for_a_million_points(rho):
    """Against the stationary AR(1) likelihood with a flat mean, on a grid of 400,001 rates."""
    x = lfilter([1], [1, -rho], np.random.default_rng(3).normal(size=10**6))
    n, z, before = x.size - 1, np.diff(x), x[:-1]
    log_half_life = np.linspace(np.log(0.25), np.log(n), 400_001)
    pull = -np.expm1(-np.log(2) * np.exp(-log_half_life))
    first = pull * (2 - pull)
    squares = z @ z + 2 * pull * (z @ before) + pull**2 * (before @ before) + first * x[0] ** 2
    cross, weight = pull * (z.sum() + pull * before.sum()) + first * x[0], n * pull**2 + first
    logs = 0.5 * np.log(first / weight) - n / 2 * np.log((squares - cross**2 / weight) / (z @ z))
    logs[[0, -1]] -= np.log(2)
    expected = logsumexp(logs) - np.log(400_000)
    result = compare(x, plain=True)
    assert result.log_bayes_factor["stationary"] == pytest.approx(expected, rel=0, abs=1e-4)


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize("even", [True, False])
def test_units_and_origins_change_nothing_without_float64(plain, even):
    rng = np.random.default_rng(4)
    for _ in range(5):
        times = np.arange(80) if even else np.cumsum(rng.integers(1, 9, 80))
        values = lfilter([1], [1, -rng.uniform(0.5, 1)], rng.normal(size=80))
        with jax.enable_x64(False):
            expected = factors(compare(values, times, plain))
            for moved, stamps in [
                (1e9 + values, 1_700_000_000 + 60 * times),
                (-1e-150 * values, 1.7e9 + 0.1 * times),
                (3e150 * (values - 7), 1_700_000_000 * 10**9 + times),
                (values, np.datetime64("2020-01-01") + times),
            ]:
                result = factors(compare(moved, stamps, plain))
                np.testing.assert_allclose(result, expected, rtol=0, atol=1e-4)
            assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("plain", [True, False])
def test_gradients_match_finite_differences_with_a_gap(plain):
    values = np.where(np.arange(30) == 7, np.nan, VALUES)
    assumptions = compare(values, UNEVEN, plain).assumptions
    if plain:
        assumptions = spell_out(Observations.of(values, UNEVEN), assumptions)
    else:
        # With a season, a shift and a value that may be wild.
        k = np.arange(30)
        values = values + 4 * np.sin(UNEVEN) + 5 * (k > 18) + 9 * (k == 12)
        assumptions = spell_out(
            Observations.of(values, UNEVEN), Assumptions(clock="elapsed", period=3.7)
        )

    def chance(inputs):
        values, times, assumptions = inputs
        return weigh(Observations.of(values, times), assumptions).probability["mean_reverting"]

    both, inputs = jax.jit(jax.value_and_grad(chance)), (values, UNEVEN, assumptions)
    value, gradient = both(inputs)
    if plain:
        expected = compare(values, UNEVEN, plain).probability["mean_reverting"]
        assert float(value) == pytest.approx(expected)
    (leaves, tree), rng = jax.tree.flatten(inputs), np.random.default_rng(5)
    for index, slope in enumerate(jax.tree.leaves(gradient)):
        direction = rng.normal(size=np.shape(slope))

        def moved(h, index=index, direction=direction):
            changed = np.asarray(leaves[index] + h * direction)
            changed = changed if changed.ndim else float(changed)
            return both(tree.unflatten([*leaves[:index], changed, *leaves[index + 1 :]]))[0]

        numeric = float(moved(1e-6) - moved(-1e-6)) / 2e-6
        assert float(np.sum(slope * direction)) == pytest.approx(numeric, rel=1e-4, abs=1e-7)


def test_compare_itself_can_be_traced_with_float64_off_or_on():
    def factor(sigma):
        result = compare(1e6 + VALUES, 1.7e9 + UNEVEN, True, alpha=0.2, sigma=sigma)
        return result.log_bayes_factor["stationary"]

    with jax.enable_x64(False):
        value, slope = jax.value_and_grad(factor)(0.8)
    assert float(value) == pytest.approx(factor(0.8))
    assert float(slope) == pytest.approx((factor(0.800001) - factor(0.799999)) / 2e-6, rel=1e-5)

    with jax.enable_x64(False), pytest.raises(InputError, match="enable_x64"):
        weigh(Observations.evenly(VALUES), Assumptions())

    rows = np.stack([VALUES, COOLING])
    mapped = jax.jit(jax.vmap(lambda x: compare(x, plain=True).probability["drift"]))(rows)
    np.testing.assert_allclose(mapped, compare(rows, plain=True).probability["drift"], 1e-4)


def test_long_white_noise_gets_its_verdict_without_a_warning():
    """Its posterior lies along two edges of the prior's square, which no small box holds."""
    result = compare(np.random.default_rng(0).normal(size=16_000))
    assert result.probability["stationary"] > 0.99
    assert result.integration_error < 0.05 * result.log_bayes_factor["stationary"]
    assert "rough" not in str(result)


def test_an_error_that_could_change_the_verdict_is_reported_however_large_the_factors():
    noise = np.random.default_rng(0).normal(size=(2, 5000))
    for result in (compare(noise, plain=True), compare(noise[0], plain=True)):
        assert np.min(result.log_bayes_factor["stationary"]) > 1000
        assert "rough" not in str(result)
        result._evidence = result._evidence._replace(error=result._evidence.error + 5)
        assert "rough" in str(result)


def test_prior_weights_do_not_change_the_bayes_factors_at_uneven_times():
    random = np.random.default_rng(0)
    times = random.uniform(0.5, 1.5, (40, 30)).cumsum(1)
    values = random.normal(size=(40, 30)).cumsum(1)
    weights = [
        {"brownian": w, "drift": 1, "mean_reverting": 1, "stationary": 1} for w in (1e6, 1e-6)
    ]
    first, second = (compare(values, times, models=each).log_bayes_factor for each in weights)
    np.testing.assert_allclose(first["stationary"], second["stationary"])


@pytest.mark.xfail(strict=True, reason="The quadrature's error here is 0.84.")
def test_long_white_noise_is_integrated_to_half_a_log_unit():
    assert compare(np.random.default_rng(0).normal(size=16_000)).integration_error < 0.5
