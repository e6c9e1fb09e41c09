"""Chains that advance in chunks, through one compiled `MCMC` run that later fits reuse."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpyro.infer import MCMC
from numpyro.util import identity
from scipy.special import betaln

from jdiff.binary.approximation.coordinates import Approximation
from jdiff.binary.blocks import JointProposals
from jdiff.binary.importance.runs import are_even
from jdiff.binary.kernel import BinaryGibbs, Blocks, GibbsState, dispersed_start, repeat
from jdiff.binary.results.evidence import Evidence
from jdiff.binary.sampling.store import Draws
from jdiff.binary.series import LaidOut
from jdiff.binary.target import Position, Target
from jdiff.runtime.precision import in_float64
from jdiff.runtime.programs import ONE_THREAD, UNOPTIMISED, WIDE_VECTORS, program
from jdiff.runtime.threads import map_on_threads

_CHUNK_DRAWS, _CHUNK_VALUES = 128, 2**19


class Chains:
    """Several chains of one kernel, each advanced on a thread of its own."""

    def __init__(
        self, series: LaidOut, blocks: Blocks, approximation: Approximation | None, keys: np.ndarray
    ) -> None:
        self.series, self.blocks = series, blocks
        self.complete = approximation is None or bool(approximation.complete)
        self._target = jax.device_put(series.target)
        per_sweep = blocks[-1].draws_per_step
        draws = min(_CHUNK_DRAWS, 2 ** int(np.log2(max(_CHUNK_VALUES / series.width, 1))))
        sweeps = max(draws // per_sweep, 1)
        self.chunk = sweeps * per_sweep
        self._states = [
            _start(key, self._target, blocks, approximation, np.int64(number))
            for number, key in enumerate(keys)
        ]
        self._arguments = self._target, blocks, np.int64(series.steps - 1)
        self._sweeps = sweeps

    def __len__(self) -> int:
        return len(self._states)

    def evidence(self) -> Evidence | None:
        """The mean weight of all the joint proposals so far, if there are any."""
        if not isinstance(self.blocks[-1], JointProposals):
            return None
        logs = [np.asarray(state.memories[-1]) for state in self._states]
        log_count, log_total, log_squares, log_cubes = np.logaddexp.reduce(logs)
        runs, ess = round(np.exp(log_count)), np.exp(2 * log_total - log_squares)
        even = are_even(ess, np.exp(2 * log_squares - log_cubes - log_total))
        data = self.series.data
        choices = -np.log1p(data.trials) - betaln(data.successes + 1, data.failures + 1)
        value, error = log_total - log_count + choices.sum(), np.sqrt(max(1 / ess - 1 / runs, 0))
        return Evidence(value, error, ess / runs, runs, 0, self.complete and even)

    def adapt(self, on: bool, approximation: Approximation | None = None) -> None:
        """Start adaptation afresh, or stop it; and swap in a better parameter map, if given."""
        changes: dict[str, Any] = {"sweeps": np.int64(0), "warmup": np.int64(2**62 * on)}
        if approximation is not None:
            changes["approximation"] = approximation
        self._states = [state._replace(**changes) for state in self._states]

    def advance(self, draws: int, receive: Callable[[int, int, Draws, np.ndarray], None]) -> None:
        """Make at least `draws` more draws a chain.

        Each chunk goes to receive(chain, its first draw's number, draws, their unconstrained
        parameters).
        """
        stop = threading.Event()

        @in_float64
        def run(chain: int) -> None:
            for first in range(0, draws, self.chunk):
                if stop.is_set():
                    return
                state, outputs = _advance(
                    self._states[chain], *self._arguments, sweeps=self._sweeps
                )
                self._states[chain] = state
                chunk, parameters = jax.tree.map(np.asarray, outputs)
                paths = {name: path[:, self.series.shown] for name, path in chunk.paths.items()}
                receive(chain, first, chunk._replace(paths=paths), parameters)

        map_on_threads(run, range(len(self)), on_interrupt=stop.set)


class _Recording(BinaryGibbs):
    """The kernel, collecting what results show of every position visited."""

    def __init__(self, blocks: Blocks, last_step: Array) -> None:
        super().__init__(Target.declare, blocks)
        self._last_step = last_step

    @property
    def sample_field(self) -> str:
        return "visited"

    def _target(self, model_args: tuple, model_kwargs: dict | None) -> Target:
        # NumPyro's handlers share one stack, which threads must keep away from.
        return model_args[0]

    def postprocess_fn(self, model_args: tuple, model_kwargs: dict | None) -> Callable:
        return identity

    def sample(self, state: GibbsState, model_args: tuple, model_kwargs: dict | None) -> GibbsState:
        state = super().sample(state, model_args, model_kwargs)
        return state._replace(visited=_record(model_args[0], state.visited, self._last_step))


def record(target: Target, position: Position, last_step: Array) -> Draws:
    """What results show of one position."""
    ends: Any = position.trajectory.start, position.trajectory.states[last_step]
    constants, paths = target.report(position)
    # Paths dominate memory, and seven digits are far more than Monte Carlo error leaves.
    # Coefficients follow their covariates' units, which can be past float32's range.
    paths = {
        name: path if name == "probability" or path.ndim > 1 else path.astype(jnp.float32)
        for name, path in paths.items()
    }
    return Draws(constants, paths, *ends)


@jax.jit
@partial(jax.vmap, in_axes=(None, 0, None))
def _record(target: Target, position: Position, last_step: Array) -> tuple[Draws, Array]:
    return record(target, position, last_step), position.parameters


@partial(program, compiler_options=UNOPTIMISED)
def _start(
    key: Array, target: Target, blocks: Blocks, approximation: Approximation | None, number: Array
) -> GibbsState:
    chain = dispersed_start(key[0], target, blocks, approximation, number)
    memories, zero = tuple(block.start(target) for block in blocks), jnp.zeros((), int)
    return GibbsState(None, None, chain, memories, approximation, zero, zero, key[1])


@partial(program, static_argnames=("sweeps",), compiler_options=WIDE_VECTORS | ONE_THREAD)
def _advance(
    state: GibbsState, target: Target, blocks: Blocks, last_step: Array, sweeps: int
) -> tuple[GibbsState, tuple[Draws, Array]]:
    mcmc = MCMC(_Recording(blocks, last_step), num_warmup=0, num_samples=sweeps, progress_bar=False)
    visited = repeat(state.chain.position(), blocks[-1].draws_per_step)
    blank = jax.tree.map(jnp.zeros_like, _record.eval_shape(target, visited, last_step))
    mcmc.post_warmup_state = state._replace(visited=blank)
    mcmc.run(state.rng_key, target)
    recorded = jax.tree.map(
        lambda a: a.reshape(a.shape[1] * a.shape[2], *a.shape[3:]), mcmc.get_samples(True)
    )
    return mcmc.last_state._replace(visited=None), recorded
