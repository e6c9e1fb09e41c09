"""NumPyro's NUTS on the benchmark's models, each written by hand to be as fast as it can be.

Every model function has deterministic sites named as jdiff names them.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS, init_to_median

# The Fisher information about the predictor in one day of the rainfall data.
DAILY_INFORMATION = 1.1
# About 1.5 times as fast on these models as NumPyro's 0.8.
TARGET_ACCEPTANCE = 0.65


def probit(predictor: jax.Array, y: jax.Array, n: jax.Array | None) -> None:
    def log_cdf(x: jax.Array) -> jax.Array:
        return jnp.log(0.5 * jax.lax.erfc(-x / np.sqrt(2)))

    if n is None:
        terms = log_cdf((2 * y - 1) * predictor)
    else:
        terms = y * log_cdf(predictor) + (n - y) * log_cdf(-predictor)
    numpyro.factor("y", terms.sum())
    numpyro.deterministic("probability", 0.5 * jax.lax.erfc(-predictor / np.sqrt(2)))


def singular_basis(steps: int, order: int, pilot_sd: float) -> tuple[np.ndarray, ...]:
    """The difference matrix's right singular vectors and values, and how far to non-centre each."""
    _, values, vectors = np.linalg.svd(np.diff(np.eye(steps), order, axis=0))
    return vectors.T.copy(), values, 1 / (1 + pilot_sd**2 * DAILY_INFORMATION / values**2)


def expert_walk(y: jax.Array, n: jax.Array, basis: tuple) -> None:
    """A level or a smooth trend, partly non-centred mode by mode."""
    vectors, values, degree = basis
    order = len(vectors) - len(values)
    name, scale = ("level_sd", 0.5) if order == 1 else ("slope_sd", 0.01)
    log_spread = jnp.log(numpyro.sample(name, dist.HalfNormal(scale))) - jnp.log(values)
    modes = numpyro.sample("modes", dist.Normal(0, jnp.exp((1 - degree) * log_spread)).to_event(1))
    flat = dist.Normal(0, 1e3).expand((order,)).to_event(1).mask(False)
    path = vectors @ jnp.append(modes * jnp.exp(degree * log_spread), numpyro.sample("flat", flat))
    numpyro.factor("start", dist.Normal(0, 2).log_prob(path[0]))
    if order == 2:
        numpyro.factor("start_slope", dist.Normal(0, 0.1).log_prob(path[1] - path[0]))
    probit(path, y, n)


def standard(name: str, *shape: int) -> jax.Array:
    return numpyro.sample(name, dist.Normal().expand(shape).to_event())


def recursion(rate: jax.Array | float, shocks: jax.Array) -> jax.Array:
    def step(state: jax.Array, shock: jax.Array) -> tuple[jax.Array, jax.Array]:
        state = rate * state + shock
        return state, state

    return jax.lax.scan(step, jnp.zeros(shocks.shape[1:]), shocks)[1]


def walk(name: str, start_sd: float, sd: jax.Array, *shape: int) -> jax.Array:
    return recursion(1.0, jnp.full(shape, sd).at[0].set(start_sd) * standard(name, *shape))


def autoregression(y: jax.Array, x: jax.Array) -> None:
    phi = numpyro.sample("ar_phi", dist.Uniform(-1, 1))
    sd = numpyro.sample("ar_sd", dist.HalfNormal(1))
    beta = numpyro.sample("coefficients", dist.Normal(0, 2).expand((len(x),)).to_event(1))
    shocks = (sd * standard("shocks", len(y))).at[0].divide(jnp.sqrt(1 - phi**2))
    probit(
        recursion(phi, shocks) + sum(b * column for b, column in zip(beta, x, strict=True)), y, None
    )


def level(y: jax.Array, n: jax.Array | None) -> None:
    probit(walk("shocks", 2, numpyro.sample("level_sd", dist.HalfNormal(0.5)), len(y)), y, n)


def level_with_t_link(y: jax.Array, n: jax.Array) -> None:
    """JAX has no t CDF that can be differentiated in ν, so this one borrows jdiff's."""
    from jdiff.binary import GammaAboveOne, StudentT

    path = walk("shocks", 2, numpyro.sample("level_sd", dist.HalfNormal(0.5)), len(y))
    link = StudentT(numpyro.sample("nu", GammaAboveOne())).prepared()
    numpyro.factor("y", link.binomial_log_likelihood(path, y, n - y).sum())
    numpyro.deterministic("probability", link.cdf(path))


def level_and_drifting_waves(y: jax.Array, n: jax.Array, waves: jax.Array) -> None:
    path = walk("shocks", 2, numpyro.sample("level_sd", dist.HalfNormal(0.5)), len(y))
    sd = numpyro.sample("seasonal_sd", dist.HalfNormal(0.02))
    probit(path + (walk("drift", 0.4, sd, *waves.shape) * waves).sum(1), y, n)


def sampler(model: object, warmup: int, draws: int, names: tuple[str, ...]) -> object:
    """One chain inside one compiled program: a function of a key and the model's arguments."""

    @jax.jit
    def run(key: jax.Array, *arguments: object) -> dict[str, jax.Array]:
        start = (
            init_to_median
            if model is not expert_walk
            else numpyro.infer.init_to_uniform(radius=0.1)
        )
        mcmc = MCMC(
            NUTS(model, init_strategy=start, target_accept_prob=TARGET_ACCEPTANCE),
            num_warmup=warmup,
            num_samples=draws,
            progress_bar=False,
        )
        mcmc.run(key, *arguments)
        return {name: mcmc.get_samples(group_by_chain=True)[name] for name in names}

    return run
