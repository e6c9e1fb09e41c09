"""Do heavy-tailed links recover the truth better than probit when some outcomes are flipped?

python -m experiments.robustness [replicates]

The truth is a probit model with a drifting level and two covariates. Every link fits the same
series, with default priors. Coefficients are compared through their average effect on the
probability, since their own scale depends on the link.
"""

import sys
from typing import NamedTuple

import jax
import numpy as np
from scipy import special, stats

from jdiff.binary import (
    AbstractLink,
    Fit,
    Lapsing,
    LocalLevel,
    Logit,
    Model,
    Probit,
    Regression,
    Slash,
    StudentT,
    VarianceGamma,
    fit,
)
from jdiff.report import Table
from jdiff.runtime.precision import in_float64

STEPS, LEVEL_SD, COEFFICIENTS = 400, 0.05, np.array([1.5, -0.75])
REPLICATES = 24
LINKS = {
    "probit": Probit(),
    "logit": Logit(),
    "t, ν learned": StudentT(),
    "slash, ν learned": Slash(),
    "variance-gamma, ν learned": VarianceGamma(),
    "t, ν = 2": StudentT(2.0),
    "probit with lapses": Lapsing(),
}
# The share of outcomes flipped, and the share of times, most predictable first, that they fall on.
FLIPS = {
    "none": (0.0, 1.0),
    "3%, anywhere": (0.03, 1.0),
    "10%, anywhere": (0.10, 1.0),
    "3%, where surest": (0.03, 0.2),
}


class Series(NamedTuple):
    x: np.ndarray
    predictor: np.ndarray
    y: np.ndarray


class Errors(NamedTuple):
    """Of one fit's posterior means, against the truth before any flip.

    Attributes:
        probability: The root mean squared error of the probabilities.
        effect: The length of the error in the covariates' average effects, over the effects' own.
        covered: The share of true probabilities inside their 90% intervals.
    """

    probability: float
    effect: float
    covered: float


def draw_series(seed: int, flipped: float, among: float) -> Series:
    """One seed gives the same covariates, level and clean outcomes under every kind of flip."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(STEPS, len(COEFFICIENTS)))
    predictor = np.cumsum(random.normal(0, LEVEL_SD, STEPS)) + x @ COEFFICIENTS
    y = predictor + random.normal(size=STEPS) >= 0
    surest = np.argsort(-np.abs(predictor))[: round(among * STEPS)]
    y[random.choice(surest, round(flipped * STEPS), replace=False)] ^= True
    return Series(x, predictor, y)


@in_float64
@jax.jit
def average_effects(
    links: AbstractLink, predictors: np.ndarray, coefficients: np.ndarray
) -> jax.Array:
    """How much one unit of each covariate raises the probability, over all draws and times."""

    def of_draw(link: AbstractLink, predictor: jax.Array, coefficient: jax.Array) -> jax.Array:
        half = coefficient[:, None] / 2
        return (link.cdf(predictor + half) - link.cdf(predictor - half)).mean(1)

    return jax.vmap(of_draw)(links, predictors, coefficients).mean(0)


def errors(result: Fit, series: Series) -> Errors:
    def thinned(name: str) -> np.ndarray:
        return np.concatenate(result.draws(name)[:, ::4])

    link, predictors = result.model.link, thinned("predictor")
    values = {
        name: thinned(name) if name in result.parameters else np.full(len(predictors), value)
        for name, value in link.parameters().items()
    }
    links = link.with_parameters(values)
    effects = np.asarray(average_effects(links, predictors, thinned("coefficients")))
    true_effects = np.asarray(average_effects(Probit(), series.predictor[None], COEFFICIENTS[None]))
    truth, found = special.ndtr(series.predictor), result.probability
    return Errors(
        np.sqrt(np.mean((found.mean - truth) ** 2)),
        np.linalg.norm(effects - true_effects) / np.linalg.norm(true_effects),
        np.mean((found.lower <= truth) & (truth <= found.upper)),
    )


def measure(link: AbstractLink, flips: tuple[float, float], replicates: int) -> np.ndarray:
    """The `Errors` of each replicate."""
    rows = []
    for seed in range(replicates):
        series = draw_series(seed, *flips)
        model = Model(LocalLevel() + Regression(series.x), link)
        settings = {"sampler": "hamiltonian", "chains": 1, "draws": 512, "progress": False}
        rows.append(errors(fit(model, series.y, key=seed, **settings), series))
    return np.array(rows)


def compare(flips: str, replicates: int) -> Table:
    """Each link's mean errors, and their paired change from probit's, ± one standard error."""
    measured = {name: measure(link, FLIPS[flips], replicates) for name, link in LINKS.items()}
    rows = []
    for name, values in measured.items():
        row = [name]
        for own, probit in zip(values.T[:2], measured["probit"].T[:2], strict=True):
            ratio = own.mean() / probit.mean()
            error = stats.sem(own - ratio * probit) / probit.mean()
            row += [f"{own.mean():.3f} ± {stats.sem(own):.3f}", f"{ratio - 1:+.0%} ± {error:.0%}"]
        rows.append([*row, f"{values[:, 2].mean():.0%} ± {stats.sem(values[:, 2]):.0%}"])
    header = ["link", "probability error", "vs probit", "effect error", "vs probit", "covered"]
    return Table(header, rows, f"Flipped: {flips}")


if __name__ == "__main__":
    for kind in FLIPS:
        print(compare(kind, int(sys.argv[1]) if sys.argv[1:] else REPLICATES), "\n", flush=True)
