"""The posterior of a `System` given Gaussian sites, as an invertible map of white noise.

A backward pass gathers what later times say about the state, exp(b'θ - θ'Ωθ/2), and integrates
out one shock at a time. With the shock's column r, v = Ωr and m = 1 + r'v, the shock given the
state before it is N((r'b - v'θ)/m, 1/m). As m ≥ 1 whatever W, G and the data are, nothing is
ever inverted. A draw then costs one forward pass.

The fixed coefficients enter b linearly, so b has a column for 1 and a column for each of them.
They are integrated out last, together with the first state.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jdiff.binary.gaussian.algebra import dot, matmul
from jdiff.binary.gaussian.system import Sites, System, Trajectory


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
    log_normaliser: Float[Array, ""]

    def draw(self, noise: Float[Array, " noise"]) -> Trajectory:
        """The trajectory that standard normal `noise` stands for. Zeros give the mean."""
        system, size = self.system, self.system.state_size
        first_noise, later_noise = system.split(noise)
        push = self.first.drive[:, 0] + jnp.sqrt(self.first.variance) * first_noise
        zero, root = jnp.zeros_like(push), jnp.diag(system.start_sd)
        deviation, first = _apply_shocks(zero, root, self.first.feedback, push)
        start = system.start_mean + deviation

        def step(state: Array, _: Array, transition: Array, root: Array, row: Any) -> Any:
            following, shocks = _apply_shocks(dot(transition, state), root, *row)
            return following, (state, shocks)

        push = self._drive(start) + jnp.sqrt(self.later.variance) * later_noise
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

        def standardise(law: Shocks, drive: Array, state: Array, root: Array, shocks: Array) -> Any:
            moves = jnp.swapaxes(root, -1, -2) * shocks[..., None]
            before = state[..., None, :] + jax.lax.cumsum(moves, moves.ndim - 2, True) - moves
            return (shocks - drive + dot(law.feedback, before)) / jnp.sqrt(law.variance)

        zero, root = jnp.zeros_like(first), jnp.diag(system.start_sd)
        first = standardise(self.first, self.first.drive[:, 0], zero, root, first)
        carried = dot(system.transition, trajectory.states[:, None, :])
        drive = self._drive(trajectory.start)
        later = standardise(self.later, drive, carried, system.noise_root, later)
        return jnp.concatenate([first, later.ravel()])

    def _drive(self, start: Array) -> Array:
        coefficients = start[self.system.state_size :]
        return self.later.drive[..., 0] + dot(self.later.drive[..., 1:], coefficients)


def condition(system: System, sites: Sites) -> Conditional:
    """Condition `system` on `sites`, in one backward pass."""
    size = system.state_size
    known = jnp.concatenate([system.offset[:, None], system.design], 1)
    columns = known.shape[1]
    constant = jnp.eye(columns)[0]
    pulls = sites.shift[:, None] * constant - sites.precision[:, None] * known

    def step(carry: Any, loading: Array, transition: Array, root: Array, row: Any) -> Any:
        (information, linear), shocks = _integrate_shocks(*carry, root)
        precision, pull = row
        information = matmul(transition.T, matmul(information, transition))
        information += precision * loading[:, None] * loading
        linear = matmul(transition.T, linear) + loading[:, None] * pull
        return (information, linear), shocks

    nothing = jnp.zeros((size, size)), jnp.zeros((size, columns))
    (information, linear), later = system.scan(step, nothing, (sites.precision, pulls), True)

    # What is left is exp(u'Qu/2) in u = (1, β), times the information about the first state.
    drive = later.drive.reshape(-1, columns)
    quadratic = _gram(drive / later.variance.reshape(-1, 1), drive) + _gram(known, pulls)
    quadratic += constant[:, None] * dot(known.T, sites.shift)
    information = jnp.block([[information, -linear[:, 1:]], [-linear[:, 1:].T, -quadratic[1:, 1:]]])
    linear = jnp.concatenate([linear[:, 0], quadratic[1:, 0]])
    centred = linear - dot(information, system.start_mean)
    _, first = _integrate_shocks(information, centred[:, None], jnp.diag(system.start_sd))
    twice_log = (
        quadratic[0, 0]
        + dot(system.start_mean, linear + centred)
        + jnp.sum(first.drive[:, 0] ** 2 / first.variance + jnp.log(first.variance))
        + jnp.sum(jnp.log(later.variance))
    )
    return Conditional(system, first, later, 0.5 * twice_log)


def _gram(left: Array, right: Array) -> Array:
    return left.T @ right if left.shape[1] > 1 else matmul(left.T, right)


def _integrate_shocks(information: Array, linear: Array, root: Array) -> tuple[Any, Shocks]:
    def integrate(carry: Any, column: Array) -> Any:
        information, linear = carry
        pull, drive = dot(information, column), dot(linear.T, column)
        variance = 1 / (1 + dot(pull, column))
        feedback = pull * variance
        carry = information - feedback[:, None] * pull, linear - feedback[:, None] * drive
        return carry, Shocks(feedback, drive * variance, variance)

    return _over_shocks(integrate, (information, linear), root.T, reverse=False)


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
