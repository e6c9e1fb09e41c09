"""What every figure shares: its making, its style and a line with a band."""

import io
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from jdiff.report.text import figure_label
from jdiff.timeaxis import as_times

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#666666"
LONGEST_NAME = 28
_MOST_BAND_POINTS = 4000


class NotebookFigure(Figure):
    """A figure that Jupyter shows although pyplot has never heard of it."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] | None = None, **options: Any
) -> tuple[Figure, Any]:
    """A styled figure and its axes, as `pyplot.subplots` gives them but with no global state."""
    size = size or (3 + 4 * columns, 1.2 + 2.6 * rows)
    figure = NotebookFigure(figsize=size, dpi=110, layout="constrained")
    axes = figure.subplots(rows, columns, **options)
    for panel in figure.axes:
        panel.set_prop_cycle(color=COLORS)
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(color="0.92", linewidth=0.8)
        panel.set_axisbelow(True)
    return figure, axes


def plottable(times: Any) -> np.ndarray:
    """Times as matplotlib takes them: periods by their start, local dates, durations in days."""
    times = as_times(times)
    if isinstance(times, np.ndarray):
        return times
    if times.dtype.kind == "m":
        return times.to_numpy() / np.timedelta64(1, "D")
    dates = times.tz_localize(None) if times.dtype.kind == "M" else times.to_timestamp()
    return dates.to_numpy()


def line_with_band(
    axes: Axes,
    x: Any,
    middle: ArrayLike,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    label: object = None,
    color: str | None = None,
    **line_options: Any,
) -> Line2D:
    """Draw `middle` over numbers or times `x`, and shade from `lower` to `upper`."""
    x = plottable(x)
    label = None if label is None else figure_label(label)
    (line,) = axes.plot(x, np.asarray(middle), label=label, color=color, **line_options)
    if lower is not None and upper is not None:
        # Matplotlib simplifies long lines but not long polygons, so draw the band's envelope.
        starts = np.arange(0, len(x), -(-len(x) // _MOST_BAND_POINTS))
        low = np.fmin.reduceat(np.broadcast_to(np.asarray(lower), x.shape), starts)
        high = np.fmax.reduceat(np.broadcast_to(np.asarray(upper), x.shape), starts)
        axes.fill_between(x[starts], low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    if x.dtype.kind == "M":
        is_wide = axes.bbox.width > 4 * axes.figure.dpi
        locator = (
            AutoDateLocator(minticks=4, maxticks=9) if is_wide else AutoDateLocator(None, 2, 5)
        )
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    return line
