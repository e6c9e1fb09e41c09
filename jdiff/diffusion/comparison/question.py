"""One quantity of one comparison, as a function of its assumptions, with its gradients."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jdiff.diffusion.comparison.assumptions import Assumptions
from jdiff.diffusion.comparison.batches import padded_size
from jdiff.diffusion.comparison.evidence import weigh
from jdiff.diffusion.comparison.series import BLOCK, Observations
from jdiff.runtime.programs import QUICK_COMPILE, program
from jdiff.sensitivity.objective import Numbers, Objective

QUANTITIES = {
    "log_bayes_factor": "log Bayes factor",
    "log_odds": "log posterior odds",
    "probability": "probability",
}


@functools.partial(program, compiler_options=QUICK_COMPILE)
def _slopes(
    data: Observations, assumptions: Assumptions, chosen: Array, rivals: Array, kind: Array
) -> tuple[Array, Array, Array]:
    """One of `QUANTITIES`, with its gradients in the assumptions and in the values."""

    def quantity(assumptions: Assumptions, values: Array) -> Array:
        evidence = weigh(data._replace(values=values), assumptions)
        factors, chances, weights = (
            jnp.stack([each[name] for name in assumptions.models])
            for each in (evidence.log_bayes_factor, evidence.probability, assumptions.model_prior)
        )
        scores = factors + jnp.log(jnp.where((kind == 1) & (weights > 0), weights, 1))
        lead = scores[chosen] - jnp.where(rivals, scores, -jnp.inf).max()
        return jnp.where(kind == 2, chances[chosen], lead)

    value, (slopes, by_value) = jax.value_and_grad(quantity, (0, 1))(assumptions, data.values)
    return value, jnp.stack(jax.tree.leaves(slopes)), by_value


class Question:
    """One quantity of one series, as a function of the assumptions."""

    def __init__(
        self, data: Observations, assumptions: Assumptions, model: str, rivals: list[str], kind: str
    ) -> None:
        # One program serves the series of a single block, and another all other ordinary ones.
        padding = int((BLOCK if data.count <= BLOCK else padded_size(data.count)) - data.count)
        pad = functools.partial(np.pad, pad_width=(0, padding), mode="edge")
        times = None if data.times is None else pad(data.times)
        self.data = data._replace(values=pad(data.values), times=times)
        models, self.structure = assumptions.models, jax.tree.structure(assumptions)
        self.choice = models.index(model), np.isin(models, rivals), list(QUANTITIES).index(kind)
        names, start, _ = Numbers.of(assumptions)
        self.objective = Objective(names, start, lambda numbers: self.slopes(numbers)[:2])

    def slopes(self, numbers: np.ndarray) -> Any:
        assumptions = jax.tree.unflatten(self.structure, numbers)
        value, slopes, by_value = jax.device_get(_slopes(self.data, assumptions, *self.choice))
        # The padding repeats the last value.
        count = int(self.data.count)
        return value, slopes, np.append(by_value[:count], by_value[count:].sum())
