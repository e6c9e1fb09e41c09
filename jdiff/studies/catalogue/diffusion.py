"""`kind = "diffusion"`: the first paper's Bayes factors on simulated paths."""

import functools
from typing import Annotated, Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import model_validator

from jdiff.diffusion.reduced import ReducedPath
from jdiff.diffusion.streaming import StreamedPath, Truth
from jdiff.errors import InputError
from jdiff.studies.factor_grid import FactorGrid, log_bayes_factors
from jdiff.studies.study import Replicates, Study
from jdiff.studies.values import Positive, Real, choices, listed
from jdiff.sweep import Sweep

MOST_STEPS = 10**10
TRUTHS = ("brownian", "drift", "mean_reverting")
MODELS = ["drift", "mean_reverting"]
_BY_MODEL = {"log_marginal_common", "log_marginal_specific", "score", "likelihood_ratio"}
Output = Literal[
    "log_bayes_factor",
    "log_marginal_common",
    "log_marginal_specific",
    "score",
    "likelihood_ratio",
    "log_cfi_raw",
    "log_cfi_differences",
    "log_cfi_w",
    "w_sample",
    "w_product",
]


class DiffusionGrid(FactorGrid):
    """`[grid]`. `assumed_alpha` defaults to `alpha`, and `training_time` to `step`."""

    truth: Annotated[Any, choices(Literal[TRUTHS])] = "mean_reverting"  # type: ignore[valid-type]
    T: Positive
    step: Positive
    alpha: Positive
    assumed_alpha: Positive = None
    theta: Real = 0.0
    sigma: Positive = 1.0
    x0: Real = 0.0

    @model_validator(mode="after")
    def _check_horizons(self) -> Self:
        if max(listed(self.T)) > MOST_STEPS * min(listed(self.step)):
            raise InputError(f"T / step is over the limit of {MOST_STEPS:,} steps.")
        if self.horizons()[0] < 2.5 * max(listed(self.step)):
            raise InputError("Every T must hold at least 3 steps.")
        if max(listed(self.training_time), default=0) > self.horizons()[0]:
            raise InputError("`training_time` must not be longer than the shortest T.")
        return self

    def horizons(self) -> list[float]:
        """T in increasing order, rounded to whole steps of the longest step."""
        step = max(listed(self.step))
        return sorted({float(f"{round(T / step) * step:.12g}") for T in listed(self.T)})


class DiffusionStudy(Study):
    """Paths from M0, M1 or M2, each read at every T."""

    starter = """\
# Run this with `jdiff run FILE`. In [grid], one value is fixed; a list or a range is an axis.
kind = "diffusion"
title = "How soon does mean reversion show?"
seed = 1
replicates = 1000

[grid]
truth = ["drift", "mean_reverting"]  # or "brownian"
T = { from = 10, to = 500, count = 8, scale = "log" }
step = 0.1
alpha = [0.1, 0.3, 1.0]              # add assumed_alpha to see what a wrong rate costs
theta = 0.5
sigma = 1.0
method = "fractional"                # or "intrinsic", or a list
pair = "mean_reverting:drift"        # the log Bayes factor is for the first, against the second

[summary]                            # without this table, every replicate is kept
quantiles = [0.05, 0.5, 0.95]
above = 2.3                          # how often the log Bayes factor exceeds log 10
"""

    replicates: Replicates
    record: Annotated[Any, choices(Output)] = "log_bayes_factor"
    shared_noise: bool = True
    grid: DiffusionGrid

    @property
    def headline(self) -> str:
        return listed(self.record)[0]

    def build(self) -> Sweep:
        record, horizons = listed(self.record), self.grid.horizons()
        trainings = self.grid.trainings() if "log_bayes_factor" in record else set()
        trainings |= {name.removeprefix("log_cfi_") for name in record if "_cfi_" in name}
        trainings |= {"w" for name in record if name.startswith("w_")}
        grid = self.grid.axes() | {"T": horizons}
        factor_dims = ["method", "pair", *(["b"] if isinstance(self.grid.b, list) else []), "T"]
        dims = {name: ["model", "T"] if name in _BY_MODEL else ["T"] for name in record}
        return self.sweep_over(
            functools.partial(_cell, record=record, trainings=sorted(trainings)),
            dict(sorted(grid.items(), key=lambda item: item[0] != "truth")),
            wholes=["method", "pair", "b", "T"],
            statics=["step"],
            codes={"truth": TRUTHS},
            dims=dims | {"log_bayes_factor": factor_dims},
            coords={"model": MODELS} if _BY_MODEL & set(record) else {},
            shared_noise=self.shared_noise,
        )


def _cell(
    key: jax.Array,
    *,
    record: list[str],
    trainings: list[str],
    truth: Any,
    T: np.ndarray,
    step: float,
    alpha: Any,
    assumed_alpha: Any,
    theta: Any,
    sigma: Any,
    x0: Any,
    training_time: Any,
    b: Any,
    **factor: Any,
) -> dict[str, Any]:
    assumed = alpha if assumed_alpha is None else assumed_alpha
    counts = np.rint(T / step).astype(np.int64)
    rate = alpha * (truth == TRUTHS.index("mean_reverting"))
    drift = theta * (truth != TRUTHS.index("brownian"))
    path = StreamedPath(key, Truth(rate, drift, sigma, x0, step), counts, trainings, assumed)
    reduced = ReducedPath(
        likelihoods={"drift": path.likelihood(0.0), "mean_reverting": path.likelihood(assumed)},
        log_cfi={training: path.log_cfi(training) for training in trainings},
        duration=counts * step,
        training_time=step if training_time is None else training_time,
        sigma=sigma,
    )

    def by_model(name: str, model: str) -> Any:
        if name.startswith("log_marginal"):
            return getattr(reduced, name)(model)
        local = reduced.likelihoods[model].about(drift)
        # (2.3) with v = 1.
        return local.score if name == "score" else local.score / jnp.sqrt(local.information) - 0.5

    def output(name: str) -> Any:
        if name == "log_bayes_factor":
            return log_bayes_factors(reduced, b=b[:, None] if np.ndim(b) else b, **factor)
        if name in _BY_MODEL:
            return jnp.stack([by_model(name, model) for model in MODELS])
        if name.startswith("log_cfi_"):
            return reduced.log_cfi[name.removeprefix("log_cfi_")]
        last, earlier = sigma * path.sums.last_w, sigma * path.sums.earlier_w
        return last if name == "w_sample" else jnp.where(counts >= 5, last * earlier, jnp.nan)

    return {name: output(name) for name in record}


STUDY = DiffusionStudy
