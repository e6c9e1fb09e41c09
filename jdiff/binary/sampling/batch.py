"""Draws for many short series, from their weighted runs, in one compiled program."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jdiff.binary.approximation.coordinates import Whitened, take
from jdiff.binary.importance.annealing import AbstractRecorder
from jdiff.binary.importance.runs import sample_runs
from jdiff.binary.importance.summary import chunk_size, goal_for
from jdiff.binary.results.evidence import Evidence
from jdiff.binary.sampling.chains import record
from jdiff.binary.sampling.convergence import Convergence
from jdiff.binary.sampling.diagnostics import Diagnostics
from jdiff.binary.sampling.run import Run
from jdiff.binary.sampling.settings import Settings
from jdiff.binary.sampling.store import Draws
from jdiff.binary.series import LaidOut
from jdiff.binary.target import Target
from jdiff.runtime.batches import in_turn, map_chunks
from jdiff.runtime.noise import open_uniform

# Fewer series would not repay the compiling, and longer ones are faster by chains.
LEAST_SERIES, MOST_STEPS, MOST_ESS = 32, 1024, 4000
# With fewer draws, chance alone would often push a parameter's R-hat past its limit.
SURPLUS = 3


def suits(series: LaidOut, settings: Settings) -> bool:
    """Whether weighted runs can stand in for chains: no setting that is about chains is given."""
    of_chains = settings.draws, settings.warmup, settings.max_draws
    return (
        series.target.data.steps <= MOST_STEPS
        and (settings.sampler, *of_chains) == ("auto", None, None, None)
        and settings.min_ess <= MOST_ESS
    )


def sample_batch(
    series: Sequence[LaidOut], settings: Settings, keys: np.ndarray, done: Callable[[], None]
) -> list[Run]:
    """A run for each series. Their targets must have one structure and one shape."""
    ess = SURPLUS * max(float(settings.min_ess), 400.0)
    shape = settings.chains, math.ceil(ess / settings.chains)

    size = chunk_size(series[0].target)

    def work(indices: np.ndarray) -> list[Run]:
        problems = [(keys[at], series[at].target, np.int64(series[at].steps - 1)) for at in indices]
        found, runs = _resample_all(problems, size, ess=ess, shape=shape), []
        for number, at in enumerate(indices):
            runs.append(_run(series[at], settings, *take(found, number)))
            done()
        return runs

    return [run for chunk in map_chunks(work, len(series), size) for run in chunk]


def _run(series: LaidOut, settings: Settings, draws: Draws, ess: float, evidence: Evidence) -> Run:
    paths = {name: path[:, :, series.shown] for name, path in draws.paths.items()}
    # Independent runs have one ESS for every time, and nothing for an R-hat to find.
    diagnostics = Diagnostics(*np.full((len(series.time), 2), [ess, np.nan]).T)
    complete = bool(evidence.reliable)
    convergence = Convergence(draws.constants, lambda: diagnostics, settings.min_ess, complete)
    return Run(draws._replace(paths=paths), 1, ("ImportanceSampling",), 0, convergence, evidence)


class _KeepDraws(AbstractRecorder):
    last_step: Array

    def __call__(self, target: Target, point: Whitened) -> Draws:
        return record(target, point.position, self.last_step)


@partial(in_turn, static_argnames=("ess", "shape"))
def _resample_all(
    key: PRNGKeyArray, target: Target, last_step: Array, ess: float, shape: tuple[int, int]
) -> tuple[Draws, Array, Evidence]:
    """Systematic resampling keeps copies side by side, where a chain's diagnostics see them."""
    runs = sample_runs(key, target, goal_for(target, ess), (_KeepDraws(last_step),))
    count, width = math.prod(shape), runs.weights.shape[1]
    ends = jnp.cumsum(runs.weights.ravel())
    stops = (jnp.arange(count) + open_uniform(jax.random.fold_in(key, 2**30), ())) / count
    chosen = jnp.searchsorted(ends, stops * ends[-1]).reshape(shape)
    draws = jax.tree.map(lambda a: a[chosen // width, chosen % width], runs.records[0])
    copies = jnp.zeros(len(ends)).at[chosen].add(1)
    return draws, count**2 / jnp.sum(copies**2), Evidence.of(runs)
