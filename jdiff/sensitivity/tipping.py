"""The smallest change of the assumptions, within bounds, that flips a verdict."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jdiff.errors import InputError
from jdiff.report import Report, Table
from jdiff.runtime.precision import in_float64
from jdiff.sensitivity.objective import Objective
from jdiff.sensitivity.search import Bounds, Box, Slopes, descend, signed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CURVE_POINTS = 17
MOST_BOUNDS = 50
Words = Mapping[str, Callable[[float], str]]


class Curve(NamedTuple):
    """The quantity as one assumption crosses its bounds and the others stay.

    Attributes:
        holds: The range around `at` in which the verdict was seen to hold.
        flips: For each end of that range, whether the verdict was seen to flip there.
    """

    numbers: np.ndarray
    values: np.ndarray
    at: float
    derivative: float
    holds: tuple[float, float]
    flips: tuple[bool, bool]


@dataclass(frozen=True, eq=False, repr=False)
class Tipping(Report):
    """Where the verdict, the side of `threshold` on which `value` lies, would flip.

    Attributes:
        curves: One assumption at a time.
        range: The lowest and the highest value found within the bounds.
        point: The nearest assumptions found to flip the verdict, or None. Distance is in shares of
            each range of bounds, on the log scale where they are positive.
        value_there: The quantity, evaluated at `point`.
        noise: The Monte Carlo error of each value, or 0.
        words: How to write an assumption's values, where plain numbers will not do.
    """

    quantity: str
    value: float
    threshold: float
    curves: dict[str, Curve]
    range: tuple[float, float]
    point: dict[str, float] | None
    value_there: float | None
    noise: float = 0.0
    words: Words = field(default_factory=dict)

    def sentences(self) -> list[str]:
        """The findings in plain words: each assumption alone, then all together."""
        lines = [self._alone(name, curve) for name, curve in self.curves.items()]
        low, high = self.range
        span = f"{low:.3g} to {high:.3g}" + (f", each ± {self.noise:.1g}" if self.noise else "")
        lines.append(f"Within the bounds, the {self.quantity} runs from {span}.")
        if self.point is None:
            return [*lines, "The search found no change within the bounds that flips the verdict."]
        moves = {name: (self.curves[name].at, number) for name, number in self.point.items()}
        changes = [self._change(name, *ends) for name, ends in moves.items() if ends[0] != ends[1]]
        return [*lines, f"The smallest change found that flips it: {', '.join(changes)}."]

    def _change(self, name: str, old: float, new: float) -> str:
        if self._say(name, old) == self._say(name, new):
            return f"{name} by {new - old:+.2g}"
        return f"{name} from {self._say(name, old)} to {self._say(name, new)}"

    def _say(self, name: str, number: float) -> str:
        return self.words.get(name, "{:.4g}".format)(number)

    def _alone(self, name: str, curve: Curve) -> str:
        low, high = (self._say(name, end) for end in curve.holds)
        spans: dict[Any, str] = {
            (False, False): f"from {low} to {high}",
            (True, False): f"above {low} (tried up to {high})",
            (False, True): f"below {high} (tried down to {low})",
            (True, True): f"from {low} to {high}, and flips at both ends",
        }
        return f"The verdict holds for any {name} {spans[curve.flips]}."

    def to_dict(self) -> dict[str, Any]:
        plain = {
            name: getattr(self, name)
            for name in ("threshold", "range", "point", "value_there", "noise")
        }
        curves = {name: curve._asdict() for name, curve in self.curves.items()}
        return plain | {"curves": curves, "sentences": self.sentences()}

    def plot(self) -> "Figure":
        """Each curve, with its tangent and its tipping points."""
        from jdiff.report.figures.sensitivity import sensitivity_figure

        return sensitivity_figure("", tipping=self)

    def blocks(self) -> list[str | Table]:
        return ["\n".join(self.sentences())]


@in_float64
def tipping_point(
    function: Callable[[Any], Any],
    at: Any,
    bounds: Bounds,
    threshold: float = 0.0,
    *,
    noise: float = 0.0,
    quantity: str = "value",
) -> Tipping:
    """The smallest change of `at`, within `bounds`, that takes `function` across `threshold`.

    The search is local, from several starts: finding no such change does not prove there is none.

    Args:
        bounds: (low, high) for each number that may change, by its path in `at`.
        noise: The Monte Carlo error of `function`, if it has one.
    """
    return search(Objective.of(function, at, list(bounds), noise), bounds, threshold, quantity)


def search(
    objective: Objective,
    bounds: Bounds,
    threshold: float,
    quantity: str,
    words: Words | None = None,
) -> Tipping:
    """`tipping_point` for an objective that is already compiled."""
    if not 1 <= len(bounds) <= MOST_BOUNDS:
        raise InputError(f"Give bounds for 1 to {MOST_BOUNDS} assumptions, not {len(bounds)}.")
    box = Box(objective.only(bounds), bounds)
    if not np.isfinite(np.append(box.ends, threshold)).all():
        raise InputError("A tipping point needs finite bounds and a finite threshold.")
    origin = box.origin()
    value = box(origin)[0]
    margin = signed(box, 1 if value >= threshold else -1, threshold)
    curves = {name: _curve(box, margin, axis) for axis, name in enumerate(bounds)}

    for direction in (margin, signed(box, -1 if value >= threshold else 1)):
        downhill = np.where(direction(origin)[1] > 0, box.low, box.high)
        for start in (_lowest(box, direction), downhill):
            if np.isfinite(np.append(*box(start))).all():
                descend(direction, start, box)
    point = value_there = None
    if _nearest_flip(box, margin) is not None:
        _approach(box, margin)
        nearest: Any = _nearest_flip(box, margin)
        point = dict(zip(bounds, box.numbers(nearest).tolist(), strict=True))
        value_there = box(nearest)[0]
    values = [value for value, _ in box.seen.values()]
    extremes = float(np.nanmin(values)), float(np.nanmax(values))
    found = curves, extremes, point, value_there
    return Tipping(quantity, value, threshold, *found, objective.noise, words or {})


def _curve(box: Box, margin: Slopes, axis: int) -> Curve:
    origin, unit = box.origin(), np.eye(len(box.low))[axis]
    places = np.linspace(box.low[axis], box.high[axis], CURVE_POINTS)
    holds, flips = [], []
    for side in (places[places < 0][::-1], places[places > 0]):
        last, flipped = origin, False
        for place in side:
            height = margin(place * unit)[0]
            if flipped := bool(height < 0):
                last = _crossing(box, margin, last, place * unit)
            if not height >= 0:
                break
            last = place * unit
        holds.append(float(box.numbers(last)[axis]))
        flips.append(flipped)
    return Curve(
        np.array([box.numbers(place * unit)[axis] for place in places]),
        np.array([box(place * unit)[0] for place in places]),
        float(box.objective.start[axis]),
        float((box(origin)[1] / box.stretch(origin))[axis]),
        (holds[0], holds[1]),
        (flips[0], flips[1]),
    )


def _crossing(box: Box, margin: Slopes, held: np.ndarray, flipped: np.ndarray) -> np.ndarray:
    """A point just on the flipped side, between one where the verdict holds and one where not."""
    resolution = max(box.objective.noise / 10, 1e-9)
    for _ in range(60):
        span = held - flipped
        height, slope = margin(flipped)
        if -height <= resolution or np.abs(span).max() <= resolution:
            break
        # Newton's step, aimed a little short so that it stays flipped; else, or then, a halving.
        share = (-height - resolution / 2) / max(slope @ span, 1e-300)
        for trial in (flipped + span * min(share, 1), None):
            trial = (held + flipped) / 2 if trial is None else trial
            if margin(trial)[0] < 0:
                flipped = trial
                if -margin(trial)[0] < -height / 2:
                    break
            else:
                held = trial
    return flipped


def _lowest(box: Box, function: Slopes) -> np.ndarray:
    points = np.array(list(box.seen))
    return points[np.nanargmin([function(point)[0] for point in points])]


def _nearest_flip(box: Box, margin: Slopes) -> np.ndarray | None:
    """Of the points evaluated, so that whatever is reported has been confirmed."""
    flipped = [point for point in map(np.array, box.seen) if margin(point)[0] < 0]
    return min(flipped, key=lambda point: point @ point, default=None)


def _approach(box: Box, margin: Slopes) -> None:
    """Look for flips nearer to the start: least |point|² with margin 0, by augmented Lagrangian."""
    origin = box.origin()
    point = _crossing(box, margin, origin, _nearest_flip(box, margin))  # type: ignore[arg-type]
    steepness = float(np.linalg.norm(margin(point)[1]))
    if len(point) == 1 or not steepness > 0:
        return
    # In the margin's own units, so that its noise means the same to the descent.
    reach = max(float(np.linalg.norm(point)), 1e-9)
    spring, stiffness, pull = steepness / reach, 10 / (steepness * reach), 1.0

    def lagrangian(point: np.ndarray) -> tuple[float, np.ndarray]:
        height, slope = margin(point)
        value = spring * point @ point / 2 + height * (pull + stiffness * height / 2)
        return value, spring * point + (pull + stiffness * height) * slope

    for _ in range(6):
        point = descend(lagrangian, point, box, 30).point
        pull += stiffness * margin(point)[0]
    for excess in (0, 1e-6, 1e-4, 1e-2, 0.1):
        beyond = np.clip(point * (1 + excess), box.low, box.high)
        if margin(beyond)[0] < 0:
            _crossing(box, margin, origin, beyond)
            return
