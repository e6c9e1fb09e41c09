"""The result of `posterior`."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import ArrayLike

from jdiff.errors import counted
from jdiff.report import Report, Table
from jdiff.runtime.precision import is_traced


class Summary(NamedTuple):
    """A posterior mean, the ends of an equal-tailed interval, and the standard deviation."""

    mean: ArrayLike
    lower: ArrayLike
    upper: ArrayLike
    sd: ArrayLike


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Report):
    """Summaries of one series' posterior, or of many with the series axis first. It is a pytree.

    Attributes:
        probability: Of success, at each row of `y`.
        underlying: The same without the noise of `Overdispersion`, if there is any.
        vectors: The parameters under their plain names, with a last axis where they have entries.
        log_evidence: log p(y), binomial coefficients included.
        log_evidence_error: Its Monte Carlo standard error.
        ess: The effective number of draws. A mean's Monte Carlo error is about sd / √ess.
        reliable: Whether the wanted ESS was reached, with even weights and every mode covered.
    """

    probability: Summary
    underlying: Summary
    vectors: dict[str, Summary]
    log_evidence: ArrayLike
    log_evidence_error: ArrayLike
    ess: ArrayLike
    reliable: ArrayLike
    entries: tuple[tuple[str, str, tuple[int, ...]], ...] = field(metadata={"static": True})

    @property
    def parameters(self) -> dict[str, Summary]:
        """Each learned number, named as in a fit: "level_sd" or "coefficients[age]".

        A plain name, such as "coefficients", gives all its entries along a last axis.
        """
        vectors: dict[str, Any] = self.vectors
        named = _Parameters(
            (label, Summary(*(part[(..., *index)][()] for part in vectors[name])))
            for label, name, index in self.entries
        )
        named.vectors = self.vectors
        return named

    def blocks(self) -> list[str | Table]:
        if is_traced(self):
            return ["A traced posterior."]
        parameters, doubtful = self.parameters, int(np.sum(~np.asarray(self.reliable)))
        if np.ndim(self.ess):
            means = [each.mean for each in parameters.values()]
            columns = map(np.ravel, [*means, self.log_evidence, self.ess, self.reliable])
            rows = [[number, *row] for number, row in enumerate(zip(*columns, strict=True))]
            header = ["series", *parameters, "log evidence", "ESS", "reliable"]
            blocks: list[str | Table] = [Table(header, rows, "Posterior means")]
            subject = f"the numbers of {counted(doubtful, 'row')} below"
        else:
            rows = [[name, x.mean, x.sd, x.lower, x.upper] for name, x in parameters.items()]
            evidence = f"{self.log_evidence:.3f} ± {self.log_evidence_error:.3f}"
            blocks = [Table(["", "mean", "sd", "lower", "upper"], rows)] if rows else []
            blocks.append(f"Log evidence {evidence}; effective sample size {self.ess:.0f}.")
            subject = "these numbers"
        return [f"UNRELIABLE: do not rely on {subject}.", *blocks] if doubtful else blocks


class _Parameters(dict[str, Summary]):
    vectors: dict[str, Summary]

    def __missing__(self, name: str) -> Summary:
        return self.vectors[name]
