"""The NumPyro kernel that runs a list of blocks."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray
from numpyro import handlers
from numpyro.infer.mcmc import MCMCKernel
from numpyro.util import identity, is_prng_key

from jdiff.binary.approximation.coordinates import Approximation, propose, whiten
from jdiff.binary.approximation.propagation import rough_sites
from jdiff.binary.approximation.search import approximate
from jdiff.binary.blocks import (
    AbstractBlock,
    CollapsedParameters,
    HamiltonianStates,
    LatentVariables,
    LinkParameters,
    SimulationSmoother,
    WhitenedParameters,
)
from jdiff.binary.blocks.base import Chain, Context
from jdiff.binary.blocks.whitened import label_uniforms
from jdiff.binary.capture import capture
from jdiff.binary.links import AbstractScaleMixtureLink
from jdiff.binary.priors import Values
from jdiff.binary.target import Position, Target
from jdiff.errors import InputError
from jdiff.runtime.noise import standard_normal
from jdiff.statespace.information import condition

Blocks = tuple[AbstractBlock, ...]
AUGMENTATION: Blocks = (
    LatentVariables(),
    CollapsedParameters(),
    SimulationSmoother(),
    LinkParameters(),
)
HAMILTONIAN: Blocks = (HamiltonianStates(), WhitenedParameters())
START_DISPERSION = 1.5


class GibbsState(NamedTuple):
    """`z` holds the model's latent sites, and `visited` the positions of the last sweep."""

    z: Values | None
    visited: Any
    chain: Chain
    memories: tuple
    approximation: Approximation | None
    sweeps: Array
    warmup: Array
    rng_key: PRNGKeyArray


class BinaryGibbs(MCMCKernel):
    """A kernel for `numpyro.infer.MCMC`, or a block of `numpyro.infer.Gibbs`.

    `model` is a `Model`, or a NumPyro model function that calls one. The kernel samples that
    model's parameters and `innovations`. `blocks` defaults to the augmentation sweep, or to the
    Hamiltonian moves for a link that is no scale mixture of normals.
    """

    def __init__(self, model: Callable, blocks: Sequence[AbstractBlock] | None = None) -> None:
        self._model = model
        self._blocks = None if blocks is None else tuple(blocks)
        # MCMC initialises again on every run unless this is set.
        self._sample_fn = self.sample

    @property
    def model(self) -> Callable:
        return self._model

    @property
    def sample_field(self) -> str:
        return "z"

    def init(
        self,
        rng_key: Array,
        num_warmup: int,
        init_params: Values | None,
        model_args: tuple,
        model_kwargs: dict | None,
    ) -> GibbsState:
        """`rng_key` is one key, or one a chain. Any `init_params` are values of latent sites."""
        target = self._target(model_args, model_kwargs)
        blocks = tuple(block.sized_for(target.data) for block in self._blocks_for(target))

        lone, approximation = is_prng_key(rng_key), None
        if needs_approximation(blocks):
            approximation = approximate(rng_key if lone else rng_key[0], target)

        def start(key: PRNGKeyArray, sites: Values | None) -> GibbsState:
            return _initial_state(key, target, blocks, approximation, num_warmup, sites)

        return (start if lone else jax.vmap(start))(rng_key, init_params)

    def sample(self, state: GibbsState, model_args: tuple, model_kwargs: dict | None) -> GibbsState:
        target = self._target(model_args, model_kwargs)
        step = partial(sweep, target, self._blocks_for(target))
        return (step if is_prng_key(state.rng_key) else jax.vmap(step))(state)

    def refresh(
        self, state: GibbsState, model_args: tuple, model_kwargs: dict | None
    ) -> GibbsState:
        target = self._target(model_args, model_kwargs)
        assert state.z is not None
        blocks, position = self._blocks_for(target), target.position(state.z)
        chain = _chain_at(state.rng_key, target, blocks, state.approximation, position)
        return state._replace(chain=chain)

    def wrap_model(self, wrapper: Callable) -> "BinaryGibbs":
        return BinaryGibbs(wrapper(self._model), self._blocks)

    def get_constrain_fn(self, model_args: tuple, model_kwargs: dict | None) -> Callable:
        return identity

    def postprocess_fn(self, model_args: tuple, model_kwargs: dict | None) -> Callable:
        def with_deterministic_sites(z: Values) -> Values:
            replay = handlers.trace(handlers.substitute(self._model, z))
            sites = replay.get_trace(*model_args, **(model_kwargs or {})).items()
            return z | {name: s["value"] for name, s in sites if s["type"] == "deterministic"}

        return jax.jit(with_deterministic_sites)

    def _target(self, model_args: tuple, model_kwargs: dict | None) -> Target:
        return capture(self._model, model_args, model_kwargs)

    def _blocks_for(self, target: Target) -> Blocks:
        if self._blocks is not None:
            return self._blocks
        mixture = isinstance(target.model.link, AbstractScaleMixtureLink)
        return AUGMENTATION if mixture else HAMILTONIAN


