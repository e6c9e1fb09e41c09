"""Sampling until the draws can be trusted, or a given number of them."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import TypeAlias

import numpy as np

from jdiff.binary.keys import Keys
from jdiff.binary.sampling.diagnostics import Diagnostics, diagnose
from jdiff.binary.sampling.store import Draws, Store
from jdiff.binary.sampling.warmup import (
    LEAST_EFFICIENCY,
    Sampler,
    WarmChains,
    check_sampler,
    joint_efficiency,
    warm_up,
)
from jdiff.binary.series import Series
from jdiff.errors import InputError

R_HAT_LIMIT = 1.01
FIRST_DRAWS = 512
MAX_CHAINS, MAX_TOTAL_DRAWS = 256, 20_000_000
Progress: TypeAlias = Callable[[int, int], None]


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
        check_sampler(self.sampler)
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


class Convergence:
    """The diagnostics of every constant and every probability, worked out when first asked for."""

    def __init__(
        self, constants: dict[str, np.ndarray], probability: Callable[[], Diagnostics], ess: float
    ) -> None:
        self._draws, self._probability, self.min_ess = constants, probability, ess

    @cached_property
    def constants(self) -> dict[str, Diagnostics]:
        return {name: diagnose(draws) for name, draws in self._draws.items()}

    @cached_property
    def probability(self) -> Diagnostics:
        return self._probability()

    def worst(self, probabilities: bool = True) -> Diagnostics:
        """The smallest ESS and the largest R-hat."""
        parts = [*self.constants.values(), *([self.probability] if probabilities else [])]
        ess, r_hat = (np.concatenate([[np.nan], *(p[i].ravel() for p in parts)]) for i in (0, 1))
        return Diagnostics(np.fmin.reduce(ess), np.fmax.reduce(r_hat))

    def shortfall(self) -> float:
        """By about what factor the draws must grow. At most 1 once they have converged."""

        def factor(worst: Diagnostics) -> float:
            excess = np.nextafter((worst.r_hat - 1) / (R_HAT_LIMIT - 1), np.inf)
            return float(np.fmax(self.min_ess / worst.ess, excess))

        # The constants are few, and usually the slowest to settle.
        quick = factor(self.worst(probabilities=False))
        return quick if quick > 1 else factor(self.worst())


@dataclass(frozen=True)
class Run:
    """The draws of one fit, and how they were made."""

    draws: Draws
    stride: int
    blocks: tuple[str, ...]
    warmup: int
    convergence: Convergence


def sample(series: Series, settings: Settings, keys: Keys, progress: Progress) -> Run:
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
            return Run(store.draws, store.stride, blocks, warm.draws, convergence)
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
    return Convergence(store.draws.constants, store.probability_diagnostics, settings.min_ess)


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
