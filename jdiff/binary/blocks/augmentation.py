"""The Gibbs sweep on the latent z and precisions λ, after Bueno and Abanto-Valle."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jdiff.binary.blocks.base import AbstractBlock, Chain, Context
from jdiff.binary.blocks.walk import Walk, start_walk, walk
from jdiff.binary.links import AbstractScaleMixtureLink
from jdiff.binary.observations import Observations, padded_length
from jdiff.binary.target import Target
from jdiff.errors import InputError
from jdiff.runtime.noise import standard_normal
from jdiff.runtime.precision import is_traced
from jdiff.statespace.information import condition
from jdiff.statespace.smoother import simulation_smoother
from jdiff.statespace.system import Sites, System, Trajectory

MAX_AUGMENTED_TRIALS = 5_000_000
# Variance-gamma with ν < 1 draws precisions that would cancel every digit of the filter. This cap
# changes a link only within 1e-5 of 0.
_LARGEST_PRECISION = 1e10


class Trials(NamedTuple):
    """The single trials behind the counts. `present` is 0 for those that only fill the capacity."""

    time: Int[Array, " trial"]
    success: Bool[Array, " trial"]
    present: Float[Array, " trial"]


class LatentVariables(AbstractBlock):
    """Draw every trial's z from the link's own truncated law, then its λ given z.

    That is their joint conditional, so it is right after any other block. The cost grows with
    the total number of trials. Traced counts are taken in pieces, unless a `capacity` is given.
    That is faster, but one below the total makes the draws NaN.
    """

    capacity: int | None = eqx.field(default=None, static=True)

    def sized_for(self, data: Observations) -> "LatentVariables":
        if is_traced((data.successes, data.failures)):
            return self
        total = int(np.sum(np.asarray(data.successes)) + np.sum(np.asarray(data.failures)))
        if total > MAX_AUGMENTED_TRIALS:
            raise InputError(
                f"Augmentation takes up to {MAX_AUGMENTED_TRIALS:,} trials in all, not {total:,}. "
                "The default sampler has no such limit."
            )
        return LatentVariables(max(self.capacity or 0, padded_length(max(total, 1))))

    def start(self, target: Target) -> Trials | None:
        if not isinstance(target.model.link, AbstractScaleMixtureLink):
            name = type(target.model.link).__name__
            raise InputError(f'{name} is not a scale mixture of normals: use sampler="auto".')
        if self.capacity is None:
            return None
        trials = _trials(target.data, jnp.arange(self.capacity))
        return trials._replace(
            present=jnp.where(target.data.trials.sum() > self.capacity, jnp.nan, trials.present)
        )

    def __call__(
        self, key: PRNGKeyArray, context: Context, chain: Chain, memory: Trials | None
    ) -> tuple[Chain, Any]:
        target, steps = context.target, context.target.data.steps
        link: Any = target.model.link_given(target.constrain(chain.parameters)[0])

        def totals_of(key: PRNGKeyArray, trials: Trials) -> Array:
            latent_key, precision_key = jax.random.split(key)
            predictor = chain.position().trajectory.predictor[trials.time]
            latent = link.sample_latent(latent_key, predictor, trials.success)
            precision = link.sample_precision(precision_key, latent - predictor)
            precision = trials.present * jnp.minimum(precision, _LARGEST_PRECISION)
            terms = jnp.stack([precision, precision * latent], 1)
            return jax.ops.segment_sum(terms, trials.time, steps, indices_are_sorted=True)

        def add_piece(piece: Array, totals: Array) -> Array:
            trials = _trials(target.data, piece * steps + jnp.arange(steps))
            return totals + totals_of(jax.random.fold_in(key, piece), trials)

        if memory is None:
            pieces = jnp.ceil(target.data.trials.sum() / steps).astype(int)
            totals = jax.lax.fori_loop(0, pieces, add_piece, jnp.zeros((steps, 2)))
        else:
            totals = totals_of(key, memory)
        return chain._replace(latent=Sites(*totals.T), visited=None), memory


def _trials(data: Observations, numbers: Int[Array, " trial"]) -> Trials:
    """The trials with these numbers, counting each time's successes and then its failures."""
    ends = jnp.cumsum(jnp.stack([data.successes, data.failures], 1).astype(int).ravel())
    cell = jnp.searchsorted(ends[:-1], numbers, side="right")
    return Trials(cell // 2, cell % 2 == 0, (numbers < ends[-1]).astype(float))


class SimulationSmoother(AbstractBlock):
    """Draw all the states at once given z and λ, by de Jong and Shephard's smoother."""

    def __call__(
        self, key: PRNGKeyArray, context: Context, chain: Chain, memory: None
    ) -> tuple[Chain, Any]:
        system = context.target.system(context.target.constrain(chain.parameters)[0])
        noise = standard_normal(key, (system.noise_size,))
        trajectory = simulation_smoother(system, chain.pseudo_observations(), noise)
        return Chain(chain.parameters, trajectory, chain.latent), memory


class CollapsedParameters(AbstractBlock):
    """Move the components' parameters given z and λ, with the states integrated out."""

    def start(self, target: Target) -> Walk:
        return start_walk(target.component_count)

    def __call__(
        self, key: PRNGKeyArray, context: Context, chain: Chain, memory: Walk
    ) -> tuple[Chain, Any]:
        target, latent = context.target, chain.pseudo_observations()

        def log_density(parameters: Array) -> Array:
            values, log_prior = target.constrain(parameters)
            return log_prior + condition(target.system(values), latent).log_normaliser

        place = slice(target.component_count)
        parameters, memory = walk(key, log_density, chain.parameters, place, memory, context.gain)
        return Chain(parameters, latent=latent), memory


class ConditionalParameters(AbstractBlock):
    """The paper's draw of the variances given the states, as a Metropolis step for any prior.

    The state disturbances are held fixed, and they pin a variance so tightly that this mixes
    hundreds of times more slowly than `CollapsedParameters`.
    """

    def start(self, target: Target) -> Walk:
        return start_walk(target.component_count)

    def __call__(
        self, key: PRNGKeyArray, context: Context, chain: Chain, memory: Walk
    ) -> tuple[Chain, Any]:
        target, latent = context.target, chain.pseudo_observations()
        system = target.system(target.constrain(chain.parameters)[0])
        disturbances = chain.position().trajectory.innovations * _shock_sizes(system)

        def evaluate(parameters: Array) -> tuple[Array, Trajectory]:
            values, log_prior = target.constrain(parameters)
            system = target.system(values)
            sizes = _shock_sizes(system)
            trajectory = system.trajectory(disturbances / sizes)
            log_prior -= jnp.sum(0.5 * trajectory.innovations**2 + jnp.log(sizes))
            return log_prior + latent.log_value(trajectory.predictor).sum(), trajectory

        def log_density(parameters: Array) -> Array:
            return evaluate(parameters)[0]

        place = slice(target.component_count)
        parameters, memory = walk(key, log_density, chain.parameters, place, memory, context.gain)
        return Chain(parameters, evaluate(parameters)[1], latent), memory


class LinkParameters(AbstractBlock):
    """Move ν given the states, with z and λ integrated out: given λ it would barely move."""

    def start(self, target: Target) -> Walk:
        return start_walk(target.parameter_count - target.component_count)

    def __call__(
        self, key: PRNGKeyArray, context: Context, chain: Chain, memory: Walk
    ) -> tuple[Chain, Any]:
        target, held = context.target, chain.position().trajectory

        def evaluate(parameters: Array) -> tuple[Array, Trajectory]:
            values, log_prior = target.constrain(parameters)
            # A default prior of the level follows ν.
            system = target.system(values)
            free, sd = system.start_sd > 0, jnp.where(system.start_sd > 0, system.start_sd, 1)
            first = jnp.where(
                free, (held.start - system.start_mean) / sd, held.innovations[: sd.size]
            )
            log_prior -= jnp.sum(0.5 * first**2 + jnp.log(sd))
            log_density = (
                log_prior + target.log_likelihood(target.link(values), held.predictor).sum()
            )
            return log_density, held._replace(innovations=held.innovations.at[: sd.size].set(first))

        def log_density(parameters: Array) -> Array:
            return evaluate(parameters)[0]

        place = slice(target.component_count, None)
        parameters, memory = walk(key, log_density, chain.parameters, place, memory, context.gain)
        return Chain(parameters, evaluate(parameters)[1]), memory


def _shock_sizes(system: System) -> Array:
    """The length of each innovation's column of R, and 1 for the start and for empty columns."""
    lengths = jnp.linalg.norm(system.noise_root, axis=1) + jnp.zeros((system.steps, 1))
    return jnp.concatenate(
        [jnp.ones_like(system.start_sd), jnp.where(lengths > 0, lengths, 1).ravel()]
    )
