"""The posterior of a `System` given Gaussian sites, as an invertible map of white noise.

A backward pass gathers what later times say about the state, exp(b'θ - θ'Ωθ/2), and integrates
out one shock at a time. With the shock's column r, v = Ωr and m = 1 + r'v, the shock given the
state before it is N((r'b - v'θ)/m, 1/m). As m ≥ 1 whatever W, G and the data are, nothing is
ever inverted. A draw then costs one forward pass.

The fixed coefficients enter b linearly, so b has a column for each entry of u = (1, β), and a
factor exp(u'Qu/2) builds up beside it. They are integrated out last, together with the first state.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jdiff.statespace.algebra import dot, matmul
from jdiff.statespace.system import Sites, System, Trajectory


class Shocks(NamedTuple):
    """Each shock, given the state θ before it, is N(drive·(1, β) - feedback·θ, variance)."""

    feedback: Float[Array, "... shock state"]
    drive: Float[Array, "... shock column"]
    variance: Float[Array, "... shock"]


class Conditional(NamedTuple):
    """The Gaussian law ∝ prior × sites. `log_normaliser` is the log of that product's integral."""

    system: System
    first: Shocks
    later: Shocks
    noise_scale: Float[Array, " noise"]
    log_normaliser: Float[Array, ""]

    def draw(self, noise: Float[Array, " noise"]) -> Trajectory:
        """The trajectory that standard normal `noise` stands for. Zeros give the mean."""
        system, size = self.system, self.system.state_size
        first_noise, later_noise = system.split(noise * self.noise_scale)
        push = self.first.drive[:, 0] + first_noise
        zero, root = jnp.zeros_like(push), jnp.diag(system.start_sd)
        deviation, first = _apply_shocks(zero, root, self.first.feedback, push)
        start = system.start_mean + deviation

        def step(state: Array, _: Array, transition: Array, root: Array, row: Any) -> Any:
            following, shocks = _apply_shocks(dot(transition, state), root, *row)
            return following, (state, shocks)

        push = self._drive(start) + later_noise
        _, (states, later) = system.scan(step, start[:size], (self.later.feedback, push))
        innovations = jnp.concatenate([first, later.ravel()])
        return Trajectory(innovations, start, states, system.predictor(states, start[size:]))

    def moments(self) -> tuple[Float[Array, " time"], Float[Array, " time"]]:
        """The predictor's mean and variance, from the joint moments of the state and β."""
        system, size = self.system, self.system.state_size

        def step(carry: Any, loading: Array, transition: Array, root: Array, row: Any) -> Any:
            (mean, covariance), (design, law) = carry, row
            loading = jnp.concatenate([loading, design])
            now = dot(loading, mean), dot(loading, dot(covariance, loading))
            mean = mean.at[:size].set(dot(transition, mean[:size]))
            for _ in range(2):
                covariance = covariance.at[:size].set(matmul(transition, covariance[:size])).T
            root = jnp.pad(root, ((0, len(design)), (0, 0)))
            return _spread_shocks(mean, covariance, root, law), now

        def jointly(law: Shocks) -> Shocks:
            feedback = jnp.concatenate([law.feedback, -law.drive[..., 1:]], -1)
            return Shocks(feedback, law.drive[..., 0], law.variance)

        root = jnp.diag(system.start_sd)
        mean, covariance = _spread_shocks(0 * system.start_sd, 0 * root, root, jointly(self.first))
        rows = system.design, jointly(self.later)
        means, variances = system.scan(step, (system.start_mean + mean, covariance), rows)[1]
        return system.offset + means, variances

    def whiten(self, trajectory: Trajectory) -> Float[Array, " noise"]:
        """The inverse of `draw`."""
        system = self.system
        first, later = system.split(trajectory.innovations)

        def recentre(law: Shocks, drive: Array, state: Array, root: Array, shocks: Array) -> Any:
            moves = jnp.swapaxes(root, -1, -2) * shocks[..., None]
            before = state[..., None, :] + jax.lax.cumsum(moves, moves.ndim - 2, True) - moves
            return shocks - drive + dot(law.feedback, before)

        zero, root = jnp.zeros_like(first), jnp.diag(system.start_sd)
        first = recentre(self.first, self.first.drive[:, 0], zero, root, first)
        carried = dot(system.transition, trajectory.states[:, None, :])
        drive = self._drive(trajectory.start)
        later = recentre(self.later, drive, carried, system.noise_root, later)
        return jnp.concatenate([first, later.ravel()]) / self.noise_scale

    def _drive(self, start: Array) -> Array:
        coefficients = start[self.system.state_size :]
        return self.later.drive[..., 0] + dot(self.later.drive[..., 1:], coefficients)


