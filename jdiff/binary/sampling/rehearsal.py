"""Compiling the sampler on a spare core while the approximation is fitted."""

import threading
from contextlib import suppress

import jax
import numpy as np

from jdiff.binary.approximation.tuning import rough_approximation
from jdiff.binary.kernel import Blocks
from jdiff.binary.sampling.chains import Chains
from jdiff.binary.series import Series
from jdiff.runtime.precision import in_float64
from jdiff.runtime.threads import usable_cores

_rehearsed: set[tuple] = set()


def compile_meanwhile(series: Series, blocks: Blocks) -> None:
    """On a spare core, run the likely blocks once on zeros, so that they are compiled in time."""

    @in_float64
    def rehearse() -> None:
        shapes = rough_approximation.eval_shape(series.target)
        blank = jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes)
        # The real run meets any error again, and reports it.
        with suppress(Exception):
            Chains(series, blocks, blank, np.zeros((1, 2, 2), np.uint32)).advance(
                1, lambda *_: None
            )

    shape = jax.tree.structure((series.target, blocks)), series.target.data.steps
    if usable_cores() > 1 and shape not in _rehearsed:
        _rehearsed.add(shape)
        threading.Thread(target=rehearse).start()
