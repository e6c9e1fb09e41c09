"""Whether a run's draws can be trusted, and how many more it needs."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from jdiff.binary.sampling.diagnostics import Diagnostics, diagnose

R_HAT_LIMIT = 1.01


class Convergence:
    """The diagnostics of every constant and every probability, worked out when first asked for.

    `complete` is False if the search for modes saw mass that the chains' proposals do not cover.
    """

    def __init__(
        self,
        constants: dict[str, np.ndarray],
        probability: Callable[[], Diagnostics],
        ess: float,
        complete: bool = True,
    ) -> None:
        self.complete = complete
        self._draws, self._probability, self.min_ess = constants, probability, ess

    @cached_property
    def constants(self) -> dict[str, Diagnostics]:
        return {name: diagnose(draws) for name, draws in self._draws.items()}

    @cached_property
    def probability(self) -> Diagnostics:
        return self._probability()

    def worst(self, probabilities: bool = True) -> Diagnostics:
        """The smallest ESS and the largest R-hat."""
        parts = [*self.constants.values(), *([self.probability] if probabilities else [])]
        ess, r_hat = (np.concatenate([[np.nan], *(p[i].ravel() for p in parts)]) for i in (0, 1))
        return Diagnostics(np.fmin.reduce(ess), np.fmax.reduce(r_hat))

    @property
    def reached(self) -> bool:
        return self.complete and self.shortfall() <= 1

    def shortfall(self) -> float:
        """By about what factor the draws must grow. At most 1 once they have converged."""

        def factor(worst: Diagnostics) -> float:
            excess = np.nextafter((worst.r_hat - 1) / (R_HAT_LIMIT - 1), np.inf)
            return float(np.fmax(self.min_ess / worst.ess, excess))

        # The constants are few, and usually the slowest to settle.
        quick = factor(self.worst(probabilities=False))
        return quick if quick > 1 else factor(self.worst())
