"""Tuning the blocks on draws that are then thrown away."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from jdiff.binary.approximation.coordinates import Approximation
from jdiff.binary.approximation.parameter_map import fit_parameter_map
from jdiff.binary.sampling.chains import Chains
from jdiff.binary.sampling.store import Draws
from jdiff.runtime.programs import QUICK_COMPILE, program

PILOT_DRAWS = 128
REFIT_DRAWS = (256, 512, 1024)
FIXED_DRAWS = 512
_REFIT_SIZE, _WIDENING = 2048, 0.15
_fit_parameter_map = program(fit_parameter_map, compiler_options=QUICK_COMPILE)


class Trace(NamedTuple):
    """What tuning looks at, by chain and draw."""

    parameters: np.ndarray
    start: np.ndarray


class Pilot:
    """Runs chains for warm-up. It counts their draws, and keeps one chunk as an example."""

    example: Draws

    def __init__(self, on_chunk: Callable[[int], None]) -> None:
        self.draws, self._on_chunk = 0, on_chunk

    def run(self, chains: Chains, count: int) -> Trace:
        chunks: list[list[Trace]] = [[] for _ in range(len(chains))]

        def receive(chain: int, first: int, chunk: Draws, parameters: np.ndarray) -> None:
            self.example = chunk
            chunks[chain].append(Trace(parameters, chunk.start))
            self._on_chunk(len(parameters))

        chains.advance(count, receive)
        by_chain = (map(np.concatenate, zip(*own, strict=True)) for own in chunks)
        trace = Trace(*map(np.array, zip(*by_chain, strict=True)))
        self.draws += trace.start.shape[1]
        return trace


def adapt(
    chains: Chains, approximation: Approximation | None, draws: int | None, pilot: Pilot
) -> None:
    """Adapt the chains for `draws` draws or, by default, for as long as it helps."""
    chains.adapt(True)
    if draws is not None:
        pilot.run(chains, max(draws, 1))
    elif approximation is None or approximation.slots > 1:
        pilot.run(chains, FIXED_DRAWS)
    else:
        _improve_parameter_map(chains, approximation, pilot)
    chains.adapt(False)


def _improve_parameter_map(chains: Chains, approximation: Approximation, pilot: Pilot) -> None:
    parameters = pilot.run(chains, PILOT_DRAWS).parameters
    if _mixes_well(parameters):
        if parameters.shape[2] > 1:
            # The sites follow each parameter apart, so only draws show how they move together.
            chains.adapt(True, _refit(approximation, parameters, trust=0.5))
        return
    for count in REFIT_DRAWS:
        approximation = _refit(approximation, pilot.run(chains, count).parameters)
        chains.adapt(True, approximation)
        if _mixes_well(pilot.run(chains, PILOT_DRAWS).parameters):
            return


def _mixes_well(parameters: np.ndarray) -> bool:
    """Whether each parameter's lag-one autocorrelation is small."""
    late = parameters[:, parameters.shape[1] // 4 :]
    jumps = np.mean(np.diff(late, axis=1) ** 2, (0, 1))
    return bool(np.all(jumps > 0.9 * late.var((0, 1))))


def _refit(
    approximation: Approximation, parameters: np.ndarray, trust: float = 1.0
) -> Approximation:
    """A map fitted to draws, whose quantiles keep 1 - `trust` of the old ones."""
    pooled = parameters.reshape(-1, parameters.shape[2])
    sample = pooled[np.linspace(0, len(pooled) - 1, _REFIT_SIZE).astype(int)]
    fitted = _fit_parameter_map(sample, np.full(_REFIT_SIZE, 1 / _REFIT_SIZE))
    fitted = jax.tree.map(lambda field: np.asarray(field)[None], fitted)
    old, new = approximation.parameter_map.quantiles, fitted.quantiles
    quantiles = old + trust * (new - old)
    # A proposal that is too narrow costs far more than one that is too wide.
    quantiles += _WIDENING * (quantiles - np.median(quantiles, -1, keepdims=True))
    return approximation._replace(parameter_map=fitted._replace(quantiles=quantiles))
