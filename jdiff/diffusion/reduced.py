"""Every Bayes factor of the first paper from the few numbers that a path reduces to.

All of it is elementwise, so a path read at many T, or at many b, is never touched again.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from jdiff.diffusion.likelihood import Normal, Quadratic

Method = Literal[
    "fractional",
    "fractional_common",
    "fractional_specific",
    "intrinsic",
    "intrinsic_raw",
    "intrinsic_differences",
    "intrinsic_w",
    "conventional",
]
Pair = Literal["drift:brownian", "mean_reverting:brownian", "mean_reverting:drift"]


def training_sample(method: str, pair: str) -> str | None:
    """The training sample that a method needs for a pair of models, if any."""
    if not method.startswith("intrinsic") or pair == "mean_reverting:drift":
        return None
    return method.partition("_")[2] or ("differences" if pair == "drift:brownian" else "w")


class ReducedPath(NamedTuple):
    """What is kept of a path.

    Attributes:
        likelihoods: The log likelihood of "drift" and of "mean_reverting".
        log_cfi: The correction factor for "brownian", by training sample.
        duration: T.
        training_time: τ.
        sigma: σ.
    """

    likelihoods: Mapping[str, Quadratic]
    log_cfi: Mapping[str, Array]
    duration: Any
    training_time: Any
    sigma: Any

    def log_marginal_common(self, model: str) -> Array:
        """The fractional marginal with b = τ/T."""
        return self.likelihoods[model].log_marginal(self._fraction(model, is_common=True))

    def log_marginal_specific(self, model: str) -> Array:
        """The fractional marginal with the model's own b = τ/(σ²A)."""
        return self.likelihoods[model].log_marginal(self._fraction(model, is_common=False))

    def log_bayes_factors(
        self, methods: Sequence[str], pairs: Sequence[str], b: Any, prior: Normal
    ) -> Array:
        """The factors by method and pair, then by whatever the path and `b` vary over."""
        shape = jnp.broadcast_shapes(jnp.shape(self.duration), () if b is None else jnp.shape(b))

        def factor(method: str, pair: str) -> Array:
            model, other = (self._against_brownian(m, method, b, prior) for m in pair.split(":"))
            training = training_sample(method, pair)
            correction = self.log_cfi[training] if training else 0.0
            return jnp.broadcast_to(model - other + correction, shape)

        return jnp.array([[factor(method, pair) for pair in pairs] for method in methods])

    def _against_brownian(self, model: str, method: str, b: Any, prior: Normal) -> Any:
        if model == "brownian":
            return 0.0
        likelihood = self.likelihoods[model]
        if method == "conventional":
            return likelihood.log_marginal_under(prior)
        if method.startswith("intrinsic"):
            return likelihood.log_marginal()
        if method != "fractional" or b is None:
            b = self._fraction(model, is_common=method == "fractional_common")
        return likelihood.log_fractional_factor(b)

    def _fraction(self, model: str, is_common: bool) -> Array:
        if is_common:
            return self.training_time / self.duration
        return self.likelihoods[model].fraction(self.training_time, self.sigma)
