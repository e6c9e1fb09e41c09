import numpy as np
import pandas as pd

from jdiff.report.figures.frame import line_with_band, new_figure


def test_any_name_is_drawn_as_it_is():
    figure, axes = new_figure()
    quarters = pd.period_range("2000Q1", periods=3, freq="Q")
    line_with_band(axes, quarters, [1, 2, 3], [0, 1, 2], [2, 3, 4], label=r"_US$ \oops^$")
    (entry,) = axes.legend().get_texts()
    assert entry.get_text().endswith(r"_US\$ \oops^\$")
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_a_long_band_keeps_its_extremes_with_few_points():
    _, axes = new_figure()
    upper = np.ones(100_000)
    upper[54_321] = 9
    line_with_band(axes, np.arange(100_000), 0 * upper, -1, upper)
    outline = axes.collections[0].get_paths()[0].vertices
    assert len(outline) < 10_000
    assert outline[:, 1].max() == 9
