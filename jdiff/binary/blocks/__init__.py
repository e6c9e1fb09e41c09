"""The moves that a `BinaryGibbs` kernel is made of."""

from jdiff.binary.blocks.augmentation import (
    CollapsedParameters,
    ConditionalParameters,
    LatentVariables,
    LinkParameters,
    SimulationSmoother,
)
from jdiff.binary.blocks.base import AbstractBlock
from jdiff.binary.blocks.whitened import HamiltonianStates, JointProposals, WhitenedParameters

__all__ = [
    "AbstractBlock",
    "CollapsedParameters",
    "ConditionalParameters",
    "HamiltonianStates",
    "JointProposals",
    "LatentVariables",
    "LinkParameters",
    "SimulationSmoother",
    "WhitenedParameters",
]
