"""The time that a component's system runs over."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jdiff.statespace.processes import safe_sqrt


class Clock(eqx.Module):
    """When each row falls, for rows that are not one step apart.

    Attributes:
        elapsed: The time since the first row, in steps. Rows that share a time have the same.
        whole: Whether those are all whole numbers, so that the rows lie on a regular grid.
    """

    elapsed: Float[ArrayLike, " row"]
    whole: bool = eqx.field(static=True)


@dataclass(frozen=True, eq=False)
class Steps(Sequence[int]):
    """Some consecutive rows of a series. It acts as the `range` of their numbers."""

    rows: range
    clock: Clock | None = None
    sessions: Float[ArrayLike, " row"] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        return self.rows[index]

    @property
    def start(self) -> int:
        return self.rows.start

    @property
    def stop(self) -> int:
        return self.rows.stop

    @property
    def whole(self) -> bool:
        """Whether every length is a whole number of steps."""
        return self.clock is None or self.clock.whole

    @property
    def elapsed(self) -> Float[Array, " row"]:
        """The time from the series' first row to each of these."""
        if self.clock is None:
            return jnp.arange(self.start, self.stop, dtype=float)
        return jnp.asarray(self.clock.elapsed)[self.start : self.stop]

    @property
    def lengths(self) -> Float[ArrayLike, " #row"]:
        """The time from each row to the next: one entry if all are 1, so that matrices are too."""
        return np.ones(1) if self.clock is None else jnp.append(jnp.diff(self.elapsed), 1)

    @property
    def breaks(self) -> Float[ArrayLike, " #row"]:
        """1 where the next row is in another session, and else 0."""
        if self.sessions is None:
            return np.zeros(1)
        return (
            jnp.append(jnp.diff(jnp.asarray(self.sessions)[self.start : self.stop]) != 0, 0) * 1.0
        )

    def walk_sds(self, sd: ArrayLike, jump: ArrayLike | None) -> Float[Array, "#row 1 #entry"]:
        """The sd of a random walk's change from each row to the next."""
        lengths, breaks = (jnp.reshape(x, (-1, 1, 1)) for x in (self.lengths, self.breaks))
        if jump is None:
            return safe_sqrt(lengths) * sd
        return safe_sqrt(jnp.square(sd) * lengths + jnp.square(jump) * breaks)
