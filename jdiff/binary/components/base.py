"""What a component must say about itself. No sampler knows more than this."""

import abc
import copy
from typing import Any, Self

import equinox as eqx
from jaxtyping import Array, Float

from jdiff.binary.priors import Parameter, Values
from jdiff.statespace.system import System


class AbstractComponent(eqx.Module):
    """One additive part of the predictor. A new one needs `name`, `parameters` and `system`."""

    @property
    @abc.abstractmethod
    def name(self) -> str:
        """What results call this part's contribution. A class attribute will do."""

    @abc.abstractmethod
    def parameters(self) -> dict[str, Parameter]:
        """Each parameter's prior or fixed value, under the name that results give it."""

    @abc.abstractmethod
    def system(self, values: Values, time: range) -> System:
        """The Gaussian system over the steps in `time`, given a value for each parameter."""

    def with_defaults(self, steps: int, has_free_level: bool) -> Self:
        """Fill in the priors that the user left out, for a series of `steps` steps."""
        return self

    def has_free_level(self) -> bool:
        """Whether this part takes up a constant, with a prior that the user has not chosen."""
        return False

    def check_steps(self, steps: int) -> None:
        """Refuse a number of steps that this part's own data do not cover."""

    def estimates(self, start: Float[Array, " start"]) -> Values:
        """Further constants to report, from the first state and the fixed coefficients."""
        return {}

    def paths(self, states: Float[Array, "time state"]) -> Values:
        """Further series to report, beside this part's contribution to the predictor."""
        return {}

    def replace(self, **changes: Any) -> Self:
        """A copy with the given fields changed."""
        changed = copy.copy(self)
        for name, value in changes.items():
            object.__setattr__(changed, name, value)
        return changed

    def __add__(self, other: "AbstractComponent | Sum") -> "Sum":
        return Sum((self,)) + other


class Sum(eqx.Module):
    """Independent components whose contributions add."""

    parts: tuple[AbstractComponent, ...]

    def __add__(self, other: "AbstractComponent | Sum") -> "Sum":
        if isinstance(other, AbstractComponent):
            return Sum((*self.parts, other))
        return Sum(self.parts + other.parts) if isinstance(other, Sum) else NotImplemented
