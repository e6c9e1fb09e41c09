"""What `corners.py` times. OUT is a new path, and ROWS the size of the input."""

COMMANDS = {
    "jdiff-compare": [
        "compare data.csv --time t --value value",
        "compare data.xlsx --time uneven --value value --json",
        "compare data.parquet --time t --value value --by group --csv OUT.csv",
        "compare data.csv --time t --value value --rolling 50",
        "compare data.csv --time t --value value --plot OUT.png",
        "compare data.csv --time t --value value --sensitivity",
    ],
    "jdiff-fit": [
        "fit data.csv --time t --y y --forecast 10 --out OUT",
        "fit data.csv --time t --y y --x x --link t --sensitivity",
        "fit data.csv --time t --y y --link probit --link t:4",
        "fit data.csv --time t --y y --by group --json",
        "fit data.csv --time t --y y --one-step",
    ],
    "jdiff-run": [
        "init OUT.toml",
        "run diffusion.toml --dry-run",
        "run diffusion.toml --out OUT",
        "run series.toml --out OUT",
        "run compare.toml --out OUT",
        "run binary.toml --out OUT",
        "run sensitivity.toml --out OUT",
    ],
}

_VALUES = 'data = { file = "data.csv", time = "t", value = "value" }'
CONFIGS = {
    "diffusion": """kind = "diffusion"
        replicates = 1000
        summary = { quantiles = [0.1, 0.9] }
        grid = { T = [9, ROWS], step = 1, alpha = [0.1, 1], method = ["fractional", "intrinsic"] }
        """,
    "series": f"""kind = "series"
        {_VALUES}
        grid = {{ alpha = [0.01, 0.1, 1], sigma = [0.5, 1], method = ["fractional", "intrinsic"] }}
        """,
    "compare": f"""kind = "compare"
        {_VALUES}
        grid = {{ longest_half_life = [10, 20, 40], plain = [true, false] }}
        """,
    "binary": """kind = "binary"
        data = { file = "data.csv", time = "t", y = "y" }
        grid = { link = ["probit", "logit"], sd_prior = [0.1, 0.5] }
        """,
    "sensitivity": f'kind = "sensitivity"\n{_VALUES}',
}

SET_UP = """
import jax, numpy as np, pandas as pd, numpyro.distributions as dist
from numpyro.infer import MCMC
import jdiff
from jdiff import binary, datasets, sensitivity, tables
from jdiff.binary import *
from jdiff.diffusion import *
from jdiff.sweep import Mean, Quantiles, Rate
jax.config.update("jax_enable_x64", True)
table = pd.read_csv("data.csv")
t, uneven, value, x, y = table[["t", "uneven", "value", "x", "y"]].to_numpy(float).T.copy()
rows, key = len(t), jax.random.key(0)
reverting, own = MeanReverting(0.1), Diffusion(lambda t, x: -x)
level = Model(LocalLevel())
robust = Model(LocalLevel() + Regression(x), StudentT(4.0))
at, rates = {"alpha": 0.1, "sigma": 1.0}, {"alpha": [0.1, 1]}
def factor(at):
    return log_fbf(MeanReverting(at["alpha"]), Drift(), Path(t, value), sigma=at["sigma"])
def marginal(at):
    return log_likelihood(MeanReverting(at["alpha"]), Path(t, value), sigma=1.0)
def walk(key, alpha):
    path = simulate(MeanReverting(alpha), t, key=key, sigma=1.0)
    return {"factor": log_fbf(MeanReverting(alpha), Drift(), path, sigma=1.0)}
def draw(result):
    result.plot().savefig("figure.png")
"""

