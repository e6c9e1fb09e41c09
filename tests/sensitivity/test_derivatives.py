import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jdiff
from jdiff.diffusion import Normal
from jdiff.errors import InputError
from jdiff.runtime.sealed import call_in_float64
from jdiff.sensitivity import expected, local, with_gradients

AT = {"rate": 2, "prior": Normal(0.0, 0.5), "weights": np.array([3.0, -4.0]), "note": None}


def function(x):
    return x["rate"] ** 3 * x["prior"].scale + x["prior"].loc + x["weights"][1] ** 2


@pytest.mark.smoke
def test_derivatives_have_the_users_names_and_are_ranked():
    found = local(function, AT, second=True, scales={"prior.loc": 0.25})
    elasticities = {"weights[1]": 32, "rate": 12, "prior.scale": 4, "prior.loc": 0.25}
    assert list(found.elasticity.items()) == list((elasticities | {"weights[0]": 0}).items())
    assert (found.value, found.derivative["weights[1]"]) == (20, -8)
    assert (found.second["rate"]["rate"], found.second["prior.scale"]["rate"]) == (6, 12)
    assert found.to_frame().loc["rate"].tolist() == [2, 6, 12, 6]
    assert "weights[1]" in str(found).splitlines()[2]
    assert len(found.plot().axes[0].patches) == 5


def test_some_numbers_of_a_quantity_that_is_not_a_log():
    with jax.enable_x64(False):
        found = local(lambda x: function(x) + 1e-9, AT, ["prior", "weights[1]"], is_log=False)
    assert found.value == 20 + 1e-9
    assert found.elasticity == pytest.approx(
        {"weights[1]": 1.6, "prior.scale": 0.2, "prior.loc": 0.05}
    )
    with pytest.raises(InputError, match=r"'rat'.*prior\.loc"):
        local(function, AT, "rat")


def test_an_expectation_has_the_right_derivative_and_error():
    found = expected(lambda s, key: (s * jax.random.normal(key)) ** 2, 3.0, key=1, replicates=5000)
    error = 6 * np.sqrt(2 / 5000)
    assert found.derivative["x"] == pytest.approx(6, abs=3 * error)
    assert found.error["x"] == pytest.approx(error, rel=0.1)
    assert found.value == pytest.approx(9, abs=3 * found.value_error)


def test_a_sweep_returns_gradients_beside_values():
    def power(key, a, b):
        return a**b + 0 * jax.random.normal(key)

    found = jdiff.sweep(with_gradients(power, ["a", "b"]), {"a": [2.0, 3.0], "b": [2]}).squeeze()
    np.testing.assert_allclose(found["value"], [4, 9])
    np.testing.assert_allclose(found["d_value_d_a"], [4, 6])
    np.testing.assert_allclose(found["d_value_d_b"], [4 * np.log(2), 9 * np.log(3)])


@pytest.mark.smoke
@pytest.mark.filterwarnings("error")
def test_float64_inside_a_callers_float32_program():
    def inner(arguments):
        x, key, (high, low) = *arguments[:2], jnp.asarray(arguments[2])
        return (high - low) * x.astype(float) ** 3, jnp.argmax(jax.random.normal(key, (3,)))

    def cube(x, key=None):
        key = np.zeros(2, np.uint32) if key is None else key
        return call_in_float64(inner, (x, key, np.array([1e10 + 1, 1e10])))[0]

    with jax.enable_x64(False):
        keys, both = jax.random.split(jax.random.key(0)), jnp.array([1.0, 2.0])
        assert jax.jit(cube)(2.0) == 8
        assert jax.grad(jax.grad(jax.jit(cube)))(3.0) == 18
        assert jax.jit(jax.vmap(jax.grad(cube)))(both, keys).tolist() == [3, 12]
