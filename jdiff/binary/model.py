"""A binary state space model: components, a link, and their priors."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from jdiff.binary.components import AbstractComponent, Sum
from jdiff.binary.composition import AbstractModel
from jdiff.binary.links import AbstractLink, Probit
from jdiff.binary.observations import as_numbers, checked_trials, coded, observe
from jdiff.binary.priors import Parameter
from jdiff.binary.target import Target
from jdiff.errors import InputError
from jdiff.timeaxis.alignment import RowLabels


class Model(AbstractModel):
    """y_t ~ Binomial(n_t, F(η_t)). A model is also a NumPyro model function: see `__call__`.

    Args:
        components: What adds up to η_t: one component, or a sum of them.
        link: F, which is probit if left out.
        sessions: A label for each row. Where it changes, levels and drifting coefficients jump by a
            learned amount, and an `AR1` forgets a learned share.
    """

    def __init__(
        self,
        components: AbstractComponent | Sum,
        link: AbstractLink | None = None,
        *,
        sessions: Any = None,
    ) -> None:
        if not isinstance(components, AbstractComponent | Sum):
            raise InputError("A model takes a component, such as LocalLevel(), or a sum of them.")
        if not isinstance(link, AbstractLink | None):
            raise InputError(
                f"link must be a link, such as StudentT(nu=4.0) or link_named('t'), not {link!r}."
            )
        self.components = components.parts if isinstance(components, Sum) else (components,)
        self.link = Probit() if link is None else link
        self.clock = self.units = self.overrides = None
        self.sessions = None if sessions is None else coded(sessions, "the session")[0]
        self.session_index = RowLabels.of(sessions)

    def with_priors(self, priors: Mapping[str, Parameter]) -> Self:
        """The model with other priors, or fixed values.

        Args:
            priors: By the names that results use, such as "level_sd", "level_start" or "nu".
        """
        return self.with_assumptions(dict(priors))

    def __call__(
        self, y: Any = None, trials: Any = None, offset: Any = None, *, steps: int | None = None
    ) -> Any:
        """Declare the model's NumPyro sites, and return y.

        The latent sites are the parameters and the standard normal `innovations`. `probability`
        and each component's contribution are deterministic sites. Leave `y` out to simulate it,
        and then give `steps` unless another argument or a covariate shows the length. Default
        priors never look at `y` here, so the model is the same with and without it.
        """
        self.check_aligned(y=y, trials=trials, offset=offset)
        if y is not None:
            data = observe(y, trials, offset)
            return Target(self.for_series(data.steps), data).declare()
        steps = self._length(trials, offset) if steps is None else steps
        data = observe(np.zeros(steps), checked_trials(trials, steps), offset)
        return Target(self.for_series(steps), data).declare(observed=False)

    def _length(self, trials: Any, offset: Any) -> int:
        given = [as_numbers(v, "trials and offset") for v in (trials, offset) if v is not None]
        given += [x for part in self.components if (x := part.covariates()) is not None]
        given += [] if self.sessions is None else [self.sessions]
        for array in given:
            if array.ndim:
                return len(array)
        raise InputError("Without y, give the number of time steps as steps=...")
