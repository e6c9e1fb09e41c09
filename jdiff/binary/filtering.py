"""Filtered and one-step-ahead probabilities, which use no later outcome.

For each of many parameter values, an assumed-density filter keeps a Gaussian law of the state,
and matches its moments after every outcome by quadrature. The values are reweighted as the
outcomes arrive, so the parameters too are learned from the past alone. The posterior only says
where to put parameter values and quadrature nodes.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp
from jaxtyping import Array, PRNGKeyArray

from jdiff.binary.gaussian.algebra import dot
from jdiff.binary.gaussian.smoother import kalman_predict
from jdiff.binary.keys import Keys
from jdiff.binary.laplace.approximation import Approximation, slice_at
from jdiff.binary.laplace.tuning import approximate, even_normal_points
from jdiff.binary.model import Model
from jdiff.binary.observations import Observations
from jdiff.binary.series import lay_out
from jdiff.binary.target import Target
from jdiff.precision import in_float64
from jdiff.programs import program
from jdiff.report import Report, Table

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_NODES, _REACH = np.linspace(0, 1, 32), 6.5
_WIDENING = 2.0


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
        from jdiff.plots.probability import panels_figure

        curves = {"One step ahead": self.one_step_ahead, "Filtered": self.filtered}
        return panels_figure({name: (self.time, [curve]) for name, curve in curves.items()})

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
) -> Predictions:
    """Filtered and one-step-ahead probabilities, with their scores. Arguments are as in `fit`."""
    series = lay_out(model, y, trials, offset, times)
    columns = (np.asarray(column)[series.shown] for column in _filter(Keys(key)(), series.target))
    return Predictions(series.time, series.data, *columns)


@program
def _filter(key: PRNGKeyArray, target: Target) -> tuple[Array, Array, Array]:
    tuning_key, prior_key = jax.random.split(key)
    approximation, _ = approximate(tuning_key, target)
    parameters, log_weights = _parameter_values(prior_key, target, approximation)
    one = jax.vmap(_filter_given, (None, None, 0, 0), None, "value")
    ahead, filtered, log_predictive = one(target, approximation, parameters, log_weights)
    log_predictive += target.data.log_binomial_coefficients()
    return ahead, filtered, jnp.where(target.data.trials > 0, log_predictive, 0)


def _parameter_values(
    key: PRNGKeyArray, target: Target, approximation: Approximation
) -> tuple[Array, Array]:
    """Values from the prior, the posterior and between, weighted to stand for the prior."""
    count, parameter_map = target.parameter_count, approximation.parameter_map
    if not count:
        return jnp.zeros((1, 0)), jnp.zeros(1)
    share = 32 * 2 ** min(count, 4)
    white = even_normal_points(share, count)
    near, _ = jax.vmap(parameter_map.forward)(np.concatenate([white, -_WIDENING * white]))
    parameters = jnp.concatenate([target.sample_prior(key, share), near])
    _, log_prior = jax.vmap(target.constrain)(parameters)
    white, log_near = jax.vmap(parameter_map.inverse)(parameters)
    log_wide = log_near + jnp.sum(white**2 * (1 - _WIDENING**-2) / 2 - np.log(_WIDENING), 1)
    log_weights = log_prior - logsumexp(jnp.stack([log_prior, log_near, log_wide]), 0)
    return parameters, jnp.where(jnp.isfinite(log_weights), log_weights, -jnp.inf)


def _filter_given(
    target: Target, approximation: Approximation, parameters: Array, log_weight: Array
) -> tuple[Array, Array, Array]:
    """One parameter value's filter. It returns averages over the mapped axis "value"."""
    values, _ = target.constrain(parameters)
    system, link = target.system(values).without_coefficients(), target.link(values)
    sites = slice_at(target, approximation.expansion, parameters).sites

    def step(carry: Any, loading: Array, transition: Array, root: Array, row: Any) -> Any:
        (mean, covariance, weight), (offset, successes, failures, precision, shift) = carry, row
        spread = dot(covariance, loading)
        centre, variance = offset + dot(loading, mean), jnp.maximum(dot(loading, spread), 1e-18)
        sd, shrink = jnp.sqrt(variance), 1 / (1 + precision * variance)
        # One rule resolves the link's rise, and the other the likelihood's peak.
        focus = jnp.stack(
            [jnp.clip(-centre / sd, -2, 2), sd * (shift - precision * centre) * shrink]
        )
        nodes, log_mass = _normal_rule(focus, jnp.stack([jnp.minimum(1, 1 / sd), jnp.sqrt(shrink)]))
        log_success, log_failure = link.log_probabilities(centre + sd * nodes)
        log_tilted = log_mass[1] + successes * log_success[1] + failures * log_failure[1]
        tilted, log_predictive = jax.nn.softmax(log_tilted), logsumexp(log_tilted)
        move = dot(tilted, nodes[1])
        narrowing = (1 - dot(tilted, (nodes[1] - move) ** 2)) / variance
        seen = successes + failures > 0
        mean += seen * spread * move / sd
        covariance -= seen * narrowing * spread[:, None] * spread

        before = _average(weight, jnp.exp(log_mass[0] + log_success[0]).sum())
        weight, log_predictive = _normalise(weight + jnp.where(seen, log_predictive, 0))
        after = jnp.where(seen, _average(weight, dot(tilted, jnp.exp(log_success[1]))), before)
        carry = *kalman_predict(mean, covariance, transition, root), weight
        return carry, (before, after, log_predictive)

    start = system.start_mean, jnp.diag(system.start_sd**2), _normalise(log_weight)[0]
    return system.scan(
        step, start, (system.offset, target.data.successes, target.data.failures, *sites)
    )[1]


def _normal_rule(focus: Array, scale: Array) -> tuple[Array, Array]:
    """Nodes and log weights for a standard normal, dense within `scale` of each `focus`."""
    focus, scale = focus[:, None], 2 * scale[:, None]
    low = jnp.arcsinh(jnp.minimum(-_REACH - focus, -_REACH * scale / 2) / scale)
    high = jnp.arcsinh(jnp.maximum(_REACH - focus, _REACH * scale / 2) / scale)
    growth = jnp.exp(low + (high - low) * _NODES)
    nodes = focus + scale * (growth - 1 / growth) / 2
    widths = scale * (growth + 1 / growth) / 2 * (high - low) * _NODES[1]
    return nodes, jnp.log(widths / np.sqrt(2 * np.pi)) - nodes**2 / 2


def _normalise(log_weight: Array) -> tuple[Array, Array]:
    log_weight = jnp.where(jnp.isnan(log_weight), -jnp.inf, log_weight)
    top = jax.lax.pmax(log_weight, "value")
    total = top + jnp.log(jax.lax.psum(jnp.exp(log_weight - top), "value"))
    return log_weight - total, total


def _average(log_weight: Array, probability: Array) -> Array:
    return jnp.clip(jax.lax.psum(jnp.exp(log_weight) * jnp.nan_to_num(probability), "value"), 0, 1)
