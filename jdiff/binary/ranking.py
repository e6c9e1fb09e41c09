"""Several models of one series, ranked by their evidence."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jdiff.binary.evidence import check_fraction, log_evidence
from jdiff.binary.fitting import fit
from jdiff.binary.keys import Keys
from jdiff.binary.model import Model
from jdiff.binary.results.evidence import Evidence
from jdiff.binary.results.fit import Fit
from jdiff.binary.sensitivity.verdict import ranking_sensitivity
from jdiff.errors import InputError
from jdiff.report import Report, Table
from jdiff.sensitivity import VerdictSensitivity

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

DECISIVE_PROBABILITY = 0.9


class Ranked(NamedTuple):
    """One model's place. `loo_unreliable` counts the times whose Pareto k is too high."""

    fit: Fit
    evidence: Evidence
    probability: float
    elpd_loo: float
    elpd_loo_error: float
    loo_unreliable: int


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(Report):
    """`entries` maps each model's name to its place, the most probable first.

    With a fraction `b`, every evidence is the fractional one.
    """

    entries: dict[str, Ranked]
    b: float | None = None

    @property
    def converged(self) -> bool:
        """Whether every fit converged and every evidence is reliable."""
        return not self._doubtful()

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        columns = ["log_evidence", "standard_error", *Ranked._fields[2:]]
        rows = [
            (e.evidence.value, e.evidence.standard_error, *e[2:]) for e in self.entries.values()
        ]
        return pd.DataFrame(rows, pd.Index(list(self.entries), name="model"), columns)

    def sensitivity(
        self,
        bounds: Mapping[str, tuple[float, float]] | None = None,
        *,
        model: str | None = None,
        against: str | None = None,
        threshold: float = 0.0,
    ) -> VerdictSensitivity:
        """What the lead of `model`, by default the best, over `against` or the others rests on.

        Args:
            bounds: (low, high) by name, for the search for a tipping point. By default the three
                sizes that matter most move by a factor of 4; with `{}` there is no search.
            threshold: The log Bayes factor at which the verdict flips.
        """
        return ranking_sensitivity(self.entries, model, against, bounds, threshold, self.b)

    def plot(self) -> "Figure":
        """Each model's probability of success."""
        from jdiff.report.figures.probability import panels_figure

        return panels_figure(
            {
                f"{name} ({entry.probability:.0%})": (entry.fit.time, entry.fit.probability)
                for name, entry in self.entries.items()
            }
        )

    def blocks(self) -> list[str | Table]:
        rows = [
            [
                name,
                f"{entry.evidence.value:.3f} ± {entry.evidence.standard_error:.3f}",
                f"{entry.probability:.3f}",
                f"{entry.elpd_loo:.1f} ± {entry.elpd_loo_error:.1f}",
                entry.loo_unreliable,
            ]
            for name, entry in self.entries.items()
        ]
        header = ["model", "log evidence", "probability", "LOO elpd", "times LOO cannot judge"]
        best, top = next(iter(self.entries.items()))
        verdict = (
            "favour" if top.probability > DECISIVE_PROBABILITY else "do not decide, but lean to"
        )
        blocks: list[str | Table] = [
            f"The data {verdict} {best}, with probability {top.probability:.2f}.",
            Table(header, rows, "" if self.b is None else f"Fractional evidence, b = {self.b:.3g}"),
        ]
        if doubtful := self._doubtful():
            blocks.insert(0, f"NOT CONVERGED: do not rely on the numbers of {', '.join(doubtful)}.")
        return blocks

    def _doubtful(self) -> list[str]:
        items = self.entries.items()
        return [
            name for name, entry in items if not (entry.fit.converged and entry.evidence.reliable)
        ]


def rank(
    models: Mapping[str, Model],
    y: Any,
    trials: Any = None,
    *,
    offset: Any = None,
    times: Any = None,
    key: Any = None,
    b: float | None = None,
    **settings: Any,
) -> Ranking:
    """Fit each named model, and rank them, all equally probable beforehand.

    Args:
        models: By name.
        y, trials, offset, times, key, settings: As in `fit`.
        b: For fractional Bayes factors, which do not rest on how wide the priors are: the share of
            the likelihood that is spent on training them. One over the root of the number of
            observed times is a cautious choice.
    """
    if not (isinstance(models, Mapping) and models):
        raise InputError('Give the models to rank by name, as in {"a": model, "b": other}.')
    data = {"offset": offset, "times": times, "key": Keys(key).seed}
    check_fraction(b)
    fits = [fit(model, y, trials, **data, **settings) for model in models.values()]
    evidences = [log_evidence(model, y, trials, **data, b=b) for model in models.values()]
    values = np.array([evidence.value for evidence in evidences])
    probabilities = np.exp(values - np.logaddexp.reduce(values))
    entries, names = {}, list(models)
    for index in np.argsort(-values):
        # The table counts the times that ArviZ warns about.
        with warnings.catch_warnings(action="ignore"):
            loo = fits[index].loo()
        doubts = int((loo.pareto_k > loo.good_k).sum())
        numbers = float(probabilities[index]), float(loo.elpd), float(loo.se), doubts
        entries[names[index]] = Ranked(fits[index], evidences[index], *numbers)
    return Ranking(entries, b)
