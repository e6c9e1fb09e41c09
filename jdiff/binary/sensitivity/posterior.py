"""What `Fit.sensitivity` returns: the fit under other priors, from its own draws."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jdiff.binary.results.record import FitRecord
from jdiff.binary.sensitivity.numbers import free_numbers, numbers_of, scales_of
from jdiff.binary.sensitivity.scores import scores_of
from jdiff.errors import InputError
from jdiff.report import Report, Table
from jdiff.sensitivity import Estimated, Influence, Local, PowerScaling, covariance, power_scale
from jdiff.sensitivity.derivatives import steps
from jdiff.sensitivity.objective import position
from jdiff.sensitivity.posterior import batched, over_batches
from jdiff.timeaxis import describe_time

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_VALUES_AT_ONCE = 2**21


class Shift(NamedTuple):
    """The posterior mean that an assumption moves most, in posterior sds for a change of 100%."""

    quantity: str
    size: float
    error: float


class FitSensitivity(Report):
    """The derivatives of posterior means in every prior's numbers and in a fixed ν.

    Attributes:
        assumptions: The value of each, by a name such as "level_sd.scale" or "nu".
        evidence: The derivatives of the log evidence, though not its value.
    """

    def __init__(self, fit: FitRecord) -> None:
        self._fit, numbers, scores = fit, numbers_of(fit.series.target), scores_of(fit)
        names = [name for name in free_numbers(numbers) if name in scores.names]
        if not names:
            raise InputError("This model has no prior, and no nu, whose numbers could vary.")
        self._scores = scores.values[..., [scores.names.index(name) for name in names]]
        self._log_prior, self._direct = scores.log_prior, scores.direct
        self.assumptions = {name: numbers[name].value for name in names}
        at, scales = list(self.assumptions.values()), scales_of(numbers)
        self._steps = steps(names, at, scales)
        slope, errors = over_batches(batched(self._scores).mean(1))
        self.evidence = Local.of(
            "log evidence", names, at, np.nan, slope, scales=scales, errors=errors
        )
        self._found: dict[str, Estimated] = {}

    def derivative(self, quantity: Any, assumption: str) -> Estimated:
        """The derivative of a posterior mean, and its Monte Carlo error.

        Args:
            quantity: A name that `Fit.draws` knows, or your own function of the draws as an array
                (chain, draw, ...). With a fixed ν, yours must not depend on ν itself: one made
                from the probabilities does.
        """
        place = position(list(self.assumptions), assumption)
        return Estimated(*(part[..., place][()] for part in self._derivatives(quantity)))

    def weight_derivative(self, quantity: Any) -> Estimated:
        """The derivative of a posterior mean in the weight of each time's log likelihood."""
        draws = self._draws(quantity)
        if draws.ndim > 2:
            raise InputError("Give one number a draw, such as fit.draws('probability')[:, :, 7].")
        return Estimated(*(x[0] for x in covariance(draws[..., None], self._fit.log_likelihood)))

    @cached_property
    def shifts(self) -> dict[str, Shift]:
        """By assumption, the largest first, over the parameters and the probabilities."""
        fit, rows = self._fit, []
        for name in [*fit.run.draws.constants, "probability"]:
            spread = self._draws(name).std((0, 1)).reshape(-1, 1)
            scale = self._steps / np.where(spread > 0, spread, np.inf)
            rows.append([x.reshape(scale.shape) * scale for x in self._derivatives(name)])
        sizes, errors = np.concatenate(rows, axis=1)
        labels, shifts = list(fit.parameters), {}
        for column, (name, row) in enumerate(
            zip(self.assumptions, abs(sizes).argmax(0), strict=True)
        ):
            at_time = row - len(labels)
            label = (
                labels[row] if at_time < 0 else f"probability at {describe_time(fit.time[at_time])}"
            )
            shifts[name] = Shift(label, float(sizes[row, column]), float(abs(errors[row, column])))
        return dict(sorted(shifts.items(), key=lambda item: -abs(item[1].size)))

    def power_scale(self, quantity: Any) -> PowerScaling:
        """Power-scaling of the prior and of the likelihood, for one number a draw."""
        draws = self._draws(quantity)
        if draws.ndim > 2:
            raise InputError("Give one number a draw, such as fit.draws('probability')[:, :, 7].")
        return power_scale(draws, self._log_prior, self._log_likelihood)

    @cached_property
    def power_scaling(self) -> dict[str, PowerScaling]:
        """Of each parameter."""
        constants = self._fit.kept_constants().values()
        columns = (x[:, :, *index] for x in constants for index in np.ndindex(x.shape[2:]))
        return dict(zip(self._fit.parameters, map(self.power_scale, columns), strict=True))

    @cached_property
    def influence(self) -> Influence:
        """The sd of each time's log likelihood, which bounds what its weight does to any mean."""
        meaning = "the most that one's weight can move any posterior mean, in posterior sds"
        return Influence(meaning, self._fit.time, self._fit.log_likelihood.std((0, 1)))

    def sentence(self) -> str:
        name, shift = next(iter(self.shifts.items()))
        return (
            f"The fit leans most on {name}. A change of 10% in it, or in any other assumption, "
            f"moves no posterior mean by more than about {abs(shift.size) / 10:.2g} posterior sd."
        )

    def to_dict(self) -> dict[str, Any]:
        rows = [
            {"name": name, "value": self.assumptions[name], "largest_shift": shift._asdict()}
            | {
                "log_evidence": {
                    k: c[name] for k, c in self.evidence.columns().items() if k != "value"
                }
            }
            | {"derivative": self._by_parameter(name, 0), "error": self._by_parameter(name, 1)}
            for name, shift in self.shifts.items()
        ]
        scaling = self.power_scaling.items()
        return {
            "sentence": self.sentence(),
            "assumptions": rows,
            "power_scaling": {n: x._asdict() | {"diagnosis": x.diagnosis} for n, x in scaling},
            "influence": self.influence.to_dict(),
        }

    def plot(self) -> "Figure":
        """Each assumption's largest shift, and each observation's influence."""
        from jdiff.report.figures.sensitivity import sensitivity_figure

        bars = {name: shift.size for name, shift in self.shifts.items()}
        label = "largest shift of a posterior mean for a change of 100%, in posterior sds"
        return sensitivity_figure(self._fit.title, bars, None, self.influence, label)

    def blocks(self) -> list[str | Table]:
        rows = [
            [name, self.assumptions[name], x.quantity, _rough(*x[1:]), self._evidence_cell(name)]
            for name, x in self.shifts.items()
        ]
        header = ["assumption", "value", "moves most", "by, in posterior sds", "log evidence"]
        title = "Rates of change, for 100% of each assumption (for a location, one prior sd):"
        blocks: list[str | Table] = [self.sentence(), Table(header, rows, title)]
        if scaling := self.power_scaling.items():
            rows = [[n, f"{x.prior:.3f}", f"{x.likelihood:.3f}", x.diagnosis] for n, x in scaling]
            title = "Power-scaling; from 0.05 on, a parameter is sensitive:"
            blocks.append(Table(["parameter", "prior", "likelihood", "diagnosis"], rows, title))
        doubt = [] if self._fit.converged else ["NOT CONVERGED: do not rely on these derivatives."]
        return [*doubt, *blocks, *self.influence.blocks()]

    def _evidence_cell(self, name: str) -> str:
        step = self._steps[list(self.assumptions).index(name)]
        return _rough(self.evidence.elasticity[name], self.evidence.columns()["error"][name] * step)

    @cached_property
    def _log_likelihood(self) -> np.ndarray:
        return self._fit.log_likelihood.sum(-1)

    def _by_parameter(self, assumption: str, part: int) -> dict[str, float]:
        columns = [
            self.derivative(name, assumption)[part] for name in self._fit.run.draws.constants
        ]
        entries = (float(entry) for column in columns for entry in np.ravel(column))
        return dict(zip(self._fit.parameters, entries, strict=True))

    def _draws(self, quantity: Any) -> np.ndarray:
        """Those of the draws whose paths were kept."""
        draws = self._fit.draws(quantity) if isinstance(quantity, str) else np.asarray(quantity)
        if draws.shape[:2] == self._fit.run.draws.start.shape[:2]:
            draws = draws[:, :: self._fit.run.stride]
        if draws.shape[:2] != self._scores.shape[:2]:
            shape = self._scores.shape[:2]
            raise InputError(f"A quantity's shape must begin with {shape}, not be {draws.shape}.")
        return draws

    def _derivatives(self, quantity: Any) -> Estimated:
        """With the quantity's own axes, then one for the assumptions."""
        name = quantity if isinstance(quantity, str) else None
        if name in self._found:
            return self._found[name]
        draws = self._draws(quantity)
        columns = draws.reshape(*draws.shape[:2], -1)
        width, parts = max(_VALUES_AT_ONCE // columns[..., 0].size, 1), []
        for first in range(0, columns.shape[2], width):
            some, direct = slice(first, first + width), None
            for number, slopes in self._direct.items() if name == "probability" else ():
                own = slopes[:, some, None] * (np.array(list(self.assumptions)) == number)
                direct = own if direct is None else direct + own
            parts.append(covariance(columns[..., some], self._scores, direct))
        found = Estimated(*np.concatenate(parts, axis=1).reshape(2, *draws.shape[2:], -1))
        if name is not None:
            self._found[name] = found
        return found


def _rough(value: float, error: float) -> str:
    return f"{value:+.3f} ± {abs(error):.3f}"
