"""Run the studies of configs/paper/ and draw each beside its theory, in docs/figures/.

python -m experiments.paper_figures [NAME...]
"""

import math
import sys
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure

from experiments import paper_claims
from jdiff.report.figures.frame import COLORS, GREY, line_with_band, new_figure
from jdiff.studies import StudyResult, load

ROOT = Path(__file__).parents[1]
CONFIGS = {path.stem: path for path in sorted((ROOT / "configs" / "paper").glob("*.toml"))}


def claims(name: str, result: StudyResult) -> list[paper_claims.Claim]:
    with jax.enable_x64(True):
        return list(getattr(paper_claims, name)(result.dataset))


def draw(name: str, result: StudyResult) -> Figure:
    found, horizons = claims(name, result), result.dataset["T"].values
    titles = list(dict.fromkeys(claim.panel for claim in found))
    colors = dict(zip(dict.fromkeys(claim.label for claim in found), COLORS, strict=False))
    rows = 2 if len(titles) > 3 else 1
    columns = math.ceil(len(titles) / rows)
    figure, axes = new_figure(rows, columns, (9, 1 + 2.5 * rows), sharex=True, squeeze=False)
    panels, legend = dict(zip(titles, axes.flat, strict=True)), {}
    for claim in found:
        panel, color = panels[claim.panel], colors[claim.label]
        width = 2 * claim.error if claim.spread is None else claim.spread
        curves = claim.simulated, claim.simulated - width, claim.simulated + width
        legend[claim.label] = line_with_band(panel, horizons, *curves, color=color, marker=".")
        limit = np.broadcast_to(claim.limit, horizons.shape)
        panel.plot(horizons, limit, ":" if claim.is_floor else "--", color="black", linewidth=1)
        panel.set(xscale="log")
        panel.set_title(claim.panel, fontsize="medium")
    for panel in axes[-1]:
        panel.set_xlabel("T")
    legend["theory"] = axes[0, 0].plot([], "--", color="black", linewidth=1)[0]
    if any(claim.is_floor for claim in found):
        legend["lower bound"] = axes[0, 0].plot([], ":", color=GREY)[0]
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=5, frameon=False)
    figure.suptitle(result.study.title)
    return figure


if __name__ == "__main__":
    for name in sys.argv[1:] or CONFIGS:
        figure = draw(name, load(CONFIGS[name]).run(progress=True))
        figure.savefig(ROOT / "docs" / "figures" / f"{name}.png", dpi=80)
        print(f"docs/figures/{name}.png")
