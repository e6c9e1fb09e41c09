"""`posterior` against the grid, under JAX's transformations, and in batches."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special, stats

from jdiff import InputError
from jdiff.binary import AR1, LocalLevel, Model, Regression, fit_many, load, posterior, simulate
from jdiff.binary.importance.quantiles import Scale, weighted_interval
from jdiff.binary.results.posterior import Summary
from tests.binary.statistical import grid

STEPS, TRIALS = 40, 3
Y = np.random.default_rng(0).binomial(TRIALS, special.ndtr(np.sin(np.arange(STEPS) / 6))) * 1.0
Y[[4, 5]] = np.nan


def level(scale=0.5):
    return Model(LocalLevel(dist.HalfNormal(scale), dist.Normal(0.0, 2.0)))


def assert_matches(found, exact, at=()):
    assert found.reliable[at]
    assert found.ess[at] >= 400
    root, sd = np.sqrt(found.ess[at]), found.parameters["level_sd"]
    gaps = np.abs(found.probability.mean[at] - exact.smoothed)
    np.testing.assert_array_less(gaps, 4.5 * exact.smoothed_spread / root)
    assert abs(sd.mean[at] - exact.sd_mean) < 4 * exact.sd_spread / root
    assert abs(found.log_evidence[at] - exact.log_evidence) < 4 * found.log_evidence_error[at]


def test_one_series_matches_the_grid_whatever_the_callers_precision():
    with jax.enable_x64(False):
        found = posterior(level(), Y, TRIALS, key=0)
    exact = grid.solve(Y, TRIALS)
    assert_matches(found, exact)
    np.testing.assert_allclose(found.probability.sd, exact.smoothed_spread, rtol=0.2)
    assert found.probability.mean.dtype == np.float64
    assert "level_sd" in str(found)


def test_each_series_of_a_batch_has_its_own_posterior():
    batch = np.stack([Y, 0 * Y, np.repeat([0.0, 3.0], 20), np.nan * Y])
    found = posterior(level(), batch, TRIALS, key=0)
    for row in range(3):
        assert_matches(found, grid.solve(batch[row], TRIALS, reach=40, points=2048), row)
    assert found.log_evidence[3] == pytest.approx(0, abs=4 * found.log_evidence_error[3])
    alone = posterior(level(), Y, TRIALS, key=0)
    np.testing.assert_array_equal(alone.probability.upper, found.probability.upper[0])
    by_column = posterior(level(), pd.DataFrame(batch.T), TRIALS, key=0)
    np.testing.assert_array_equal(by_column.log_evidence, found.log_evidence)


def test_rows_keep_their_order_across_gaps():
    rows = np.flatnonzero(~np.isnan(Y))[::-1]
    found, whole = (
        posterior(level(), Y[rows], TRIALS, times=rows, key=0),
        posterior(level(), Y, TRIALS, key=0),
    )
    np.testing.assert_allclose(found.probability.mean, whole.probability.mean[rows])


@pytest.mark.parametrize("name", ["level", pytest.param("ar1", marks=pytest.mark.slow)])
def test_calibration_over_a_thousand_series(name):
    x = np.column_stack([np.ones(STEPS), np.random.default_rng(0).normal(size=STEPS)])
    model = level() if name == "level" else Model(AR1() + Regression(x, dist.Normal(0.0, 0.7)))
    truth = simulate(model, STEPS, TRIALS, key=1, draws=1000)
    found = posterior(model, truth.y, TRIALS, key=2)
    assert found.reliable.mean() > 0.98
    pairs = [
        (
            Summary(*(x.reshape(1000, -1)[:, -1] for x in found.parameters[n])),
            v.reshape(1000, -1)[:, -1],
        )
        for n, v in truth.parameters.items()
    ]
    pairs += [
        (jax.tree.map(lambda a, t=t: a[:, t], found.probability), truth.probability[:, t])
        for t in (0, 20)
    ]
    for summary, value in pairs:
        for misses in (value < summary.lower, value > summary.upper):
            assert stats.binomtest(int(misses.sum()), 1000, 0.05).pvalue > 1e-4
        assert abs(stats.ttest_1samp(summary.mean - value, 0).statistic) < 4


@pytest.mark.parametrize("x64", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_gradients_in_a_priors_scale_are_the_grids(x64):
    def numbers(scale, y):
        found = posterior(level(scale), y, TRIALS, key=0, min_ess=8000)
        sd = found.parameters["level_sd"]
        return jnp.stack(
            [found.log_evidence, sd.mean, found.probability.mean[10], sd.upper, sd.lower]
        )

    def exact(scale):
        solution = grid.solve(Y, TRIALS, sd_scale=scale)
        sds = np.linspace(0.005, 0.8, 160)
        density = np.exp(fixed - 0.5 * (sds / scale) ** 2)
        ends = np.interp([0.95, 0.05], (np.cumsum(density) - density / 2) / density.sum(), sds)
        return np.array([solution.log_evidence, solution.sd_mean, solution.smoothed[10], *ends])

    fixed = np.array(
        [grid.solve(Y, TRIALS, sd=s).log_evidence for s in np.linspace(0.005, 0.8, 160)]
    )
    with jax.enable_x64(x64):
        slopes = jax.jit(jax.vmap(jax.jacrev(numbers), (0, None)))(jnp.array([0.15, 0.3]), Y)
    for scale, found in zip((0.15, 0.3), slopes, strict=True):
        wanted = (exact(scale + 0.005) - exact(scale - 0.005)) / 0.01
        # The scores' sd is about 1.2 / scale, and the errors follow from the quantities' sds.
        errors = 1.2 / scale / np.sqrt(8000) * np.array([1, 0.13, 0.13, 0.6, 0.3])
        np.testing.assert_array_less(np.abs(found - wanted), 4 * errors)


def test_impossible_traced_counts_are_not_reliable():
    with jax.enable_x64(True):
        found = jax.vmap(lambda y: posterior(level(), y, TRIALS, key=0))(jnp.stack([Y, Y + 1]))
    assert found.reliable.tolist() == [True, False]
    np.testing.assert_allclose(
        found.probability.mean[0], posterior(level(), Y, TRIALS, key=0).probability.mean
    )


def test_fit_many_batches_short_series_into_whole_fits(tmp_path):
    series = {f"s{i}": np.roll(Y, i)[: STEPS - i % 3] for i in range(32)} | {"bad": [7]}
    fits = fit_many(level(), series, TRIALS, key=0)
    assert list(fits.failures) == ["bad"]
    assert fits.converged
    assert sum(fit.run.blocks == ("ImportanceSampling",) for fit in fits.values()) > 28
    result, exact = fits["s1"], grid.solve(np.append(series["s1"], np.nan), TRIALS)
    error = 4.5 * exact.smoothed_spread / np.sqrt(result.run.convergence.worst().ess)
    means = np.append(result.probability.mean, result.forecast(1, trials=1).probability.mean)
    np.testing.assert_array_less(np.abs(means - exact.smoothed), error)
    result.save(tmp_path / "fit.nc")
    assert load(tmp_path / "fit.nc").converged
    assert np.isfinite(result.loo().elpd)


@pytest.mark.parametrize("tail", [0.05, 0.002])
def test_quantiles_of_skewed_weighted_draws(tail):
    random = np.random.default_rng(0)
    values = np.stack([random.normal(size=800), random.lognormal(0, 3, 800), np.ones(800)], 1)
    values[:, 0] += 50 * (random.random(800) < 0.3)
    weights = random.dirichlet(np.full(800, 3.0))
    levels, same = np.array([tail, 1 - tail]), Scale(lambda x: x, lambda x: x)
    padded = np.pad(values, ((0, 16), (0, 0)), constant_values=1e9), np.pad(weights, (0, 16))
    arrays = jnp.reshape(padded[0], (-1, 16, 3)), jnp.reshape(padded[1], (-1, 16))
    ends = weighted_interval(*map(jnp.asarray, arrays), jnp.array(50), levels, same)
    for column in range(2):
        masses = [weights[values[:, column] <= end].sum() for end in ends[:, column]]
        np.testing.assert_allclose(masses, levels, atol=0.003 + tail / 20)
    np.testing.assert_array_equal(ends[:, 2], 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": [[0, 1], [1, 5]], "trials": 2}, "Series 1: Row 2 .* more than the 2 trials"),
        ({"y": np.zeros((2, 3)), "trials": [1, 2]}, "trials has shape"),
        ({"y": np.zeros((2, 2, 2))}, r"\(series, time\)"),
        ({"y": [0, 1], "min_ess": 0}, "min_ess"),
        ({"y": np.zeros(500_000)}, "2 GB"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(InputError, match=message):
        posterior(level(), **arguments)
