"""Standard normal draws."""

import jax
from jaxtyping import Array, Float, PRNGKeyArray


def standard_normal(key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "..."]:
    """Independent N(0, 1) draws in the default float dtype."""
    return jax.random.normal(key, shape)
