"""How fragile a verdict is: to each assumption, to several together, and to each observation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from jdiff.errors import InputError, quoted
from jdiff.report import Report, Table
from jdiff.sensitivity.derivatives import Local
from jdiff.sensitivity.search import Bounds
from jdiff.sensitivity.tipping import Tipping
from jdiff.timeaxis import describe_time

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MOST_NAMED, DEFAULT_BOUNDED = 5, 3


@dataclass(frozen=True, eq=False, repr=False)
class Influence(Report):
    """A number for each observation, what it means, and its Monte Carlo error if that is known."""

    meaning: str
    time: Any
    values: np.ndarray
    error: np.ndarray | None = None

    def largest(self, count: int = MOST_NAMED) -> list[tuple[Any, float]]:
        """The times that matter most, with their numbers."""
        order = np.argsort(-np.abs(self.values), kind="stable")[:count]
        return [(self.time[place], float(self.values[place])) for place in order]

    def to_series(self) -> "pd.Series":
        import pandas as pd

        return pd.Series(self.values, pd.Index(self.time, name="time"), name="influence")

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def plot(self) -> "Figure":
        """The influence over time."""
        from jdiff.report.figures.sensitivity import sensitivity_figure

        return sensitivity_figure("", influence=self)

    def blocks(self) -> list[str | Table]:
        if self.error is not None and np.abs(self.values).max() < 2 * self.error.max():
            error = f"{self.error.max():.2g}"
            return [f"No observation's influence stands out from its Monte Carlo error, {error}."]
        named = ", ".join(f"{describe_time(time)} ({x:+.3g})" for time, x in self.largest())
        error = "" if self.error is None else f"; each to within about {self.error.max():.2g}"
        return [f"The observations that matter most ({self.meaning}):\n{named}{error}"]


@dataclass(frozen=True, eq=False, repr=False)
class VerdictSensitivity(Report):
    """A verdict, and what it rests on. `tipping` is None if no assumption had bounds."""

    verdict: str
    local: Local
    influence: Influence
    tipping: Tipping | None

    @staticmethod
    def of(
        model: str,
        rivals: Sequence[str],
        local: Local,
        influence: Influence,
        tipping: Tipping | None,
        threshold: float,
    ) -> "VerdictSensitivity":
        """With the verdict in words. `local` is about `model` against the first of `rivals`."""
        above = local.value >= threshold
        if threshold or not rivals:
            quantity = local.quantity if tipping is None else tipping.quantity
            verdict = f"the {quantity} is {'above' if above else 'below'} {threshold:.4g}"
        elif len(rivals) == 1:
            verdict = f"{model} {'leads' if above else 'trails'} {rivals[0]}"
        else:
            verdict = f"{model} {'leads' if above else 'does not lead'} all the other models"
        return VerdictSensitivity(verdict, local, influence, tipping)

    def to_dict(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            **self.local.to_dict(),
            "tipping": None if self.tipping is None else self.tipping.to_dict(),
            "influence": self.influence.to_dict(),
        }

    def plot(self) -> "Figure":
        """Ranked bars, the curves with their tangents and tipping points, and the influence."""
        from jdiff.report.figures.sensitivity import sensitivity_figure

        parts = self.local.elasticity, self.tipping, self.influence
        return sensitivity_figure(f"The verdict: {self.verdict}", *parts)

    def blocks(self) -> list[str | Table]:
        parts = filter(None, (self.local, self.tipping, self.influence))
        blocks = [block for part in parts for block in part.blocks()]
        return [f"The verdict under test: {self.verdict}.", *blocks]


def most_influential(local: Local, candidates: Mapping[str, Any]) -> Bounds:
    """Of the bounds that a family would try, those of the assumptions that matter most."""
    names = [name for name in local.at if name in candidates and local.derivative[name]]
    return {name: candidates[name] for name in names[:DEFAULT_BOUNDED]}


def choose_pair(
    support: Mapping[str, float], model: str | None, against: str | None
) -> tuple[str, list[str]]:
    """`model` or the best supported one, and `against` or all the others, the best first."""
    ranked = sorted(support, key=lambda name: -support[name])
    for name in (model, against):
        if name is not None and name not in ranked:
            raise InputError(f"There is no model {quoted(name)}. Choose from {', '.join(ranked)}.")
    if len(ranked) < 2 or (model is not None and model == against):
        raise InputError("A verdict needs two different models.")
    model = next(name for name in ranked if name != against) if model is None else model
    return model, [name for name in ranked if name != model] if against is None else [against]
