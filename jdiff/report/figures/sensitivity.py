"""Ranked effects, curves with their tangents and tipping points, and influence over time."""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from jdiff.report.figures.frame import (
    COLORS,
    GREY,
    LONGEST_NAME,
    line_with_band,
    new_figure,
    plottable,
)
from jdiff.report.text import figure_label
from jdiff.timeaxis import describe_time

MOST_BARS, MOST_CURVES = 12, 4


def sensitivity_figure(
    title: str,
    bars: Mapping[str, float] | None = None,
    tipping: Any = None,
    influence: Any = None,
    bar_label: str = "elasticity",
) -> Figure:
    """A row for each part that is given."""
    curves = list(tipping.curves.items())[:MOST_CURVES] if tipping is not None else []
    rows = [
        name for name, part in (("bars", bars), ("curves", curves), ("time", influence)) if part
    ]
    columns = max(len(curves), 1)
    figure, grid = new_figure(len(rows), columns, (9, 0.6 + 2.5 * len(rows)), squeeze=False)
    for row, panels in zip(rows, grid, strict=True):
        if row == "curves":
            for panel, (name, curve) in zip(panels, curves, strict=True):
                _draw_curve(panel, name, curve, tipping.value, tipping.threshold)
            panels[0].set_ylabel(_wrapped(tipping.quantity, 28))
            marks = {line.get_label(): line for panel in panels for line in panel.lines}
            named = {label: line for label, line in marks.items() if not label.startswith("_")}
            panels[-1].legend(named.values(), named, fontsize="small")
            continue
        place = panels[0].get_subplotspec()
        panels[0].set_subplotspec(place.get_gridspec()[place.rowspan.start, :])
        for spare in panels[1:]:
            spare.remove()
        if row == "bars":
            _draw_bars(panels[0], bars or {}, bar_label)
        else:
            _draw_influence(panels[0], influence)
    figure.suptitle(_wrapped(title, 90))
    return figure


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(figure_label(text), width)


def _draw_bars(axes: Axes, bars: Mapping[str, float], label: str) -> None:
    names, values = list(bars)[:MOST_BARS], list(bars.values())[:MOST_BARS]
    colors = [COLORS[value < 0] for value in values]
    labels = [figure_label(name, LONGEST_NAME + 12) for name in names]
    axes.barh(range(len(names)), values, color=colors, tick_label=labels)
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.invert_yaxis()
    axes.set_xlabel(label)


def _draw_curve(axes: Axes, name: str, curve: Any, value: float, threshold: float) -> None:
    numbers, in_logs = curve.numbers, curve.numbers[0] > 0
    axes.plot(numbers, curve.values)
    axes.axhline(threshold, color=GREY, linewidth=0.8)
    axes.plot(curve.at, value, "o", color="black", label="assumed")
    for end, flips in zip(curve.holds, curve.flips, strict=True):
        if flips:
            axes.plot(end, threshold, "X", color=COLORS[1], markersize=9, label="tipping point")
    limits = axes.get_ylim()
    moves = curve.at * np.log(numbers / curve.at) if in_logs else numbers - curve.at
    axes.plot(numbers, value + curve.derivative * moves, "--", color=GREY, label="tangent")
    axes.set(ylim=limits, xlabel=figure_label(name, LONGEST_NAME))
    if in_logs:
        axes.set_xscale("log")
        decades = np.log10(numbers[-1] / numbers[0])
        axes.xaxis.set_major_locator(
            LogLocator(subs=(1,) if decades > 2.1 else (1, 3) if decades > 1.5 else (1, 2, 5))
        )
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())


def _draw_influence(axes: Axes, influence: Any) -> None:
    line_with_band(axes, influence.time, influence.values, linewidth=0.9)
    axes.axhline(0, color=GREY, linewidth=0.8)
    place = int(np.abs(influence.values).argmax())
    spot = plottable(influence.time)[place], influence.values[place]
    axes.plot(*spot, "o", color=COLORS[1], label=figure_label(describe_time(influence.time[place])))
    axes.legend(fontsize="small", title="largest", title_fontsize="small")
    axes.set_title(_wrapped(f"Each observation: {influence.meaning}", 92), fontsize="medium")
    axes.set_ylabel("influence")


def estimates_figure(title: str, estimates: Mapping[str, tuple[float, float]]) -> Figure:
    """Each number with two standard errors on either side, on a scale of its own."""
    figure, axes = new_figure(len(estimates), size=(6, 0.7 + 0.9 * len(estimates)), squeeze=False)
    for panel, (name, (value, error)) in zip(axes[:, 0], estimates.items(), strict=True):
        panel.errorbar(value, 0, xerr=2 * np.nan_to_num(error), fmt="o", capsize=4)
        panel.set_yticks([0], [figure_label(name, LONGEST_NAME)])
        panel.ticklabel_format(axis="x", useOffset=False)
        panel.locator_params(axis="x", nbins=4)
    figure.suptitle(_wrapped(f"{title}, ± 2 standard errors", 60))
    return figure
