"""How long must one observe, and what does a wrong α cost? From configs/design.toml.

python -m experiments.design_figure
"""

from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from jdiff.report.figures.frame import GREY, line_with_band, new_figure
from jdiff.studies import load

ROOT = Path(__file__).parents[1]
CONFIG = ROOT / "configs" / "design.toml"
POWER = 0.9


def time_needed(rates: xr.DataArray, power: float = POWER) -> xr.DataArray:
    """The T from which the rate stays above `power`, or NaN if that is not within the grid."""

    def crossing(rate: np.ndarray) -> float:
        below = np.flatnonzero(rate < power)
        if not below.size or below[-1] == len(rate) - 1:
            return np.nan
        around = slice(below[-1], below[-1] + 2)
        return np.exp(np.interp(power, rate[around], np.log(rates["T"].values[around])))

    return xr.apply_ufunc(crossing, rates, input_core_dims=[["T"]], vectorize=True)


def draw(rates: xr.DataArray) -> Figure:
    reverting, alpha = rates.sel(truth="mean_reverting"), float(rates["alpha"])
    figure, (left, right) = new_figure(1, 2, (9, 3.6))
    for ratio in (0.125, 0.5, 1, 2, 4):
        rate = reverting.sel(above=np.log(10), assumed_alpha=ratio * alpha, method="nearest")
        line_with_band(left, rate["T"].values, rate, label=f"{ratio:g}")
    left.set(xscale="log", xlabel="T", ylabel="P(Bayes factor > 10)")
    left.legend(title="assumed / true α", frameon=False, fontsize="small")

    for needed in time_needed(reverting).transpose("above", ...):
        label = f"{np.exp(float(needed['above'])):.0f}"
        line_with_band(
            right, needed["assumed_alpha"].values / alpha, needed, label=label, marker="."
        )
    right.axvline(2, color=GREY, linestyle="--")
    right.set(
        xscale="log", yscale="log", xlabel="assumed / true α", ylabel=f"T for {POWER:.0%} of paths"
    )
    right.legend(title="Bayes factor", frameon=False, fontsize="small")
    figure.suptitle(f"Finding mean reversion at α = {alpha:g}")
    return figure


if __name__ == "__main__":
    rates = load(CONFIG).run(progress=True).dataset["log_bayes_factor_rate"].squeeze()
    draw(rates).savefig(ROOT / "docs" / "figures" / "design.png", dpi=80)
    print("T needed\n", time_needed(rates.sel(truth="mean_reverting")).to_pandas().round())
    print(
        "Largest share of false alarms\n",
        rates.sel(truth="drift").max(["T", "assumed_alpha"]).to_pandas(),
    )
