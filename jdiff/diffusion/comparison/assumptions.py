"""Everything that `compare` assumes, as one pytree whose numbers can be swept or differentiated."""

import dataclasses
from typing import Any

import equinox as eqx
import numpy as np

from jdiff.diffusion.checks import require_choice, require_fraction, require_positive
from jdiff.diffusion.likelihood import Normal
from jdiff.errors import InputError
from jdiff.runtime.precision import is_traced

MODELS = ("brownian", "drift", "mean_reverting", "stationary")
METHODS = ("intrinsic", "fractional", "conventional")
CLOCKS = ("elapsed", "observations")
BLEMISHES = ("none", "momentum", "volatility", "noise", "noise_and_volatility")
DEFAULT_WEIGHTS = {
    "momentum_weight": 0.2,
    "volatility_weight": 0.1,
    "noise_weight": 0.2,
    "far_start_weight": 0.25,
}


class Assumptions(eqx.Module):
    """The priors and fixed values behind a comparison, in the series' own units.

    A number left as None is integrated out (`alpha`, `sigma`, `level`) or takes its default.

    Attributes:
        alpha: the rate of reversion, ln 2 over the half-life.
        sigma: the size of the shocks, per square root of time.
        level: the line to which the series reverts, at the first time.
        shortest_half_life: the lower end of the log-uniform prior; a quarter of the median step.
        longest_half_life: its upper end; the span of the series.
        model_prior: a weight for each model to compare. They need not add up to 1.
        training_time: τ, by default the mean step. The intrinsic prior is θ ~ N(0, 2σ²/τ), and
            the fraction b is τ/T with `sigma` given and 2τ/T without.
        b: the fractional method's fraction, in place of `training_time`.
        prior: the conventional method's `Normal` prior for the drift.
        momentum_weight: the prior probability that each shock carries over into the next.
        volatility_weight: that the shocks shrink over time; half of it goes with noise.
        noise_weight: that the observations carry measurement noise.
        far_start_weight: that a reverting series starts far from its line.
        plain: leave out the last four, and use elapsed time.
        method: how `drift` is weighed against `brownian`.
        clock: "elapsed", "observations" (one mean step an observation) or None for the better.
    """

    alpha: Any = None
    sigma: Any = None
    level: Any = None
    shortest_half_life: Any = None
    longest_half_life: Any = None
    model_prior: dict[str, Any] = eqx.field(default_factory=lambda: dict.fromkeys(MODELS, 0.25))
    training_time: Any = None
    b: Any = None
    prior: Normal | None = None
    momentum_weight: Any = None
    volatility_weight: Any = None
    noise_weight: Any = None
    far_start_weight: Any = None
    plain: bool = eqx.field(static=True, default=False)
    method: str = eqx.field(static=True, default="intrinsic")
    clock: str | None = eqx.field(static=True, default=None)

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(name for name in MODELS if name in self.model_prior)

    @property
    def allows_far_start(self) -> bool:
        return not self.plain and self.level is None

    def weight(self, name: str) -> Any:
        """One of the four mixture weights, or its default."""
        given = getattr(self, name)
        return DEFAULT_WEIGHTS[name] if given is None else given

    def replace(self, **changes: Any) -> "Assumptions":
        return dataclasses.replace(self, **changes)

    def __check_init__(self) -> None:
        require_choice("method", self.method, METHODS)
        if self.clock is not None:
            require_choice("clock", self.clock, CLOCKS)
        for name in ("alpha", "sigma", "shortest_half_life", "longest_half_life", "training_time"):
            require_positive(name, getattr(self, name))
        if self.level is not None and not _holds(np.isfinite, self.level):
            raise InputError(f"level must be finite, not {self.level}.")
        self._check_half_lives()
        self._check_method()
        self._check_weights()

    def _check_half_lives(self) -> None:
        ends = [end for end in (self.shortest_half_life, self.longest_half_life) if end is not None]
        if ends and self.alpha is not None:
            raise InputError("Give alpha or a range of half-lives, not both.")
        if len(ends) == 2 and not _holds(np.less, *ends):
            raise InputError(f"The shortest half-life must be below the longest; got {ends}.")

    def _check_method(self) -> None:
        if (self.prior is None) == (self.method == "conventional"):
            raise InputError("The conventional method, and no other, needs a prior for the drift.")
        if self.prior is not None:
            require_positive("The prior's scale", self.prior.scale)
            if not _holds(np.isfinite, self.prior.loc):
                raise InputError(f"The prior's mean must be finite, not {self.prior.loc}.")
        if self.b is not None:
            require_fraction(self.b)
            if self.method != "fractional" or self.training_time is not None:
                raise InputError("b is for the fractional method, in place of training_time.")
        if self.training_time is not None and not self.uses_training_time:
            raise InputError(
                "training_time is for the fractional method, or the intrinsic one without sigma."
            )

    @property
    def uses_training_time(self) -> bool:
        return self.method == "fractional" or (self.method == "intrinsic" and self.sigma is None)

    def _check_weights(self) -> None:
        for name, weight in self.model_prior.items():
            require_choice("A model", name, MODELS)
            require_positive(f"The prior weight of {name}", weight, or_zero=True)
        if len(self.model_prior) < 2 or not _holds(np.greater, sum(self.model_prior.values()), 0):
            raise InputError("Compare at least two models, with some positive prior weight.")
        for name in DEFAULT_WEIGHTS:
            if self.plain and getattr(self, name) is not None:
                raise InputError(f"The plain comparison has no {name}.")
            require_positive(name, getattr(self, name), or_zero=True)
        blemished = sum(self.weight(f"{name}_weight") for name in BLEMISHES[1:4])
        if not _holds(np.less_equal, blemished, 1 + 1e-12):
            raise InputError("The weights of momentum, volatility and noise add up to more than 1.")
        if not _holds(np.less, self.weight("far_start_weight"), 1):
            raise InputError("far_start_weight must be below 1.")


def _holds(test: Any, *numbers: Any) -> bool:
    return is_traced(numbers) or bool(np.all(test(*map(np.asarray, numbers))))
