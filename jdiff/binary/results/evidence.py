"""The result of `log_evidence`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jaxtyping import ArrayLike

from jdiff.report import Report, Table
from jdiff.runtime.precision import is_traced

if TYPE_CHECKING:
    from matplotlib.figure import Figure


# Below this share of effective runs, the weights' own spread no longer measures the error.
LEAST_EFFICIENCY = 0.05


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Evidence(Report):
    """log p(y), binomial coefficients included.

    Attributes:
        standard_error: The Monte Carlo error of `value`.
        efficiency: The share of the runs that is effective, given how uneven their weights are.
        temperatures: The annealing steps in each run; 0 for plain importance sampling.
    """

    value: ArrayLike
    standard_error: ArrayLike
    efficiency: ArrayLike
    runs: ArrayLike
    temperatures: ArrayLike

    @property
    def reliable(self) -> Any:
        """Whether the weights are even enough for the standard error to be trusted."""
        return self.efficiency > LEAST_EFFICIENCY  # type: ignore[operator]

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
        warning = (
            "UNRELIABLE: a few runs carry the estimate, so the error may be larger than shown."
        )
        return [text] if self.reliable else [warning, text]
