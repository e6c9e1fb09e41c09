"""The grid keys that choose a Bayes factor, for simulated paths and for a user's series alike."""

from typing import Annotated, Any, Self

from pydantic import model_validator

from jdiff.diffusion import Normal
from jdiff.diffusion.reduced import Method, Pair, ReducedPath, training_sample
from jdiff.errors import InputError
from jdiff.studies.study import Table
from jdiff.studies.values import Positive, Real, choices, listed, numbers


class FactorGrid(Table):
    """Part of `[grid]`. `method` and `pair` are dimensions of the factor even with one value."""

    method: Annotated[Any, choices(Method)] = "fractional"
    pair: Annotated[Any, choices(Pair)] = "mean_reverting:drift"
    b: Annotated[Any, numbers(0, 1)] = None
    training_time: Positive = None
    prior_mean: Real = None
    prior_sd: Positive = None

    @model_validator(mode="after")
    def _check_methods(self) -> Self:
        methods = listed(self.method)
        if self.b is not None and "fractional" not in methods:
            raise InputError('`b` is used only by the method "fractional".')
        if (self.prior_sd is None) == ("conventional" in methods):
            raise InputError('`prior_sd` and the method "conventional" need each other.')
        if self.prior_mean is not None and self.prior_sd is None:
            raise InputError('`prior_mean` is used only by the method "conventional".')
        return self

    def trainings(self) -> set[str]:
        """The training samples that the methods need."""
        needed = {training_sample(m, p) for m in listed(self.method) for p in listed(self.pair)}
        return {training for training in needed if training}

    def axes(self) -> dict[str, Any]:
        """The grid for `Study.sweep_over`, with `method`, `pair` and `b` as its whole axes."""
        return dict(self) | {"method": listed(self.method), "pair": listed(self.pair)}


def log_bayes_factors(
    reduced: ReducedPath, *, method: Any, pair: Any, b: Any, prior_mean: Any, prior_sd: Any
) -> Any:
    """The factors for one cell of a `FactorGrid`."""
    prior = Normal(0.0 if prior_mean is None else prior_mean, prior_sd)
    return reduced.log_bayes_factors(method.tolist(), pair.tolist(), b, prior)
