"""Sessions, categories, lapses, skew, a cyclic trend and pooling: by calibration and by NUTS."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from jax.scipy.special import ndtr
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS
from scipy import special, stats

from jdiff.binary import (
    AR1,
    Category,
    CLogLog,
    CyclicTrend,
    Lapsing,
    LocalLevel,
    Model,
    Overdispersion,
    Regression,
    SkewT,
    fit,
    fit_pooled,
    simulate,
)
from jdiff.binary.components import Pooled

ROWS, TRIALS, LIMIT = np.arange(24), 8, 4.5
GROUP, LABEL, X = ROWS // 6, ROWS * 7 % 5, np.cos(ROWS**2)
TIMES = np.cumsum(np.sqrt(ROWS % 3))
UNIT = dist.Normal(0.0, 1.0)


def about(median):
    return dist.LogNormal(np.log(median), 0.6)


def jumping():
    parts = LocalLevel(about(0.15), UNIT, about(0.5)) + Category(LABEL, about(0.4))
    return Model(parts, Lapsing(chance=0.25), sessions=GROUP)


CASES = {
    "jumps and lapses": (jumping, TIMES),
    "weights and carry": (
        lambda: Model(
            AR1(dist.Uniform(0, 0.9), about(0.4))
            + Regression(X, UNIT, sd=about(0.1), jump=about(0.4)),
            CLogLog(),
            sessions=GROUP,
        ),
        None,
    ),
    "cyclic, noise and skew": (
        lambda: Model(
            CyclicTrend(None, about(0.1), UNIT, 4) + Overdispersion(about(0.3)), SkewT(4.0)
        ),
        None,
    ),
    "pooled": (lambda: Model(Pooled(np.column_stack([GROUP, ROWS % 6]), 5.0)), None),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_the_truths_ranks_are_uniform(name):
    make, times = CASES[name]
    model, count, scores = make(), 120, {}
    random = np.random.default_rng(0)
    truth = simulate(model, len(ROWS), TRIALS, times=times, key=0, draws=count)
    for key, y in enumerate(truth.y):
        result = fit(model, y, TRIALS, times=times, key=key, chains=1, draws=512, progress=False)
        for quantity, values in (truth.parameters | {"probability": truth.probability}).items():
            kept = result.draws(quantity)[0, ::8]
            rank = np.sum(kept < values[key], 0) + random.uniform(size=kept.shape[1:])
            scores.setdefault(quantity, []).append(special.ndtri(rank / (len(kept) + 1)))
    for quantity, score in scores.items():
        spread = special.ndtri(stats.chi2.cdf(np.sum(np.square(score), 0), count))
        assert np.abs([np.sum(score, 0) / np.sqrt(count), spread]).max() < LIMIT, quantity


def normals(name, *shape):
    return numpyro.sample(name, UNIT.expand(shape))


def by_nuts(plain, y):
    def model():
        p = numpyro.deterministic("probability", plain())
        numpyro.factor("y", y * jnp.log(p) + (TRIALS - y) * jnp.log1p(-p))

    def run(key):
        kernel = NUTS(model, target_accept_prob=0.9)
        mcmc = MCMC(kernel, num_warmup=500, num_samples=5000, progress_bar=False)
        mcmc.run(key)
        return mcmc.get_samples(group_by_chain=True)

    return jax.tree.map(np.asarray, jax.jit(run)(jax.random.key(0)))


def assert_agree(result, theirs):
    assert result.converged
    for name in {"probability", *result.model.priors()}:
        pair = result.draws(name), theirs[name]
        error = np.sqrt(sum(x.var((0, 1)) / effective_sample_size(x) for x in pair))
        assert np.max(np.abs(pair[0].mean((0, 1)) - pair[1].mean((0, 1))) / error) < LIMIT, name


@pytest.mark.slow
def test_jumps_a_category_and_lapses_agree_with_nuts():
    def plain():
        sd, jump = (
            numpyro.sample("level_sd", about(0.15)),
            numpyro.sample("level_jump_sd", about(0.5)),
        )
        steps = sd * np.sqrt(np.diff(TIMES)) * normals("steps", 23)
        jumps = jnp.cumsum(jnp.append(0, jump * normals("jumps", 3)))[GROUP]
        effects = numpyro.sample("category_sd", about(0.4)) * normals("effects", 5)
        level = jnp.cumsum(jnp.append(normals("start"), steps)) + jumps
        lapse = numpyro.deterministic("lapse", 0.75 * numpyro.sample("share", dist.Beta(1, 10)))
        return 0.25 + (0.75 - lapse) * ndtr(level + effects[LABEL] - effects.mean())

    y = simulate(jumping(), 24, TRIALS, times=TIMES, key=1).y
    assert_agree(fit(jumping(), y, TRIALS, times=TIMES, key=0, draws=4096), by_nuts(plain, y))


@pytest.mark.slow
def test_pooled_curves_agree_with_nuts():
    priors = {"group_sd": about(0.3), "subject_sd": about(0.2), "subject_start_sd": about(0.5)}

    def plain():
        sds = [numpyro.sample(name, prior) for name, prior in priors.items()]
        group = jnp.cumsum(jnp.where(ROWS[:6] == 0, 2, sds[0]) * normals("steps", 6))
        own = jnp.cumsum(jnp.where(ROWS[:6] == 0, sds[2], sds[1]) * normals("own", 4, 6), 1)
        numpyro.deterministic("group", ndtr(group))
        return ndtr(group + own).ravel()

    random = np.random.default_rng(0)
    y, order = (
        random.binomial(TRIALS, special.ndtr(0.4 * (ROWS % 6) - 0.4 * GROUP)),
        random.permutation(24),
    )
    result = fit_pooled(
        y[order], GROUP[order], TRIALS, times=order % 6, priors=priors, key=0, draws=2048
    )
    theirs = by_nuts(plain, y)
    assert_agree(result.fit, theirs)
    np.testing.assert_allclose(
        result.group.probability.mean, theirs["group"].mean((0, 1)), atol=0.01
    )
    third = result.subjects["2"]
    assert third.time.tolist() == list(range(6))
    np.testing.assert_array_equal(third.draws, result.fit.draws("probability")[..., 12:18])

    ahead = special.ndtri(
        result.forecast(3, trials=TRIALS)["2"].probability_draws.clip(0, 1 - 1e-15)
    )
    rate = np.mean(result.fit.draws("group_sd") ** 2 + result.fit.draws("subject_sd") ** 2)
    assert np.var(ahead[:, 2] - special.ndtri(third.draws[..., -1].ravel())) == pytest.approx(
        3 * rate, rel=0.1
    )
