"""What the first paper claims, beside what each study of configs/paper/ finds.

There is one function for each config, with its name. The figures and the tests both use them.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy import stats

from jdiff.diffusion import Brownian, Drift, MeanReverting, limits

LABELS = {"brownian": "M0", "drift": "M1", "mean_reverting": "M2"}


class Claim(NamedTuple):
    """A simulated curve over T, and where theory puts it.

    Attributes:
        error: The Monte Carlo standard error of `simulated`.
        spread: The standard deviation between paths, where the claim is that it vanishes.
        bias: How far the limit may still be at the last T. It is 0 where the claim is exact.
        is_floor: Whether `limit` only bounds the curve from below.
    """

    panel: str
    label: str
    simulated: Any
    error: Any
    limit: Any
    spread: Any = None
    bias: float = 0.0
    is_floor: bool = False


def _by_truth(results: xr.Dataset) -> Iterator[tuple[str, Any, xr.Dataset]]:
    """Each true model's label, the model, and its results with the θ that its paths have."""
    alpha = float(results["alpha"])
    models = {"brownian": Brownian(), "drift": Drift(), "mean_reverting": MeanReverting(alpha)}
    for truth in results["truth"].values:
        cell = results.sel(truth=truth)
        theta = 0.0 if truth == "brownian" else float(cell["theta"])
        yield f"under {LABELS[truth]}", models[truth], cell.assign_coords(theta=theta)


def _numbers(cell: xr.Dataset, *names: str) -> dict[str, float]:
    return {name: float(cell[name]) for name in names}


def _converges(panel: str, label: str, cell: xr.Dataset, name: str, limit: Any) -> Claim:
    """Means of logs approach their limits like 1/T, with constants of order 1 in these studies."""
    mean, error, spread = (cell[f"{name}_{part}"] for part in ("mean", "mean_se", "sd"))
    return Claim(panel, label, mean, error, limit, spread, bias=5 / float(cell["T"][-1]))


def _share(events: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    share = events.mean("replicate")
    return share, np.sqrt(share * (1 - share) / events.sizes["replicate"])


def theorem_2_1(results: xr.Dataset) -> Iterator[Claim]:
    for label, model, cell in _by_truth(results):
        cell = cell.sel(model=cell["truth"])
        panel = "Likelihood ratio at v = 1: 5%, 50%, 95%"
        for level in cell["quantile"].values:
            at = cell.sel(quantile=level)
            quantile, error = at["likelihood_ratio_quantile"], at["likelihood_ratio_quantile_se"]
            yield Claim(panel, label, quantile, error, stats.norm.ppf(level, loc=-0.5))
        information = limits.continuous_information(
            alpha=getattr(model, "alpha", 0.0), duration=cell["T"], sigma=cell["sigma"]
        )
        variance, error = cell["score_sd"] ** 2, (2 / results.attrs["replicates"]) ** 0.5
        yield Claim(
            "log variance of the score", label, np.log(variance), error, np.log(information)
        )


def theorem_4_1(results: xr.Dataset) -> Iterator[Claim]:
    level, numbers = 0.1, _numbers(results, "sigma", "step")
    factors = results["log_bayes_factor"].squeeze("pair")
    panel = f"P(IBF10 > {level}) under M0"
    # IBF10 is exp(χ²/2) times `width` times the correction factor.
    width = np.sqrt(2 * np.pi / results["T"]) * numbers["sigma"]

    # On raw values the last two make a variable below 2/3 whose mean stays positive.
    mean = np.exp(limits.log_raw_ibf_floor())
    share = _share(factors.sel({"method": "intrinsic_raw"}) > np.log(level))
    yield Claim(panel, "raw values", *share, (mean - level) / (2 / 3 - level), is_floor=True)

    correction = float(limits.log_cfi_differences(Brownian(), theta=0.0, **numbers))
    share = _share(factors.sel({"method": "intrinsic_differences"}) > np.log(level))
    yield Claim(
        panel, "differences", *share, stats.chi2.sf(2 * (np.log(level / width) - correction), 1)
    )

    bound = width * np.exp(results["log_cfi_raw"])
    error = bound.std("replicate") / results.sizes["replicate"] ** 0.5
    yield Claim(
        "Mean of the proof's lower bound", "raw values", bound.mean("replicate"), error, mean
    )


def theorem_4_2(results: xr.Dataset) -> Iterator[Claim]:
    for label, model, cell in _by_truth(results):
        numbers = _numbers(cell, "alpha", "theta", "sigma", "step")
        alpha, theta, sigma, step = numbers.values()
        rho = np.exp(-alpha * step)
        mean = theta * step * (1 - rho)
        v = (1 - rho**2) / alpha if isinstance(model, MeanReverting) else step * (1 + rho**2)
        sd = cell["w_sample_sd"]
        yield Claim(
            "Mean of the last W", label, cell["w_sample_mean"], cell["w_sample_mean_se"], mean
        )
        yield Claim("Its sd", label, sd, cell["w_sample_mean_se"] / 2**0.5, sigma * v**0.5)
        product = cell["w_product_mean"], cell["w_product_mean_se"]
        yield Claim("Mean product of the last two", label, *product, mean**2)
        yield _converges("log CFI02", label, cell, "log_cfi_w", limits.log_cfi_w(model, **numbers))


def lemma_5_2(results: xr.Dataset) -> Iterator[Claim]:
    for claim in theorem_5_1(results):
        yield claim._replace(panel="log CFF01", simulated=-claim.simulated, limit=-claim.limit)


def theorem_5_1(results: xr.Dataset) -> Iterator[Claim]:
    for label, _, cell in _by_truth(results.sel(model="drift")):
        limit = limits.log_m1_common(**_numbers(cell, "theta", "sigma"))
        yield _converges("log m1 with b = 1/T", label, cell, "log_marginal_common", limit)


def theorem_5_2(results: xr.Dataset) -> Iterator[Claim]:
    for label, model, cell in _by_truth(results.sel(model="mean_reverting")):
        limit = limits.log_m2_specific(sigma=float(cell["sigma"]))
        yield _converges("log m2 with its own b", label, cell, "log_marginal_specific", limit)
        if isinstance(model, MeanReverting):
            numbers = _numbers(cell, "alpha", "theta", "sigma", "step")
            limit = limits.log_m2_common(duration=cell["T"].values, **numbers)
            yield _converges("log m2 with b = 1/T", label, cell, "log_marginal_common", limit)


def consistency(results: xr.Dataset) -> Iterator[Claim]:
    for truth in results["truth"].values:
        for pair in results["pair"].values:
            first, second = pair.split(":")
            for method in results["method"].values if truth in (first, second) else ():
                cell = results.sel({"truth": truth, "pair": pair, "method": method, "above": 0})
                rate, error = cell["log_bayes_factor_rate"], cell["log_bayes_factor_rate_se"]
                right, rival = (rate, second) if truth == first else (1 - rate, first)
                panel = f"P(true {LABELS[truth]} beats {LABELS[rival]})"
                # Under M0 the share of errors against M1 falls only like 1/√T.
                yield Claim(panel, method, right, error, 1.0, bias=float(cell["T"][-1]) ** -0.5)


def conjecture_4_16(results: xr.Dataset) -> Iterator[Claim]:
    numbers = _numbers(results, "theta", "sigma", "step")
    for alpha in results["alpha"].values:
        limit = limits.log_cfi_differences(MeanReverting(alpha), **numbers)
        panel, cell = "log CFI02 on differences, under M2", results.sel(alpha=alpha)
        yield _converges(panel, f"α = {alpha:g}", cell, "log_cfi_differences", limit)
