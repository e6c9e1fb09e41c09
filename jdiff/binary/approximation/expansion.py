"""Gaussian sites that follow the parameters."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jdiff.binary.approximation.parameter_map import ParameterMap
from jdiff.binary.links import AbstractLink, AbstractSymmetricLink, Logit
from jdiff.statespace.system import Sites

# Past its outer knots a table is flat, which would hold the map back from a distant mode.
TABLE_KNOTS = np.array([-2.3, -1.0, 0.0, 1.0, 2.6])


class Expansion(NamedTuple):
    """Each time's site as level + slope·d - precision·d²/2, in d = predictor - anchor.

    Where the data are weak, the best sites depend on the components' parameters. `changes` holds
    what the `TABLE_KNOTS` on each axis of `frame` add to the precision and the slope, and
    `level_changes` the same for `level`, the sum of the levels. Between knots they are interpolated
    so that the precisions' typical factor, exp(`growth`) at the knots, changes geometrically.

    `pivots` holds a predictor, its log odds and their slope. They tie the sites to the link that
    they were fitted under.
    """

    anchor: Float[Array, " time"]
    terms: Float[Array, "2 time"]
    level: Float[Array, ""]
    frame: ParameterMap
    changes: Float[Array, "parameter knot 2 time"]
    level_changes: Float[Array, "parameter knot"]
    growth: Float[Array, "parameter knot"]
    pivots: Float[Array, "3 time"]

    def at(self, parameters: Float[Array, " parameter"]) -> tuple[Sites, Array]:
        """The sites, and the log of their constant factor."""
        count = len(self.growth)
        shares = _hats(self.frame.distances(parameters[:count]), jnp.diff(self.growth))
        if count > 1:
            # Changes in precision multiply: each acts on what the steeper falls have left. Simply
            # added up, they could pass 0 and leave a site unbounded.
            factors = jnp.sum(shares * jnp.exp(self.growth), 1)
            left = jnp.where(factors < factors[:, None], jnp.minimum(factors, 1), 1)
            shares *= jnp.prod(left, 1)[:, None]
        change = shares.ravel() @ self.changes.reshape(shares.size, self.terms.size)
        precision, slope = self.terms + change.reshape(self.terms.shape)
        sites = around(self.anchor, jnp.maximum(precision, self.terms[0] / 50), slope)
        level = self.level + jnp.sum(shares * self.level_changes)
        return sites, level - sites.log_value(self.anchor).sum()

    def weakened(self, power: Float[Array, " time"]) -> "Expansion":
        """Each site raised to a power."""
        return self._replace(terms=power * self.terms, changes=power * self.changes)

    def under(self, link: AbstractLink, sites: Sites) -> tuple[Sites, Array, Array]:
        """The sites that say the same about the probabilities under another link.

        Large counts pin each probability, so the predictor must move when ν does. Also returns
        the log of the constant factor that the sites pick up, and the new anchor.
        """
        (old, wanted, old_slope), core = self.pivots, _core(link)

        def newton(_: int, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            # Log odds are close to a power of the predictor, so step in logarithms.
            value, slope = log_odds_and_slope(core, carry[0])
            change = jnp.log(wanted / value) * value / (slope * carry[0])
            return carry[0] * jnp.exp(jnp.clip(change, -1.5, 1.5)), slope

        if isinstance(core, AbstractSymmetricLink):
            pivot, slope = jax.lax.fori_loop(0, 3, newton, (old, old_slope))
        else:
            pivot = core.from_log_odds(wanted)
            slope = log_odds_and_slope(core, pivot)[1]
        ratio = slope / old_slope
        gap = old - ratio * pivot
        moved = Sites(sites.precision * ratio**2, ratio * (sites.shift - sites.precision * gap))
        return moved, sites.log_value(gap).sum(), (self.anchor - gap) / ratio


def expansion_of(sites: Sites, anchor: Array, link: AbstractLink, frame: ParameterMap) -> Expansion:
    """The expansion that gives `sites` whatever the parameters are."""
    terms = jnp.stack([sites.precision, sites.shift - sites.precision * anchor])
    none = jnp.zeros(frame.quantiles.shape)
    changes = jnp.zeros((*none.shape, *terms.shape))
    return Expansion(anchor, terms, jnp.zeros(()), frame, changes, none, none, pivots(link, anchor))


def pivots(link: AbstractLink, predictor: Array) -> Float[Array, "3 time"]:
    # A pivot keeps away from 0, where steps in its logarithm are not defined.
    predictor = jnp.where(jnp.abs(predictor) < 1e-3, 1e-3, predictor)
    return jnp.stack([predictor, *log_odds_and_slope(_core(link), predictor)])


def _core(link: AbstractLink) -> AbstractLink:
    """The part of a link that sites follow. Under the logit, which has no parameter, none moves."""
    return link.stretching_core() or Logit()


def around(anchor: Array, precision: Array, slope: Array) -> Sites:
    """The sites with this precision, and this slope at `anchor`."""
    return Sites(precision, slope + precision * anchor)


def log_odds_and_slope(link: AbstractLink, predictor: Array) -> tuple[Array, Array]:
    def log_odds(predictor: Array) -> Array:
        return jnp.subtract(*link.log_probabilities(predictor))

    return jax.jvp(log_odds, (predictor,), (jnp.ones_like(predictor),))


def _hats(x: Array, growth: Array) -> Array:
    """Each knot's weight in the interpolation at x, which is constant past the ends."""
    passed = jnp.clip((x[:, None] - TABLE_KNOTS[:-1]) / np.diff(TABLE_KNOTS), 0, 1)
    growth = jnp.where(jnp.abs(growth) < 1e-6, 1e-6, growth)
    passed, ends = jnp.expm1(growth * passed) / jnp.expm1(growth), jnp.ones((len(x), 1))
    return jnp.concatenate([ends, passed], 1) - jnp.concatenate([passed, 0 * ends], 1)
