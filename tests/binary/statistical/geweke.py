"""Geweke's (2004) joint-distribution test, on many short chains at once.

Each chain starts from a draw of the prior, then alternates new outcomes with sweeps of the kernel.
A right kernel keeps the joint law of parameters, states and outcomes at every step, and the chains
are independent, so each statistic below has mean 0 and a plain standard error. The prior and the
outcomes are drawn by NumPy, from the model's definition.
"""

import functools
import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy import special, stats

from jdiff.binary import AR1, BinaryGibbs, GammaAboveOne, Model, Regression, link_named
from jdiff.binary.approximation.search import approximate
from jdiff.binary.kernel import GibbsState, needs_approximation
from jdiff.binary.observations import Observations
from jdiff.binary.target import Target

TRIALS = np.array([3.0, 1, 0, 4, 2])
X = np.array([1.0, -0.5, 0.3, 1.5, 0.8])
OFFSET = np.array([0.3, 0.0, 0.0, -0.4, 0.1])
COEFFICIENT_MEAN, COEFFICIENT_SD = 0.3, 1.5
PRECISIONS = {
    "t": lambda random, nu: random.gamma(nu / 2, 2 / nu),
    "slash": lambda random, nu: random.beta(nu, 1),
    "variance-gamma": lambda random, nu: 1 / random.gamma(nu / 2, 2 / nu),
}


class Faults(NamedTuple):
    """Errors to make on purpose. They are numbers, so making one compiles nothing."""

    dropped_jacobian: float = 0.0
    dropped_likelihood: float = 0.0


class FaultyTarget(Target):
    """The target, less a share of the sd's log Jacobian and of the log likelihood."""

    faults: Any

    def __init__(self, model, data, faults):
        super().__init__(model, data)
        self.faults = faults

    def constrain(self, parameters):
        values, log_prior = super().constrain(parameters)
        return values, log_prior - self.faults.dropped_jacobian * jnp.log(values["ar_sd"])

    def log_likelihood(self, link, predictor):
        return (1 - self.faults.dropped_likelihood) * super().log_likelihood(link, predictor)


class Outcome(NamedTuple):
    """Each statistic's z-score, and the most that any coordinate still recalls of its start."""

    z: dict[str, float]
    memory: float

    @property
    def worst(self):
        return np.max(np.abs(list(self.z.values())))

    def __repr__(self):
        names = sorted(self.z, key=lambda name: -abs(self.z[name]))[:3]
        return ", ".join(f"{name}: {self.z[name]:.1f}" for name in names)


