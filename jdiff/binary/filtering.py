"""Filtered and one-step-ahead probabilities, which use no later outcome.

A particle filter runs at each of many parameter values. The values are reweighted as the outcomes
arrive, so the parameters too are learned from the past alone. The posterior only says where to put
those values.
"""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp
from jaxtyping import Array, PRNGKeyArray

from jdiff.binary.gaussian_sum import Step, filter_given
from jdiff.binary.keys import Keys
from jdiff.binary.laplace.approximation import Approximation, slice_at
from jdiff.binary.laplace.tuning import approximate, even_normal_points
from jdiff.binary.model import Model
from jdiff.binary.observations import Observations
from jdiff.binary.series import lay_out
from jdiff.binary.target import Target
from jdiff.errors import InputError
from jdiff.precision import in_float64
from jdiff.programs import ONE_THREAD, WIDE_VECTORS, program
from jdiff.report import Report, Table

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MAX_PARTICLES = 2**20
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

    `particles` is shared among the parameter values. The error falls as its square root.
    """
    if not 1 <= particles <= MAX_PARTICLES:
        raise InputError(f"particles must be from 1 to {MAX_PARTICLES:,}, not {particles}.")
    series = lay_out(model, y, trials, offset, times)
    padded = _filter(Keys(key)(), series.target, particles=particles)
    columns = (np.asarray(column)[series.shown] for column in padded)
    return Predictions(series.time, series.data, *columns)


@partial(program, static_argnames=("particles",), compiler_options=WIDE_VECTORS | ONE_THREAD)
def _filter(key: PRNGKeyArray, target: Target, particles: int) -> tuple[Array, Array, Array]:
    tuning_key, prior_key, filter_key = jax.random.split(key, 3)
    approximation, _ = approximate(tuning_key, target)
    parameters, log_priors = _parameter_values(prior_key, target, approximation)
    count = max(particles // len(parameters), 16)

    def include(total: Step, value: tuple[Array, Array, Array]) -> tuple[Step, None]:
        key, parameters, log_prior = value
        slice_ = slice_at(target, approximation.expansion, parameters)
        own = filter_given(
            key, slice_.conditional.system, slice_.link, target.data, slice_.sites, count
        )
        # Entry t is the log of the prior times the likelihood of the outcomes before t.
        log_mass = jnp.cumsum(jnp.append(log_prior, own.log_predictive))
        terms = Step(
            log_mass[:-1] + jnp.log(own.ahead), log_mass[1:] + jnp.log(own.filtered), log_mass
        )
        return jax.tree.map(
            lambda a, b: jnp.where(b > -jnp.inf, jnp.logaddexp(a, b), a), total, terms
        ), None

    nothing = jnp.full(target.data.steps + 1, -jnp.inf)
    values = jax.random.split(filter_key, len(parameters)), parameters, log_priors
    (ahead, filtered, log_mass), _ = jax.lax.scan(
        include, Step(nothing[1:], nothing[1:], nothing), values
    )
    log_predictive = jnp.diff(log_mass) + target.data.log_binomial_coefficients()
    ahead, filtered = (
        jnp.exp(jnp.minimum(x, 0)) for x in (ahead - log_mass[:-1], filtered - log_mass[1:])
    )
    return ahead, filtered, jnp.where(target.data.trials > 0, log_predictive, 0)


def _parameter_values(
    key: PRNGKeyArray, target: Target, approximation: Approximation
) -> tuple[Array, Array]:
    """Values from the prior, the posterior and between, weighted to stand for the prior."""
    count, parameter_map = target.parameter_count, approximation.parameter_map
    if not count:
        return jnp.zeros((1, 0)), jnp.zeros(1)
    share = 8 * 2 ** min(count, 4)
    points = even_normal_points(share, count)
    near, _ = jax.vmap(parameter_map.forward)(jnp.concatenate([points, -_WIDENING * points]))
    parameters = jnp.concatenate([target.sample_prior(key, share), near])
    _, log_prior = jax.vmap(target.constrain)(parameters)
    white, log_near = jax.vmap(parameter_map.inverse)(parameters)
    log_wide = log_near + jnp.sum(white**2 * (1 - _WIDENING**-2) / 2 - np.log(_WIDENING), 1)
    log_weights = log_prior - logsumexp(jnp.stack([log_prior, log_near, log_wide]), 0)
    return parameters, jnp.where(jnp.isfinite(log_weights), log_weights, -jnp.inf)
