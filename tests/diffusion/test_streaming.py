import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jdiff.diffusion import MeanReverting, State, advance, log_cfi, quadratic
from jdiff.diffusion.streaming import StreamedPath, Truth
from jdiff.runtime.streams import normal_at, stream

KEY, COUNTS, TRAININGS = jax.random.key(1), [3, 32, 77], ("raw", "differences", "w")


@jax.jit
def streamed(truth, assumed):
    path = StreamedPath(KEY, truth, COUNTS, TRAININGS, assumed)
    likelihood = path.likelihood(assumed)
    numbers = likelihood.peak, likelihood.estimate, likelihood.information
    return jnp.stack([*numbers, *map(path.log_cfi, TRAININGS)], axis=1)


@jax.jit
def stored(truth, assumed):
    rows, model, sigma = [], MeanReverting(assumed), truth.sigma
    noise = normal_at(stream(KEY), jnp.arange(COUNTS[-1]))
    for n in COUNTS:
        steps, start = jnp.full(n, truth.step), State.initial(truth.x0)
        path = advance(
            MeanReverting(truth.alpha), start, steps, noise[:n], sigma=sigma, theta=truth.theta
        )
        likelihood = quadratic(model, path, sigma=sigma)
        factors = [log_cfi(model, path, sigma=sigma, training=training) for training in TRAININGS]
        rows.append([likelihood.peak, likelihood.estimate, likelihood.information, *factors])
    return jnp.array(rows)


@pytest.mark.smoke
def test_the_sums_give_what_the_stored_path_gives():
    rng = np.random.default_rng(0)
    for alpha in (0.0, 1e-9, 1e-3, 0.5, 30.0, 2000.0):
        for assumed in (1e-10, 0.01, 1.0, 100.0):
            theta, x0 = rng.normal(0, 3, 2)
            truth = Truth(alpha, theta, rng.lognormal(), x0, rng.uniform(0.01, 1))
            np.testing.assert_allclose(streamed(truth, assumed), stored(truth, assumed), 1e-9, 1e-9)


def test_factors_far_in_the_tail_do_not_underflow():
    truth = Truth(0.5, 300.0, 1.0, 0.0, 1.0)
    assert (stored(truth, 0.5)[:, 3:] < -1000).all()
    np.testing.assert_allclose(streamed(truth, 0.5), stored(truth, 0.5), rtol=1e-9)


def test_forward_derivatives_match_differences():
    def peak(alpha):
        return StreamedPath(KEY, Truth(alpha, 0.5, 1.0, 0.2, 0.1), [77]).likelihood(alpha).peak[0]

    values, slopes = jax.jit(jax.vmap(lambda a: jax.jvp(peak, (a,), (1.0,))))(
        0.4 + jnp.array([-1e-5, 0, 1e-5])
    )
    np.testing.assert_allclose(slopes[1], (values[2] - values[0]) / 2e-5, rtol=1e-6)
