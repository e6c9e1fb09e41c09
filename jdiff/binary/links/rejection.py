"""One rejection sampler for the gamma, truncated gamma and generalised inverse Gaussian laws."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jdiff.binary.links.special import exp_excess, reach
from jdiff.runtime.elementary import stage
from jdiff.runtime.noise import open_uniform

# Each round accepts over 70% of what is left, so only NaN arguments can meet this limit.
_MOST_ROUNDS = 60


def sample_log_offset(
    key: PRNGKeyArray,
    right: Float[Array, "..."],
    left: Float[Array, "..."] | None = None,
    slope: ArrayLike = 0.0,
    limit: ArrayLike = jnp.inf,
    shape: tuple[int, ...] | None = None,
) -> Float[Array, "..."]:
    """Draw d <= limit from the log density slope * d - right * g(d) - left * g(-d).

    Here g(d) = exp(d) - 1 - d. Each of the three laws has this form in d = log(draw / mode).
    The mode must be 0: so limit >= 0, and `slope` is 0 unless `limit` is. The density is
    log-concave, and the envelope is its tangents at the mode and about one unit below on each side.
    """
    shape = right.shape if shape is None else shape
    tiny = jnp.finfo(right.dtype).tiny ** 0.9

    def log_density(d: Array) -> Array:
        if left is None:
            return slope * d - right * exp_excess(d)
        # One exponential serves both sides.
        growth = jnp.expm1(jnp.abs(d))
        steep, gentle = jnp.where(d > 0, right, left), jnp.where(d > 0, left, right)
        return (
            slope * d
            - steep * (growth - jnp.abs(d))
            - gentle * (jnp.abs(d) - growth / (1 + growth))
        )

    def tangent(d: Array) -> tuple[Array, Array]:
        """Where the tangent at d reaches the height of the mode, and its decay length."""
        gradient = slope - right * jnp.expm1(d) + (0 if left is None else left * jnp.expm1(-d))
        return d - log_density(d) / gradient, 1 / jnp.abs(gradient)

    steep, gentle = right + tiny, tiny if left is None else left + tiny
    start, left_length = tangent(-reach(gentle, steep, slope, 1.0))
    end, right_length = tangent(reach(steep, gentle, 0.0, 1.0))
    has_right_tail = (end < limit) & (slope == 0)
    end = jnp.where(has_right_tail, end, limit)
    right_area = jnp.where(
        has_right_tail, -right_length * jnp.expm1((end - limit) / right_length), 0
    )
    area = left_length + (end - start) + right_area

    def propose(state: tuple[Array, Array]) -> tuple[Array, Array]:
        round_, draws = state
        position = open_uniform(key, shape, 2 * round_).astype(area.dtype) * area
        flat = start + (position - left_length)
        in_left, in_right = flat < start, has_right_tail & (flat > end)
        height = jnp.where(in_right, 1 - (flat - end) / right_length, 1)
        height = jnp.where(in_left, position / left_length, height)
        log_height = stage(jnp.log(height))
        d = jnp.where(in_right, end - right_length * log_height, flat)
        d = jnp.where(in_left, start + left_length * log_height, d)
        accept = open_uniform(key, shape, 2 * round_ + 1) * height < jnp.exp(stage(log_density(d)))
        return round_ + 1, jnp.where(jnp.isnan(draws) & accept, jnp.minimum(d, limit), draws)

    def unfinished(state: tuple[Array, Array]) -> Array:
        round_, draws = state
        return jnp.isnan(draws).any() & (round_ < _MOST_ROUNDS)

    # NaN marks a missing draw. Under `shard_map` it must vary with the key and the arguments.
    missing = jnp.nan * area * open_uniform(key, shape).astype(area.dtype)
    return lax.while_loop(unfinished, propose, (jnp.int32(0), missing))[1]
