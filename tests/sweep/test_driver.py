import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import jdiff
from jdiff.errors import InputError
from jdiff.sweep import Mean, Quantiles, Rate, Sweep, linear, logarithmic, static, whole, zipped

AXES = {"loc": [0.0, 1.0, 2.0], "scale": logarithmic(0.5, 8, 5)}
REDUCERS = [Mean(), Rate([0.0, 1.0]), Quantiles([0.25, 0.5])]


def draw(key, loc, scale):
    return {"x": loc + scale * jax.random.uniform(key)}


@pytest.fixture(scope="module")
def draws():
    return jdiff.sweep(draw, AXES, replicates=101, seed=3)


@pytest.mark.smoke
def test_it_stays_callable_and_needs_no_optional_library():
    script = """
import sys
sys.modules.update(dict.fromkeys(["pydantic", "arviz_base", "arviz_stats", "h5netcdf", "h5py"]))
import jax, jdiff
before = jdiff.sweep
from jdiff.sweep import linear
import jdiff.sweep.axes
assert jdiff.sweep is before
results = jdiff.sweep(lambda x: x + 1e-12, {"x": linear(1, 2, 2)})
assert results["value"].values.tolist() == [1 + 1e-12, 2 + 1e-12]
assert not jax.config.jax_enable_x64
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.smoke
def test_every_kind_of_axis_is_labelled():
    def function(a, b, c, name, size, t, weight):
        return {"curve": (a + b * c) * t * weight, "count": jnp.ones(size).sum() + len(name)}

    axes = {
        "a": linear(0, 1, 3),
        "t": whole([1, 2]),
        "pair": zipped(b=[1, 2], c=[10, 100]),
        "name": ["x", "yy"],
        "size": static([4]),
        "weight": {"light": 1.0, "heavy": 3.0},
    }
    results = jdiff.sweep(function, axes, memory="1MB", devices=jax.devices()[:1])
    assert results["curve"].dims == ("a", "pair", "name", "size", "weight", "t")
    cell = results.sel(a=0.5, name="yy", size=4, weight="heavy").isel(pair=1)
    assert (cell["b"], cell["c"], cell["count"]) == (2, 100, 6)
    np.testing.assert_allclose(cell["curve"], [601.5, 1203])
    assert not results["failed"].any()
    assert results.attrs["format_version"] == 1


@pytest.mark.parametrize(
    "options",
    [{"chunk_size": 7}, {"memory": "20kB"}, {"devices": jax.devices()}, {"vectorize": False}],
    ids=["chunks", "memory", "devices", "host"],
)
def test_how_it_is_cut_changes_nothing(draws, options):
    results = jdiff.sweep(draw, AXES, replicates=101, seed=3, **options)
    xr.testing.assert_allclose(results["x"], draws["x"], rtol=1e-14)


def test_a_cell_keeps_its_key_when_the_grid_changes(draws):
    axes = {"scale": [8, 0.25, 0.5], "loc": [2, -0.0]}
    results = jdiff.sweep(draw, axes, replicates=5, seed=3)["x"].sel(scale=[0.5, 8])
    expected = draws["x"].sel(loc=[2, 0], scale=[0.5, 8], replicate=range(5))
    np.testing.assert_allclose(results.transpose(*expected.dims), expected, rtol=1e-14)


def test_keys_differ_unless_noise_is_shared(draws):
    def noise(results):
        return ((results["x"] - results["loc"]) / results["scale"]).values.round(12)

    assert len(np.unique(noise(draws))) == 15 * 101
    shared = noise(jdiff.sweep(draw, AXES, replicates=101, seed=4, shared_noise=["scale"]))
    assert len(np.unique(shared.round(8))) == 3 * 101
    assert not np.isin(shared, noise(draws)).any()


@pytest.mark.parametrize(
    ("reducers", "options"),
    [
        (REDUCERS, {"chunk_size": 40}),
        (REDUCERS, {"memory": "30kB"}),
        (REDUCERS[:2], {"chunk_size": 40}),
        (REDUCERS, {"vectorize": False}),
    ],
)
def test_reductions_match_the_kept_replicates(draws, reducers, options):
    results = jdiff.sweep(draw, AXES, replicates=101, seed=3, reduce=reducers, **options)
    x = draws["x"].values
    np.testing.assert_allclose(results["x_mean"], x.mean(-1))
    np.testing.assert_allclose(results["x_mean_se"], x.std(-1, ddof=1) / 101**0.5)
    np.testing.assert_allclose(results["x_rate"].sel(above=1), (x > 1).mean(-1))
    if len(reducers) == 3:
        np.testing.assert_allclose(results["x_quantile"][..., 0], np.quantile(x, 0.25, axis=-1))


def test_monte_carlo_errors_match_the_spread_between_cells():
    results = jdiff.sweep(
        lambda key, copy: 1e9 + jax.random.exponential(key),
        {"copy": range(800)},
        replicates=500,
        reduce=[Mean(), Rate(1e9 + 1), Quantiles([0.1, 0.9])],
    )
    for name in ("value_mean", "value_rate", "value_quantile"):
        # The spread of 800 values is itself known to 2.5%.
        np.testing.assert_allclose(
            results[f"{name}_se"].mean("copy"), results[name].std("copy"), rtol=0.1
        )


def test_values_that_are_not_finite_are_marked_and_left_out():
    def function(key, shift):
        return jnp.log(jax.random.uniform(key) - shift)

    axes = {"shift": [0.0, 0.5, 2.0]}
    kept = jdiff.sweep(function, axes, replicates=50)
    reduced = jdiff.sweep(function, axes, replicates=50, reduce=REDUCERS)
    np.testing.assert_array_equal(kept["failed"], kept["value"].isnull())
    np.testing.assert_array_equal(reduced["failed"], kept["failed"].sum("replicate"))
    assert 0 == reduced["failed"][0] < reduced["failed"][1] < reduced["failed"][2] == 50
    np.testing.assert_allclose(reduced["value_mean"], kept["value"].mean("replicate"))
    np.testing.assert_allclose(reduced["value_quantile"][1, 1], kept["value"][1].median())
    assert reduced.drop_vars("failed").sel(shift=2).to_dataarray().isnull().all()


@pytest.mark.parametrize("reduce", [(), Mean()])
def test_an_exception_fails_one_host_cell(reduce, tmp_path):
    results = jdiff.sweep(
        lambda key, n: {"inverse": 1 / n},
        {"n": [0, 1, 2]},
        replicates=2,
        reduce=reduce,
        vectorize=False,
        out=tmp_path,
        identity="inverse",
    ).isel(replicate=0, missing_dims="ignore")
    np.testing.assert_array_equal(
        results["inverse_mean" if reduce else "inverse"], [np.nan, 1, 0.5]
    )
    assert results["error"].values.tolist() == ["ZeroDivisionError: division by zero", "", ""]
    assert (results["failed"] > 0).values.tolist() == [True, False, False]


def test_a_changed_closure_is_not_served_from_a_cache():
    factor = [2.0]

    def function(x):
        return factor[0] * x

    assert jdiff.sweep(function, {"x": [1.0]})["value"] == 2
    factor[0] = 3.0
    assert jdiff.sweep(function, {"x": [1.0]})["value"] == 3


def test_the_plan_keeps_within_the_budget():
    def heavy(key, scale):
        return jnp.sort(scale * jax.random.uniform(key, (10_000,)))[5000]

    sweep = Sweep(
        heavy, {"scale": linear(1, 2, 1000)}, replicates=10**6, reduce=Mean(), memory="8MB"
    )
    plan = sweep.plan
    assert 80_000 * plan.batch * plan.tile[0] <= plan.chunk_bytes
    assert plan.chunk_bytes * len(sweep.workers(plan)) <= 8e6
    assert plan.unreduced_bytes == 8e9


@pytest.mark.parametrize(
    ("axes", "options", "message"),
    [
        ({"loc": 1.0}, {}, "Axis 'loc': Expected a list"),
        ({"loc": []}, {}, "at least one"),
        ({"loc": [1, 1.0]}, {}, "repeats a value"),
        ({"loc": [1, "a"]}, {}, "all numbers or all text"),
        ({"loc": range(10**12)}, {}, "values on one axis"),
        ({"replicate": [1]}, {}, "reserved"),
        (AXES, {"replicates": 0}, "whole number"),
        (AXES, {"replicates": 10**10}, "Too many replicates"),
        (AXES, {"replicates": 10**9}, "results would take 135 GB"),
        (AXES, {"replicates": 10**9, "reduce": Quantiles()}, "One cell needs 16 GB"),
        (AXES, {"replicates": 10**6, "vectorize": False}, "not vectorised"),
        ({"loc": range(10**4), "scale": range(10**4)}, {"replicates": 10**6}, "Too many cells"),
        ({"loc": static(range(300)), "scale": [1]}, {}, "static values"),
        (AXES, {"reduce": Mean()}, "needs replicates"),
        (AXES, {"shared_noise": ["scael"]}, "not an axis"),
        (AXES, {"dims": {"x": ["time"]}}, "does not fit"),
        (AXES, {"memory": "lots"}, "not an amount of memory"),
    ],
)
def test_bad_sweeps_are_refused(axes, options, message):
    with pytest.raises(InputError, match=message):
        jdiff.sweep(draw, axes, **options)
