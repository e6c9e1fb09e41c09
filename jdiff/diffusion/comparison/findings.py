"""What the default comparison found in one series, as plain data and in words."""

import itertools
import math
from typing import Any

import numpy as np

from jdiff.diffusion.comparison.assumptions import Assumptions
from jdiff.diffusion.comparison.error_models import BLEMISHES
from jdiff.diffusion.comparison.estimates import HOMES
from jdiff.diffusion.comparison.events import EVENTS
from jdiff.diffusion.comparison.evidence import Evidence
from jdiff.diffusion.comparison.wording import DECIDED, about, percent
from jdiff.timeaxis import describe_duration, describe_time

REPORTED = 0.5  # the probability above which a finding is stated
_PATTERN_SCORE = 3.5  # chance alone gives this to about one series in 4,000
_SAME_PERIOD = 0.02
_SLIGHT = 0.1  # a correlation that needs no name
DOUBTS = (
    "",
    "the best model leaves a pattern in the series that could decide the verdict",
    "the half-life piles up at the longest that is allowed",
    "the half-life piles up at the shortest that is allowed",
)
_BLEMISH_WORDS = {
    "none": "a clean series (no noise, momentum or falling volatility)",
    "momentum": "momentum (each change carries over into the next)",
    "volatility": "falling volatility (the early shocks are larger)",
    "noise": "noise (each value has a passing error of its own)",
    "correlated_noise": "correlated noise (errors that last for a few steps)",
    "cycle": "a cycle (swings that overshoot, with no fixed period)",
}


def doubts(evidence: Evidence, given: Assumptions, median_step: Any, duration: Any) -> np.ndarray:
    """For each series, the first of `DOUBTS` that stands against a verdict on reversion."""
    if evidence.findings is None:
        return np.full(len(evidence.status), "")
    best, (fast, slow) = evidence.findings.best, evidence.findings.at_bounds.T > REPORTED
    shortest, longest = evidence.half_life_range.T
    sides: dict[bool, Any] = dict.fromkeys((False, True), -np.inf)
    for name in given.models:
        support = evidence.log_bayes_factor[name] + math.log(given.model_prior[name] + 1e-300)
        with np.errstate(invalid="ignore"):
            sides[name in HOMES["level"]] = np.logaddexp(sides[name in HOMES["level"]], support)
    lead = sides[True] - sides[False]
    decided = np.isfinite(lead) & (np.abs(lead) > math.log(DECIDED / (1 - DECIDED)))
    ranged = decided & (given.alpha is None)
    # A walk piles up at the whole span, and white noise at a quarter step. Neither is in doubt.
    found = [
        decided & (best.pattern_score > _PATTERN_SCORE) & (best.pattern > np.abs(lead)),
        ranged & slow & ((lead > 0) | (longest < duration / 2)),
        ranged & fast & (shortest > median_step / 2),
    ]
    return np.select(found, DOUBTS[1:], "")


def as_data(evidence: Evidence, time_of: Any, median_step: float) -> dict[str, Any]:
    """See `Comparison.findings`. `evidence` is one series', and `time_of` takes an index."""
    if evidence.findings is None or evidence.status:
        return {}
    cleaning, event_probability, wander, best, _ = evidence.findings
    seasons = zip(*(x.tolist() for x in cleaning[:3]), strict=True)
    wild = zip(cleaning.wild_index.tolist(), cleaning.wild_size.tolist(), strict=True)
    found: dict[str, Any] = {
        "seasons": [
            {"period": period, "steps": period / median_step, "size": size, "probability": chance}
            for period, chance, size in seasons
            if chance > REPORTED
        ],
        "wild_count": int(cleaning.wild_count),
        "wild_values": [{"time": time_of(at), "size": size} for at, size in sorted(wild) if size],
    }
    # What one fit left of a season, the next may have taken.
    periods = np.log([season["period"] for season in found["seasons"]])
    is_new = ~np.tril(np.abs(periods - periods[:, None]) < _SAME_PERIOD, -1).any(axis=1)
    found["seasons"] = list(itertools.compress(found["seasons"], is_new))
    for index, name in list(enumerate(EVENTS))[1:]:
        found[name] = {"probability": float(event_probability[index])}
        if best.event == index and event_probability[index] > REPORTED:
            size, sd = float(best.event_size), float(best.event_sd)
            found[name] |= {"time": time_of(int(best.event_index)), "size": size, "sd": sd}
    found["wandering_drift"] = {"probability": float(wander)}
    chances = dict(zip(BLEMISHES, evidence.blemish_probability.tolist(), strict=True))
    found["noise"] = {"probability": chances["noise"] + chances["correlated_noise"]}
    if "noise" in BLEMISHES[best.blemish] and found["noise"]["probability"] > REPORTED:
        found["noise"]["sd"] = float(best.noise_sd)
    found["momentum"] = {"probability": chances["momentum"]}
    if best.momentum and chances["momentum"] > REPORTED:
        found["momentum"]["correlation"] = float(best.momentum)
    found["pattern_left"] = bool(best.pattern_score > _PATTERN_SCORE)
    return found


