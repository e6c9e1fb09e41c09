"""The evidence to expect from a planned series, and how it follows the design."""

from typing import Any

import jax.numpy as jnp

from jdiff.diffusion.checks import require_choice, require_positive
from jdiff.diffusion.factors import log_fbf, log_ibf
from jdiff.diffusion.models import Brownian, Drift, MeanReverting
from jdiff.diffusion.simulation import simulate
from jdiff.errors import InputError
from jdiff.sensitivity import Local, expected

MOST_STEPS = 10**6
_FACTORS: dict[str, Any] = {"fractional": log_fbf, "intrinsic": log_ibf}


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
    rival = Drift() if against == "drift" else Brownian()

    def log_bayes_factor(x: dict[str, Any], key: Any) -> Any:
        times = x["step"] * jnp.arange(steps + 1)
        path = simulate(
            MeanReverting(x["alpha"]), times, key=key, sigma=x["sigma"], theta=x["theta"]
        )
        model = MeanReverting(x["alpha" if assumed_alpha is None else "assumed_alpha"])
        return _FACTORS[method](model, rival, path, sigma=x["sigma"])

    quantity = f"expected log Bayes factor of mean_reverting against {against}"
    options: dict[str, Any] = {"key": key, "replicates": replicates, "quantity": quantity}
    return expected(log_bayes_factor, at | {"theta": theta}, **options)
