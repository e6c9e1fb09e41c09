"""Guessing and lapses: a link with a floor and a ceiling."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jdiff.binary.distributions import Tapered
from jdiff.binary.links.base import AbstractLink, as_float, compiled
from jdiff.binary.links.probit import Probit
from jdiff.binary.links.wrapping import AbstractWrappingLink
from jdiff.binary.priors import Parameter, Support, check_parameter, is_prior, or_default
from jdiff.errors import InputError
from jdiff.runtime.precision import is_traced

# A probability at or past the floor or the ceiling is inverted as one this share inside.
_INSIDE = 0.02


class Lapsing(AbstractWrappingLink):
    """floor + (1 - floor - lapse) F(x), for the F of another link.

    Args:
        link: F, which is probit if left out.
        chance: The floor, such as 1/2 for a choice between two. Left out, the floor is the lapse
            rate too, as when any outcome may be flipped.
        lapse: The chance of failing however easy the trial: a number, or a prior. By default it is
            learned, from a prior with a mean of an eleventh of the room that there is for it.
    """

    link: AbstractLink
    chance: Parameter | None
    lapse: Parameter

    def __init__(
        self,
        link: AbstractLink | None = None,
        chance: Parameter | None = None,
        lapse: Parameter | None = None,
    ) -> None:
        if not isinstance(link, AbstractLink | None) or isinstance(link, Lapsing):
            raise InputError("The first argument of Lapsing must be another link, such as Logit().")
        check_parameter("chance", chance, 0, 1)
        room = 0.5 if chance is None else 1 - _highest(chance)
        if not is_traced(room) and room <= 0:
            raise InputError("chance must stay below 1.")
        check_parameter("lapse", lapse, 0, 1 if is_traced(room) else room)
        if not (is_traced((room, lapse)) or is_prior(lapse)) and lapse == room:
            raise InputError(f"lapse must be below {room:g}.")
        self.link, self.chance = link or Probit(), chance
        self.lapse = or_default(lapse, Tapered(room))

    def own_supports(self) -> dict[str, Support]:
        return {"chance": Support(0.0, 1.0, known=True), "lapse": Support(0.0, 1.0)}

    def describe(self) -> str:
        return self.link.describe()

    def stretching_core(self) -> AbstractLink | None:
        return self.link.stretching_core()

    def unbounded(self) -> AbstractLink:
        return self.link

    @compiled
    def log_probabilities(self, eta: ArrayLike) -> tuple[Float[Array, "..."], Float[Array, "..."]]:
        floor, lapse = self._ends()
        log_success, log_failure = self.link.log_probabilities(eta)
        log_range = jnp.log1p(-floor - lapse)
        return _log_plus(log_range + log_success, floor), _log_plus(log_range + log_failure, lapse)

    def log_pdf(self, x: ArrayLike) -> Float[Array, "..."]:
        return jnp.log1p(-jnp.add(*self._ends())) + self.link.log_pdf(x)

    @compiled
    def from_log_odds(self, log_odds: ArrayLike) -> Float[Array, "..."]:
        def log_beyond(log_odds: Array, end: Array) -> Array:
            beyond = jax.nn.sigmoid(log_odds) - end
            least = _INSIDE * jnp.minimum(end, 1 - floor - lapse)
            return jnp.log(jnp.where(beyond > 0, beyond, least + jnp.finfo(beyond.dtype).tiny))

        log_odds, (floor, lapse) = as_float(log_odds), self._ends()
        return self.link.from_log_odds(log_beyond(log_odds, floor) - log_beyond(-log_odds, lapse))

    def _ends(self) -> tuple[Array, Array]:
        floor: Any = self.lapse if self.chance is None else self.chance
        return as_float(floor), as_float(self.lapse)  # type: ignore[arg-type]


def _highest(chance: Any) -> Any:
    return getattr(chance.support, "upper_bound", np.inf) if is_prior(chance) else chance


def _log_plus(log_value: Array, constant: Array) -> Array:
    """log(exp(log_value) + constant), with finite derivatives where the constant is 0."""
    some = constant > 0
    return jnp.where(
        some, jnp.logaddexp(log_value, jnp.log(jnp.where(some, constant, 1))), log_value
    )
