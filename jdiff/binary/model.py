"""A binary state space model: components, a link, and their priors."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jaxtyping import Array

from jdiff.binary.components import AbstractComponent, Regression, Sum
from jdiff.binary.links import AbstractLink, Probit
from jdiff.binary.observations import as_numbers, checked_trials, observe
from jdiff.binary.priors import Parameter, Values, is_prior
from jdiff.binary.target import Target
from jdiff.errors import InputError
from jdiff.statespace.system import System, Trajectory, add
from jdiff.timeaxis.alignment import check_aligned

RESERVED_NAMES = ("y", "probability", "predictor", "innovations", "time", "chain", "draw")


class Model(eqx.Module):
    """y_t ~ Binomial(n_t, F(η_t)), where η_t is the sum of `components` and F is the `link`.

    A model is also a NumPyro model function: see `__call__`.
    """

    components: tuple[AbstractComponent, ...]
    link: AbstractLink

    def __init__(
        self, components: AbstractComponent | Sum, link: AbstractLink | None = None
    ) -> None:
        if not isinstance(components, AbstractComponent | Sum):
            raise InputError("A model takes a component, such as LocalLevel(), or a sum of them.")
        if not isinstance(link, AbstractLink | None):
            raise InputError(
                f"link must be a link, such as StudentT(nu=4.0) or link_named('t'), not {link!r}."
            )
        self.components = components.parts if isinstance(components, Sum) else (components,)
        self.link = Probit() if link is None else link

    def __call__(
        self, y: Any = None, trials: Any = None, offset: Any = None, *, steps: int | None = None
    ) -> Any:
        """Declare the model's NumPyro sites, and return y.

        The latent sites are the parameters and the standard normal `innovations`. `probability`
        and each component's contribution are deterministic sites. Leave `y` out to simulate it,
        and then give `steps` unless another argument or a covariate shows the length.
        """
        self.check_aligned(y=y, trials=trials, offset=offset)
        if y is not None:
            data = observe(y, trials, offset)
            return Target(self.for_series(data.steps), data).declare()
        steps = self._length(trials, offset) if steps is None else steps
        data = observe(np.zeros(steps), checked_trials(trials, steps), offset)
        return Target(self.for_series(steps), data).declare(observed=False)

    def check_aligned(self, **data: Any) -> None:
        """Refuse pandas data and covariates whose indexes differ."""
        covariates = {
            f"the covariates of component {number}": part.row_labels
            for number, part in enumerate(self.components, 1)
            if isinstance(part, Regression)
        }
        check_aligned(**data, **covariates)

    def for_series(self, steps: int, rows: int | None = None) -> "Model":
        """The model with every default prior filled in, for `steps` steps seen in `rows` rows."""
        for part in self.components:
            part.check_steps(rows if rows and isinstance(part, Regression) else steps)
        has_free_level = any(part.has_free_level() for part in self.components)
        parts = tuple(part.with_defaults(steps, has_free_level) for part in self.components)
        return Model(Sum(parts), self.link)

    def describe(self) -> str:
        """The model in a few words."""
        settings = [
            f"{name} learned" if is_prior(value) else f"{name} = {float(value):g}"  # type: ignore[arg-type]
            for name, value in self.link_parameters().items()
        ]
        parts = " + ".join(type(part).__name__ for part in self.components)
        return ", ".join([parts, f"{type(self.link).__name__} link", *settings])

    def parameters(self) -> dict[str, Parameter]:
        """Every parameter's prior or fixed value, by name."""
        named = {
            name + suffix: value
            for part, suffix in self.suffixed()
            for name, value in part.parameters().items()
        }
        return named | self.link_parameters()

    def priors(self) -> dict[str, dist.Distribution]:
        """The parameters that are learned."""
        return {name: value for name, value in self.parameters().items() if is_prior(value)}

    def link_parameters(self) -> dict[str, Parameter]:
        fields = dataclasses.fields(self.link)
        return {f.name: getattr(self.link, f.name) for f in fields if not f.metadata.get("static")}

    def learned_link_parameters(self) -> list[str]:
        return [name for name, value in self.link_parameters().items() if is_prior(value)]

    def link_given(self, values: Values) -> AbstractLink:
        """The link, with the learned parameters at `values`."""
        names = self.learned_link_parameters()
        if not names:
            return self.link
        return eqx.tree_at(
            lambda link: [getattr(link, name) for name in names],
            self.link,
            [values[name] for name in names],
            is_leaf=is_prior,
        )

    def system(self, values: Values, time: range) -> System:
        """The Gaussian prior of the predictor, with the learned parameters at `values`."""
        return add([system for _, _, system in self._systems(values, time)])

    def report(self, values: Values, trajectory: Trajectory, time: range) -> tuple[Values, Values]:
        """What results show of one draw: its constants, and its series."""
        constants = dict(values)
        paths: Values = {}
        states = trajectory.states
        first, coefficients = jnp.split(trajectory.start, [states.shape[1]])
        for part, suffix, system in self._systems(values, time):
            own, states = jnp.split(states, [system.state_size], axis=1)
            own_first, first = jnp.split(first, [system.state_size])
            fixed, coefficients = jnp.split(coefficients, [system.design.shape[1]])
            series = {part.name: system.predictor(own, fixed)} | part.paths(own)
            estimates = part.estimates(jnp.concatenate([own_first, fixed]))
            paths |= {name + suffix: value for name, value in series.items()}
            constants |= {name + suffix: value for name, value in estimates.items()}
        return constants, paths

    def suffixed(self) -> Iterator[tuple[AbstractComponent, str]]:
        """Each component, and the suffix (_2, _3, ...) that keeps its names apart from others'."""
        taken = {*RESERVED_NAMES, *self.link_parameters()}
        for part in self.components:
            names, suffix, count = {part.name, *part.parameters()}, "", 1
            while any(name + suffix in taken for name in names):
                count += 1
                suffix = f"_{count}"
            taken |= {name + suffix for name in names}
            yield part, suffix

    def _systems(
        self, values: Values, time: range
    ) -> Iterator[tuple[AbstractComponent, str, System]]:
        for part, suffix in self.suffixed():
            own: dict[str, Array] = {
                name: values[name + suffix] if is_prior(value) else jnp.asarray(value, float)
                for name, value in part.parameters().items()
            }
            yield part, suffix, part.system(own, time)

    def _length(self, trials: Any, offset: Any) -> int:
        given = [as_numbers(v, "trials and offset") for v in (trials, offset) if v is not None]
        given += [part.x for part in self.components if isinstance(part, Regression)]
        for array in given:
            if array.ndim:
                return len(array)
        raise InputError("Without y, give the number of time steps as steps=...")