def plain_value(value: Any) -> Any:
    """A number or a truth as it is, and a date as text."""
    value = value.item() if isinstance(value, np.number) else value
    return value if isinstance(value, int | float) else describe_time(value)


def as_columns(many: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """The main findings of each series, for a table."""
    rows = [x | {"season": (x.get("seasons") or [{}])[0]} for x in many]
    fields = {"season": ("period", "size"), "noise": ("sd",)}
    fields |= dict.fromkeys(("shift", "slope_change"), ("probability", "time", "size"))
    columns = {
        f"{part}_{field}": [row.get(part, {}).get(field) for row in rows]
        for part, names in fields.items()
        for field in names
    }
    return columns | {"wild_count": [row.get("wild_count") for row in rows]}


def marks(found: dict[str, Any]) -> list[tuple[Any, str]]:
    """The times that a figure should point out, and what to say there."""
    said = [(x["time"], "wild value") for x in found.get("wild_values", [])]
    for name, words in [("shift", "level"), ("slope_change", "slope")]:
        if "time" in (event := found.get(name, {})):
            said.append((event["time"], f"{words} {_moved(event)}"))
    return said


def clause(found: dict[str, Any], unit: str | None) -> str:
    """What to add to a verdict that names one model."""
    if found and found["wandering_drift"]["probability"] > REPORTED:
        return ", whose slope wanders"
    if "time" in (shift := found.get("shift", {})):
        return f", which {_moved(shift)}"
    if "time" in (turn := found.get("slope_change", {})):
        return f", whose slope {_moved(turn, _per(unit))}"
    return ""


def _per(unit: str | None) -> str:
    return f" per {unit.removesuffix('s') if unit else 'time unit'}"


def _moved(event: dict[str, Any], per: str = "") -> str:
    way = "rose" if event["size"] > 0 else "fell"
    return f"{way} by about {about(abs(event['size']))}{per} around {describe_time(event['time'])}"


def sentences(found: dict[str, Any], blemishes: dict[str, float], unit: str | None) -> list[str]:
    said = []
    for season in found["seasons"]:
        steps = f"{season['steps']:.4g} steps"
        length = steps if unit is None else f"{describe_duration(season['period'], unit)} ({steps})"
        swing = f"swings by about {about(season['size'])} from trough to peak"
        said.append((f"A season of {length} {swing}", season))
    if "time" in (shift := found["shift"]):
        said.append((f"The level {_moved(shift)}", shift))
    if "time" in (turn := found["slope_change"]):
        said.append((f"The slope {_moved(turn, _per(unit))}", turn))
    if "time" in (shock := found["large_shock"]):
        said.append((f"In one large shock that then faded, the series {_moved(shock)}", shock))
    said.append(("The drift itself wanders, so the trend bends", found["wandering_drift"]))
    said.append(("The series starts far from where it settles", found["far_start"]))
    lines = [
        f"{words}: {percent(part['probability'])} probable."
        for words, part in said
        if part["probability"] > REPORTED
    ]
    if count := found["wild_count"]:
        each = (
            f"{describe_time(x['time'])} (off by {about(x['size'])})" for x in found["wild_values"]
        )
        many = "A wild value was" if count == 1 else f"{count:,} wild values were"
        among = ", the largest" if count > len(found["wild_values"]) else ""
        lines.append(f"{many} set aside{among} at {', '.join(each)}.")

    blemish = max(blemishes, key=lambda name: blemishes[name])
    words = _BLEMISH_WORDS[blemish]
    if (correlation := found["momentum"].get("correlation")) is not None:
        words = words if correlation > 0 else "a rebound (each change is partly undone by the next)"
        words = words if abs(correlation) > _SLIGHT else "little or no momentum"
        words += f", with a correlation of about {correlation:.2f}"
    if "noise" in blemish and "sd" in found["noise"]:
        words += f", with an sd of about {about(found['noise']['sd'])}"
    lines.append(f"The data favour {words}: {percent(blemishes[blemish])} probable.")
    if found["pattern_left"]:
        lines.append("The best model leaves some pattern in the series unexplained.")
    return lines
