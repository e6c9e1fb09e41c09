"""A covariate whose values are labels."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jdiff.binary.components.base import AbstractComponent, Contrast, Scales
from jdiff.binary.components.steps import Steps
from jdiff.binary.components.trends import START_SD
from jdiff.binary.distributions import HalfStudentT
from jdiff.binary.observations import coded
from jdiff.binary.priors import Parameter, Values, check_parameter, normal, or_default, start_of
from jdiff.errors import InputError, quoted
from jdiff.statespace.system import System, make_system
from jdiff.timeaxis.alignment import RowLabels

# Fewer effects than this say too little about their spread for it to be learned.
FEWEST_TO_SHRINK = 5
_EFFECT_SD = 0.5
_AVERAGE = -1.0


class Category(AbstractComponent):
    """An effect for each label. The effects add up to 0, so a level is that of the average label.

    From five labels on, the effects share a learned sd and are shrunk together. They are then left
    out of the `underlying` probability, as a pollster's house effect should be.

    Args:
        labels: One for each row.
        sd: The effects' standard deviation. Giving it shrinks any number of them.
        name: What results call it, if `labels` has no name.
    """

    follows_time = True
    codes: Float[ArrayLike, "row 1"]
    sd: Parameter | None
    prior: Parameter | None
    levels: tuple[str, ...] = eqx.field(static=True)
    column: str = eqx.field(static=True)
    shrunk: bool = eqx.field(static=True)
    row_labels: RowLabels | None = eqx.field(static=True)

    def __init__(
        self, labels: Any, sd: Parameter | None = None, *, name: str | None = None
    ) -> None:
        self.column = str(name or getattr(labels, "name", None) or "category")
        codes, self.levels = coded(labels, f"the category {quoted(self.column)}")
        self.codes, self.sd, self.prior = codes[:, None], sd, None
        self.shrunk = sd is not None or len(self.levels) >= FEWEST_TO_SHRINK
        self.row_labels = RowLabels.of(labels)
        check_parameter("sd", sd, low=0)

    @property
    def name(self) -> str:
        # It names variables in saved files too.
        return re.sub(r"\W+", "_", self.column).strip("_") or "category"

    @property
    def is_noise(self) -> bool:  # type: ignore[override]
        return self.shrunk

    def with_defaults(self, scales: Scales) -> Self:
        if self.shrunk:
            return self.replace(sd=or_default(self.sd, HalfStudentT(_EFFECT_SD)), row_labels=None)
        return self.replace(prior=or_default(self.prior, normal(0.0, START_SD)), row_labels=None)

    def parameters(self) -> dict[str, Parameter]:
        return {f"{self.name}_sd": self.sd} if self.shrunk else {}

    def starts(self) -> dict[str, Parameter]:
        return {} if self.shrunk else {self._effects: self.prior}

    def labels(self) -> dict[str, tuple[str, ...]]:
        return {self._effects: self.levels}

    def covariates(self) -> Float[ArrayLike, "row 1"]:
        return self.codes

    def covariate_index(self) -> RowLabels | None:
        return self.row_labels

    def with_covariates(self, x: Float[ArrayLike, "row 1"]) -> Self:
        return self.replace(codes=x)

    def read_covariates(self, x: Any, rows: int) -> Float[ArrayLike, "row 1"]:
        """A row with no label, or a table without this column, is of the average label."""
        if hasattr(x, "columns"):
            x = x.rename(columns=str).get(self.column)
        if x is None:
            return np.full((rows, 1), _AVERAGE)
        codes, levels = coded(x, self.column, missing=_AVERAGE)
        if unknown := [level for level in levels if level not in self.levels]:
            raise InputError(f"The fit has not seen the {self.column} {quoted(unknown[0])}.")
        return np.array([*map(self.levels.index, levels), _AVERAGE])[codes.astype(int), None]

    def system(self, values: Values, time: Steps) -> System:
        codes, count = jnp.asarray(self.codes)[time.start : time.stop], len(self.levels)
        design = (codes == np.arange(count)) - (codes != _AVERAGE) / count
        mean, sd = (
            (0, values[f"{self.name}_sd"]) if self.shrunk else start_of(values, self._effects)
        )
        return make_system(len(time), design=design, start_mean=mean, start_sd=sd)

    def estimates(self, values: Values, start: Array) -> Values:
        return {self._effects: start - start.mean()}

    def contrasts(self, x: np.ndarray, draws: Mapping[str, np.ndarray]) -> Iterator[Contrast]:
        own = draws[self.name]
        for level, effect in zip(self.levels, draws[self._effects].T, strict=True):
            yield Contrast(f"{self.column}: {level}", -own, effect[:, None] - own, 1.0)

    @property
    def _effects(self) -> str:
        return f"{self.name}_effect"
