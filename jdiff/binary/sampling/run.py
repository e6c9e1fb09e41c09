"""Sampling until the draws can be trusted, or a given number of them."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from jdiff.binary.keys import Keys
from jdiff.binary.results.evidence import Evidence
from jdiff.binary.sampling.convergence import Convergence
from jdiff.binary.sampling.settings import Sampler, Settings
from jdiff.binary.sampling.store import Draws, Store
from jdiff.binary.sampling.warmup import LEAST_EFFICIENCY, WarmChains, joint_efficiency, warm_up
from jdiff.binary.series import LaidOut

FIRST_DRAWS = 512
Progress: TypeAlias = Callable[[int, int], None]


@dataclass(frozen=True)
class Run:
    """The draws of one fit, how they were made, and the evidence if that came with them."""

    draws: Draws
    stride: int
    blocks: tuple[str, ...]
    warmup: int
    convergence: Convergence
    evidence: Evidence | None = None


def sample(series: LaidOut, settings: Settings, keys: Keys, progress: Progress) -> Run:
    """Warm up and draw. `progress` gets the draws made and planned so far."""
    meter = _Meter(progress)
    budget = settings.draws or settings.budget(series.steps)
    first = settings.draws or min(FIRST_DRAWS, budget)

    def start(sampler: Sampler) -> WarmChains:
        meter.plan(settings.chains * first)
        return warm_up(series, sampler, settings.chains, settings.warmup, keys, meter.warm)

    warm = start(settings.sampler)
    store, wanted = Store(settings.chains, warm.example), first
    on_trial = settings.sampler == "auto" and warm.chains.blocks[-1].draws_per_step > 1
    while True:
        convergence = _extend(warm, store, wanted, settings, meter)
        # Joint proposals can pass their pilot, and later meet a point that they cannot leave.
        if on_trial and joint_efficiency(store.draws.start) < LEAST_EFFICIENCY:
            warm, on_trial = start("hamiltonian"), False
            store, wanted = Store(settings.chains, warm.example), first
            continue
        if wanted >= budget or (shortfall := convergence.shortfall()) <= 1:
            blocks = tuple(type(block).__name__ for block in warm.chains.blocks)
            return Run(
                store.draws, store.stride, blocks, warm.draws, convergence, warm.chains.evidence()
            )
        growth = np.clip(1.15 * np.nan_to_num(shortfall, nan=4), 1.5, 4)
        wanted = min(int(np.ceil(wanted * growth / 128)) * 128, budget)
        meter.plan(settings.chains * (wanted - store.count))


def _extend(
    warm: WarmChains, store: Store, count: int, settings: Settings, meter: "_Meter"
) -> Convergence:
    done = store.count
    store.reserve(count)

    def receive(chain: int, first: int, chunk: Draws, _: np.ndarray) -> None:
        store.add(chain, done + first, chunk)
        meter.add(len(chunk.start))

    warm.chains.advance(count - done, receive)
    diagnostics = store.probability_diagnostics
    return Convergence(store.draws.constants, diagnostics, settings.min_ess, warm.chains.complete)


class _Meter:
    """Counts the draws of all threads for a progress callback."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._lock, self._done, self._total = progress, threading.Lock(), 0, 0

    def plan(self, more: int) -> None:
        self._total = self._done + more

    def warm(self, count: int) -> None:
        self.add(count, unplanned=count)

    def add(self, count: int, unplanned: int = 0) -> None:
        with self._lock:
            self._total += unplanned
            self._done = min(self._done + count, self._total)
            self._progress(self._done, self._total)
