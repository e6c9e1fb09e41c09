"""The log likelihood relative to σB. It is a quadratic in θ, and everything else follows."""

import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jdiff.diffusion.checks import require_positive
from jdiff.diffusion.models import AbstractDiffusion, Brownian
from jdiff.diffusion.path import Path

LOG_2PI = math.log(2 * math.pi)


class Normal(NamedTuple):
    """A normal law for θ. As a prior, NumPyro's `Normal` does as well."""

    loc: Any
    scale: Any


class Quadratic(eqx.Module):
    """log L(θ) = value + score·(θ − reference) − information·(θ − reference)²/2.

    The quadratics of successive blocks of a path add up, with `+`, to that of the whole.
    With a reference near the best θ, no large terms cancel. Every method works elementwise.
    """

    reference: Any
    value: Any
    score: Any
    information: Any
    has_theta: bool = eqx.field(static=True, default=True)

    @property
    def estimate(self) -> Array:
        """The θ of greatest likelihood."""
        return self.reference + self.score / self.information

    @property
    def peak(self) -> Array:
        """The greatest log likelihood."""
        if not self.has_theta:
            return self.value
        return self.value + 0.5 * self.score * (self.score / self.information)

    def __call__(self, theta: ArrayLike) -> Array:
        return self.about(theta).value

    def about(self, reference: ArrayLike) -> "Quadratic":
        """The same function, expanded about another θ."""
        shift = reference - self.reference
        score = self.score - self.information * shift
        value = self.value + 0.5 * shift * (self.score + score)
        return Quadratic(reference, value, score, self.information, self.has_theta)

    def __add__(self, other: "Quadratic") -> "Quadratic":
        information = self.information + other.information
        share = other.information / jnp.where(information > 0, information, 1)
        reference = self.reference + share * (other.reference - self.reference)
        a, b = self.about(reference), other.about(reference)
        return Quadratic(
            reference, a.value + b.value, a.score + b.score, information, self.has_theta
        )

    def log_marginal(self, b: Any = 1.0) -> Array:
        """log ∫ L(θ)^b dθ, or NaN unless 0 < b ≤ 1."""
        volume = 0.5 * (LOG_2PI - jnp.log(b * self.information)) if self.has_theta else 0.0
        return jnp.where((b > 0) & (b <= 1), volume + b * self.peak, jnp.nan)

    def log_fractional_factor(self, b: Any) -> Array:
        """The fractional Bayes factor (3.2) against σB, with the training fraction `b`."""
        return self.log_marginal() - self.log_marginal(b)

    def log_marginal_under(self, prior: Normal) -> Array:
        """log ∫ L(θ) N(θ; prior) dθ."""
        if not self.has_theta:
            return self.value
        ratio = self.information * prior.scale**2
        distance = self.information * (self.estimate - prior.loc) ** 2
        return self.peak - 0.5 * (jnp.log1p(ratio) + distance / (1 + ratio))

    def posterior(self, prior: Normal | None = None) -> Normal:
        """The law of θ given the path, under a normal prior or a flat one."""
        if prior is None:
            return Normal(self.estimate, self.information**-0.5)
        precision = self.information + prior.scale**-2.0
        score = self.score + (prior.loc - self.reference) / prior.scale**2
        return Normal(self.reference + score / precision, precision**-0.5)

    def fraction(self, training_time: ArrayLike, sigma: ArrayLike) -> Array:
        """The b = τ/(σ²A) that holds as much information on θ as a time τ of drift."""
        if not self.has_theta:
            return jnp.ones_like(self.value)
        b = training_time / (sigma**2 * self.information)
        rounded_past_one = (b > 1) & (b < 1 + 8 * jnp.finfo(b.dtype).eps)
        return jnp.where(rounded_past_one, 1, b)


def quadratic(model: AbstractDiffusion, path: Path, *, sigma: ArrayLike) -> Quadratic:
    """The log likelihood of `path` given its first value, relative to σB, as a function of θ."""
    require_positive("sigma", sigma)
    return _quadratic(model, path, sigma)


@jax.jit
def _quadratic(model: AbstractDiffusion, path: Path, sigma: ArrayLike) -> Quadratic:
    reference, mean, slope, variance, shortfall = model.transitions(path)
    z, precision = path.increments, 1 / (sigma**2 * variance)
    # z²/Δ − (z − mean)²/variance, with the two squares of z subtracted by hand.
    gain = (mean * (2 * z - mean) - shortfall * z**2) * precision
    near_one = shortfall < 0.5
    log_ratio = jnp.where(
        near_one, jnp.log1p(-jnp.where(near_one, shortfall, 0)), jnp.log(variance / path.steps)
    )
    return Quadratic(
        reference,
        value=0.5 * jnp.sum(gain - log_ratio),
        score=jnp.sum(slope * (z - mean) * precision),
        information=jnp.sum(slope**2 * precision),
        has_theta=not isinstance(model, Brownian),
    )


def log_likelihood(
    model: AbstractDiffusion, path: Path, *, theta: ArrayLike = 0.0, sigma: ArrayLike
) -> Array:
    """log L(θ) of (2.1): the density of the path over its density under σB."""
    return quadratic(model, path, sigma=sigma)(theta)


def fisher_information(model: AbstractDiffusion, path: Path, *, sigma: ArrayLike) -> Array:
    """The information on θ at the path's times.

    For the named models it does not depend on the values. For a `Diffusion` whose f does, this
    is the observed information, and its mean over simulated paths is (2.2).
    """
    return quadratic(model, path, sigma=sigma).information


def likelihood_ratio_process(
    model: AbstractDiffusion, path: Path, *, theta: ArrayLike, v: ArrayLike, sigma: ArrayLike
) -> Array:
    """log L(θ + v/√information) − log L(θ), which is N(−v²/2, v²) at the true θ (2.3)."""
    local = quadratic(model, path, sigma=sigma).about(theta)
    if not local.has_theta:
        return 0 * v * local.value
    return v * local.score / jnp.sqrt(local.information) - 0.5 * v**2


def posterior(
    model: AbstractDiffusion, path: Path, *, sigma: ArrayLike, prior: Normal | None = None
) -> Normal:
    """The law of θ given the path, under a normal prior or the paper's flat one."""
    return quadratic(model, path, sigma=sigma).posterior(prior)
