"""A series with the lines that models fit to it, and the evidence for those models."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from jdiff.report.figures.frame import (
    COLORS,
    GREY,
    LONGEST_NAME,
    line_with_band,
    new_figure,
    plottable,
)
from jdiff.report.text import figure_label

_DEPTH = 15  # how far below the best log factor the curve is shown
_MOST_NAMED, _MOST_BANDS = 40, 100


def plot_comparison(
    observed: tuple[Any, np.ndarray],
    expected: tuple[Any, Mapping[str, np.ndarray]],
    by_half_life: Mapping[str, Any],
    over_time: Mapping[str, Any],
    *,
    adjusted: np.ndarray | None,
    marks: Sequence[tuple[Any, str]],
    title: str,
    history_title: str,
    name: Any,
    unit: str | None,
) -> Figure:
    """Each mapping has one entry a model; the last two hold pandas Series.

    `adjusted` is the series without its seasons and wild values, and `marks` are times to label.
    """
    (times, values), (line_times, lines) = observed, expected
    figure, axes = new_figure(2, 2, size=(10, 6.4))
    grid = axes[0, 0].get_gridspec()
    for unused in axes[0]:
        unused.set_subplotspec(grid[0, :])
    axes[0, 1].remove()
    series, curve, history = axes[0, 0], axes[1, 0], axes[1, 1]

    line_with_band(series, times, values, color=GREY if adjusted is None else "0.78", linewidth=1)
    if adjusted is not None:
        label = "without seasons and wild values"
        line_with_band(series, times, adjusted, label=label, color="0.25", linewidth=1)
    for number, (time, words) in enumerate(marks):
        (at,), (first, last) = plottable([time]), plottable(times[[0, -1]])
        side = "left" if at - first < last - at else "right"
        series.axvline(at, color=GREY, linestyle=":", linewidth=1)
        place = {"xycoords": ("data", "axes fraction"), "ha": side, "va": "top"}
        series.annotate(
            f" {figure_label(words)} ", (at, 1 - 0.07 * number), fontsize="small", **place
        )
    series.set_ylabel(figure_label("value" if name is None else name, LONGEST_NAME))
    for color, model in zip(COLORS, lines, strict=False):
        line_with_band(series, line_times, lines[model], label=model, color=color, linewidth=1.5)
        curve.plot(by_half_life[model].index, by_half_life[model], color=color)
        line_with_band(history, over_time[model].index, over_time[model], color=color)
    # A wild value may leave the frame, or it would flatten everything else.
    usual = values if adjusted is None else adjusted
    values = np.clip(values, usual.min() - 3 * np.ptp(usual), usual.max() + 3 * np.ptp(usual))
    margin = 0.1 * np.ptp(values)
    series.set_ylim(values.min() - margin, values.max() + margin)
    series.set_title("The series, and the path that each model expects it to follow")
    figure.legend(loc="outside lower center", ncols=len(lines) + 1, frameon=False)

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
    names: Sequence[Any], probability: Mapping[str, np.ndarray], verdicts: Sequence[str]
) -> Figure:
    """One stacked bar for each of a few series. For more, the verdicts' counts and sorted bands."""
    chances = np.nan_to_num(list(probability.values()))
    edges, labels = np.cumsum(chances, axis=0), list(map(figure_label, probability))
    if len(names) <= _MOST_NAMED:
        figure, axes = new_figure(size=(8, 1.6 + 0.25 * len(names)))
        places = np.arange(len(names))
        for label, chance, edge in zip(labels, chances, edges, strict=True):
            axes.barh(places, chance, left=edge - chance, label=label)
        for place in np.flatnonzero(edges[-1] == 0).tolist():
            axes.text(0.01, place, verdicts[place], color=GREY, va="center", fontsize="small")
        axes.set_yticks(places, [figure_label(name, LONGEST_NAME) for name in names])
        axes.set(xlim=(0, 1), ylim=(len(names) - 0.5, -0.5), xlabel="probability")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    else:
        figure, (tally, axes) = new_figure(1, 2, size=(11, 4.2), width_ratios=(1, 2))
        words, counts = zip(*Counter(verdicts).most_common(), strict=True)
        bars = tally.barh([textwrap.fill(x, 28) for x in words], counts, color=GREY)
        tally.bar_label(bars, fmt="{:,.0f}", padding=3)
        tally.set(xlim=(0, 1.2 * counts[0]), xlabel="series", title="Verdicts")
        tally.invert_yaxis()
        answered = chances[:, edges[-1] > 0]
        answered = answered[:, np.lexsort([-answered.max(axis=0), answered.argmax(axis=0)])]
        groups = np.array_split(answered, max(min(answered.shape[1], _MOST_BANDS), 1), axis=1)
        ends = np.cumsum([0] + [group.shape[1] for group in groups])
        means = [group.sum(axis=1) / max(group.shape[1], 1) for group in [*groups, groups[-1]]]
        axes.stackplot(ends, np.transpose(means), labels=labels, step="post")
        axes.set(xlim=(0, max(ends[-1], 1)), ylim=(0, 1), title="Probability of each model")
        axes.set_xlabel("series, by their best model and then by its probability")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside lower center", ncols=len(probability), frameon=False)
    return figure
