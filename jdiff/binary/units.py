"""Probit units: how default priors say the same about the probability under every link.

A default prior is stated for u, the predictor under the probit link. Another link's predictor is
taken as origin + unit·u: the straight line that gives the same probabilities at both ends of the
range in which the series' overall rate lies.
"""

from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float
from numpyro.distributions import Distribution, ExpandedDistribution, LogNormal
from numpyro.distributions.transforms import biject_to

from jdiff.binary.links import AbstractLink, Probit
from jdiff.binary.observations import Observations
from jdiff.binary.packing import pack_priors, unpack_priors
from jdiff.binary.priors import Parameter, Replaceable, is_prior
from jdiff.runtime.precision import is_traced
from jdiff.runtime.programs import UNOPTIMISED, program

# With no outcomes to go by, the range is a probability from 0.27 to 0.73.
CENTRAL_LOG_ODDS = np.array([-1.0, 1.0])
# With these the links' evidences agree best where a series has only a handful of events.
_PRIOR_COUNT, _REACH_IN_SDS = 0.15, 0.8
# Half the narrowest range. Over a shorter one, the secant would show the links' rounding.
_LEAST_REACH = 0.05
# How far off a link may be at an end of the range, in log odds, and still count as reaching it.
_MISS = 1e-2
_FREE_GRID = np.sinh(np.linspace(-5, 5, 401))


class ProbitUnits(Replaceable):
    """How a model's default priors are carried from probit units to those of its link.

    Attributes:
        names: The parameters and starts that have such a prior.
        weights: For the start that carries the level, the change that adds 1 to every row.
        log_odds: The ends of the overall rate's range.
        probits: The same under the probit link.
        origin: With `unit`, the line. Where the link's parameters are learned, it is that of their
            typical values.
    """

    names: tuple[str, ...] = eqx.field(static=True)
    weights: dict[str, ArrayLike]
    log_odds: Float[ArrayLike, " 2"]
    probits: Any = None
    origin: Any = None
    unit: Any = None

    def fitted_to(self, link: AbstractLink) -> Self:
        """With the line of `link`."""
        arguments = pack_priors(link), self.log_odds
        if is_traced(arguments):
            probits, origin, unit = _secant(*arguments)
        else:
            with jax.ensure_compile_time_eval():
                probits, origin, unit = map(np.asarray, _secant(*arguments))
        return self.replace(probits=probits, origin=origin, unit=unit)

    def following(self, link: AbstractLink) -> Self:
        """With the line of one draw of a learned link. Else the starts' priors would bear on ν."""
        origin, unit = _line(self.probits, link.from_log_odds(self.log_odds))
        return self.replace(origin=origin, unit=unit)

    def of_start(self, name: str, mean: Any, sd: Any) -> tuple[Any, Any]:
        """A start's mean and sd in the link's units."""
        if name not in self.names:
            return mean, sd
        return self.origin * self.weights.get(name, 0) + self.unit * mean, self.unit * sd

    def of_sd(self, name: str, prior: Parameter) -> Parameter:
        """An sd's prior in the link's units."""
        if name not in self.names:
            return prior
        if isinstance(prior, ExpandedDistribution):
            return self.of_sd(name, prior.base_dist).expand(prior.batch_shape)  # type: ignore[union-attr]
        if isinstance(prior, LogNormal):
            return LogNormal(prior.loc + jnp.log(self.unit), prior.scale, validate_args=False)
        sized: Any = prior
        return type(sized)(sized.scale * self.unit, validate_args=False)


def rate_range(data: Observations | None) -> Float[ArrayLike, " 2"]:
    """The log odds of the overall rate, less and plus about their posterior sd."""
    if data is None:
        return CENTRAL_LOG_ODDS
    xp: Any = jnp if is_traced((data.successes, data.failures)) else np
    successes, failures = data.successes.sum() + _PRIOR_COUNT, data.failures.sum() + _PRIOR_COUNT
    reach = xp.maximum(_REACH_IN_SDS * xp.sqrt(1 / successes + 1 / failures), _LEAST_REACH)
    return xp.log(successes / failures) + reach * CENTRAL_LOG_ODDS


def _secant_of(packed: Any, log_odds: Array) -> tuple[Array, Array, Array]:
    link = unpack_priors(packed)
    learned = {
        name: _typical(value) for name, value in link.parameters().items() if is_prior(value)
    }
    link = link.with_parameters(learned).prepared()
    probits, ends = Probit().from_log_odds(log_odds), link.from_log_odds(log_odds)
    origin, unit = _line(probits, ends)
    # A link with a floor above the overall rate has no such line, and keeps its own units.
    reached = jnp.all(jnp.abs(link.log_odds(ends) - log_odds) < _MISS) & (unit > 0)
    return probits, jnp.where(reached, origin, 0), jnp.where(reached, unit, 1)


_secant = program(_secant_of, compiler_options=UNOPTIMISED)


def _line(old: Any, new: Any) -> tuple[Array, Array]:
    """The intercept and slope that take two `old` points to two `new` ones."""
    slope = (new[1] - new[0]) / (old[1] - old[0])
    return new[0] - slope * old[0], slope


def _typical(prior: Distribution) -> Array:
    """The value at the prior's mean on the unconstrained scale."""
    transform = biject_to(prior.support)
    free = _FREE_GRID.reshape(-1, *(1,) * len(prior.shape())) + jnp.zeros(prior.shape())
    values = transform(free)
    log_mass = prior.log_prob(values) + transform.log_abs_det_jacobian(free, values)
    log_mass = log_mass.reshape(log_mass.shape + (1,) * (free.ndim - log_mass.ndim))
    log_mass = jnp.where(jnp.isfinite(log_mass), log_mass, -jnp.inf) + jnp.log1p(free**2) / 2
    return transform(jnp.sum(jax.nn.softmax(log_mass, 0) * free, 0))
