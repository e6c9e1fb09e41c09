"""Starting the chains, with the sampler that suits the series."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jdiff.binary.approximation.search import approximate
from jdiff.binary.kernel import needs_approximation
from jdiff.binary.keys import Keys
from jdiff.binary.sampling.adaptation import PILOT_DRAWS, Pilot, adapt
from jdiff.binary.sampling.chains import Chains
from jdiff.binary.sampling.settings import Sampler, blocks_for
from jdiff.binary.sampling.store import Draws
from jdiff.binary.series import LaidOut

# Joint proposals get a pilot while the sites' roughness is below this. They cost less than half
# of a Hamiltonian sweep, so they are kept at the first efficiency, and dropped below the second.
MOST_ROUGHNESS, PILOT_EFFICIENCY, LEAST_EFFICIENCY = 0.6, 0.45, 0.3


@dataclass
class WarmChains:
    """Chains whose adaptation has ended, their warm-up's length, and an example of their draws."""

    chains: Chains
    draws: int
    example: Draws


def joint_efficiency(start: np.ndarray) -> float:
    """ESS a draw, for chains whose draws are either repeats or fresh."""
    _, repeats = np.unique(start.sum(2), return_counts=True)
    return float(repeats.sum() / np.sum(repeats**2))


def warm_up(
    series: LaidOut,
    sampler: Sampler,
    chains: int,
    draws: int | None,
    keys: Keys,
    on_chunk: Callable[[int], None],
) -> WarmChains:
    """Start the chains, and adapt them for `draws` draws or, by default, as long as it helps."""
    blocks = blocks_for(series, sampler)
    approximation = approximate(keys(), series.target) if needs_approximation(blocks) else None
    pilot = Pilot(on_chunk)
    if sampler == "auto" and approximation and float(approximation.roughness) < MOST_ROUGHNESS:
        running = Chains(series, blocks_for(series, "joint"), approximation, keys(chains, 2))
        trace = pilot.run(running, max(draws or 0, PILOT_DRAWS))
        if joint_efficiency(trace.start) > PILOT_EFFICIENCY:
            return WarmChains(running, pilot.draws, pilot.example)

    running = Chains(series, blocks, approximation, keys(chains, 2))
    adapt(running, approximation, draws, pilot)
    return WarmChains(running, pilot.draws, pilot.example)
