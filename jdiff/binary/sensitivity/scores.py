"""For each draw of a fit, how its log density and its probabilities follow each assumption."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jdiff.binary.observations import Observations
from jdiff.binary.priors import Values
from jdiff.binary.results.pointwise import over_draws
from jdiff.binary.results.record import FitRecord
from jdiff.binary.sensitivity.numbers import numbers_of, with_numbers
from jdiff.binary.target import Target
from jdiff.runtime.precision import in_float64
from jdiff.runtime.programs import program
from jdiff.sensitivity.posterior import batched, edge_score


class Scores(NamedTuple):
    """Of the draws whose paths were kept, by each prior's numbers and the link's fixed ones.

    Attributes:
        log_prior: Of the parameters, first states and coefficients; not of the states' steps.
        direct: By the link's number, each probability's own derivative, as (batch, time).
    """

    names: list[str]
    values: np.ndarray
    log_prior: np.ndarray
    direct: dict[str, np.ndarray]


@in_float64
def scores_of(fit: FitRecord) -> Scores:
    target, constants = fit.series.target, fit.kept_constants()
    model, numbers = target.model, numbers_of(target)
    at = np.array([number.value for number in numbers.values()])
    of_prior = np.array([float(number.of_prior) for number in numbers.values()])
    values = {name: constants[name] for name in model.priors()}
    start = fit.run.draws.start[:, :: fit.run.stride]
    on_device = jax.device_put(target)
    both = over_draws(partial(prior_scores, on_device, at, of_prior), values, start)
    log_prior, scores = both[..., 0], both[..., 1:]
    if any(name.partition("[")[0].endswith((".low", ".high")) for name in numbers):
        scores += _edge_scores(values, *jax.device_get(prior_support(on_device, at)))

    direct, learned = {}, {name: values[name] for name in model.learned_link_parameters()}
    for name in model.link_parameters().keys() - learned:
        place = list(numbers).index(name)
        slopes = partial(_link_slopes, on_device, fit.data, at, np.eye(len(at))[place])
        both = over_draws(slopes, learned, fit.draws("predictor"))
        # Default priors follow the link, so they have a score of their own in its numbers.
        scores[..., place] += both[..., 0]
        direct[name] = batched(both[..., 1:]).mean(1)
    names = [name for name, number in numbers.items() if number.of_prior or name in direct]
    return Scores(names, scores[..., [list(numbers).index(n) for n in names]], log_prior, direct)


@program
def prior_scores(target: Target, at: Array, of_prior: Array, values: Values, start: Array) -> Array:
    """Each draw's log prior density, followed by its gradient."""

    def one(values: Values, start: Array) -> Array:
        def start_law(numbers: Array) -> tuple[Array, Array]:
            system = with_numbers(target, numbers).system(values)
            return system.start_mean, system.start_sd

        # A start has a prior of its own where its sd follows one; a stationary start has none.
        has_prior = jax.jvp(start_law, (at,), (of_prior,))[1][1] != 0

        def log_prior(numbers: Array) -> Array:
            mean, sd = start_law(numbers)
            sd = jnp.where(has_prior, sd, 1)
            total = jnp.sum(-0.5 * ((start - mean) / sd) ** 2 - jnp.log(sd), where=has_prior)
            priors = with_numbers(target, numbers).model.priors()
            return total + sum(priors[name].log_prob(value).sum() for name, value in values.items())

        return jnp.append(*jax.value_and_grad(log_prior)(at))

    return jax.vmap(one)(values, start)


@program
def prior_support(target: Target, at: Array) -> tuple[Values, Values]:
    """The derivatives of each parameter's two bounds, and the bounds."""

    def ends(numbers: Array) -> tuple[Values, Values]:
        found = {}
        for name, prior in with_numbers(target, numbers).model.priors().items():
            support = getattr(prior.support, "base_constraint", prior.support)
            both = getattr(support, "lower_bound", -np.inf), getattr(support, "upper_bound", np.inf)
            found[name] = jnp.stack([(jnp.zeros(prior.shape()) + end).ravel() for end in both])
        return found, found

    return jax.jacfwd(ends, has_aux=True)(at)


def _edge_scores(values: dict[str, np.ndarray], slopes: Any, ends: Any) -> Any:
    total = 0.0
    for name, draws in values.items():
        draws = draws.reshape(*draws.shape[:2], -1)
        for side, entry in np.argwhere(slopes[name].any(-1) & np.isfinite(ends[name])):
            spike = edge_score(np.abs(draws[..., entry] - ends[name][side, entry]))
            total += spike[..., None] * slopes[name][side, entry] * (1 if side else -1)
    return total


@program
def _link_slopes(
    target: Target, data: Observations, at: Array, along: Array, values: Values, predictor: Array
) -> Array:
    """With the predictor held: the derivative of the log likelihood, then of each probability."""

    def one(numbers: Array, values: Values, predictor: Array) -> Array:
        link = with_numbers(target, numbers).link(values)
        terms = link.binomial_log_likelihood(predictor, data.successes, data.failures)
        return jnp.append(terms.sum(), link.cdf(predictor))

    def every(numbers: Array) -> Array:
        return jax.vmap(one, (None, 0, 0))(numbers, values, predictor.astype(float))

    return jax.jvp(every, (at,), (along,))[1]
