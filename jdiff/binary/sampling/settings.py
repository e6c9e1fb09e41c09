"""How to sample: the options of `fit`, checked, and the blocks that they ask for."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from jdiff.binary.approximation.tuning import lanes_for
from jdiff.binary.blocks import AbstractBlock, JointProposals, LinkParameters
from jdiff.binary.kernel import AUGMENTATION, HAMILTONIAN, Blocks
from jdiff.binary.series import LaidOut
from jdiff.errors import InputError

SAMPLERS = ("auto", "joint", "hamiltonian", "augmentation")
Sampler = str | Sequence[AbstractBlock]
MAX_CHAINS, MAX_TOTAL_DRAWS = 256, 20_000_000


@dataclass(frozen=True)
class Settings:
    """How to sample. `fit` describes each field."""

    draws: int | None = None
    chains: int = 4
    warmup: int | None = None
    sampler: Sampler = "auto"
    min_ess: float = 400
    max_draws: int | None = None

    def __post_init__(self) -> None:
        _check_sampler(self.sampler)
        for name, least in {"draws": 1, "chains": 1, "warmup": 0, "max_draws": 4}.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Integral) and int(value) >= least):
                raise InputError(f"{name} must be a whole number, at least {least}, not {value}.")
        if not 0 < self.min_ess < np.inf:
            raise InputError(f"The ESS to reach must be positive, not {self.min_ess}.")
        longest = max(self.draws or 0, self.warmup or 0, self.max_draws or 0)
        if self.chains > MAX_CHAINS or self.chains * longest > MAX_TOTAL_DRAWS:
            raise InputError(
                f"A fit may have up to {MAX_CHAINS} chains and {MAX_TOTAL_DRAWS:,} draws in all."
            )

    def budget(self, steps: int) -> int:
        """The most draws a chain, where no number is given."""
        return self.max_draws or int(np.clip(2**27 // steps, 2048, 65536))


def _check_sampler(sampler: Any) -> None:
    named = isinstance(sampler, str) and sampler in SAMPLERS
    listed = isinstance(sampler, list | tuple) and sampler
    if not (named or (listed and all(isinstance(block, AbstractBlock) for block in sampler))):
        raise InputError(f"sampler must be one of {', '.join(SAMPLERS)}, or a list of blocks.")


def blocks_for(series: LaidOut, sampler: Sampler) -> Blocks:
    """The blocks of a sampler, sized for the series. "auto" falls back on the Hamiltonian moves."""
    target = series.target
    if isinstance(sampler, str):
        joint = (JointProposals(lanes_for(target)),)
        sampler = {"joint": joint, "augmentation": AUGMENTATION}.get(sampler, HAMILTONIAN)
    fixed_link = not target.model.learned_link_parameters()
    return tuple(
        block.sized_for(target.data)
        for block in sampler
        if not (fixed_link and isinstance(block, LinkParameters) and len(sampler) > 1)
    )
