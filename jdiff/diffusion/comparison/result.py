"""What `compare` returns."""

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jdiff.diffusion.checks import require_choice
from jdiff.diffusion.comparison import curves, findings, sensitivity, wording
from jdiff.diffusion.comparison.assumptions import CLOCKS, Assumptions
from jdiff.diffusion.comparison.batches import weigh_panel, whole, without_details, without_paths
from jdiff.diffusion.comparison.error_models import BLEMISHES
from jdiff.diffusion.comparison.estimates import HOMES, Interval, estimate, expected_paths
from jdiff.diffusion.comparison.evidence import STATUSES, Evidence, spell_out
from jdiff.diffusion.comparison.panel import Panel
from jdiff.diffusion.comparison.series import Observations
from jdiff.errors import InputError, quoted
from jdiff.report import Report, Table
from jdiff.report.text import write_csv
from jdiff.runtime.precision import in_float64
from jdiff.sensitivity import Maximum, VerdictSensitivity
from jdiff.timeaxis import describe_time

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_MOST_DRAWN = 4000  # points of each model's line
MOST_DETAILED = 256  # beyond this many series, intervals are computed only when asked for


class Comparison(Report):
    """The evidence for each model. Each attribute has one entry a series, or is a scalar for one.

    Attributes:
        log_bayes_factor: by model, the natural log of its Bayes factor against "brownian".
        probability: by model.
        status: "ok", or why a series has no answer.
        blemish: the most probable of "none", "momentum", "volatility", "noise",
            "correlated_noise" and "cycle".
        blemish_probability: by blemish.
        far_start_probability: that the series starts far from where it settles.
        clock: the more probable of "elapsed" and "observations".
        doubt: why the probabilities are no ground for a verdict on reversion, or "".
        integration_error: an estimate of how far off the log factors are.
        names: of the series. `result[name]` is the comparison of one.
        unit: of time: "days", "years", or None for the user's own numbers.
        assumptions: what was assumed.
    """

    def __init__(self, panel: Panel, assumptions: Assumptions, evidence: Evidence) -> None:
        self._panel, self.assumptions = panel, assumptions
        self._evidence: Any = evidence  # in NumPy, with a leading axis of series
        self.names, self.unit = panel.names, panel.unit
        each, answered = self._each, evidence.status == 0
        models = assumptions.models
        self.log_bayes_factor = {name: each(evidence.log_bayes_factor[name]) for name in models}
        self.probability = {name: each(evidence.probability[name]) for name in models}
        self.status = each(np.array(STATUSES)[evidence.status])
        blemishes = evidence.blemish_probability
        self.blemish_probability = dict(zip(BLEMISHES, map(each, blemishes.T), strict=True))
        self.blemish = each(np.where(answered, np.array(BLEMISHES)[blemishes.argmax(axis=1)], ""))
        self.far_start_probability = each(evidence.far_start_probability)
        self.clock = each(np.where(answered, np.array(CLOCKS)[evidence.clock], ""))
        self.integration_error = each(np.where(answered, evidence.error, np.nan))
        lengths = panel.collect("median_step"), panel.collect("duration")
        self._doubts = findings.doubts(evidence, assumptions, *lengths)
        self.doubt = each(self._doubts)

    @staticmethod
    @in_float64
    def of(panel: Panel, assumptions: Assumptions) -> "Comparison":
        if panel.is_single and panel.collect("count")[0] < 3:
            raise InputError(wording.no_answer(STATUSES[1]))
        detailed = len(panel.names) <= MOST_DETAILED
        keep = whole if len(panel.names) == 1 else without_paths if detailed else without_details
        evidence = weigh_panel(panel, assumptions, keep)
        status: Any = np.array(evidence.status)
        status[list(panel.faults)] = [STATUSES.index(fault) for fault in panel.faults.values()]
        result = Comparison(panel, assumptions, evidence._replace(status=status))
        if panel.is_single:
            result.require_answer()
        return result

    def require_answer(self) -> None:
        """Raise an `InputError` if any series has no answer."""
        if code := self._evidence.status.max():
            raise InputError(wording.no_answer(STATUSES[code]))

    def _each(self, numbers: Any) -> Any:
        return numbers[0].item() if self._panel.is_single else numbers

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, name: Any) -> "Comparison":
        """One series' comparison, by its name, or by its number if the series have no names."""
        if name not in self.names:
            raise KeyError(name)
        return self._at(self.names.index(name))

    def __iter__(self) -> Any:
        return map(self._at, range(len(self)))

    def _at(self, place: int) -> "Comparison":
        evidence = jax.tree.map(lambda x: x[place : place + 1], self._evidence)
        return Comparison(self._panel.select(place), self.assumptions, evidence)

    @functools.cached_property
    def _alone(self) -> Panel:
        if len(self) > 1:
            raise InputError(f"Pick one series first, as in result[{self.names[0]!r}].")
        self.require_answer()
        return self._panel.select(0)

    def times(self) -> Any:
        """One series' times at which it has values, in order."""
        return self._alone.labels[0]

    def values(self) -> np.ndarray:
        return self._alone.sheets[0].data.values[0]

    def observations(self) -> Observations:
        """One series as `weigh` takes it."""
        return curves.observations(self._alone)

    @functools.cached_property
    def _findings(self) -> list[dict[str, Any]]:
        if self.assumptions.plain:
            return [{}] * len(self)
        leaves, tree = jax.tree.flatten(self._evidence._replace(details=None))
        each = zip(
            (jax.tree.unflatten(tree, row) for row in zip(*leaves, strict=True)),
            self._panel.known_times(),
            self._panel.collect("median_step").tolist(),
            strict=True,
        )
        return [findings.as_data(*one) for one in each]

    @property
    def findings(self) -> Any:
        """What the default comparison found beside the verdict: a dict, or one for each series.

        "seasons" lists each "period" (in `unit`), its "steps" and its "size" from trough to peak.
        "wild_values" lists the "time" and "size" of the five largest of "wild_count". "shift",
        "slope_change", "large_shock", "far_start", "wandering_drift", "noise" and "momentum" each
        have a "probability", and if that is over a half, a "time", "size", "sd" or "correlation".
        "pattern_left" says whether the best model's residuals are still correlated.
        """
        return self._findings[0] if self._panel.is_single else self._findings

    @property
    def verdict(self) -> Any:
        """One line in plain words. It says "undecided" of whatever is under 90% probable."""
        evidence, models = self._evidence, self.assumptions.models
        rows = np.transpose([evidence.probability[name] for name in models]).tolist()
        each = zip(evidence.status, rows, self._findings, self._doubts, strict=True)
        lines = [
            wording.no_answer(STATUSES[code])
            if code
            else wording.verdict(
                dict(zip(models, row, strict=True)), findings.clause(found, self.unit), doubt
            )
            for code, row, found, doubt in each
        ]
        return lines[0] if self._panel.is_single else lines

    def _short_verdicts(self) -> list[str]:
        evidence = self._evidence
        status = np.array(STATUSES)[evidence.status]
        return wording.short_verdicts(evidence.probability, status, self._doubts)

    @in_float64
    def estimates(self, model: str | None = None, coverage: float = 0.95) -> dict[str, Interval]:
        """Medians and intervals for "half_life", "drift", "level" and "sigma", in the user's units.

        Each supposes `model`, or else the most probable model that has that quantity. The level
        is that of the line at the first time. The drift has a flat prior here, under any method.
        """
        if model is not None:
            require_choice("model", model, self.assumptions.models)
        if not 0 < coverage < 1:
            raise InputError(f"coverage must lie between 0 and 1, not {coverage}.")

        def intervals(evidence: Evidence) -> dict[str, Interval]:
            return estimate(evidence, self.assumptions, model, coverage)

        if self._evidence.details is None:
            found = weigh_panel(self._panel, self.assumptions, intervals)
        else:
            found = intervals(self._evidence)
        return {name: jax.tree.map(self._each, found[name]) for name in HOMES if name in found}

    @in_float64
    def half_life_curve(self, half_lives: Any = None, points: int = 40) -> "pd.DataFrame":
        """The log Bayes factors against "brownian" if ln 2/α were known, at each of `half_lives`.

        By default those are `points` across the prior's range, and some more near the peak.
        """
        import pandas as pd

        panel = self._alone
        if half_lives is None:
            ends = self._evidence.half_life_range[0]
            if self.assumptions.alpha is not None:
                ends = ends * [0.1, 10]
            # A long series' peak is narrower than any fixed spacing.
            peak = self.estimates().get("half_life")
            close: Any = np.geomspace(peak.lower, peak.upper, points // 5) if peak else []
            half_lives = np.sort(np.concatenate([np.geomspace(ends[0], ends[1], points), close]))
        half_lives = np.atleast_1d(np.asarray(half_lives, float))
        if not np.all(np.isfinite(half_lives) & (half_lives > 0)):
            raise InputError("Half-lives must be positive and finite.")
        factors = curves.by_half_life(panel, self.assumptions, half_lives)
        columns = {name: factors[name] for name in self.assumptions.models}
        return pd.DataFrame(columns, pd.Index(half_lives, name="half_life"))

    def sensitivity(
        self,
        bounds: Mapping[str, tuple[float, float]] | None = None,
        *,
        model: str | None = None,
        against: str | None = None,
        quantity: str | None = None,
        threshold: float | None = None,
    ) -> VerdictSensitivity:
        """What the lead of `model`, by default the best, over `against` or the others rests on.

        Args:
            bounds: (low, high) by assumption, for the search for a tipping point. By default the
                three that matter most get wide bounds; with `{}` there is no search.
            quantity: "log_bayes_factor", "log_odds" or "probability". By default the first, or
                the second if the models' prior weights differ or have bounds.
            threshold: where the verdict flips: 0, or 0.5 for a probability.
        """
        single, data = self._at(0), self.observations()
        subject = sensitivity.Subject(
            data, self.times(), self.unit, single.log_bayes_factor, single.doubt
        )
        assumptions = spell_out(data, self.assumptions)
        return sensitivity.analyse(
            subject, assumptions, model, against, quantity, bounds, threshold
        )

    def fit_alpha(
        self, model: str | None = None, bounds: tuple[float, float] | None = None
    ) -> Maximum:
        """The α of highest marginal likelihood under `model`, by default the best that has one.

        `bounds` default to the range of half-lives that was assumed, or to a factor of 100.
        """
        reverting = [x for x in self.assumptions.models if x in HOMES["half_life"]]
        chances = self._at(0).probability
        model = model or max(reverting, key=lambda x: chances[x], default="mean_reverting")
        return curves.fit_alpha(self._alone, self.assumptions, self._evidence, model, bounds)

    def over_time(self, points: int = 60) -> "pd.DataFrame":
        """How the evidence built up: what `compare` would have said at up to `points` times."""
        size = len(self.values())
        ends = np.unique(np.linspace(size, 4, max(min(points, size), 1)).round().astype(int))
        return self._in_windows(0 * ends, ends)

    def rolling(self, window: int, stride: int = 1) -> "pd.DataFrame":
        """The comparison of every `stride`-th run of `window` values, by the run's last time."""
        size = len(self.values())
        if not 4 <= window <= size or window % 1:
            raise InputError(f"The window must be from 4 to {size:,} values, not {window}.")
        if not stride >= 1 or stride % 1:
            raise InputError(f"The stride must be a whole number from 1 on, not {stride}.")
        ends = np.arange(size, int(window) - 1, -int(stride))[::-1]
        return self._in_windows(ends - int(window), ends)

    @in_float64
    def _in_windows(self, starts: np.ndarray, ends: np.ndarray) -> "pd.DataFrame":
        import pandas as pd

        evidence = curves.in_windows(self._alone, self.assumptions, starts, ends)
        index = pd.Index(self.times()[ends - 1], name="time")
        return pd.DataFrame({"points": ends - starts} | self._columns(evidence), index)

    def _columns(self, evidence: Evidence) -> dict[str, Any]:
        columns = {"status": np.array(STATUSES)[evidence.status]}
        for field in ("probability", "log_bayes_factor"):
            columns |= {
                f"{field}_{x}": getattr(evidence, field)[x] for x in self.assumptions.models
            }
        return columns

    def to_frame(self, intervals: bool = True) -> "pd.DataFrame":
        """One row a series. Leaving out the intervals saves most of the time for many series."""
        import pandas as pd

        columns = {"points": self._panel.collect("count") + 1} | self._columns(self._evidence)
        columns |= {"verdict": self.verdict, "blemish": self.blemish, "clock": self.clock}
        if not self.assumptions.plain:
            columns |= findings.as_columns(self._findings)
        columns["integration_error"] = self.integration_error
        for name, (median, *rest) in self.estimates().items() if intervals else ():
            columns[name] = median
            columns |= {f"{name}_{x}": y for x, y in zip(Interval._fields[1:], rest, strict=True)}
        return pd.DataFrame(columns, pd.Index(self.names, name="series", tupleize_cols=False))

    def to_csv(self, path: Any = None) -> str | None:
        """Write `to_frame()`, or return it as text. Names stay text in a spreadsheet."""
        return write_csv(self.to_frame(), path)

    def to_dict(self) -> Any:
        """Plain numbers and strings: a dict for one series, a list of them for many."""
        fields = ["status", "verdict", "log_bayes_factor", "probability", "blemish"]
        fields += ["blemish_probability", "far_start_probability", "clock", "integration_error"]
        fields += ["doubt"]
        shared = {field: getattr(self, field) for field in fields}
        shared["estimates"] = {name: x._asdict() for name, x in self.estimates().items()}

        def pick(item: Any, place: int) -> Any:
            if isinstance(item, dict):
                return {key: pick(value, place) for key, value in item.items()}
            item = item if self._panel.is_single else item[place]
            return item.item() if isinstance(item, np.generic) else item

        plain_findings = jax.tree.map(findings.plain_value, self._findings)
        documents = [
            {"series": name, **pick(shared, place), "findings": found, "time_unit": self.unit}
            for place, (name, found) in enumerate(zip(self.names, plain_findings, strict=True))
        ]
        return documents[0] if self._panel.is_single else documents

    @in_float64
    def plot(self, windows: "pd.DataFrame | None" = None) -> "Figure":
        """One series with its fits and the two curves of evidence; for many, their verdicts.

        `windows`, from `rolling`, are drawn in place of the answer as the data came in.
        """
        from jdiff.report.figures.comparison import plot_comparison, plot_probabilities

        if len(self) > 1:
            return plot_probabilities(self.names, self.probability, self._short_verdicts())
        single, values, times = self._at(0), self.values(), self.times()
        details = self._evidence.details
        if details is None or details.removed is None:
            details = weigh_panel(self._alone, self.assumptions, whole).details
        details = jax.tree.map(lambda x: x[0], details)
        elapsed, adjusted = self._alone.sheets[0].data.times[0], values
        if single.clock == "observations":
            elapsed = np.linspace(0, elapsed[-1], elapsed.size)
        if details.removed is not None:
            adjusted = values - details.removed[: len(values)]
        at = np.unique(np.linspace(0, len(values) - 1, _MOST_DRAWN).round().astype(int))
        paths = expected_paths(details, elapsed, adjusted, at)
        label = "The answer as the data came in"
        points = int(np.clip(1e6 // len(values), 8, 60))
        if windows is None:
            windows = self.over_time(points)
        else:
            label = f"The answer from each run of {windows['points'].iloc[0]:,} values"
        found, models = single.findings, self.assumptions.models
        cleaned = found and (found["seasons"] or found["wild_count"])
        return plot_comparison(
            (times, values),
            (times[at], {name: paths[name] for name in models}),
            dict(self.half_life_curve(points=min(points, 40)).items()),
            {name: windows[f"probability_{name}"] for name in models},
            adjusted=adjusted if cleaned else None,
            marks=findings.marks(found),
            title=single.verdict,
            history_title=label,
            name=self.names[0],
            unit=self.unit,
        )

    def blocks(self) -> list[str | Table]:
        rough = wording.roughness(self._evidence, self._panel.is_single)
        if not self._panel.is_single:
            counts = self._panel.collect("count") + 1
            sideways = isinstance(self.names, range) and counts.max() < min(len(self), 12)
            hint = ["Each row was taken as a series. If the columns are, transpose the array."]
            tables = wording.overview(self, counts, self._short_verdicts())
            return [*tables, *hint * int(sideways), *rough]
        if self.status != "ok":
            return [self.verdict]
        times, (sheet,) = self.times(), self._alone.sheets
        name = "" if self.names[0] is None else f"{quoted(self.names[0])}: "
        span = f"{len(times):,} values from {describe_time(times[0])} to {describe_time(times[-1])}"
        lines = [wording.PLAIN]
        if not self.assumptions.plain:
            lines = findings.sentences(self.findings, self.blemish_probability, self.unit)
        if not sheet.regular[0]:
            lines.append(wording.uneven_times(self.clock, self.assumptions.clock is None))
        return [
            f"{name}{span}\n{self.verdict}",
            wording.model_table(self.probability, self.log_bayes_factor),
            wording.KEY,
            wording.estimate_table(self.estimates(), self.unit, sheet.data.duration[0]),
            "\n".join(lines),
            *rough,
        ]
