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
    if underlying is None:
        line_with_band(top, time, *probability, label="mean and 90% interval", color=COLORS[0])
    else:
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


def panels_figure(curves: Mapping[Any, tuple[Any, Curve]]) -> Figure:
    """A small panel for each named probability, up to 36."""
    shown = list(curves.items())[:_MOST_PANELS]
    columns = 1 if len(shown) <= 4 else math.ceil(math.sqrt(len(shown) / 1.5))
    rows = math.ceil(len(shown) / columns)
    size = max(8, 1.5 + 2.8 * columns), 1.8 + 1.3 * rows
    figure, axes = new_figure(rows, columns, size, sharey=True, squeeze=False)
    for panel, (name, (time, curve)) in zip(axes.flat, shown, strict=False):
        line_with_band(panel, time, *curve)
        panel.set_title(figure_label(name, LONGEST_NAME), fontsize=10)
    for panel in axes.flat[len(shown) :]:
        panel.set_visible(False)
    figure.supylabel("probability of success", fontsize=10)
    if len(curves) > len(shown):
        figure.suptitle(f"The first {len(shown)} of {len(curves):,} series")
    return figure
