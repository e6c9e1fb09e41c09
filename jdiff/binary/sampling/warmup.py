"""Choosing the blocks, and tuning them on draws that are then thrown away."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from jdiff.binary.blocks import AbstractBlock, JointProposals, LinkParameters
from jdiff.binary.kernel import AUGMENTATION, HAMILTONIAN, Blocks, needs_approximation
from jdiff.binary.keys import Keys
from jdiff.binary.laplace.approximation import Approximation
from jdiff.binary.laplace.parameter_map import fit_parameter_map
from jdiff.binary.laplace.tuning import approximate, lanes_for, rough_approximation
from jdiff.binary.sampling.chains import Chains
from jdiff.binary.sampling.store import Draws
from jdiff.binary.series import Series
from jdiff.errors import InputError
from jdiff.precision import in_float64
from jdiff.programs import ONE_THREAD, QUICK_COMPILE, program
from jdiff.threads import usable_cores

SAMPLERS = ("auto", "joint", "hamiltonian", "augmentation")
Sampler = str | Sequence[AbstractBlock]

# Joint proposals get a pilot while the sites' roughness is below this. They cost less than half
# of a Hamiltonian sweep, so they are kept at the first efficiency, and dropped below the second.
MOST_ROUGHNESS, PILOT_EFFICIENCY, LEAST_EFFICIENCY = 0.6, 0.45, 0.3
LIKELY_JOINT_STEPS = 3000
PILOT_DRAWS = 128
REFIT_DRAWS = (256, 512, 1024)
AUGMENTATION_DRAWS = 512
_REFIT_SIZE, _WIDENING = 2048, 0.15

_rehearsed: set[tuple] = set()
_approximate = program(approximate, compiler_options=QUICK_COMPILE | ONE_THREAD)
_fit_parameter_map = program(fit_parameter_map, compiler_options=QUICK_COMPILE)


@dataclass
class WarmChains:
    """Chains whose adaptation has ended, their warm-up's length, and an example of their draws."""

    chains: Chains
    draws: int
    example: Draws


class _Pilot(NamedTuple):
    example: Draws
    parameters: np.ndarray
    start: np.ndarray


def joint_efficiency(start: np.ndarray) -> float:
    """ESS a draw, for chains whose draws are either repeats or fresh."""
    _, repeats = np.unique(start.sum(2), return_counts=True)
    return float(repeats.sum() / np.sum(repeats**2))


def warm_up(
    series: Series,
    sampler: Sampler,
    chains: int,
    draws: int | None,
    keys: Keys,
    on_chunk: Callable[[int], None],
) -> WarmChains:
    """Start the chains, and adapt them for `draws` draws or, by default, as long as it helps."""
    blocks = _blocks(series, sampler)
    approximation, roughness = None, np.inf
    if needs_approximation(blocks):
        short = sampler == "auto" and series.steps <= LIKELY_JOINT_STEPS
        _compile_meanwhile(series, _blocks(series, "joint") if short else blocks)
        approximation, roughness = _approximate(keys(), series.target)
    used = 0

    def run(running: Chains, count: int) -> _Pilot:
        nonlocal used
        used += -(-count // running.chunk) * running.chunk
        return _pilot(running, count, chains, on_chunk)

    if isinstance(sampler, str) and sampler == "auto" and float(roughness) < MOST_ROUGHNESS:
        running = Chains(series, _blocks(series, "joint"), approximation, keys(chains, 2))
        pilot = run(running, max(draws or 0, PILOT_DRAWS))
        if joint_efficiency(pilot.start) > PILOT_EFFICIENCY:
            return WarmChains(running, used, pilot.example)

    running = Chains(series, blocks, approximation, keys(chains, 2))
    running.adapt(True)
    usual = AUGMENTATION_DRAWS if approximation is None else PILOT_DRAWS
    pilot = run(running, usual if draws is None else max(draws, 1))
    if approximation is not None and draws is None:
        for count in REFIT_DRAWS:
            if _mixes_well(pilot.parameters):
                break
            approximation = _refit(approximation, run(running, count).parameters)
            running.adapt(True, approximation)
            pilot = run(running, PILOT_DRAWS)
        if used <= 2 * PILOT_DRAWS and pilot.parameters.shape[2] > 1:
            # The sites follow each parameter apart, so only draws show how they move together.
            running.adapt(True, _refit(approximation, pilot.parameters, trust=0.5))
    running.adapt(False)
    return WarmChains(running, used, pilot.example)


def check_sampler(sampler: Any) -> None:
    named = isinstance(sampler, str) and sampler in SAMPLERS
    listed = isinstance(sampler, list | tuple) and sampler
    if not (named or (listed and all(isinstance(block, AbstractBlock) for block in sampler))):
        raise InputError(f"sampler must be one of {', '.join(SAMPLERS)}, or a list of blocks.")


def _blocks(series: Series, sampler: Sampler) -> Blocks:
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


def _compile_meanwhile(series: Series, blocks: Blocks) -> None:
    """On a spare core, run the likely blocks once on zeros, so that they are compiled in time."""

    @in_float64
    def rehearse() -> None:
        shapes = rough_approximation.eval_shape(series.target)
        blank = jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes)
        # The real run meets any error again, and reports it.
        with suppress(Exception):
            Chains(series, blocks, blank, np.zeros((1, 2, 2), np.uint32)).advance(
                1, lambda *_: None
            )

    shape = jax.tree.structure((series.target, blocks)), series.target.data.steps
    if usable_cores() > 1 and shape not in _rehearsed:
        _rehearsed.add(shape)
        threading.Thread(target=rehearse).start()


def _pilot(running: Chains, count: int, chains: int, on_chunk: Callable[[int], None]) -> _Pilot:
    rows: list[list[tuple]] = [[] for _ in range(chains)]
    example = {}

    def receive(chain: int, first: int, chunk: Draws, parameters: np.ndarray) -> None:
        example["draws"] = chunk
        rows[chain].append((parameters, chunk.start))
        on_chunk(len(parameters))

    running.advance(count, receive)
    traces = (np.array([np.concatenate([row[i] for row in own]) for own in rows]) for i in (0, 1))
    return _Pilot(example["draws"], *traces)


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
    old, new = (np.asarray(each.quantiles) for each in (approximation.parameter_map, fitted))
    quantiles = old + trust * (new - old)
    # A proposal that is too narrow costs far more than one that is too wide.
    quantiles += _WIDENING * (quantiles - np.median(quantiles, 1, keepdims=True))
    return approximation._replace(parameter_map=fitted._replace(quantiles=quantiles))
