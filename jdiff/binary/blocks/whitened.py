"""Metropolis moves in the Gaussian approximation's coordinates, with z and λ integrated out.

Every proposal here is reversible for the approximation, so it is accepted on the ratio of the
importance weights alone. They need only the link's CDF, and cost the same for any counts.
"""

from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jdiff.binary.approximation.coordinates import (
    Approximation,
    Whitened,
    choose,
    colour,
    log_claim,
    log_weight,
    pick,
    propose,
    take,
    whiten,
)
from jdiff.binary.blocks.base import AbstractBlock, Chain, Context
from jdiff.binary.target import Target
from jdiff.runtime.noise import open_uniform, standard_normal

QUARTER_TURN = np.pi / 2
MAX_LEAPFROG_STEPS = 48


class AbstractWhitenedBlock(AbstractBlock):
    needs_approximation: ClassVar[bool] = True

    def _enter(
        self, key: PRNGKeyArray, context: Context, chain: Chain
    ) -> tuple[Target, Approximation, Whitened]:
        target, approximation, _ = context
        assert approximation is not None
        (uniform,) = label_uniforms(key, 1, stream=1)
        point = chain.whitened or whiten(target, approximation, chain.position(), uniform)
        return target, approximation, point


class JointProposals(AbstractWhitenedBlock):
    """Propose the parameters and all the states afresh, `count` times in one vectorised pass.

    The current point and the proposals share a circle in proportion to their weights. Under the
    posterior a uniform spot in the current point's arc is uniform on the circle, and so is that
    spot turned by any fixed angle: the points at evenly spaced turns are exact draws. This is a
    multi-proposal Metropolis step, and repeats far fewer points than accepting each in turn.

    It is the fastest move while the approximation is close, which ends as series grow long.
    """

    count: int = eqx.field(default=16, static=True)

    @property
    def draws_per_step(self) -> int:
        return self.count

    def start(self, target: Target) -> Float[Array, "4"]:
        """The logs of the sums of the proposals' weights to the powers 0 to 3."""
        return jnp.full(4, -jnp.inf, float)

    def __call__(
        self, key: PRNGKeyArray, context: Context, chain: Chain, memory: Array
    ) -> tuple[Chain, Any]:
        target, approximation, current = self._enter(key, context, chain)
        size = len(chain.parameters)
        white, noise, log_uniform = draw_noise(key, size, len(current.noise), (self.count,))

        def weighed(uniform: Array, white: Array, noise: Array) -> tuple[Whitened, Array]:
            mode = pick(approximation.log_shares, uniform)
            point, log_proposal = propose(target, approximation, mode, white, noise)
            return point, log_weight(target, approximation, point, log_proposal)

        uniforms = label_uniforms(key, self.count)
        proposals, log_weights = jax.vmap(weighed, (0, 1, 1))(uniforms, white, noise)
        _, own_weight = _locate(target, approximation, current)
        shares = jax.nn.softmax(jnp.append(own_weight, log_weights))
        # The last stop is the far side of the circle, which leaves a heavy point soonest.
        half = (self.count + 1) // 2
        turns = np.r_[1:half, self.count : half - 1 : -1] / (self.count + 1)
        stops = (jnp.exp(log_uniform[0]) * shares[0] + turns) % 1
        held = jnp.sum(jnp.cumsum(shares)[:-1] <= stops[:, None], 1) - 1

        def at(index: Array) -> Whitened:
            return choose(index < 0, current, jax.tree.map(lambda a: a[index], proposals))

        powers = jnp.stack(
            [jnp.zeros(self.count), log_weights, 2 * log_weights, 3 * log_weights], 1
        )
        sums = jax.nn.logsumexp(jnp.append(powers, memory[None], 0), 0)
        return _leave(at(held[-1]))._replace(visited=jax.vmap(lambda i: at(i).position)(held)), sums


class HamiltonianStates(AbstractWhitenedBlock):
    """Refresh the states by Hamiltonian dynamics, given the parameters.

    The Gaussian part is an exact rotation, so only the correction needs gradient steps, and one
    or two of them carry a quarter turn, which is a nearly independent draw.
    """

    target_acceptance: ClassVar[float] = 0.8

    def start(self, target: Target) -> Float[Array, ""]:
        return jnp.zeros(())

    def __call__(
        self, key: PRNGKeyArray, context: Context, chain: Chain, memory: Array
    ) -> tuple[Chain, Any]:
        target, approximation, current = self._enter(key, context, chain)
        step_key, length_key, move_key = jax.random.split(key, 3)
        # Where short steps are needed at all, some values of the parameters need shorter ones.
        careful = (memory < 0) & (open_uniform(step_key, ()) < 0.2)
        step = jnp.exp(memory) * jnp.where(careful, 0.3, 1)
        moved, acceptance = hamiltonian_move((length_key, move_key), target, current, step)
        if approximation.slots > 1:
            # The move keeps the posterior, and this second test keeps the label's law too.
            old, new = (log_claim(target, approximation, point) for point in (current, moved))
            moved = choose(new - old > jnp.log(label_uniforms(key, 1)[0]), moved, current)
        log_step = memory + context.gain * (acceptance - self.target_acceptance)
        return _leave(moved), jnp.clip(log_step, -8, 1)