def run(link, blocks, *, chains, rounds, nu_rate=0.7, **faults):
    """Test `blocks` on AR(1) + regression, with ν ~ Gamma(2, `nu_rate`) above 1."""
    random, nu_law = np.random.default_rng(0), stats.gamma(2, scale=1 / nu_rate)
    laws = {"ar_phi": stats.uniform(-1, 2), "ar_sd": stats.halfnorm()}
    if link in PRECISIONS:
        laws["nu"] = _AboveOne(nu_law)
    sites = {name: law.ppf(random.uniform(size=chains)) for name, law in laws.items()}
    sites["innovations"] = random.normal(size=(chains, 2 + len(TRIALS)))
    target = FaultyTarget(_model(link, nu_rate), _data(TRIALS // 2), Faults(**faults))
    approximation = _approximation("nu" in laws) if needs_approximation(blocks) else None

    def scores(sites):
        named = {name: special.ndtri(law.cdf(sites[name])) for name, law in laws.items()}
        return named | {f"innovation {i}": u for i, u in enumerate(sites["innovations"].T)}

    first, totals = scores(sites), {}
    now = first
    for _ in range(rounds):
        y = _outcomes(random, link, sites)
        before = _agreement(sites, now, y)
        keys = random.integers(2**32, size=(chains, 2), dtype=np.uint32)
        sites = jax.tree.map(np.asarray, _sweeps(keys, sites, y, target, blocks, approximation))
        now = scores(sites)
        changes = {name: v - before[name] for name, v in _agreement(sites, now, y).items()}
        for name, value in (_prior_moments(now) | changes).items():
            totals[name] = totals.get(name, 0) + value
    z = {name: total.mean() / stats.sem(total) for name, total in totals.items()}
    return Outcome(z, max(np.corrcoef(first[name], now[name])[0, 1] for name in first))


class _AboveOne(NamedTuple):
    law: Any

    def ppf(self, level):
        return self.law.isf((1 - level) * self.law.sf(1))

    def cdf(self, value):
        return 1 - self.law.sf(value) / self.law.sf(1)


def _model(link, nu_rate):
    regression = Regression(X, dist.Normal(COEFFICIENT_MEAN, COEFFICIENT_SD))
    model = Model(
        AR1(dist.Uniform(-1.0, 1.0), dist.HalfNormal(1.0)) + regression,
        link_named(link, GammaAboveOne(2.0, nu_rate)),
    )
    return model.for_series(len(TRIALS))


def _data(y):
    return Observations(y, TRIALS - y, OFFSET)


@functools.cache
def _approximation(learns_nu):
    """Fitted to other outcomes, and often to another link: the moves are exact for any."""
    target = Target(_model("t" if learns_nu else "probit", 0.7), _data(np.array([2.0, 1, 0, 2, 1])))
    return approximate(jax.random.key(0), target)


@jax.jit
def _sweeps(keys, sites, y, target, blocks, approximation):
    """Two sweeps a chain, so that what one hands to the next is tested too."""
    kernel = BinaryGibbs(Target.declare, blocks)

    def one(chain):
        key, sites, y = chain
        given = FaultyTarget(target.model, _data(y), target.faults)
        memories = tuple(block.start(given) for block in blocks)
        state = GibbsState(sites, None, None, memories, approximation, 0, 0, key)
        state = kernel.refresh(state, (given,), None)
        return jax.lax.fori_loop(0, 2, lambda _, s: kernel.sample(s, (given,), None), state).z

    return jax.lax.map(one, (keys, sites, y), batch_size=10)


def _predictor(sites):
    phi, sd = sites["ar_phi"], sites["ar_sd"]
    start, coefficient, *shocks = sites["innovations"].T
    states = [start * sd / np.sqrt(1 - phi**2)]
    for shock in shocks[:-1]:
        states.append(phi * states[-1] + sd * shock)
    return (
        OFFSET + np.stack(states, 1) + np.outer(COEFFICIENT_MEAN + COEFFICIENT_SD * coefficient, X)
    )


def _outcomes(random, link, sites):
    """Counts of z = predictor + error ≥ 0, with no use of the link's CDF."""
    predictor = _predictor(sites)[..., None]
    shape = *predictor.shape[:2], int(TRIALS.max())
    errors = random.logistic(size=shape) if link == "logit" else random.normal(size=shape)
    if link in PRECISIONS:
        nu = np.broadcast_to(sites["nu"][:, None, None], shape)
        errors /= np.sqrt(PRECISIONS[link](random, nu))
    real = np.arange(shape[2]) < TRIALS[:, None]
    return np.sum((predictor + errors >= 0) & real, 2, dtype=float)


def _prior_moments(scores):
    """Under the prior the scores are independent standard normals."""
    pairs = itertools.combinations_with_replacement(scores, 2)
    products = {f"{a} × {b}": scores[a] * scores[b] - (a == b) for a, b in pairs}
    energy = sum(u**2 - 1 for name, u in scores.items() if name.startswith("innovation"))
    return scores | products | {f"{name} × energy": u * energy for name, u in scores.items()}


def _agreement(sites, scores, y):
    """How well the predictor fits y, alone and times each parameter. A sweep keeps their means."""
    predictor = _predictor(sites)
    fits = {
        "fit": np.sum((2 * y - TRIALS) * np.arcsinh(predictor), 1),
        "misfit": np.sum(np.where(predictor > 0, TRIALS - y, y) * np.arcsinh(abs(predictor)), 1),
        "size": np.arcsinh(abs(predictor)) @ TRIALS,
    }
    return fits | {
        f"{name} × {other}": value * scores[other]
        for name, value in fits.items()
        for other in sites.keys() & scores.keys()
    }
