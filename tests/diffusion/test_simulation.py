import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jdiff.diffusion import (
    Brownian,
    Diffusion,
    Drift,
    LogMean,
    MeanReverting,
    Path,
    Quadratic,
    State,
    advance,
    fisher_information,
    limits,
    log_cfi,
    log_marginal,
    quadratic,
    simulate,
    training_factors,
)
from tests.diffusion import dense

SIGMA, THETA = 0.8, 0.5


@pytest.mark.parametrize(
    ("model", "alpha", "theta"),
    [(Brownian(), 0, 0), (Drift(), 0, THETA), (MeanReverting(0.7), 0.7, THETA)],
)
def test_simulated_paths_have_the_exact_law(irregular, model, alpha, theta):
    """A path is linear in its noise, so its Jacobian gives its covariance with no sampling."""
    t, steps = irregular[0][1:] - irregular[0][0], np.diff(irregular[0])

    def values(noise):
        return advance(model, State.initial(2.0), steps, noise, sigma=SIGMA, theta=THETA).values[1:]

    mean, root = jax.jit(lambda e: (values(e), jax.jacfwd(values)(e)))(np.zeros(11))
    np.testing.assert_allclose(mean, 2 * np.exp(-alpha * t) + theta * t)
    np.testing.assert_allclose(root @ root.T, dense.reverting_covariance(t, alpha, SIGMA))


def test_own_drift_takes_euler_steps(irregular):
    steps, noise = np.diff(irregular[0]), np.random.default_rng(0).normal(size=11)
    model = Diffusion(lambda t, x: jnp.cos(x), lambda t, x: 0.1 * t)
    expected, time = [2.0], 0.0
    for step, draw in zip(steps, noise, strict=True):
        rate = THETA * np.cos(expected[-1]) + 0.1 * time
        expected.append(expected[-1] + rate * step + SIGMA * np.sqrt(step) * draw)
        time += step
    path = advance(model, State.initial(2.0), steps, noise, sigma=SIGMA, theta=THETA)
    np.testing.assert_allclose(jax.jit(lambda p: p.values)(path), expected)


def test_gradients_pass_through_the_simulator():
    def marginal(x):
        alpha, theta, sigma, step = x
        times, key = step * jnp.arange(20), jax.random.key(0)
        path = simulate(MeanReverting(alpha), times, key=key, sigma=sigma, theta=theta, x0=1.0)
        return log_marginal(MeanReverting(0.5), path, sigma=1.0)

    both, x = jax.jit(jax.value_and_grad(marginal)), np.array([0.7, THETA, SIGMA, 0.4])
    numeric = [(both(x + h)[0] - both(x - h)[0]) / 2e-6 for h in 1e-6 * np.eye(4)]
    np.testing.assert_allclose(both(x)[1], numeric, rtol=1e-6)


@functools.partial(jax.jit, static_argnames="trainings")
def in_blocks(steps, noise, trainings=()):
    """log m2 and the correction factors of a path from M2 that has one block a row."""

    def add_block(carry, inputs):
        state, likelihood, means = carry
        block = advance(MeanReverting(0.7), state, *inputs, sigma=SIGMA, theta=THETA)
        likelihood += quadratic(MeanReverting(0.5), block, sigma=SIGMA)
        means = [
            mean + training_factors(MeanReverting(0.5), block, sigma=SIGMA, training=name).mean()
            for mean, name in zip(means, trainings, strict=True)
        ]
        return (block.end, likelihood, means), None

    dtype = steps.dtype
    nothing = Quadratic(*jnp.array([THETA, 0, 0, 0], dtype))
    first = (State.initial(2.0, dtype), nothing, [LogMean.empty(dtype) for _ in trainings])
    (_, likelihood, means), _ = jax.lax.scan(add_block, first, (steps, noise))
    return [likelihood.log_marginal(), *(mean.value for mean in means)]


@pytest.mark.parametrize("length", [3, 4])
def test_blocks_add_up_to_the_whole_path(length):
    rng = np.random.default_rng(2)
    steps, noise = rng.uniform(0.5, 1.5, 12), rng.normal(size=12)
    trainings = ("integral", "raw", "differences", "w")
    start = State.initial(2.0)
    whole = advance(MeanReverting(0.7), start, steps, noise, sigma=SIGMA, theta=THETA)
    whole = Path(*jax.jit(lambda p: (p.times, p.values))(whole))
    expected = [log_marginal(MeanReverting(0.5), whole, sigma=SIGMA)]
    expected += [log_cfi(MeanReverting(0.5), whole, sigma=SIGMA, training=t) for t in trainings]
    result = in_blocks(steps.reshape(-1, length), noise.reshape(-1, length), trainings)
    np.testing.assert_allclose(result, expected, rtol=1e-11)


def test_a_million_steps_in_float32_match_float64():
    steps, noise = np.ones((1000, 1000)), np.random.default_rng(3).normal(size=(1000, 1000))
    (single,) = in_blocks(steps.astype(np.float32), noise.astype(np.float32))
    assert single.dtype == np.float32
    assert float(single) == pytest.approx(float(in_blocks(steps, noise)[0]), rel=1e-5)


@pytest.mark.parametrize("truth", [Brownian(), Drift(), MeanReverting(0.7), MeanReverting(2.0)])
def test_simulation_reaches_the_limits(truth):
    step, n, model = 0.5, 200_000, MeanReverting(0.7)
    duration, known = n * step, {"theta": THETA, "sigma": SIGMA}

    @jax.jit
    def errors(truth, noise):
        path = advance(truth, State.initial(), jnp.full(n, step), noise, **known)
        v = limits.continuous_information(alpha=0.7, duration=duration, sigma=1.0)
        own = 1 / fisher_information(model, path, sigma=SIGMA) / SIGMA**2
        theta = 0.0 if isinstance(truth, Brownian) else THETA
        return [
            log_cfi(Drift(), path, sigma=SIGMA)
            - limits.log_cfi_differences(truth, step=step, **known),
            log_cfi(model, path, sigma=SIGMA)
            - limits.log_cfi_w(truth, alpha=0.7, step=step, **known),
            log_marginal(Drift(), path, sigma=SIGMA, b=1 / duration)
            - limits.log_m1_common(theta=theta, sigma=SIGMA),
            log_marginal(model, path, sigma=SIGMA, b=1 / v)
            - limits.log_m2_specific(sigma=SIGMA, alpha=0.7, step=step),
            log_marginal(model, path, sigma=SIGMA, b=own) - limits.log_m2_specific(sigma=SIGMA),
            log_marginal(model, path, sigma=SIGMA, b=1 / duration)
            - limits.log_m2_common(alpha=0.7, duration=duration, step=step, **known),
        ]

    *always, under_m2 = errors(truth, np.random.default_rng(4).normal(size=n))
    # The Monte Carlo errors are about 0.002; the fourth and fifth have next to none.
    np.testing.assert_array_less(np.abs(always), [0.008, 0.008, 0.008, 1e-4, 1e-4])
    if getattr(truth, "alpha", None) == 0.7:
        assert abs(under_m2) < 0.008


def test_the_raw_intrinsic_factor_stays_above_its_floor():
    walks = np.random.default_rng(5).normal(size=(2000, 400)).cumsum(axis=1)
    k = np.arange(1, 401)
    bound = (np.sqrt(k) * np.exp(-(walks**2) / (2 * k))).sum(axis=1) / 400**1.5
    assert bound.mean() == pytest.approx(np.exp(limits.log_raw_ibf_floor()), abs=0.015)
