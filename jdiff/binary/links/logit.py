"""The logit link."""

import jax
from jaxtyping import Array, ArrayLike, Float

from jdiff.binary.links.base import AbstractLink


class Logit(AbstractLink):
    """The logistic CDF."""

    def log_cdf(self, x: ArrayLike) -> Float[Array, "..."]:
        return jax.nn.log_sigmoid(x)

    def log_pdf(self, x: ArrayLike) -> Float[Array, "..."]:
        return jax.scipy.stats.logistic.logpdf(x)
