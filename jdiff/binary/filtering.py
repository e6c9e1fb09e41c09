"""Filtered and one-step-ahead probabilities, which use no later outcome.

A particle filter runs at each of many parameter values. The values are reweighted as the outcomes
arrive, so the parameters too are learned from the past alone. The posterior only says where to put
those values.
"""

import itertools
from dataclasses import dataclass
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp
from jaxtyping import Array, PRNGKeyArray

from jdiff.binary.approximation.coordinates import Approximation, sites_at, take
from jdiff.binary.approximation.expansion import Expansion
from jdiff.binary.approximation.search import approximate
from jdiff.binary.approximation.tuning import even_normal_points
from jdiff.binary.gaussian_sum import Step, filter_given
from jdiff.binary.keys import Keys
from jdiff.binary.model import Model
from jdiff.binary.observations import Observations
from jdiff.binary.series import lay_out
from jdiff.binary.target import Target
from jdiff.errors import InputError
from jdiff.report import Report, Table
from jdiff.report.progress import progress
from jdiff.runtime.precision import in_float64
from jdiff.runtime.programs import ONE_THREAD, QUICK_COMPILE, WIDE_VECTORS, program
from jdiff.runtime.threads import map_on_threads

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MAX_PARTICLES = 2**20
_WIDENING, _GROUPS, _PRIOR_DRAWS = 2.0, 16, 1024


@dataclass(frozen=True, eq=False, repr=False)
class Predictions(Report):
    """The probability of success at each time, given the outcomes before it and up to it.

    Attributes:
        log_predictive: log p(y_t | earlier outcomes); 0 at a missing time.
    """

    time: Any
    data: Observations
    one_step_ahead: np.ndarray
    filtered: np.ndarray
    log_predictive: np.ndarray

    @property
    def log_score(self) -> float:
        """Minus the mean of `log_predictive` over the observed times. Lower is better."""
        return -float(self.log_predictive[self.data.trials > 0].mean())

    @property
    def brier_score(self) -> float:
        """The mean squared error of `one_step_ahead` over the single trials. Lower is better."""
        p, data = self.one_step_ahead, self.data
        return float(
            np.sum(data.successes * (1 - p) ** 2 + data.failures * p**2) / data.trials.sum()
        )

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        names = "one_step_ahead", "filtered", "log_predictive"
        columns = {name: getattr(self, name) for name in names}
        return pd.DataFrame(columns, index=pd.Index(self.time, name="time"))

    def plot(self) -> "Figure":
        from jdiff.report.figures.probability import panels_figure

        curves = {"One step ahead": self.one_step_ahead, "Filtered": self.filtered}
        return panels_figure(
            {name: (self.time, (curve, None, None)) for name, curve in curves.items()}
        )

    def blocks(self) -> list[str | Table]:
        return [
            f"One step ahead: log score {self.log_score:.4f}, Brier score {self.brier_score:.4f} "
            "(lower is better)."
        ]


