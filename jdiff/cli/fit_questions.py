"""`jdiff fit`: the questions that flags ask about a curve."""

from typing import Any, NamedTuple

from jdiff.binary import Fit
from jdiff.binary.results.pooled import Curve
from jdiff.binary.results.questions import rows_at
from jdiff.report import Table
from jdiff.timeaxis import describe_time


class Questions(NamedTuple):
    """`--above`, `--higher` and `--effects`."""

    above: float | None
    higher: tuple[str, str] | None
    effects: bool

    def check(self, time: Any) -> None:
        """Refuse, before any sampling, a time that a fit over these times will not have."""
        for wanted in self.higher or ():
            rows_at(time, wanted)

    def answers(self, curve: Fit | Curve) -> dict[str, Any]:
        """As they go into JSON."""
        found: dict[str, Any] = {}
        if self.above is not None:
            found["first_above"] = {"level": self.above, "time": curve.first_above(self.above)}
        if self.higher is not None:
            chance = curve.probability_higher(*self.higher)
            found["higher"] = {"at": self.higher[0], "than": self.higher[1], "probability": chance}
        if self.effects and isinstance(curve, Fit):
            found["effects"] = {name: x._asdict() for name, x in curve.effects.items()}
        return found


def in_words(answers: dict[str, Any]) -> list[str | Table]:
    blocks: list[str | Table] = []
    if first := answers.get("first_above"):
        when = "never stays" if first["time"] is None else "stays"
        since = "" if first["time"] is None else f" from {describe_time(first['time'])} on"
        blocks.append(
            f"With 95% certainty, the probability {when} above {first['level']:g}{since}."
        )
    if higher := answers.get("higher"):
        blocks.append(
            "It is higher at {at} than at {than} with probability {probability:.3f}.".format(
                **higher
            )
        )
    if effects := answers.get("effects"):
        rows = [[name, *effect.values()] for name, effect in effects.items()]
        title = "Average effects on the probability, of a rise by 1 or against the average label"
        blocks.append(Table(["", "mean", "5%", "95%"], rows, title, max_rows=200))
    return blocks
