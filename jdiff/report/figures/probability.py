"""Probabilities over time."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from jdiff.report.figures.frame import (
    COLORS,
    GREY,
    LONGEST_NAME,
    line_with_band,
    new_figure,
    plottable,
)
from jdiff.report.text import figure_label

Curve = tuple[Any, Any, Any]  # a mean and its band
_MOST_DOTS, _MOST_PANELS = 5000, 36
# A curve is jagged if it has more rows than the figure has pixels, and travels this many times its
# own range.
_MOST_ROWS, _MOST_CROSSINGS, _WINDOWS = 800, 60, 50


def probability_figure(
    title: str,
    time: Any,
    shares: np.ndarray,
    flagged: np.ndarray,
    probability: Curve,
    contributions: Mapping[str, Curve],
    ahead: tuple[Any, Curve] | None = None,
    underlying: Curve | None = None,
) -> Figure:
    """Observed shares under a probability's mean and band, then a panel for each contribution.

    An `underlying` curve takes the band, and the probability is a thin line around it.
    """
    # A part that jumps about at every row of a long series would be a solid block.
    contributions = {name: x for name, x in contributions.items() if not _is_jagged(x[0])}
    rows = 1 + len(contributions)
    figure, axes = new_figure(
        rows,
        size=(8, 2.2 + 1.5 * rows),
        sharex=True,
        squeeze=False,
        height_ratios=[2] + [1] * (rows - 1),
    )
    top, x = axes[0, 0], plottable(time)
    dots = np.s_[:: math.ceil(len(x) / _MOST_DOTS)]
    top.plot(x[dots], shares[dots], ".", color=GREY, alpha=0.35, markersize=4, label="observed")
    if _is_jagged((underlying or probability)[0]):
        window = len(x) // _WINDOWS
        for values, label, color in (
            (shares, "observed", GREY),
            (probability[0], "fitted", COLORS[0]),
        ):
            means = _running_mean(np.where(np.isnan(shares), np.nan, values), window)
            top.plot(x, means, color=color, label=f"{label}, mean of {window}")
    elif underlying is None:
        line_with_band(top, time, *probability, label="mean and 90% interval", color=COLORS[0])
    else:
        if not _is_jagged(probability[0]):
            top.plot(x, probability[0], color=GREY, linewidth=0.5, label="with noise")
        line_with_band(top, time, *underlying, label="underlying, 90%", color=COLORS[0])
    if flagged.any():
        top.plot(x[flagged], shares[flagged], "x", color=COLORS[1], label="surprising")
    if ahead is not None:
        line_with_band(top, ahead[0], *ahead[1], label="forecast", color=COLORS[2])
    top.set(title=figure_label(title), ylabel="probability of success")
    figure.legend(loc="outside lower center", ncols=5, frameon=False)
    for panel, (name, curve) in zip(axes[1:, 0], contributions.items(), strict=True):
        line_with_band(panel, time, *curve)
        panel.set_ylabel(figure_label(name))
    axes[-1, 0].set_xlabel("time")
    return figure


def _is_jagged(curve: np.ndarray) -> bool:
    travel = np.abs(np.diff(curve)).sum()
    return bool(len(curve) > _MOST_ROWS and travel > _MOST_CROSSINGS * np.ptp(curve) > 0)


def _running_mean(values: np.ndarray, window: int) -> np.ndarray:
    seen = ~np.isnan(values)
    total, count = (
        np.convolve(x, np.ones(window), "same") for x in (np.where(seen, values, 0), seen)
    )
    return total / np.where(count > 0, count, np.nan)


def panels_figure(
    curves: Mapping[Any, tuple[Any, Curve]], shares: Mapping[Any, np.ndarray] | None = None
) -> Figure:
    """A small panel for each named probability, up to 36, over any observed `shares`."""
    shown = list(curves.items())[:_MOST_PANELS]
    columns = 1 if len(shown) <= 4 else math.ceil(math.sqrt(len(shown) / 1.5))
    rows = math.ceil(len(shown) / columns)
    size = max(8, 1.5 + 2.8 * columns), 1.8 + 1.3 * rows
    figure, axes = new_figure(rows, columns, size, sharey=True, squeeze=False)
    for panel, (name, (time, curve)) in zip(axes.flat, shown, strict=False):
        if shares and name in shares:
            panel.plot(plottable(time), shares[name], ".", color=GREY, alpha=0.5, markersize=4)
        line_with_band(panel, time, *curve)
        panel.set_title(figure_label(name, LONGEST_NAME), fontsize=10)
    for panel in axes.flat[len(shown) :]:
        panel.set_visible(False)
    figure.supylabel("probability of success", fontsize=10)
    if len(curves) > len(shown):
        figure.suptitle(f"The first {len(shown)} of {len(curves):,} series")
    return figure