CALLS = {
    "diffusion": [
        "path = Path(uneven, value)",
        "simulate(reverting, uneven, key=key, sigma=1.0)",
        "simulate(own, uneven / rows, key=key, sigma=1.0, theta=0.1)",
        "advance(reverting, State.initial(0.0), np.diff(uneven), x[1:], sigma=1.0)",
        "log_likelihood(reverting, path, theta=0.1, sigma=1.0)",
        "fisher_information(reverting, path, sigma=1.0)",
        "likelihood_ratio_process(reverting, path, theta=0.1, v=1.0, sigma=1.0)",
        "posterior(reverting, path, sigma=1.0)",
        "quadratic(own, path, sigma=1.0)",
        "log_marginal(reverting, path, sigma=1.0)",
        "log_cbf(reverting, Drift(), path, sigma=1.0, prior=Normal(0.0, 1.0))",
        "log_fbf(reverting, Drift(), path, sigma=1.0)",
        "log_ibf(reverting, Drift(), path, sigma=1.0)",
        "log_cfi(reverting, path, sigma=1.0, summary='median')",
        "training_factors(reverting, path, sigma=1.0, training='raw')",
        "simultaneous_log_ibf([Drift(), reverting], path, sigma=1.0)",
        "simultaneous_log_fbf([Drift(), reverting], path, sigma=1.0)",
        "limits.log_cfi_w(reverting, alpha=0.1, theta=x, sigma=1.0, step=0.1)",
        "design_sensitivity(alpha=0.2, theta=0.5, step=0.1, steps=rows)",
    ],
    "compare": [
        "result = compare(value)",
        "result.estimates()",
        "result.half_life_curve()",
        "result.over_time()",
        "result.rolling(50)",
        "draw(result)",
        "result.to_csv('result.csv')",
        "result.fit_alpha()",
        "found = result.sensitivity()",
        "draw(found)",
        "compare(value, plain=True)",
        "compare(value, uneven)",
        "compare(np.random.default_rng(0).normal(size=(rows, 60)).cumsum(1)).to_frame()",
        "weigh(Observations.evenly(value), Assumptions())",
    ],
    "fit": [
        "result = fit(robust, y, key=0)",
        "str(result)",
        "result.contributions",
        "result.draws('probability')",
        "result.interval('probability', 0.5)",
        "result.outliers",
        "result.forecast(30, x=np.zeros(30))",
        "result.simulate()",
        "result.to_frame()",
        "draw(result)",
        "result.loo()",
        "result.to_datatree()",
        "result.save('fit.nc')",
        "load('fit.nc')",
        "str(result.sensitivity())",
    ],
    "models": [
        "fit(Model(LocalLinearTrend(), Logit()), y, key=0)",
        "fit(Model(SmoothTrend() + Seasonal(12), Slash(2.0)), y, key=0)",
        "fit(Model(AR1() + Regression(x), VarianceGamma()), y, key=0)",
        "fit(level, y, key=0, sampler='augmentation', draws=500)",
        "fit_many(level, dict(enumerate(y.reshape(5, -1))), key=0)",
        "MCMC(BinaryGibbs(level), num_warmup=200, num_samples=500, progress_bar=False).run(key, y)",
    ],
    "evidence": [
        "binary.simulate(robust, rows, key=0, draws=100)",
        "log_evidence(robust, y, key=0)",
        "predict_one_step(robust, y, key=0)",
        "maximise_evidence(Model(LocalLevel(sd=0.1)), y, key=0)",
        "ranking = rank({'probit': level, 't': Model(LocalLevel(), StudentT(4.0))}, y, key=0)",
        "draw(ranking)",
        "ranking.sensitivity()",
    ],
    "any-function": [
        "sensitivity.local(factor, at, second=True)",
        "sensitivity.tipping_point(factor, at, {'alpha': (0.001, 1), 'sigma': (0.5, 2)})",
        "sensitivity.maximise(marginal, {'alpha': 0.1})",
        "sensitivity.argmax(marginal, {'alpha': 0.1})",
        "sensitivity.expected(lambda at, key: walk(key, at['alpha'])['factor'], at, key=key)",
        "sensitivity.covariance(value.reshape(2, -1, 1), x.reshape(2, -1, 1))",
        "sensitivity.power_scale(value, x, -(x**2))",
        "jdiff.sweep(walk, rates, replicates=1000, reduce=[Mean(), Quantiles(), Rate()])",
        "jdiff.sweep(sensitivity.with_gradients(walk, ['alpha']), rates, replicates=1000)",
        "jdiff.studies.load('diffusion.toml').run()",
    ],
    "files": [
        "tables.read_values('data.csv', time='t', values=['value'])",
        "tables.read_values('data.parquet', time='t', values=['value'])",
        "tables.read_values('data.xlsx', time='t', values=['value'])",
        "tables.read_outcomes('data.csv', time='t', y='y', x=['x'], by='group')",
        "datasets.gdp(), datasets.macro(), datasets.nile(), datasets.seattle()",
    ],
}
