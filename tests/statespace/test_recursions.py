"""The recursions against dense algebra, on systems with every awkward feature at once."""

import jax
import numpy as np
import pytest

from jdiff.statespace.algebra import matrix_root, solve_lower
from jdiff.statespace.information import condition
from jdiff.statespace.smoother import simulation_smoother
from jdiff.statespace.system import Sites, System, add

STEPS = 7
# States, shocks, fixed coefficients, and whether F, G and W vary.
SHAPES = [(1, 1, 0, False), (3, 1, 2, True), (3, 3, 1, True), (0, 0, 2, False)]


def random_problem(seed, states, shocks, coefficients, varying):
    random, rows = np.random.default_rng(seed), STEPS if varying else 1
    start_sd = random.uniform(0.5, 2, states + coefficients)
    root = random.normal(size=(rows, states, shocks))
    transition = 0.6 * random.normal(size=(rows, states, states))
    if varying:
        start_sd[0] = root[2] = transition[4, 0] = 0
    system = System(
        random.normal(size=(rows, states)),
        transition,
        root,
        random.normal(size=(STEPS, coefficients)),
        random.normal(size=STEPS),
        random.normal(size=states + coefficients),
        start_sd,
    )
    seen = np.arange(STEPS) != 3
    return system, Sites(random.uniform(0.1, 3, STEPS) * seen, random.normal(size=STEPS) * seen)


def predictor_by_hand(system, innovations):
    size, count = system.state_size, len(system.start_sd)
    start = system.start_mean + system.start_sd * innovations[:count]
    state, shocks, result = start[:size], innovations[count:].reshape(STEPS, -1), []
    for t in range(STEPS):
        F, G, R = (np.asarray(matrix[t % len(matrix)]) for matrix in system[:3])
        result.append(system.offset[t] + F @ state + system.design[t] @ start[size:])
        state = G @ state + R @ shocks[t]
    return np.array(result)


def affine_parts(function, size):
    origin = function(np.zeros(size))
    return origin, np.array([function(unit) - origin for unit in np.eye(size)]).T


def dense_posterior(system, sites):
    """The innovations' mean and covariance, the predictor's, and the log normaliser."""
    origin, slope = affine_parts(lambda e: predictor_by_hand(system, e), system.noise_size)
    covariance = np.linalg.inv(np.eye(system.noise_size) + slope.T * sites.precision @ slope)
    linear = slope.T @ (sites.shift - sites.precision * origin)
    mean = covariance @ linear
    log_normaliser = (
        sites.log_value(origin).sum() + (linear @ mean + np.linalg.slogdet(covariance)[1]) / 2
    )
    moments = origin + slope @ mean, np.diag(slope @ covariance @ slope.T)
    return mean, covariance, moments, log_normaliser


@pytest.mark.smoke
@pytest.mark.parametrize("shape", SHAPES)
def test_both_smoothers_match_the_dense_posterior(shape):
    @jax.jit
    def run(system, sites, noise):
        conditional = condition(system, sites)
        draws = conditional.draw(noise), simulation_smoother(system, sites, noise)
        return (
            draws,
            conditional.whiten(draws[0]),
            conditional.moments(),
            conditional.log_normaliser,
        )

    for seed in range(3):
        system, sites = random_problem(seed, *shape)
        mean, covariance, moments, log_normaliser = dense_posterior(system, sites)
        noise = np.random.default_rng(seed).normal(size=system.noise_size)
        draws, whitened, own_moments, own_normaliser = run(system, sites, noise)
        np.testing.assert_allclose(whitened, noise, atol=1e-9)
        np.testing.assert_allclose(own_moments, moments, atol=1e-9)
        assert own_normaliser == pytest.approx(log_normaliser, abs=1e-9)
        for which, draw in enumerate(draws):
            centre, root = affine_parts(
                lambda e, s=system, o=sites, i=which: run(s, o, e)[0][i].innovations,
                system.noise_size,
            )
            np.testing.assert_allclose(centre, mean, atol=1e-9)
            np.testing.assert_allclose(root @ root.T, covariance, atol=1e-9)
            by_hand = predictor_by_hand(system, np.asarray(draw.innovations))
            np.testing.assert_allclose(draw.predictor, by_hand, atol=1e-9)


def test_added_systems_add_their_means_and_covariances():
    parts = [random_problem(seed, *shape)[0] for seed, shape in enumerate(SHAPES)]

    def moments(system):
        origin, slope = affine_parts(lambda e: predictor_by_hand(system, e), system.noise_size)
        return np.vstack([origin, slope @ slope.T])

    total = jax.tree.map(np.asarray, jax.jit(add)(parts))
    np.testing.assert_allclose(moments(total), sum(map(moments, parts)), atol=1e-9)


def test_matrix_root_of_singular_matrices_in_any_units():
    random, root = np.random.default_rng(0), jax.jit(matrix_root)
    for rank in (0, 1, 2, 3, 4) * 200:
        factor = random.normal(size=(4, rank)) * 10.0 ** random.integers(-6, 6, (4, 1))
        matrix, lower = factor @ factor.T, np.asarray(root(factor @ factor.T))
        scale = np.sqrt(np.outer(np.diag(matrix), np.diag(matrix))) + 1e-300
        np.testing.assert_allclose(lower @ lower.T / scale, matrix / scale, atol=1e-6)
    assert np.isnan(root(np.diag([1.0, -1, 1, 1]))).any()


def test_solve_lower():
    random = np.random.default_rng(0)
    lower, right = np.tril(random.normal(size=(5, 5))), random.normal(size=(5, 2))
    np.testing.assert_allclose(lower @ jax.jit(solve_lower)(lower, right), right, atol=1e-10)


def test_a_long_series_scanned_in_blocks_gives_the_same_draw(monkeypatch):
    system, sites = random_problem(0, 3, 1, 2, True)
    timed = jax.tree.map(lambda a: np.concatenate([a] * 4), (system[:5], sites))
    system, sites = System(*timed[0], *system[5:]), timed[1]
    noise = np.random.default_rng(0).normal(size=system.noise_size)
    whole = jax.jit(lambda: condition(system, sites).draw(noise))()
    monkeypatch.setattr("jdiff.statespace.system._BLOCK", 4)
    blocked = jax.jit(lambda: condition(system, sites).draw(noise))()
    np.testing.assert_allclose(blocked.predictor, whole.predictor)
    np.testing.assert_allclose(blocked.innovations, whole.innovations)
