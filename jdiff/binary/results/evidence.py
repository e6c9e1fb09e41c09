"""The result of `log_evidence`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jaxtyping import ArrayLike

from jdiff.binary.importance.runs import Runs
from jdiff.report import Report, Table
from jdiff.runtime.precision import is_traced

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Evidence(Report):
    """log p(y), binomial coefficients included.

    Attributes:
        standard_error: The Monte Carlo error of `value`.
        efficiency: The share of the runs that is effective, given how uneven their weights are.
        temperatures: The annealing steps in each run; 0 for plain importance sampling.
        reliable: Whether every mode is covered, by weights even enough to trust the error.
    """

    value: ArrayLike
    standard_error: ArrayLike
    efficiency: ArrayLike
    runs: ArrayLike
    temperatures: ArrayLike
    reliable: ArrayLike

    @classmethod
    def of(cls, runs: Runs) -> "Evidence":
        numbers = runs.log_evidence, runs.standard_error, runs.efficiency, runs.total
        return cls(*numbers, runs.plan.temperatures, runs.reliable)

    def plot(self) -> "Figure":
        """The value with its Monte Carlo error."""
        from jdiff.report.figures.sensitivity import estimates_figure

        pair: Any = self.value, self.standard_error
        title = "The estimate" if self.reliable else "An UNRELIABLE estimate"
        return estimates_figure(title, {"log evidence": pair})

    def blocks(self) -> list[str | Table]:
        if is_traced(self.value) or np.ndim(self.value):
            return [f"Log evidence {self.value}"]
        text = (
            f"Log evidence {self.value:.3f} ± {self.standard_error:.3f}, from {self.runs:,} runs "
            f"with {self.temperatures} annealing steps; {self.efficiency:.0%} are effective."
        )
        warning = "UNRELIABLE: a few runs carry the estimate, or they miss a mode."
        return [text] if self.reliable else [warning, text]