class WhitenedParameters(AbstractWhitenedBlock):
    """Move the parameters, ν included, while the states follow with their white noise fixed.

    The proposal turns the parameters' coordinates towards fresh noise. Its angle adapts, up to
    the quarter turn that makes it independent. Where there are several modes, half the proposals
    also draw a mode afresh, and carry the point to the same coordinates in that one.
    """

    target_acceptance: ClassVar[float] = 0.4

    def start(self, target: Target) -> Float[Array, ""]:
        return jnp.zeros(())

    def __call__(
        self, key: PRNGKeyArray, context: Context, chain: Chain, memory: Array
    ) -> tuple[Chain, Any]:
        target, approximation, current = self._enter(key, context, chain)
        size = len(chain.parameters)
        if not size and approximation.slots == 1:
            return _leave(current), memory

        def move(carry: tuple[Whitened, Array], key: PRNGKeyArray) -> Any:
            current, log_angle = carry
            fresh, jitter, log_uniform = draw_noise(key, size, 1)
            # Now and then a much shorter step frees a chain from a corner of high weight.
            angle = jnp.exp(log_angle - jnp.maximum(4 * jitter[0] - 4.8, 0))
            white, own_weight = _locate(target, approximation, current)
            white = jnp.cos(angle) * white + jnp.sin(angle) * fresh
            coin, uniform = label_uniforms(key, 2)
            mode = jnp.where(
                coin < 0.5, pick(approximation.log_shares, uniform), current.slice.mode
            )
            noise = current.noise
            if approximation.slots > 1:
                # A point far out in one mode's coordinates would be as far out in any other's.
                redrawn = standard_normal(jax.random.fold_in(key, 2**30), noise.shape)
                noise = jnp.where((coin < 0.25) & (mode != current.slice.mode), redrawn, noise)
            proposal, log_proposal = propose(target, approximation, mode, white, noise)
            log_ratio = log_weight(target, approximation, proposal, log_proposal) - own_weight
            gain = context.gain * (mode == current.slice.mode)
            log_angle += gain * (_acceptance(log_ratio) - self.target_acceptance)
            log_angle = jnp.clip(log_angle, -8, np.log(QUARTER_TURN))
            return (choose(log_ratio > log_uniform, proposal, current), log_angle), None

        keys = jax.random.split(key, int(np.clip((size + 1) // 2, 1, 4)))
        (current, memory), _ = jax.lax.scan(move, (current, memory), keys, unroll=len(keys) == 1)
        return _leave(current), memory


def hamiltonian_move(
    keys: tuple[PRNGKeyArray, PRNGKeyArray],
    target: Target,
    current: Whitened,
    step: Array,
    power: Array | float = 1.0,
) -> tuple[Whitened, Array]:
    """One move of the states for the correction raised to `power`, and its chance of acceptance.

    The first key sets the path's length, and the second all else.
    """
    _, momentum, log_uniform = draw_noise(keys[1], 0, len(current.noise))
    angle = QUARTER_TURN * (0.82 + 0.46 * open_uniform(keys[0], ()))
    count = jnp.minimum(jnp.ceil(angle / step), MAX_LEAPFROG_STEPS).astype(int)
    step = jnp.minimum(angle / count, step)
    cosine, sine = jnp.cos(step / 2), jnp.sin(step / 2)
    force = jax.grad(lambda noise: power * colour(target, current.slice, noise).log_correction)

    def turn(noise: Array, momentum: Array) -> tuple[Array, Array]:
        return cosine * noise + sine * momentum, cosine * momentum - sine * noise

    def advance(_: int, phase: tuple[Array, Array]) -> tuple[Array, Array]:
        noise, momentum = turn(*phase)
        return turn(noise, momentum + step * force(noise))

    def energy(point: Whitened, momentum: Array) -> Array:
        return 0.5 * jnp.sum(point.noise**2 + momentum**2) - power * point.log_correction

    noise, final_momentum = jax.lax.fori_loop(0, count, advance, (current.noise, momentum))
    proposal = colour(target, current.slice, noise)
    log_ratio = energy(current, momentum) - energy(proposal, final_momentum)
    return choose(log_ratio > log_uniform, proposal, current), _acceptance(log_ratio)


def draw_noise(
    key: PRNGKeyArray, first: int, second: int, batch: tuple[int, ...] = ()
) -> tuple[Array, Array, Array]:
    """Two normal vectors and the log of a uniform, from one call, which compiles sooner."""
    noise = standard_normal(key, (first + second + 2, *batch))
    return noise[:first], noise[first:-2], -0.5 * (noise[-1] ** 2 + noise[-2] ** 2)


def label_uniforms(key: PRNGKeyArray, count: int, stream: int = 0) -> Float[Array, " count"]:
    """Uniforms for choosing among modes, independent of all that `key` and its splits draw."""
    return open_uniform(jax.random.fold_in(key, 2**31 + stream), (count,))


def _locate(target: Target, approximation: Approximation, point: Whitened) -> tuple[Array, Array]:
    """The coordinates of a point's parameters, and its log weight."""
    parameter_map = take(approximation.parameter_map, point.slice.mode)
    white, log_proposal = parameter_map.inverse(point.slice.parameters)
    return white, log_weight(target, approximation, point, log_proposal)


def _acceptance(log_ratio: Array) -> Array:
    return jnp.nan_to_num(jnp.exp(jnp.minimum(log_ratio, 0)))


def _leave(point: Whitened) -> Chain:
    return Chain(*point.position, whitened=point)
