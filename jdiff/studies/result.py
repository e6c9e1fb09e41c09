"""A study's results: the Dataset, a flat table, a figure, and the files that hold them."""

import functools
import io
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from jdiff.errors import counted
from jdiff.report import Report, Table
from jdiff.report.text import write_csv
from jdiff.runtime.atomic import write_atomically

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure


MOST_CSV_ROWS = 10**6
_SHOWN_ROWS = 30
_ADDED_DIMS = {"quantile": "_", "above": "_above_"}


class Presenter(Protocol):
    """What results ask of their `Study`."""

    title: str

    @property
    def replicates(self) -> int | None: ...

    @property
    def headline(self) -> str: ...

    def derive(self, dataset: "xr.Dataset") -> "xr.Dataset": ...

    def notes(self, summarised: "xr.Dataset") -> list[str]: ...

    def plot(self, result: "StudyResult") -> "Figure": ...


@dataclass(frozen=True, repr=False)
class StudyResult(Report):
    """`dataset` is what `results.nc` holds."""

    study: Presenter
    dataset: "xr.Dataset"

    @property
    def failures(self) -> tuple[int, int]:
        """How many evaluations failed, and how many there were."""
        failed = self.dataset["failed"]
        each = 1 if "replicate" in failed.dims else self.dataset.attrs["replicates"]
        return int(failed.sum()), int(failed.size * each)

    @property
    def has_values(self) -> bool:
        """Whether the headline was found for any cell."""
        found = (v for name, v in self.dataset.items() if str(name).startswith(self.study.headline))
        return any(np.isfinite(values).any() for values in found)

    @functools.cached_property
    def summarised(self) -> "xr.Dataset":
        """The results with one value a cell: replicates that were kept become a mean."""
        dataset = self.study.derive(self.dataset)
        if "replicate" in dataset.dims:
            kept, dataset = dataset, dataset.drop_dims("replicate")
            for name, values in kept.drop_vars(["failed", "error"], errors="ignore").items():
                values = values.where(np.isfinite(values))
                count = values.count("replicate")
                dataset[f"{name}_mean"] = mean = values.sum("replicate") / count.where(count > 0)
                variance = ((values - mean) ** 2).sum("replicate") / (count - 1).where(count > 1)
                dataset[f"{name}_mean_se"] = (variance / count) ** 0.5
                dataset[f"{name}_sd"] = variance**0.5
            dataset["failed"] = kept["failed"].sum("replicate")
        return dataset

    def _by_cell(self) -> "xr.Dataset":
        """The headline and every output that has no further dimension, as flat columns."""
        dataset = self.summarised
        columns: dict[str, Any] = {}
        for name, values in dataset.items():
            if added := next((dim for dim in _ADDED_DIMS if dim in values.dims), None):
                for level in values[added].values:
                    columns[f"{name}{_ADDED_DIMS[added]}{level:g}"] = values.sel(
                        {added: level}, drop=True
                    )
            else:
                columns[str(name)] = values
        names = sorted(columns, key=lambda name: not name.startswith(self.study.headline))
        dims = set(columns[names[0]].dims)
        flat = {name: columns[name] for name in names if set(columns[name].dims) <= dims}
        return type(dataset)(flat).transpose(*columns[names[0]].dims)

    def table(self) -> "pd.DataFrame":
        """One row a cell: its place in the grid, then its results."""
        return _rows(self._by_cell())

    def band(self) -> tuple["xr.DataArray", "xr.DataArray | None", "xr.DataArray | None", str]:
        """The headline's middle, the lower and upper edges of a band, and words for them."""
        name, dataset = self.study.headline, self.summarised
        if name in dataset:
            return dataset[name], None, None, ""
        if f"{name}_quantile" in dataset:
            levels = np.sort(dataset["quantile"].values)
            middle = levels[np.argmin(abs(levels - 0.5))]
            picks = middle, levels[0], levels[-1]
            curves = [dataset[f"{name}_quantile"].sel(quantile=p, drop=True) for p in picks]
            words = "quantile {:g}; band: {:g} to {:g}".format(*picks)
            return curves[0].rename(name), curves[1], curves[2], words
        if f"{name}_mean" in dataset:
            mean, sd = dataset[f"{name}_mean"].rename(name), dataset[f"{name}_sd"]
            return mean, mean - sd, mean + sd, "mean; band: ± 1 sd of the replicates"
        rate, error = dataset[f"{name}_rate"], 2 * dataset[f"{name}_rate_se"]
        return rate, rate - error, rate + error, "band: ± 2 standard errors"

    def plot(self) -> "Figure":
        """The study's figure."""
        return self.study.plot(self)

    def save_extras(self, folder: str | Path) -> list[Path]:
        """Write `results.csv` and `results.png`. A table that no spreadsheet holds is left out."""
        image, cells = io.BytesIO(), self._by_cell()
        contents = {}
        if math.prod(cells.sizes.values()) <= MOST_CSV_ROWS:
            contents["results.csv"] = str(write_csv(_rows(cells), index=False)).encode()
        if self.has_values:
            self.plot().savefig(image, format="png")
            contents["results.png"] = image.getvalue()
        for name, content in contents.items():
            write_atomically(Path(folder) / name, content)
        return [Path(folder) / name for name in contents]

    def blocks(self) -> list[str | Table]:
        if not self.has_values:
            return [*self._failure_notes()]
        cells, headline = self._by_cell(), self.study.headline
        fixed = [f"{name} = {c.item()}" for name, c in cells.coords.items() if c.size == 1]
        cells = cells.squeeze()
        cells = cells.drop_vars([name for name, c in cells.coords.items() if not c.ndim])
        count = math.prod(cells.sizes.values())
        replicates = self.study.replicates
        size = counted(count, "cell") + (
            f" × {counted(replicates, 'replicate')}" if replicates else ""
        )
        lines = [
            self.study.title,
            self.dataset.attrs["source"],
            size + (f", with {', '.join(fixed)}." if fixed else "."),
        ]

        # Of a large grid, show values spread over each axis and not only its first corner.
        shown = dict(cells.sizes)
        while math.prod(shown.values()) > _SHOWN_ROWS:
            shown[max(shown, key=lambda dim: shown[dim])] -= max(1, max(shown.values()) // 8)
        for dim, length in shown.items():
            kept = np.linspace(cells.sizes[dim] - 1, 0, length).round().astype(int)
            cells = cells.isel({dim: kept[::-1]})
        rows = _rows(cells[[name for name in map(str, cells) if self._is_shown(name)]])
        labels = [name for name in rows if name in cells.coords and rows[name].dtype.kind == "f"]
        rows[labels] = rows[labels].map("{:.4g}".format)
        if headline in rows and headline.startswith("log_"):
            rows[headline] = rows[headline].map("{:.3f}".format)
        header = [str(name).removeprefix(f"{headline}_") for name in rows]
        title = headline + (f" ({len(rows)} of the cells)" if len(rows) < count else "")
        table = Table(header, list(rows.itertuples(index=False)), title, _SHOWN_ROWS)
        return [
            "\n".join(filter(None, lines)),
            *self._failure_notes(),
            *self.study.notes(self.summarised),
            table,
        ]

    def _is_shown(self, column: str) -> bool:
        """Of a study with replicates: the headline's statistics and the other outputs' means."""
        if not self.study.replicates:
            return column not in ("failed", "error")
        headline = self.study.headline
        shown = rf".*_mean|{headline}_(mean_se|sd|quantile_\d.*)|(d_)?{headline}_.*rate_above_.*"
        return bool(re.fullmatch(shown, column))

    def _failure_notes(self) -> list[str]:
        failed, total = self.failures
        if not failed:
            return []
        errors: Any = self.dataset["error"].values.ravel() if "error" in self.dataset else []
        first = next((f" The first error: {error}" for error in errors if error), "")
        return [f"{failed:,} of {total:,} evaluations failed; `failed` says which.{first}"]


def _rows(cells: "xr.Dataset") -> "pd.DataFrame":
    if not cells.sizes:
        cells = cells.expand_dims("row")
    order = next(iter(cells.values())).dims
    frame = cells.to_dataframe(order).reset_index()
    # A zipped axis is shown by its columns, not by its row numbers.
    labels = [name for name in dict.fromkeys([*order, *cells.coords]) if name in cells.coords]
    return frame[[*labels, *cells]]
