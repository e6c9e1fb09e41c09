"""The result of `fit_many`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from jdiff.binary.results.fit import Fit
from jdiff.errors import InputError
from jdiff.report import Report, Table

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Fits(Report, Mapping[Any, Fit]):
    """A mapping from each series' name to its `Fit`. `failures` says why any other has none."""

    names: list
    fits: dict[Any, Fit]
    failures: dict[Any, str]

    def __getitem__(self, name: Any) -> Fit:
        return self.fits[name]

    def __iter__(self) -> Iterator:
        return iter(self.fits)

    def __len__(self) -> int:
        return len(self.fits)

    @property
    def converged(self) -> bool:
        """Whether every series that has a fit converged."""
        return all(fit.converged for fit in self.values())

    def status(self, name: Any) -> str:
        """Either "ok", "not converged", or why the series was refused."""
        if name in self.failures:
            return self.failures[name]
        return "ok" if self[name].converged else "not converged"

    def to_frame(self) -> "pd.DataFrame":
        """Every fit's `to_frame`, indexed by series and time."""
        import pandas as pd

        return pd.concat({name: fit.to_frame() for name, fit in self._some()}, names=["series"])

    def plot(self) -> "Figure":
        """Each series' probability, in small panels."""
        from jdiff.report.figures.probability import panels_figure

        return panels_figure({name: (fit.time, fit.probability) for name, fit in self._some()})

    def summary(self) -> "pd.DataFrame":
        """A row a series: its posterior means and its status."""
        import pandas as pd

        table = self._table()
        return pd.DataFrame(table.rows, columns=table.header).set_index("series")

    def _table(self) -> Table:
        parameters = list(dict.fromkeys(name for fit in self.values() for name in fit.parameters))
        rows = []
        for name in self.names:
            cells: list[Any] = [None] * (3 + len(parameters))
            if fit := self.get(name):
                means = {label: estimate.mean for label, estimate in fit.parameters.items()}
                cells = [len(fit.time), fit.probability.mean.mean(), fit.probability.mean[-1]]
                cells += map(means.get, parameters)
            rows.append([str(name), *cells, self.status(name)])
        header = ["series", "times", "mean p", "last p", *parameters, "status"]
        return Table(header, rows, "Posterior means", max_rows=100)

    def blocks(self) -> list[str | Table]:
        table = self._table()
        late = [str(name) for name, fit in self.items() if not fit.converged]
        return (
            [f"NOT CONVERGED: do not rely on series {', '.join(late)}.", table] if late else [table]
        )

    def _some(self) -> Any:
        if not self.fits:
            raise InputError("No series could be fitted.")
        return self.items()