@jax.jit
def sweep(target: Target, blocks: Blocks, state: GibbsState) -> GibbsState:
    """Run each block once."""
    next_key, *keys = jax.random.split(state.rng_key, len(blocks) + 1)
    gain = jnp.where(state.sweeps < state.warmup, (state.sweeps + 2.0) ** -0.6, 0.0)
    context, chain, memories = Context(target, state.approximation, gain), state.chain, []
    for block, key, memory in zip(blocks, keys, state.memories, strict=True):
        chain, memory = block(key, context, chain, memory)
        memories.append(memory)
    position = chain.position()
    return state._replace(
        z=None if state.z is None else target.sites(position),
        visited=state.visited and (chain.visited or repeat(position, 1)),
        chain=Chain(*position, whitened=chain.whitened if state.chain.whitened else None),
        memories=tuple(memories),
        sweeps=state.sweeps + 1,
        rng_key=next_key,
    )


def repeat(position: Position, count: int) -> Position:
    return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (count, *leaf.shape)), position)


def dispersed_start(
    key: PRNGKeyArray,
    target: Target,
    blocks: Blocks,
    approximation: Approximation | None,
    number: Array,
) -> Chain:
    """A plausible starting point, with parameters more spread out than the posterior's.

    Chains take the modes in turn, by their `number`, so that R-hat sees it if they stay there.
    """
    count = target.parameter_count
    noise = standard_normal(key, (count + target.outline().noise_size,))
    if approximation is None:
        parameters = jnp.median(target.sample_prior(jax.random.fold_in(key, 1), 3), axis=0)
        system = target.system(target.constrain(parameters)[0])
        return Chain(parameters, condition(system, rough_sites(target.data)).draw(noise[count:]))
    white = jnp.clip(START_DISPERSION * noise[:count], -2.5, 2.5)
    mode = number % jnp.sum(approximation.log_shares > -jnp.inf)
    point, _ = propose(target, approximation, mode, white, noise[count:])
    return Chain(*point.position, whitened=point if _stays_whitened(blocks) else None)


def needs_approximation(blocks: Blocks) -> bool:
    return any(block.needs_approximation for block in blocks)


@jax.jit
def _initial_state(
    key: PRNGKeyArray,
    target: Target,
    blocks: Blocks,
    approximation: Approximation | None,
    warmup: Any,
    sites: Any,
) -> GibbsState:
    # The search has used the key itself, and its first children.
    number_key, start_key, next_key = jax.random.split(jax.random.fold_in(key, 2**31), 3)
    number = jax.random.bits(number_key, dtype=jnp.uint16)
    chain = dispersed_start(start_key, target, blocks, approximation, number)
    z = target.sites(chain.position())
    if sites:
        if unknown := sorted(sites.keys() - z.keys()):
            raise InputError(f"BinaryGibbs samples {sorted(z)}, and not {unknown}.")
        z |= {name: jnp.asarray(value, float) for name, value in sites.items()}
        chain = _chain_at(key, target, blocks, approximation, target.position(z))
    memories = tuple(block.start(target) for block in blocks)
    counts = jnp.zeros((), int), jnp.asarray(warmup, int)
    return GibbsState(z, None, chain, memories, approximation, *counts, next_key)


def _stays_whitened(blocks: Blocks) -> bool:
    return blocks[0].needs_approximation and blocks[-1].needs_approximation


@jax.jit
def _chain_at(
    key: PRNGKeyArray,
    target: Target,
    blocks: Blocks,
    approximation: Approximation | None,
    position: Position,
) -> Chain:
    if approximation is None or not _stays_whitened(blocks):
        return Chain(*position)
    (uniform,) = label_uniforms(key, 1, stream=1)
    return Chain(*position, whitened=whiten(target, approximation, position, uniform))
