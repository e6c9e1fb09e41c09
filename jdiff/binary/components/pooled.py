"""A group's curve and each subject's departure from it, for rows in order of subject and time.

The subjects lie end to end in one series. The only state is the current subject's departure, which
starts afresh with each subject, and the group's curve is a sum of fixed waves. So a pass costs the
same for each subject, however many there are.
"""

from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jdiff.binary.components.base import AbstractComponent, Scales
from jdiff.binary.components.steps import Steps
from jdiff.binary.components.trends import LEVEL_REACH, START_SD
from jdiff.binary.distributions import HalfStudentT
from jdiff.binary.priors import Parameter, Values, normal, or_default, start_of
from jdiff.errors import InputError
from jdiff.statespace.processes import safe_sqrt
from jdiff.statespace.system import System, make_system

# A walk of more steps than this keeps its slowest waves, which hold over 99% of its variance.
MOST_WAVES = 32
# In probit units: how far subjects differ at the start, and how far they drift apart.
_SPREAD, _DRIFT = 0.5, 0.75


class Pooled(AbstractComponent):
    """A random walk that all subjects share, plus one of each subject's own.

    Attributes:
        places: Each row's subject, as a number, and its time in steps from the first of all.
    """

    name = "curve"
    places: Float[ArrayLike, "row 2"]
    last: float = eqx.field(static=True)
    group_sd: Parameter | None = None
    subject_sd: Parameter | None = None
    spread: Parameter | None = None
    start: Parameter | None = None

    def with_defaults(self, scales: Scales) -> Self:
        root = (self.last + 1) ** 0.5
        return self.replace(
            group_sd=or_default(self.group_sd, HalfStudentT(LEVEL_REACH / root)),
            subject_sd=or_default(self.subject_sd, HalfStudentT(_DRIFT / root)),
            spread=or_default(self.spread, HalfStudentT(_SPREAD)),
            start=or_default(self.start, normal(0.0, START_SD)),
        )

    def free_level(self) -> dict[str, ArrayLike]:
        return {"group_start": 1.0} if self.start is None else {}

    def level_name(self) -> str:
        return "group_start"

    def parameters(self) -> dict[str, Parameter]:
        sds = {"group_sd": self.group_sd, "subject_sd": self.subject_sd}
        return sds | {"subject_start_sd": self.spread}

    def starts(self) -> dict[str, Parameter]:
        return {"group_start": self.start}

    def covariates(self) -> Float[ArrayLike, "row 2"]:
        return self.places

    def with_covariates(self, x: Float[ArrayLike, "row 2"]) -> Self:
        return self.replace(places=x)

    def read_covariates(self, x: Any, rows: int) -> Float[ArrayLike, "row 2"]:
        raise InputError("Forecast from the pooled fit, which knows each subject's last time.")

    def paths(self, states: Array) -> Values:
        return {"departure": states[:, 0]}

    def system(self, values: Values, time: Steps) -> System:
        subject, at = jnp.asarray(self.places)[time.start : time.stop].T
        rate = values["subject_sd"] ** 2
        fresh = values["subject_start_sd"] ** 2 + rate * at
        same = jnp.roll(subject, -1) == subject
        variance = jnp.where(same, rate * (jnp.roll(at, -1) - at), jnp.roll(fresh, -1))
        mean, sd = start_of(values, "group_start")
        design = self.group_design(at, jnp)
        waves = jnp.ones(design.shape[1] - 1)
        return make_system(
            len(time),
            [1],
            same[:, None, None],
            safe_sqrt(variance)[:, None, None],
            design=design,
            start_mean=jnp.hstack([0, mean, 0 * waves]),
            start_sd=jnp.hstack([safe_sqrt(fresh[0]), sd, values["group_sd"] * waves]),
        )

    def group_design(self, at: Any, xp: Any = np) -> Any:
        """1, and the principal components of a walk with unit steps, at these times."""
        count = int(np.clip(self.last, 1, MOST_WAVES)) if self.last % 1 == 0 else MOST_WAVES
        # Off a grid, the walk is taken in steps that are fine against its waves.
        steps = self.last if self.last % 1 == 0 else 1e4
        unit = self.last / steps if steps else 1.0
        angles = np.pi * (2 * np.arange(count) + 1) / (2 * steps + 1)
        sizes = np.sqrt(unit / (2 * steps + 1)) / np.sin(angles / 2)
        return xp.hstack([xp.ones((len(at), 1)), sizes * xp.sin(at[:, None] / unit * angles)])
