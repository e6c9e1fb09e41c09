"""A series with the lines that models fit to it, and the evidence for those models."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from jdiff.report.figures.frame import COLORS, GREY, LONGEST_NAME, line_with_band, new_figure
from jdiff.report.text import figure_label

_DEPTH = 15  # how far below the best log factor the curve is shown
_MOST_NAMED = 40


def plot_comparison(
    times: Any,
    values: np.ndarray,
    lines: Mapping[str, np.ndarray],
    by_half_life: Mapping[str, Any],
    over_time: Mapping[str, Any],
    *,
    title: str,
    history_title: str,
    name: Any,
    unit: str | None,
) -> Figure:
    """Each mapping has one entry a model; the last two hold pandas Series."""
    figure, axes = new_figure(2, 2, size=(10, 6.4))
    grid = axes[0, 0].get_gridspec()
    for unused in axes[0]:
        unused.set_subplotspec(grid[0, :])
    axes[0, 1].remove()
    series, curve, history = axes[0, 0], axes[1, 0], axes[1, 1]

    line_with_band(series, times, values, color=GREY, linewidth=1)
    series.set_ylabel(figure_label("value" if name is None else name, LONGEST_NAME))
    for color, model in zip(COLORS, lines, strict=False):
        line_with_band(series, times, lines[model], label=model, color=color, linewidth=1.5)
        curve.plot(by_half_life[model].index, by_half_life[model], color=color)
        line_with_band(history, over_time[model].index, over_time[model], color=color)
    margin = 0.08 * np.ptp(values)
    series.set_ylim(values.min() - margin, values.max() + margin)
    series.set_title("The series, and the line that each model expects it to follow")
    figure.legend(loc="outside lower center", ncols=len(lines), frameon=False)

    peaks = [np.nanmax(factors) for factors in by_half_life.values()]
    lowest = min(np.nanmin(factors) for factors in by_half_life.values())
    spread = max(peaks) - min(peaks)
    curve.set_ylim(max(lowest, min(peaks) - _DEPTH) - 0.5, max(peaks) + 0.5 + 0.05 * spread)
    curve.set(xscale="log", xlabel=f"half-life ({unit or 'time units'})", ylabel="log Bayes factor")
    curve.set_title("The evidence if the half-life were known")
    history.set(ylim=(-0.03, 1.03), ylabel="probability", title=history_title)
    history.yaxis.set_major_formatter(PercentFormatter(1))
    figure.suptitle(textwrap.fill(figure_label(title), 105), fontweight="bold", fontsize=11)
    return figure


def plot_probabilities(
    names: Sequence[Any], probability: Mapping[str, np.ndarray], status: np.ndarray
) -> Figure:
    """One stacked bar for each series."""
    named = len(names) <= _MOST_NAMED
    figure, axes = new_figure(size=(8, 1.6 + 0.25 * min(len(names), _MOST_NAMED)))
    places, left = np.arange(len(names)), np.zeros(len(names))
    for model, chances in probability.items():
        right, label = left + np.nan_to_num(chances), figure_label(model)
        if named:
            axes.barh(places, right - left, left=left, label=label)
        else:
            axes.fill_betweenx(places, left, right, step="mid", linewidth=0, label=label)
        left = right
    if named:
        for place in np.flatnonzero(status != "ok"):
            axes.text(0.01, place, status[place], color=GREY, va="center", fontsize="small")
    else:
        axes.set_ylabel(f"{len(names):,} series, of which some are named")
    ticks = places[:: -(-len(names) // _MOST_NAMED)]
    axes.set_yticks(ticks, [figure_label(names[place], LONGEST_NAME) for place in ticks])
    axes.set(xlim=(0, 1), ylim=(len(names) - 0.5, -0.5), xlabel="probability")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=len(probability), frameon=False)
    return figure
