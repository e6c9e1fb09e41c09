"""The evidence to expect from a planned series, and how it follows the design."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jdiff.diffusion.checks import require_choice, require_positive
from jdiff.diffusion.factors import log_fbf, log_ibf
from jdiff.diffusion.models import Brownian, Drift, MeanReverting
from jdiff.diffusion.simulation import simulate
from jdiff.errors import InputError
from jdiff.runtime.precision import in_float64
from jdiff.sensitivity import Local
from jdiff.sensitivity.derivatives import check_replicates, simulated_slopes
from jdiff.sensitivity.objective import Numbers

MOST_STEPS = 10**6
_FACTORS: dict[str, Any] = {"fractional": log_fbf, "intrinsic": log_ibf}


@in_float64
def design_sensitivity(
    *,
    alpha: float,
    theta: float,
    step: float,
    steps: int,
    sigma: float = 1.0,
    assumed_alpha: float | None = None,
    against: str = "drift",
    method: str = "fractional",
    replicates: int = 2000,
    key: Any = 0,
) -> Local:
    """The expected log Bayes factor for mean reversion when it is true, with its derivatives.

    They pass through the simulator. The number of `steps` is fixed, so a longer `step` also
    lengthens the series. `alpha` moves the truth and the model together, unless the model is given
    an `assumed_alpha` of its own.

    Args:
        against: "drift" or "brownian".
        method: "fractional" or "intrinsic".
    """
    require_choice("against", against, ("drift", "brownian"))
    require_choice("method", method, tuple(_FACTORS))
    at = {"alpha": alpha, "step": step, "sigma": sigma, "assumed_alpha": assumed_alpha}
    for name, number in at.items():
        require_positive(name, number)
    if not 3 <= steps <= MOST_STEPS or steps % 1:
        raise InputError(f"steps must be a whole number from 3 to {MOST_STEPS:,}, not {steps}.")
    check_replicates(replicates)
    names, start, _ = Numbers.of(at | {"theta": theta})
    key = jax.random.key(key) if isinstance(key, int) else key
    rows = _simulate(start, key, tuple(names), int(steps), against, method, int(replicates))
    quantity = f"expected log Bayes factor of mean_reverting against {against}"
    return Local.of_simulations(quantity, names, start, np.asarray(rows))


@functools.partial(jax.jit, static_argnums=range(2, 7))
def _simulate(
    numbers: Any,
    key: Any,
    names: tuple[str, ...],
    steps: int,
    against: str,
    method: str,
    replicates: int,
) -> Any:
    def log_bayes_factor(numbers: Any, key: Any) -> Any:
        x = dict(zip(names, numbers, strict=True))
        times, truth = x["step"] * jnp.arange(steps + 1), MeanReverting(x["alpha"])
        path = simulate(truth, times, key=key, sigma=x["sigma"], theta=x["theta"])
        model = MeanReverting(x.get("assumed_alpha", x["alpha"]))
        rival = Drift() if against == "drift" else Brownian()
        return _FACTORS[method](model, rival, path, sigma=x["sigma"])

    return simulated_slopes(log_bayes_factor, replicates, numbers, key)
