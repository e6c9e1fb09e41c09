"""The simulation smoother of de Jong and Shephard (1995)."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from jdiff.statespace import kalman
from jdiff.statespace.algebra import dot, matmul, matrix_root, solve_lower
from jdiff.statespace.system import Sites, System, Trajectory


def simulation_smoother(system: System, sites: Sites, noise: Float[Array, " noise"]) -> Trajectory:
    """A draw of the states given Gaussian observations, made from standard normal `noise`.

    Time t observes shift / precision with variance 1 / precision. The smoother draws the
    standardised shocks, last to first, so F, G and W may vary and W may be singular.
    """
    whole = system.without_coefficients()
    first_noise, later_noise = system.split(noise)

    def step(carry: Any, loading: Array, transition: Array, root: Array, row: Any) -> Any:
        seen, noise = row
        carry, shocks = _draw_shocks(carry, root, noise)
        return kalman.backward_step(carry, loading, transition, seen), shocks

    size = whole.state_size
    nothing = kalman.Scores(jnp.zeros((size, 1)), jnp.zeros((size, size)))
    carry, later = whole.scan(step, nothing, (_innovations(whole, sites), later_noise), True)
    _, first = _draw_shocks(carry, jnp.diag(whole.start_sd), first_noise)
    return system.trajectory(jnp.concatenate([first, later.ravel()]))


def kalman_predict(
    mean: Array, covariance: Array, transition: Array, root: Array
) -> tuple[Array, Array]:
    """The state's moments one step later."""
    state = kalman.Moments(mean[:, None], covariance)
    moved = kalman.predict(state, transition, matmul(root, root.T))
    return moved.mean[:, 0], moved.variance


def _innovations(system: System, sites: Sites) -> kalman.Innovation:
    def step(state: Any, loading: Array, transition: Array, root: Array, row: Any) -> Any:
        precision, value = row
        now = kalman.Step(loading, transition, matmul(root, root.T), noise=1.0, weight=precision)
        seen = kalman.observe(state, now, value[None])
        return kalman.advance(state, now, seen), seen

    prior = kalman.Moments(system.start_mean[:, None], jnp.diag(system.start_sd**2))
    values = sites.shift / jnp.where(sites.precision > 0, sites.precision, 1) - system.offset
    return system.scan(step, prior, (sites.precision, values))[1]


def _draw_shocks(carry: kalman.Scores, root: Array, noise: Array) -> tuple[kalman.Scores, Array]:
    """Draw ξ ~ N(R'r, C) with C = I - R'UR, and condition the paper's r and U on that draw."""
    if not noise.size:
        return carry, noise
    residual, weight = carry.score[:, 0], carry.information
    cross = matmul(root.T, weight)
    factor = matrix_root(jnp.eye(noise.size) - matmul(cross, root))
    solved = solve_lower(factor, cross)
    score = residual - dot(solved.T, noise)
    carry = kalman.Scores(score[:, None], weight + matmul(solved.T, solved))
    return carry, dot(root.T, residual) + dot(factor, noise)
