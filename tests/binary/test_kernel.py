"""The kernel in a user's own `MCMC`."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.infer import MCMC, NUTS

from jdiff import InputError
from jdiff.binary import BinaryGibbs, LocalLevel, Model, blocks, simulate
from jdiff.binary.sampling.diagnostics import diagnose
from jdiff.sweep import sweep
from tests.binary.statistical import grid

Y = np.array([0, 1, 0, 0, np.nan, 2, 1, 3, 2, 3, 3, 1])
MODEL = Model(LocalLevel(dist.HalfNormal(0.5), dist.Normal(0.0, 2.0)))


def assert_mean(draws, expected):
    draws = np.asarray(draws)
    error = draws.std((0, 1)) / np.sqrt(diagnose(draws).ess)
    assert np.all(error < 0.02)
    np.testing.assert_array_less(np.abs(draws.mean((0, 1)) - expected), 4 * error)


@pytest.mark.parametrize(
    "method", ["sequential", pytest.param("vectorized", marks=pytest.mark.smoke), "parallel"]
)
def test_chain_methods(method):
    mcmc = MCMC(
        BinaryGibbs(MODEL),
        num_warmup=300,
        num_samples=3000,
        num_chains=2,
        chain_method=method,
        progress_bar=False,
    )
    mcmc.run(jax.random.key(0), Y, trials=3)
    draws, exact = mcmc.get_samples(group_by_chain=True), grid.solve(Y, 3)
    assert_mean(draws["level_sd"], exact.sd_mean)
    assert_mean(draws["probability"], exact.smoothed)
    assert not np.allclose(*draws["level_sd"])


def test_simulation_and_the_papers_sweep_run_inside_a_compiled_sweep():
    def cell(key, trials):
        truth_key, chain_key = jax.random.split(key)
        y = simulate(MODEL, 12, trials, key=truth_key).y
        mcmc = MCMC(BinaryGibbs(MODEL), num_warmup=200, num_samples=4000, progress_bar=False)
        mcmc.run(chain_key, y, trials)
        return {"y": y, "sd": mcmc.get_samples()["level_sd"]}

    dims = {"y": ["time"], "sd": ["draw"]}
    results = sweep(cell, {"trials": [2, 5]}, dims=dims, devices=jax.devices()[:1])
    for trials in (2, 5):
        found = results.sel(trials=trials)
        assert_mean(found["sd"].values[None], grid.solve(found["y"].values, trials).sd_mean)


def test_runs_after_warmup_follow_their_key():
    mcmc = MCMC(
        BinaryGibbs(Model(LocalLevel(sd=0.3))), num_warmup=5, num_samples=5, progress_bar=True
    )
    mcmc.warmup(jax.random.key(0), Y, 3)
    runs = []
    for seed in (1, 2, 1):
        mcmc.run(jax.random.key(seed), Y, 3)
        runs.append(mcmc.get_samples()["level"])
    np.testing.assert_array_equal(runs[0], runs[2])
    assert not np.allclose(runs[0], runs[1])


@pytest.mark.skipif(not hasattr(numpyro.infer, "Gibbs"), reason="Gibbs came with NumPyro 0.22")
def test_nuts_samples_the_users_own_parameter_beside_it():
    def model(y):
        # The offset and the level's start add up to the usual N(0, 2²).
        shift = numpyro.sample("shift", dist.Normal(0, 1))
        Model(LocalLevel(dist.HalfNormal(0.5), dist.Normal(0, 3**0.5)))(y, 3, offset=shift)

    kernel = numpyro.infer.Gibbs([(NUTS(model), ["shift"]), (BinaryGibbs(model), None)])
    mcmc = MCMC(kernel, num_warmup=300, num_samples=8000, progress_bar=False)
    mcmc.run(jax.random.key(0), Y)
    draws, exact = mcmc.get_samples(group_by_chain=True), grid.solve(Y, 3)
    assert_mean(draws["level_sd"], exact.sd_mean)
    assert_mean(draws["probability"], exact.smoothed)

    with pytest.raises(InputError, match="does not sample 'shift'"):
        MCMC(BinaryGibbs(model), num_warmup=1, num_samples=1).run(jax.random.key(0), Y)


@pytest.mark.parametrize(
    ("order", "message"),
    [
        (
            [blocks.LatentVariables(), blocks.LinkParameters(), blocks.SimulationSmoother()],
            "again after",
        ),
        ([blocks.LatentVariables(), blocks.CollapsedParameters()], "must be followed"),
    ],
)
def test_an_order_that_would_use_stale_values_is_refused(order, message):
    mcmc = MCMC(BinaryGibbs(MODEL, order), num_warmup=1, num_samples=1, progress_bar=False)
    with pytest.raises(InputError, match=message):
        jax.eval_shape(lambda key: mcmc.run(key, Y, 3), jax.random.key(0))
