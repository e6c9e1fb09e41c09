"""The Kalman filter and the simulation smoother of de Jong and Shephard (1995)."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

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
        gain, scaled_error, error_precision, noise = row
        carry, shocks = _draw_shocks(carry, root, noise)
        carried = transition - gain[:, None] * loading
        weight = matmul(carried.T, matmul(carry[1], carried))
        weight += error_precision * loading[:, None] * loading
        return (dot(carried.T, carry[0]) + loading * scaled_error, weight), shocks

    size = whole.state_size
    nothing = jnp.zeros(size), jnp.zeros((size, size))
    carry, later = whole.scan(step, nothing, (*_kalman_filter(whole, sites), later_noise), True)
    _, first = _draw_shocks(carry, jnp.diag(whole.start_sd), first_noise)
    return system.trajectory(jnp.concatenate([first, later.ravel()]))


def kalman_predict(
    mean: Array, covariance: Array, transition: Array, root: Array
) -> tuple[Array, Array]:
    """The state's moments one step later."""
    moved = matmul(transition, matmul(covariance, transition.T))
    return dot(transition, mean), moved + matmul(root, root.T)


def _kalman_filter(system: System, sites: Sites) -> tuple[Array, Array, Array]:
    """The gain K_t, the prediction error over its variance e_t / D_t, and 1 / D_t."""

    def step(carry: Any, loading: Array, transition: Array, root: Array, row: Any) -> Any:
        (mean, covariance), (precision, shift) = carry, row
        spread = dot(covariance, loading)
        shrink = 1 / (1 + precision * dot(loading, spread))
        scaled_error = (shift - precision * dot(loading, mean)) * shrink
        update = spread * (precision * shrink)
        filtered = mean + spread * scaled_error, covariance - update[:, None] * spread
        outputs = dot(transition, update), scaled_error, precision * shrink
        return kalman_predict(*filtered, transition, root), outputs

    prior = system.start_mean, jnp.diag(system.start_sd**2)
    rows = sites.precision, sites.shift - sites.precision * system.offset
    return system.scan(step, prior, rows)[1]


def _draw_shocks(carry: Any, root: Array, noise: Array) -> tuple[Any, Array]:
    """Draw ξ ~ N(R'r, C) with C = I - R'UR, and condition the paper's r and U on that draw."""
    if not noise.size:
        return carry, noise
    residual, weight = carry
    cross = matmul(root.T, weight)
    factor = matrix_root(jnp.eye(noise.size) - matmul(cross, root))
    solved = solve_lower(factor, cross)
    carry = residual - dot(solved.T, noise), weight + matmul(solved.T, solved)
    return carry, dot(root.T, residual) + dot(factor, noise)
