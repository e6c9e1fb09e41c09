"""What the links with a tail parameter nu share."""

import abc
import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float
from numpyro.distributions import Distribution

from jdiff.binary.links.base import AbstractScaleMixtureLink, as_float, compiled, magnitude
from jdiff.binary.links.prior import GammaAboveOne
from jdiff.binary.links.tabulated import LARGEST_NU, SMALLEST_NU, TabulatedLink, tabulate
from jdiff.binary.priors import Support
from jdiff.errors import InputError
from jdiff.runtime.precision import is_traced


def _checked_nu(nu: Any) -> Any:
    if nu is None:
        return GammaAboveOne()
    if isinstance(nu, Distribution):
        lowest = getattr(nu.support, "lower_bound", -math.inf)
        if nu.shape() != () or (not is_traced(lowest) and lowest < 0):
            raise InputError(
                f"The prior of nu must be a law of one positive number, and this "
                f"{type(nu).__name__} is not. Try Gamma(2, 0.1) or LogNormal(2, 1)."
            )
        return nu
    if is_traced(nu):
        return nu
    if np.ndim(nu) != 0 or np.asarray(nu).dtype.kind not in "iuf":
        raise InputError(f"nu must be one number or a NumPyro distribution, not {nu!r}.")
    if not SMALLEST_NU <= float(nu) < math.inf:
        raise InputError(f"nu must be positive (at least {SMALLEST_NU}) and finite, not {nu}.")
    return float(nu)


class AbstractHeavyTailedLink(AbstractScaleMixtureLink):
    """A scale mixture whose tails are set by `nu`: a number (fixed) or a prior (learned).

    A subclass gives the exact law, at any cost, in `central_mass`, `log_tail` and `log_pdf`. The
    likelihood, `cdf` and the latent draws then run from a table that is built from those.
    In the table, a nu outside [0.01, 1e10] acts as the nearer end.
    """

    nu: Any = eqx.field(default=None, converter=_checked_nu)

    @abc.abstractmethod
    def central_mass(self, x: Float[Array, "..."]) -> Float[Array, "..."]:
        """F(x) - 1/2 for |x| <= 1, with a small relative error."""

    @abc.abstractmethod
    def log_tail(self, x: Float[Array, "..."]) -> Float[Array, "..."]:
        """log F(-x) for x >= 1."""

    @abc.abstractmethod
    def tilt_rates(self, nu: Array) -> tuple[ArrayLike, ArrayLike]:
        """How fast nu and log(1 / scale) move as lambda's density is multiplied by lambda^t."""

    def supports(self) -> dict[str, Support]:
        return {"nu": Support(SMALLEST_NU, LARGEST_NU, scaled=True)}

    def nu_like(self, x: Array) -> Float[Array, ""]:
        """nu as a number in the dtype of `x`."""
        if isinstance(self.nu, Distribution):
            name = type(self).__name__
            raise InputError(f"This link's nu is a prior. Give it a value, as in {name}(nu=4.0).")
        return jnp.asarray(self.nu, x.dtype)

    @compiled
    def log_cdf(self, x: ArrayLike) -> Float[Array, "..."]:
        x = as_float(x)
        # Each formula is fed a harmless value where the other applies, to keep gradients finite.
        central = jnp.abs(x) < 1
        mass = self.central_mass(jnp.where(central, x, 0.5))
        log_tail = self.log_tail(jnp.where(central | jnp.isinf(x), 1, magnitude(x)))
        log_tail = jnp.where(jnp.isinf(x), -jnp.inf, log_tail)
        outer = jnp.where(x < 0, log_tail, jnp.log1p(-jnp.exp(log_tail)))
        return jnp.where(central, jnp.log(0.5 + mass), outer)

    def prepared(self) -> TabulatedLink:
        return tabulate(type(self)._log_odds, self.nu_like(as_float(0.0)))

    def log_tails(self, size: Float[Array, "..."]) -> tuple[Array, Array]:
        return self.prepared().log_tails(size)

    def from_log_odds(self, log_odds: ArrayLike) -> Float[Array, "..."]:
        return self.prepared().from_log_odds(log_odds)

    @compiled
    def relative_precision(
        self, eta: Float[Array, " trial"], success: Bool[Array, " trial"]
    ) -> Float[Array, " trial"]:
        # The shift in E[log lambda] is the derivative of log P(outcome) in the tilt t.
        margin = as_float(jnp.where(success, eta, -eta))
        nu = self.nu_like(margin)
        nu_rate, scale_rate = self.tilt_rates(nu)
        _, shift = jax.jvp(
            lambda nu, margin: type(self)(nu).log_probabilities(margin)[0],
            (nu, margin),
            (jnp.asarray(nu_rate, nu.dtype), scale_rate * margin),
        )
        return jnp.exp(shift)

    @classmethod
    def _log_odds(cls, nu: Array, central: Array, outer: Array) -> Array:
        link = cls(nu)
        mass, log_tail = link.central_mass(central), link.log_tail(outer)
        return jnp.append(2 * jnp.arctanh(2 * mass), jnp.log1p(-jnp.exp(log_tail)) - log_tail)
