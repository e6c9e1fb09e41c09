"""Any labelled array as curves: one dimension along x, one in colour, two across the panels."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jdiff.report.figures.frame import COLORS, LONGEST_NAME, line_with_band, new_figure
from jdiff.report.text import figure_label

_MOST_SHOWN = {"color": 7, "column": 4, "row": 3}
_MOST_TICKS = 20


def plot_grid(
    middle: xr.DataArray,
    lower: xr.DataArray | None = None,
    upper: xr.DataArray | None = None,
    *,
    title: str = "",
    band: str = "",
    **places: str | None,
) -> Figure:
    """Draw `middle`, shaded from `lower` to `upper`.

    `places` may name the dimension for `x`, `color`, `column` and `row`. Of a long dimension some
    values are shown, and one that finds no place is held at its middle value; the figure says so.
    """
    if all(size == 1 for size in middle.shape):
        middle = middle.expand_dims(cell=[""])
    dims = _assign(middle, places)
    held = {d: middle.sizes[d] // 2 for d in middle.dims if d not in dims.values()}
    shown = {
        place: _spread(middle.sizes[dims[place]], most) if place in dims else [0]
        for place, most in _MOST_SHOWN.items()
    }
    rows, columns = len(shown["row"]), len(shown["column"])
    size = (4 + 4.2 * columns**0.7, 1.4 + 2.6 * rows)
    figure, panels = new_figure(rows, columns, size, sharex=True, squeeze=False)

    def at(**positions: int) -> dict[Any, int]:
        return {dims[place]: index for place, index in positions.items() if place in dims}

    for (down, across), panel in np.ndenumerate(panels):
        corner = at(row=shown["row"][down], column=shown["column"][across])
        panel.set_title(_describe(middle, corner), fontsize="small" if columns > 2 else "medium")
        for index, color in zip(shown["color"], _colors(middle, dims, shown), strict=False):
            cell = held | corner | at(color=index)
            curves = [
                c.isel(cell, missing_dims="ignore") for c in (middle, lower, upper) if c is not None
            ]
            _draw(panel, dims["x"], curves, _describe(middle, at(color=index)), color)
        for band_area in panel.collections if panel.containers == [] else ():
            band_area.set_alpha(0.3 / (0.5 + len(shown["color"])) + 0.04)
    for panel in panels[:, 0]:
        panel.set_ylabel(figure_label(str(middle.name).replace("_", " ").replace("bayes", "Bayes")))
    for panel in panels[-1]:
        panel.set_xlabel(figure_label(dims["x"]))
    if "color" in dims:
        legend = panels[0, 0].get_legend_handles_labels()
        figure.legend(*legend, loc="outside right center", frameon=False, fontsize="small")
    ranges = np.array([panel.get_ylim() for panel in panels.flat])
    if np.ptp(ranges) < 4 * np.ptp(ranges, axis=1).min():
        for panel in panels.flat:
            panel.set_ylim(ranges.min(), ranges.max())
    held = {dim: index for dim, index in held.items() if dim != "cell"}
    thinned = [
        f"{figure_label(dims[place])}: {len(some)} of {middle.sizes[dims[place]]} shown"
        for place, some in shown.items()
        if place in dims and len(some) < middle.sizes[dims[place]]
    ]
    notes = "; ".join(filter(None, [*thinned, _describe(middle, held), band]))
    figure.suptitle(figure_label(title))
    figure.supxlabel(notes, fontsize="small")
    return figure


def _assign(array: xr.DataArray, places: dict[str, str | None]) -> dict[str, str]:
    dims = {place: dim for place, dim in places.items() if dim in array.dims and dim is not None}
    free = [str(dim) for dim in array.dims if dim not in dims.values()]
    free = [dim for dim in free if array.sizes[dim] > 1] or ([] if "x" in dims else free[:1])
    if "x" not in dims:
        dims["x"] = max(
            free, key=lambda dim: (dim == "T", _is_numeric(array[dim]), array.sizes[dim])
        )
        free.remove(dims["x"])
    free.sort(key=lambda dim: (dim != "model", not _is_numeric(array[dim]), -array.sizes[dim]))
    open_places = [place for place in _MOST_SHOWN if place not in dims]
    return dims | dict(zip(open_places, free, strict=False))


def _draw(panel: Axes, dim: str, curves: list[xr.DataArray], label: str, color: Any) -> None:
    x = curves[0][dim].values
    if x.dtype.kind in "UO" or len(x) == 1:
        errors = [abs(edge.values - curves[0].values) for edge in curves[1:]] or None
        places, names = np.arange(len(x)), [figure_label(name, LONGEST_NAME) for name in x]
        panel.errorbar(places, curves[0], errors, fmt="o", color=color, label=label, capsize=3)
        some = np.s_[:: -(-len(x) // _MOST_TICKS)]
        crowded = sum(map(len, names)) > 10 * panel.bbox.width / panel.figure.dpi
        panel.set_xticks(places[some], names[some], rotation=90 * crowded)
        return
    order = np.argsort(x)
    middle, lower, upper, *_ = *(curve.values[order] for curve in curves), None, None
    line_with_band(panel, x[order], np.asarray(middle), lower, upper, color=color).set_label(label)
    if _is_numeric(x) and x.min() > 0 and x.max() >= 10 * x.min() and np.median(x) < 0.35 * x.max():
        panel.set_xscale("log")


def _colors(array: xr.DataArray, dims: dict[str, str], shown: dict[str, Any]) -> Any:
    if len(shown["color"]) > 3 and _is_numeric(array[dims["color"]]):
        return [tuple(c) for c in colormaps["viridis"](np.linspace(0, 0.85, len(shown["color"])))]
    return COLORS


def _describe(array: xr.DataArray, positions: dict[Any, int]) -> str:
    values = [
        (name, coordinate.values[index])
        for dim, index in positions.items()
        for name, coordinate in array.coords.items()
        if name == dim or (coordinate.dims == (dim,) and dim not in array.coords)
    ]
    words = (
        f"{figure_label(name)} = {f'{v:.4g}' if _is_numeric(v) else figure_label(v, LONGEST_NAME)}"
        for name, v in values
    )
    return ", ".join(words)


def _spread(length: int, most: int) -> list[int]:
    return np.linspace(0, length - 1, min(length, most)).round().astype(int).tolist()


def _is_numeric(values: Any) -> bool:
    return np.asarray(values).dtype.kind in "iuf"
