"""A model together with its data: everything that a sampler asks about the posterior."""

import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float, PRNGKeyArray
from numpyro.distributions.transforms import biject_to
from numpyro.primitives import apply_stack

from jdiff.binary.composition import AbstractModel
from jdiff.binary.links import AbstractLink
from jdiff.binary.observations import Observations
from jdiff.binary.packing import pack_priors, unpack_priors
from jdiff.binary.priors import Values
from jdiff.statespace.system import System, Trajectory

# The NumPyro message by which a model function offers its target to a kernel.
TARGET_MESSAGE = "binary_target"


class Position(NamedTuple):
    """One point of the posterior: the unconstrained parameters, and the states."""

    parameters: Float[Array, " parameter"]
    trajectory: Trajectory


class Target(eqx.Module):
    """The posterior of a model, whose defaults are filled in, given its observations."""

    packed_model: Any
    data: Observations

    def __init__(self, model: AbstractModel, data: Observations) -> None:
        self.packed_model, self.data = pack_priors(model), data

    @property
    def model(self) -> AbstractModel:
        return unpack_priors(self.packed_model)

    def layout(self) -> dict[str, tuple[slice, tuple[int, ...]]]:
        """Where each learned parameter lies in the unconstrained vector, and its shape there."""
        places, end = {}, 0
        for name, prior in self.model.priors().items():
            shape = biject_to(prior.support).inverse_shape(prior.shape())
            places[name] = slice(end, end + math.prod(shape)), shape
            end += math.prod(shape)
        return places

    @property
    def parameter_count(self) -> int:
        return sum(math.prod(shape) for _, shape in self.layout().values())

    @property
    def component_count(self) -> int:
        """How many of the parameters are the components'. The link's come after them."""
        of_link = self.model.learned_link_parameters()
        return self.layout()[of_link[0]][0].start if of_link else self.parameter_count

    @property
    def knot_count(self) -> int:
        """How many of the parameters do more than stretch the predictor. The rest come last."""
        core = self.model.link.stretching_core()
        last = [name for name in self.layout() if core is not None and name in core.parameters()]
        return self.layout()[last[0]][0].start if last else self.parameter_count

    def constrain(self, parameters: Float[Array, " parameter"]) -> tuple[Values, Array]:
        """The parameters' values by name, and the log prior density of the unconstrained vector."""
        values, log_prior, priors = {}, jnp.zeros(()), self.model.priors()
        for name, (place, shape) in self.layout().items():
            free, transform = parameters[place].reshape(shape), biject_to(priors[name].support)
            values[name] = transform(free)
            log_prior += priors[name].log_prob(values[name]).sum()
            log_prior += transform.log_abs_det_jacobian(free, values[name]).sum()
        return values, log_prior

    def unconstrain(self, values: Values) -> Float[Array, " parameter"]:
        priors = self.model.priors().items()
        free = [biject_to(prior.support).inv(values[name]).ravel() for name, prior in priors]
        return jnp.concatenate([jnp.zeros(0), *free])

    def sample_prior(self, key: PRNGKeyArray, count: int) -> Float[Array, "count parameter"]:
        """Unconstrained parameters drawn from their priors."""
        priors = self.model.priors()
        if not priors:
            return jnp.zeros((count, 0))
        keys = jax.random.split(key, len(priors)) if len(priors) > 1 else [key]
        draws = {n: p.sample(k, (count,)) for (n, p), k in zip(priors.items(), keys, strict=True)}
        # A very vague prior's draws underflow or overflow.
        return jnp.nan_to_num(jax.vmap(self.unconstrain)(draws), posinf=30.0, neginf=-30.0)

    def system(self, values: Values) -> System:
        system = self.model.system(values, range(self.data.steps))
        return system._replace(offset=system.offset + self.data.offset)

    def outline(self) -> System:
        """The system's shapes, with no values."""
        return _outline.eval_shape(self)

    def link(self, values: Values) -> AbstractLink:
        return self.model.link_given(values).prepared()

    def log_likelihood(
        self, link: AbstractLink, predictor: Float[Array, "*batch time"]
    ) -> Float[Array, "*batch time"]:
        """Each time's term, without its binomial coefficient."""
        return link.binomial_log_likelihood(predictor, self.data.successes, self.data.failures)

    def position(self, sites: Values) -> Position:
        """The point that values of the NumPyro sites stand for."""
        trajectory = self.system(sites).trajectory(sites["innovations"])
        return Position(self.unconstrain(sites), trajectory)

    def sites(self, position: Position) -> Values:
        """The inverse of `position`."""
        values, _ = self.constrain(position.parameters)
        return values | {"innovations": position.trajectory.innovations}

    def report(self, position: Position) -> tuple[Values, Values]:
        """What results show of one draw: its constants, and its series with the probability."""
        values, _ = self.constrain(position.parameters)
        return self._report(values, position.trajectory)

    def declare(self, observed: bool = True) -> Any:
        """The NumPyro model function. It returns y."""
        if observed and apply_stack({"type": TARGET_MESSAGE, "value": self}).get("taken"):
            return self.data.successes
        values = {
            name: numpyro.sample(name, prior.to_event())
            for name, prior in self.model.priors().items()
        }
        system = self.system(values)
        standard = dist.Normal().expand((system.noise_size,)).to_event(1)
        trajectory = system.trajectory(numpyro.sample("innovations", standard))
        constants, paths = self._report(values, trajectory)
        for name, value in (constants | paths).items():
            if name not in values:
                numpyro.deterministic(name, value)
        log_odds = jnp.subtract(*self.link(values).log_probabilities(trajectory.predictor))
        outcome = dist.BinomialLogits(log_odds, jnp.asarray(self.data.trials).astype(int))
        with numpyro.plate("time", self.data.steps):
            y = jnp.asarray(self.data.successes).astype(int) if observed else None
            return numpyro.sample("y", outcome, obs=y)

    def _report(self, values: Values, trajectory: Trajectory) -> tuple[Values, Values]:
        constants, paths = self.model.report(values, trajectory, range(self.data.steps))
        link = self.link(values)
        if noise := self.model.noise_names():
            paths["underlying"] = link.cdf(trajectory.predictor - sum(paths[n] for n in noise))
        return constants, paths | {"probability": link.cdf(trajectory.predictor)}


@jax.jit
def _outline(target: Target) -> System:
    return target.system(target.constrain(jnp.zeros(target.parameter_count))[0])
