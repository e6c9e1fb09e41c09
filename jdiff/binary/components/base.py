"""What a component must say about itself. No sampler knows more than this."""

import abc
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import equinox as eqx
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jdiff.binary.components.steps import Steps
from jdiff.binary.priors import SD, Parameter, Replaceable, Support, Values
from jdiff.errors import InputError
from jdiff.statespace.system import System
from jdiff.timeaxis.alignment import RowLabels


class Scales(NamedTuple):
    """What default priors are measured against, so that they ignore the resolution.

    Attributes:
        span: The length of the series, in steps.
        whole: Whether its rows are whole steps apart.
        centred: Whether some part has a free level, so that covariates can be centred.
        sessions: How many there are, if the model has any.
    """

    span: float
    whole: bool
    centred: Any
    sessions: Any = None

    def between_sessions(self, given: Parameter | None, default: Callable[[Any], Parameter]) -> Any:
        """The prior of what happens between sessions. `default` gets their number."""
        if self.sessions is None and given is not None:
            raise InputError("A jump or a carry needs sessions: give Model(..., sessions=labels).")
        return given if self.sessions is None or given is not None else default(self.sessions)


class Contrast(NamedTuple):
    """A change of `size` in a covariate, as two shifts of the predictor: (draw, time) each."""

    label: str
    low: np.ndarray
    high: np.ndarray
    size: float


class AbstractComponent(Replaceable):
    """One additive part of the predictor. A new one needs `name`, `parameters` and `system`.

    Attributes:
        follows_time: Whether `system` heeds `time.lengths`. If not, the part is refused for rows
            that are not one step apart.
        follows_sessions: Whether `system` heeds `time.breaks`.
        is_noise: Whether the part is left out of the underlying probability.
    """

    follows_time: ClassVar[bool] = False
    follows_sessions: ClassVar[bool] = False
    is_noise: ClassVar[bool] = False

    @property
    @abc.abstractmethod
    def name(self) -> str:
        """What results call this part's contribution. A class attribute will do."""

    @abc.abstractmethod
    def parameters(self) -> dict[str, Parameter]:
        """Each parameter's prior or fixed value, under the name that results give it."""

    @abc.abstractmethod
    def system(self, values: Values, time: Steps) -> System:
        """The Gaussian system over the rows in `time`, given a value for each parameter."""

    def starts(self) -> dict[str, Parameter]:
        """The priors of first states and coefficients, which `system` reads with `start_of`.

        A normal one is integrated with the states, and any other is sampled as a parameter.
        """
        return {}

    def supports(self) -> dict[str, Support]:
        """The values that each parameter may take, if not all. A name in "sd" is positive."""
        return {name: SD for name in self.parameters() if name.split("_")[-1] == "sd"}

    def labels(self) -> dict[str, tuple[str, ...]]:
        """The names of the entries of each parameter, estimate or path that has several."""
        return {}

    def with_defaults(self, scales: Scales) -> Self:
        """Fill in the priors that the user left out, as they should be under the probit link."""
        return self

    def free_level(self) -> dict[str, ArrayLike]:
        """A start whose prior the user has not chosen, and the change that adds 1 to every row."""
        return {}

    def level_name(self) -> str | None:
        """The start that is the first level, if this part is a trend."""
        return None

    def covariates(self) -> Float[ArrayLike, "row covariate"] | None:
        """The part's own data, if it has a row of them for each outcome."""
        return None

    def covariate_index(self) -> RowLabels | None:
        """The pandas index that the covariates came with."""
        return None

    def with_covariates(self, x: Float[ArrayLike, "row covariate"]) -> Self:
        """The part with other rows of `covariates`."""
        raise NotImplementedError

    def read_covariates(self, x: Any, rows: int) -> Float[ArrayLike, "row covariate"]:
        """Further rows of `covariates`, from what a user gives for them, which may be None."""
        raise NotImplementedError

    def wild_rows(self) -> np.ndarray | bool:
        """Whether each row has a covariate far from all the others."""
        return False

    def contrasts(self, x: np.ndarray, draws: Mapping[str, np.ndarray]) -> Iterator[Contrast]:
        """What each covariate does, given their rows and the draws of what has `labels`."""
        return iter(())

    def check_steps(self, steps: int) -> None:
        """Refuse a number of steps that this part's own matrices do not cover."""

    def estimates(self, values: Values, start: Float[Array, " start"]) -> Values:
        """Further constants to report, from the parameters, first state and fixed coefficients."""
        return {}

    def paths(self, states: Float[Array, "time state"]) -> Values:
        """Further series to report, beside this part's contribution to the predictor."""
        return {}

    def __add__(self, other: "AbstractComponent | Sum") -> "Sum":
        return Sum((self,)) + other


class Sum(eqx.Module):
    """Independent components whose contributions add."""

    parts: tuple[AbstractComponent, ...]

    def __add__(self, other: "AbstractComponent | Sum") -> "Sum":
        if isinstance(other, AbstractComponent):
            return Sum((*self.parts, other))
        return Sum(self.parts + other.parts) if isinstance(other, Sum) else NotImplemented