@in_float64
def predict_one_step(
    model: Model,
    y: Any,
    trials: Any = None,
    *,
    offset: Any = None,
    times: Any = None,
    key: Any = None,
    particles: int = 6144,
) -> Predictions:
    """Filtered and one-step-ahead probabilities, with their scores. Arguments are as in `fit`.

    `particles` is shared among the parameter values. Their part of the error falls as its square
    root.
    """
    if not 1 <= particles <= MAX_PARTICLES:
        raise InputError(f"particles must be from 1 to {MAX_PARTICLES:,}, not {particles}.")
    series = lay_out(model, y, trials, offset, times)
    keys, target = Keys(key), jax.device_put(series.target)
    approximation = approximate(keys(), series.target)
    parameters, log_priors = jax.device_get(_parameter_values(keys(), target, approximation))
    values = list(zip(keys(len(parameters)), parameters, log_priors, strict=True))
    count, finished = max(particles // len(values), 16), itertools.count(1)

    expansion = take(jax.device_get(approximation.expansion), 0)

    def add_up(group: list) -> Step:
        total = Step(-np.inf, -np.inf, -np.inf)
        for value in group:
            total = _add(total, _log_masses(target, expansion, *value, count=count))
            update(next(finished))
        return total

    # The groups do not follow the cores, so neither does the rounding.
    groups = [values[first::_GROUPS] for first in range(min(_GROUPS, len(values)))]
    with progress("Filtering", len(values)) as update:
        ahead, filtered, log_mass = reduce(_add, map_on_threads(in_float64(add_up), groups))
    return Predictions(
        series.time,
        series.data,
        np.exp(np.minimum(ahead - log_mass[:-1], 0))[series.shown],
        np.exp(np.minimum(filtered - log_mass[1:], 0))[series.shown],
        np.where(series.data.trials > 0, np.diff(log_mass)[series.shown], 0),
    )


@partial(program, static_argnames=("count",), compiler_options=WIDE_VECTORS | ONE_THREAD)
def _log_masses(
    target: Target,
    expansion: Expansion,
    key: PRNGKeyArray,
    parameters: Array,
    log_prior: Array,
    count: int,
) -> Step:
    """One value's part of the joint density of the outcomes so far, and of the probabilities."""
    values, _ = target.constrain(parameters)
    link, (hints, _) = target.link(values), sites_at(target, expansion, parameters)
    own = filter_given(key, target.system(values), link, target.data, hints, count)
    # Entry t is the log of the prior times the likelihood of the outcomes before t.
    terms = own.log_predictive + target.data.log_binomial_coefficients()
    log_mass = jnp.cumsum(jnp.append(log_prior, terms))
    logs = Step(log_mass[:-1] + jnp.log(own.ahead), log_mass[1:] + jnp.log(own.filtered), log_mass)
    return jax.tree.map(lambda log: jnp.where(log > -jnp.inf, log, -jnp.inf), logs)


def _add(first: Step, second: Step) -> Step:
    return Step(*map(np.logaddexp, first, map(np.asarray, second)))


@partial(program, compiler_options=QUICK_COMPILE)
def _parameter_values(
    key: PRNGKeyArray, target: Target, approximation: Approximation
) -> tuple[Array, Array]:
    """Values from the prior, the posterior and between, weighted to stand for the prior."""
    count, parameter_map = target.parameter_count, take(approximation.parameter_map, 0)
    if not count:
        return jnp.zeros((1, 0)), jnp.zeros(1)
    share = 8 * 2 ** min(count, 4)
    points = even_normal_points(share, count)
    near, _ = jax.vmap(parameter_map.forward)(jnp.concatenate([points, -_WIDENING * points]))
    parameters = jnp.concatenate([_across_prior(key, target, points), near])
    _, log_prior = jax.vmap(target.constrain)(parameters)
    white, log_near = jax.vmap(parameter_map.inverse)(parameters)
    log_wide = log_near + jnp.sum(white**2 * (1 - _WIDENING**-2) / 2 - np.log(_WIDENING), 1)
    log_weights = log_prior - logsumexp(jnp.stack([log_prior, log_near, log_wide]), 0)
    return parameters, jnp.where(jnp.isfinite(log_weights), log_weights, -jnp.inf)


def _across_prior(key: PRNGKeyArray, target: Target, points: np.ndarray) -> Array:
    """As many draws from the prior as `points`, and as evenly spread where that is valid."""
    if any(prior.event_shape for prior in target.model.priors().values()):
        return target.sample_prior(key, len(points))
    # The parameters are independent, so each can take its own quantiles in the points' order.
    ordered = jnp.sort(target.sample_prior(key, _PRIOR_DRAWS * len(points)), axis=0)
    ranks = points.argsort(0).argsort(0)
    return jnp.take_along_axis(ordered, ranks * _PRIOR_DRAWS + _PRIOR_DRAWS // 2, axis=0)
