"""One step of the Kalman filter, and of the backward pass, in de Jong's covariance form.

    y_t = Z a_t + ε_t          a_{t+1} = T a_t + ξ_t

The filter whitens any number of columns y at once. Every array may end in further axes, which hold
separate models: they come last so that a step compiles to vector code.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

_MOST_WRITTEN_OUT = 3  # larger sums would only lengthen the compiling


class Step(NamedTuple):
    """The model at one time."""

    loading: Float[Array, "state ..."]  # Z
    transition: Float[Array, "state state ..."]  # T
    disturbance: Float[Array, "state state ..."]  # the variance of ξ
    noise: ArrayLike  # the variance of ε is noise / weight
    weight: ArrayLike = 1.0  # 0 for a missing value
    cross: ArrayLike = 0.0  # the covariance of ξ with ε


class Moments(NamedTuple):
    """The state given earlier values: a mean for each column, and their common variance."""

    mean: Float[Array, "state column ..."]
    variance: Float[Array, "state state ..."]


class Innovation(NamedTuple):
    """Each column's error of prediction, and one over its variance."""

    error: Float[Array, "column ..."]
    precision: Float[Array, "..."]
    covariance: Float[Array, "state ..."]  # of the next state with the error

    @property
    def gain(self) -> Array:
        return self.covariance * self.precision


class Scores(NamedTuple):
    """What later values say of a shock to the state: r and N of de Jong and Penzer (1998).

    A shock δ adds δ'·score − δ'·information·δ/2 to a column's log likelihood.
    """

    score: Float[Array, "state column ..."]
    information: Float[Array, "state state ..."]


def observe(state: Moments, step: Step, values: Array) -> Innovation:
    """Compare one value of each column with its prediction."""
    spread = _inner(step.loading, state.variance)
    precision = step.weight / (step.weight * _inner(step.loading, spread) + step.noise)
    covariance = _inner(_transposed(step.transition), spread) + step.cross
    return Innovation(values - _inner(step.loading, state.mean), jnp.asarray(precision), covariance)


def advance(state: Moments, step: Step, seen: Innovation) -> Moments:
    """The next state's moments, given what `observe` found."""
    mean, variance = predict(state, step.transition, step.disturbance)
    gain = seen.gain
    return Moments(mean + _outer(gain, seen.error), variance - _outer(gain, seen.covariance))


def predict(state: Moments, transition: Array, disturbance: Array) -> Moments:
    """The moments one step later, with nothing observed."""
    variance = _product(_product(transition, state.variance), _transposed(transition))
    return Moments(_product(transition, state.mean), variance + disturbance)


def backward_step(later: Scores, loading: Array, transition: Array, seen: Innovation) -> Scores:
    """From the scores of the next state to those of this one."""
    carried = _transposed(transition) - _outer(loading, seen.gain)
    weighted = loading * seen.precision
    information = _product(_product(carried, later.information), _transposed(carried))
    return Scores(
        _product(carried, later.score) + _outer(weighted, seen.error),
        information + _outer(weighted, loading),
    )


def joint_shock(later: Scores, seen: Innovation, direction: ArrayLike) -> tuple[Array, Array]:
    """The score and information of a shock that moves this value by 1, and the next state too."""
    surprise = -seen.gain + direction
    information = _inner(surprise, _inner(surprise, later.information))
    return seen.precision * seen.error + _inner(surprise, later.score), seen.precision + information


def _inner(left: Array, right: Array) -> Array:
    """The sum of products over the first axis. Written out, it fuses into a loop's body."""
    if not 0 < len(left) <= _MOST_WRITTEN_OUT:
        pairs = jnp.moveaxis(left, 0, -1), jnp.moveaxis(right, 0, -1)
        return (pairs[0] * pairs[1]).sum(axis=-1)
    terms = [left[i] * right[i] for i in range(len(left))]
    return sum(terms[1:], terms[0])


def _outer(left: Array, right: Array) -> Array:
    return left[:, None] * right[None]


def _product(left: Array, right: Array) -> Array:
    return _inner(_transposed(left)[:, :, None], right[:, None])


def _transposed(matrix: Array) -> Array:
    return matrix.swapaxes(0, 1)