def condition(system: System, sites: Sites) -> Conditional:
    """Condition `system` on `sites`, in one backward pass."""
    size = system.state_size
    known = jnp.concatenate([system.offset[:, None], system.design], 1)
    columns = known.shape[1]
    constant = np.eye(columns)[0]

    def step(carry: Any, loading: Array, transition: Array, root: Array, row: Any) -> Any:
        (information, linear, quadratic), shocks = _integrate_shocks(carry, root)
        precision, shift, known = row
        pull = shift * constant - precision * known
        information = matmul(transition.T, matmul(information, transition))
        information += precision * loading[:, None] * loading
        linear = matmul(transition.T, linear) + loading[:, None] * pull
        quadratic += known[:, None] * pull + shift * constant[:, None] * known
        return (information, linear, quadratic), shocks

    nothing = jnp.zeros((size, size)), jnp.zeros((size, columns)), jnp.zeros((columns, columns))
    (information, linear, quadratic), later = system.scan(step, nothing, (*sites, known), True)

    information = jnp.block([[information, -linear[:, 1:]], [-linear[:, 1:].T, -quadratic[1:, 1:]]])
    linear = jnp.concatenate([linear[:, 0], quadratic[1:, 0]])
    centred = linear - dot(information, system.start_mean)
    at_mean = quadratic[:1, :1] + dot(system.start_mean, linear + centred)
    (*_, exponent), first = _integrate_shocks(
        (information, centred[:, None], at_mean), jnp.diag(system.start_sd)
    )
    variances = jnp.concatenate([first.variance, later.variance.ravel()])
    log_normaliser = 0.5 * (exponent[0, 0] + jnp.log(variances).sum())
    return Conditional(system, first, later, jnp.sqrt(variances), log_normaliser)


def _integrate_shocks(factor: tuple[Array, Array, Array], root: Array) -> tuple[Any, Shocks]:
    def integrate(carry: Any, column: Array) -> Any:
        information, linear, quadratic = carry
        pull, push = dot(information, column), dot(linear.T, column)
        variance = 1 / (1 + dot(pull, column))
        feedback, drive = pull * variance, push * variance
        carry = (
            information - feedback[:, None] * pull,
            linear - feedback[:, None] * push,
            quadratic + drive[:, None] * push,
        )
        return carry, Shocks(feedback, drive, variance)

    return _over_shocks(integrate, factor, root.T, reverse=False)


def _apply_shocks(state: Array, root: Array, feedback: Array, push: Array) -> tuple[Array, Array]:
    def apply(state: Array, row: Any) -> tuple[Array, Array]:
        column, feedback, push = row
        shock = push - dot(feedback, state)
        return state + column * shock, shock

    return _over_shocks(apply, state, (root.T, feedback, push), reverse=True)


def _spread_shocks(mean: Array, covariance: Array, root: Array, law: Shocks) -> tuple[Array, Array]:
    """`_apply_shocks`, for a state that is known only by its moments."""

    def spread(carry: Any, row: Any) -> Any:
        (mean, covariance), (column, (feedback, drive, variance)) = carry, row
        shared = -dot(covariance, feedback)
        half = shared + 0.5 * (variance - dot(shared, feedback)) * column
        covariance += half[:, None] * column + column[:, None] * half
        return (mean + column * (drive - dot(feedback, mean)), covariance), None

    return _over_shocks(spread, (mean, covariance), (root.T, law), reverse=True)[0]


def _over_shocks(step: Any, carry: Any, rows: Any, reverse: bool) -> Any:
    count = len(jax.tree.leaves(rows)[0])
    return jax.lax.scan(
        step, carry, rows, reverse=reverse, unroll=max(count, 1) if count <= 2 else 1
    )
