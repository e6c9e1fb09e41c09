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
DEFAULT_WEIGHTS = {
    "momentum_weight": 0.2,
    "volatility_weight": 0.05,
    "noise_weight": 0.25,
    "correlated_weight": 0.12,
    "cycle_weight": 0.1,
    "far_start_weight": 0.15,
    "shift_weight": 0.2,
    "slope_weight": 0.1,
    "shock_weight": 0.05,
    "wander_weight": 0.15,
    "wild_weight": 0.05,
    "season_weight": 0.5,
}
# The weights in each group are the probabilities of alternatives.
RIVAL_WEIGHTS = (
    ("momentum_weight", "volatility_weight", "noise_weight"),
    ("shift_weight", "slope_weight"),
)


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
        volatility_weight: that the shocks shrink over time.
        noise_weight: that the observations carry measurement noise.
        correlated_weight: that noise, if there is any, is correlated over time.
        cycle_weight: that momentum, if there is any, is a cycle that overshoots.
        far_start_weight: that a reverting series starts far from its line.
        shift_weight: that the level shifts once.
        slope_weight: that a trend's slope changes once.
        shock_weight: that a reverting series has one very large shock, as heavy tails give.
        wander_weight: that the drift of a walk is itself a walk.
        wild_weight: that there is a wild value.
        season_weight: that there is a season to be found.
        period: the length of a season that is known to be there, in steps.
        plain: leave out all from `momentum_weight` on, and use elapsed time.
        method: how `drift` is weighed against `brownian`.
        clock: "elapsed", "observations" (one mean step an observation) or None for either.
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
    correlated_weight: Any = None
    cycle_weight: Any = None
    shift_weight: Any = None
    slope_weight: Any = None
    shock_weight: Any = None
    wander_weight: Any = None
    wild_weight: Any = None
    season_weight: Any = None
    period: Any = None
    plain: bool = eqx.field(static=True, default=False)
    method: str = eqx.field(static=True, default="intrinsic")
    clock: str | None = eqx.field(static=True, default=None)

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(name for name in MODELS if name in self.model_prior)

    def weight(self, name: str) -> Any:
        """One of `DEFAULT_WEIGHTS`, as given or by default."""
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
        if self.period is not None and not _holds(lambda x: (x >= 2) & (x < np.inf), self.period):
            raise InputError(
                f"period counts steps, as 12 for a year of months, so it cannot be {self.period}. "
                "To allow no season, set season_weight to 0."
            )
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
        given = {name: x for name in DEFAULT_WEIGHTS if (x := getattr(self, name)) is not None}
        if self.plain and (extra := [*given, *["period"] * (self.period is not None)]):
            raise InputError(f"The plain comparison has no {extra[0]}.")
        for name, weight in given.items():
            require_positive(name, weight, or_zero=True)
            if not _holds(np.less_equal, weight, 1):
                raise InputError(f"{name} is a probability, so it cannot be {weight}.")
        blemishes, breaks = RIVAL_WEIGHTS
        for names, weights in [
            (blemishes, [given.get(name, 0.0) for name in blemishes]),
            (breaks, [self.weight(name) for name in breaks]),
        ]:
            if not _holds(np.less_equal, sum(weights), 1 + 1e-12):
                raise InputError(f"{' and '.join(names)} add up to more than 1.")
        if not _holds(np.less, self.weight("far_start_weight"), 1):
            raise InputError("far_start_weight must be below 1.")


def _holds(test: Any, *numbers: Any) -> bool:
    return is_traced(numbers) or bool(np.all(test(*map(np.asarray, numbers))))
