"""Components and a link put together: their names, their default priors and their system."""

from collections.abc import Iterator
from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jaxtyping import ArrayLike, Float

from jdiff.binary.components import AbstractComponent
from jdiff.binary.components.base import Scales
from jdiff.binary.components.steps import Clock, Steps
from jdiff.binary.links import AbstractLink, Probit
from jdiff.binary.priors import (
    ANY,
    SD,
    Parameter,
    Replaceable,
    Support,
    Values,
    as_normal,
    check_parameter,
    is_prior,
    repeated,
    start_values,
)
from jdiff.binary.units import CENTRAL_LOG_ODDS, ProbitUnits
from jdiff.errors import InputError, quoted
from jdiff.statespace.system import System, Trajectory, add
from jdiff.timeaxis.alignment import RowLabels, check_aligned

RESERVED_NAMES = (
    *("y", "probability", "underlying", "predictor", "innovations"),
    *("time", "chain", "draw", "trials", "lower", "upper", "surprise", "outlier_weight"),
)


class AbstractModel(Replaceable):
    """All of a `Model` but its NumPyro model function.

    Attributes:
        clock: When the rows fall, if they are not one step apart.
        units: What carries default priors, which components hold in probit units, to the link's.
        overrides: Priors and numbers, by name, that stand in for the components' own.
        sessions: A number from 0 for each row's session.
    """

    components: tuple[AbstractComponent, ...]
    link: AbstractLink
    clock: Clock | None = None
    units: ProbitUnits | None = None
    overrides: dict[str, Parameter] | None = None
    sessions: Float[ArrayLike, " row"] | None = None
    session_index: RowLabels | None = eqx.field(static=True, default=None)

    def check_aligned(self, **data: Any) -> None:
        """Refuse pandas data and covariates whose indexes differ."""
        covariates = {
            f"the covariates of component {number}": part.covariate_index()
            for number, part in enumerate(self.components, 1)
        }
        check_aligned(**data, **covariates, sessions=self.session_index)

    def for_series(
        self,
        steps: int,
        rows: int | None = None,
        log_odds: Float[ArrayLike, " 2"] = CENTRAL_LOG_ODDS,
        *,
        span: float | None = None,
        whole: bool = True,
    ) -> Self:
        """The model with every default prior filled in.

        Args:
            steps: The number of steps.
            rows: The number of the user's rows, if gaps make it smaller.
            log_odds: The range of the overall rate, for which the defaults are scaled under any
                link but probit.
            span: The time that the rows cover, if it is not `steps`.
            whole: Whether the rows are whole steps apart.
        """
        rows = rows or steps
        for part in self.components:
            part.check_steps(steps)
            if (x := part.covariates()) is not None and jnp.shape(x)[0] != rows:
                raise InputError(f"The covariates have {jnp.shape(x)[0]} rows, but y has {rows}.")
        # Covariates may be traced, so which part carries the level is a number, not a branch.
        carried: list[dict[str, Any]] = []
        taken: Any = False
        for part in self.components:
            carried.append({name: w * (1 - taken) for name, w in part.free_level().items()})
            for weights in carried[-1].values():
                taken = taken | (weights + np.zeros(1) != 0).any()
        sessions: Any = self.sessions
        if sessions is not None and len(sessions) != rows:
            raise InputError(f"The sessions have {len(sessions)} rows, but y has {rows}.")
        scales = Scales(
            span or steps, whole, taken, None if sessions is None else sessions.max() + 1
        )
        parts = tuple(part.with_defaults(scales) for part in self.components)
        filled = self.replace(components=parts, session_index=None)
        filled._check_overrides()
        if sessions is not None and not any(part.follows_sessions for part in parts):
            raise InputError(
                "Sessions need a trend, an AR1 or drifting coefficients, which can jump."
            )
        return filled.replace(units=filled._units_for(self, carried, log_odds))

    def _units_for(
        self,
        given: "AbstractModel",
        carried: list[dict[str, Any]],
        log_odds: Float[ArrayLike, " 2"],
    ) -> ProbitUnits | None:
        """The units of the priors that this model has and `given` left out."""
        link = self.link.unbounded()
        if isinstance(link, Probit):
            return None
        # Between a floor and a ceiling, the overall rate says little about the predictor.
        units = self.units or ProbitUnits(
            (), {}, log_odds if link is self.link else CENTRAL_LOG_ODDS
        )
        names, levels = list(units.names), dict(units.weights)
        for own, weights, (part, suffix) in zip(
            given.components, carried, self.suffixed(), strict=True
        ):
            chosen = own.parameters() | own.starts()
            scaled = [*part.starts(), *(n for n, x in part.supports().items() if x == SD)]
            names += [name + suffix for name in scaled if chosen.get(name) is None]
            levels |= {name + suffix: weight for name, weight in weights.items()}
        names = [name for name in names if name not in (self.overrides or ())]
        if tuple(names) == units.names:
            return self.units
        return units.replace(names=tuple(names), weights=levels).fitted_to(link)

    def _check_overrides(self) -> None:
        if self.overrides is None:
            return
        assumptions, supports = self.assumptions(), self.supports()
        for name in [*self.overrides, *self.link_parameters()]:
            if name not in assumptions:
                raise InputError(
                    f"The model has no {quoted(name)}. Choose from {', '.join(assumptions)}."
                )
            value, (low, high, *_) = assumptions[name], supports[name]
            # A prior may reach down to 0, where a fixed value has a floor.
            ends = (min(low, 0), high if high <= 1 else np.inf) if is_prior(value) else (low, high)
            check_parameter(name, value, *ends, size=_size(value) or np.size(value))

    def describe(self) -> str:
        """The model in a few words."""
        settings = [
            f"{name} learned" if is_prior(value) else f"{name} = {float(value):g}"  # type: ignore[arg-type]
            for name, value in self.link_parameters().items()
        ]
        parts = " + ".join(type(part).__name__ for part in self.components)
        return ", ".join([parts, f"{self.link.describe()} link", *settings])

    def assumptions(self) -> dict[str, Parameter]:
        """Every prior and fixed value by name, those of first states and coefficients included.

        A default prior is in probit units here, so it is the same under every link.
        """
        named = {
            name + suffix: value
            for part, suffix in self.suffixed()
            for own in self._declared(part, suffix)
            for name, value in own.items()
        }
        return named | self.link_parameters()

    def with_assumptions(self, changes: dict[str, Parameter]) -> Self:
        """The model with other priors or fixed values under some of the names of `assumptions`."""
        of_link = {name: changes[name] for name in self.link_parameters() if name in changes}
        others = {name: value for name, value in changes.items() if name not in of_link}
        overrides = (self.overrides or {}) | others
        link = self.link.with_parameters(of_link)
        units = self.units.fitted_to(link.unbounded()) if self.units and of_link else self.units
        return self.replace(link=link, units=units, overrides=overrides)

    def parameters(self) -> dict[str, Parameter]:
        """Every parameter's prior or fixed value, by name. A normal start is a state instead."""
        named: dict[str, Parameter] = {}
        for part, suffix in self.suffixed():
            own, starts = self._declared(part, suffix)
            named |= {name + suffix: value for name, value in (own | _sampled(starts)).items()}
        if self.units is not None:
            named = {name: self.units.of_sd(name, value) for name, value in named.items()}
        return named | self.link_parameters()

    def priors(self) -> dict[str, dist.Distribution]:
        """The parameters that are learned."""
        return {name: value for name, value in self.parameters().items() if is_prior(value)}

    def supports(self) -> dict[str, Support]:
        """The values that each of the `assumptions` allows."""
        declared = {n + suffix: x for p, suffix in self.suffixed() for n, x in p.supports().items()}
        declared |= self.link.supports()
        return {name: declared.get(name, ANY) for name in self.assumptions()}

    def labels(self) -> dict[str, tuple[str, ...]]:
        """The names of the entries of each parameter, estimate or path that has several."""
        return {n + suffix: x for p, suffix in self.suffixed() for n, x in p.labels().items()}

    def link_parameters(self) -> dict[str, Parameter]:
        return self.link.parameters()

    def learned_link_parameters(self) -> list[str]:
        return [name for name, value in self.link_parameters().items() if is_prior(value)]

    def link_given(self, values: Values) -> AbstractLink:
        """The link, with the learned parameters at `values`."""
        return self.link.with_parameters({n: values[n] for n in self.learned_link_parameters()})

    def noise_names(self) -> list[str]:
        """The contributions that the underlying probability leaves out."""
        return [part.name + suffix for part, suffix in self.suffixed() if part.is_noise]

    def system(self, values: Values, time: range) -> System:
        """The Gaussian prior of the predictor, with the learned parameters at `values`."""
        steps = Steps(time, self.clock, self.sessions)
        return add([part.system(given, steps) for part, _, given in self._given(values)])

    def report(self, values: Values, trajectory: Trajectory, time: range) -> tuple[Values, Values]:
        """What results show of one draw: its constants, and its series."""
        constants = dict(values)
        paths: Values = {}
        states = trajectory.states
        first, coefficients = jnp.split(trajectory.start, [states.shape[1]])
        for part, suffix, given in self._given(values):
            system = part.system(given, Steps(time, self.clock, self.sessions))
            own, states = jnp.split(states, [system.state_size], axis=1)
            own_first, first = jnp.split(first, [system.state_size])
            fixed, coefficients = jnp.split(coefficients, [system.design.shape[1]])
            series = {part.name: system.predictor(own, fixed)} | part.paths(own)
            estimates = part.estimates(given, jnp.concatenate([own_first, fixed]))
            paths |= {name + suffix: value for name, value in series.items()}
            constants |= {name + suffix: value for name, value in estimates.items()}
        return constants, paths

    def suffixed(self) -> Iterator[tuple[AbstractComponent, str]]:
        """Each component, and the suffix (_2, _3, ...) that keeps its names apart from others'."""
        taken = {*RESERVED_NAMES, *self.link_parameters()}
        for part in self.components:
            names, suffix, count = {part.name, *part.parameters(), *part.starts()}, "", 1
            while any(name + suffix in taken for name in names):
                count += 1
                suffix = f"_{count}"
            taken |= {name + suffix for name in names}
            yield part, suffix

    def _declared(self, part: AbstractComponent, suffix: str) -> list[dict[str, Parameter]]:
        """A component's parameters, and its starts."""

        def chosen(name: str, own: Parameter) -> Parameter:
            if (override := (self.overrides or {}).get(name + suffix)) is None:
                return own
            size = _size(own) or len(part.labels().get(name, ()))
            return repeated(override, size) if size else override

        return [
            {name: chosen(name, value) for name, value in own.items()}
            for own in (part.parameters(), part.starts())
        ]

    def _given(self, values: Values) -> Iterator[tuple[AbstractComponent, str, Values]]:
        """Each component, its suffix, and what its `system` takes."""

        def value_of(name: str, value: Parameter) -> Any:
            return values[name] if is_prior(value) else jnp.asarray(value, float)

        units = self.units
        supports = self.link.supports()
        if units and any(supports.get(n, ANY).scaled for n in self.learned_link_parameters()):
            units = units.following(self.link_given(values).unbounded())
        for part, suffix in self.suffixed():
            parameters, starts = self._declared(part, suffix)
            own = {name: value_of(name + suffix, value) for name, value in parameters.items()}
            for name, start in starts.items():
                law = as_normal(start)
                moments = (law.loc, law.scale) if law else (value_of(name + suffix, start), 0.0)
                own |= start_values(
                    name, *(units.of_start(name + suffix, *moments) if units else moments)
                )
            yield part, suffix, own


def _size(value: Parameter) -> int:
    """The entries of a prior that has several, and else 0."""
    return sum(value.shape()[:1]) if isinstance(value, dist.Distribution) else 0


def _sampled(starts: dict[str, Parameter]) -> dict[str, Parameter]:
    return {name: v for name, v in starts.items() if is_prior(v) and as_normal(v) is None}
