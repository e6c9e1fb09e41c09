"""What passes between blocks."""

import abc
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
from jaxtyping import Array, Float, PRNGKeyArray

from jdiff.binary.approximation.coordinates import Approximation, Whitened
from jdiff.binary.observations import Observations
from jdiff.binary.target import Position, Target
from jdiff.errors import InputError
from jdiff.statespace.system import Sites, Trajectory


class Chain(NamedTuple):
    """A chain between two blocks.

    A block returns only the fields that are still valid after its move. One that integrates
    z and λ out leaves `latent` empty, so no later block can use stale values by mistake.
    """

    parameters: Float[Array, " parameter"]
    trajectory: Trajectory | None = None
    latent: Sites | None = None
    whitened: Whitened | None = None
    visited: Position | None = None

    def position(self) -> Position:
        if self.trajectory is None:
            raise InputError("CollapsedParameters must be followed by SimulationSmoother.")
        return Position(self.parameters, self.trajectory)

    def pseudo_observations(self) -> Sites:
        if self.latent is None:
            raise InputError(
                "Put LatentVariables before the blocks that use z and λ, and again after any "
                "block that integrates them out."
            )
        return self.latent


class Context(NamedTuple):
    """What blocks read and never change. `gain` is the rate of adaptation, 0 after warm-up."""

    target: Target
    approximation: Approximation | None
    gain: Float[Array, ""]


class AbstractBlock(eqx.Module):
    """One move that leaves the posterior invariant."""

    needs_approximation: ClassVar[bool] = False

    def sized_for(self, data: Observations) -> "AbstractBlock":
        """The block, with any size that depends on the data's values fixed before tracing."""
        return self

    def start(self, target: Target) -> Any:
        """The block's own memory, such as a step size."""
        return None

    @abc.abstractmethod
    def __call__(
        self, key: PRNGKeyArray, context: Context, chain: Chain, memory: Any
    ) -> tuple[Chain, Any]:
        """Move the chain, and adapt the memory."""

    @property
    def draws_per_step(self) -> int:
        """How many positions one call visits."""
        return 1
