"""An optimum that can be differentiated."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree


def argmax(
    function: Callable[[Any], Any], start: Any, *, tolerance: float = 1e-9, most_steps: int = 200
) -> Any:
    """The pytree at which `function` peaks, without bounds. It works under jit, vmap and grad.

    Its derivatives in whatever `function` closes over come from the implicit function theorem, and
    not from the iterations. It is NaN if the search stops where the slope is not 0.
    """
    import optax

    first, unravel = ravel_pytree(start)
    method = optax.lbfgs()

    def loss(x: Any) -> Any:
        return -function(unravel(x))

    def solve(slope: Callable, x: Any) -> Any:
        def step(carry: Any) -> Any:
            x, state, count, _ = carry
            value, gradient = optax.value_and_grad_from_state(loss)(x, state=state)
            move, state = method.update(
                gradient, state, x, value=value, grad=gradient, value_fn=loss
            )
            return x + move, state, count + 1, jnp.max(jnp.abs(move) / (1 + jnp.abs(x)))

        carry = x, method.init(x), 0, jnp.array(jnp.inf, x.dtype)
        x = jax.lax.while_loop(lambda c: (c[2] < most_steps) & (c[3] > tolerance), step, carry)[0]
        newton = jnp.linalg.solve(jax.jacfwd(slope)(x), slope(x))
        return jnp.where(jnp.all(jnp.abs(newton) < 1e-3 * (1 + jnp.abs(x))), x - newton, jnp.nan)

    def solve_linear(linear: Callable, right: Any) -> Any:
        return jnp.linalg.solve(jax.jacfwd(linear)(right), right)

    return unravel(jax.lax.custom_root(jax.grad(loss), first, solve, solve_linear))
