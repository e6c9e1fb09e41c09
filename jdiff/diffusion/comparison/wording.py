"""A comparison in words, for a reader who has never met a Bayes factor."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from jdiff.diffusion.comparison.estimates import HOMES, Interval
from jdiff.diffusion.comparison.evidence import STATUSES, Evidence
from jdiff.report import Table
from jdiff.timeaxis import describe_duration, describe_time

DECIDED = 0.9  # the probability above which a verdict is stated
MEANINGS = {
    "brownian": "is a random walk with no trend",
    "drift": "is a random walk with a trend",
    "mean_reverting": "returns to a trend line",
    "stationary": "returns to a fixed level",
}
KEY = (
    "In a random walk a shock lasts for ever; in a series that returns, it fades.\n"
    "The evidence is how many times better a model predicts the data than brownian does."
)
BLEMISH_WORDS = {
    "none": "a clean series (no noise, momentum or falling volatility)",
    "momentum": "momentum (each change carries over into the next)",
    "volatility": "falling volatility (the early shocks are larger)",
    "noise": "noise (each value has a passing error of its own)",
    "noise_and_volatility": "noise that shrinks over time (or an early wild value)",
}


def percent(probability: float) -> str:
    """Never 0% or 100%, which would claim certainty."""
    if math.isnan(probability):
        return "-"
    if not 0.001 <= probability <= 0.999:
        return "<0.1%" if probability < 0.5 else ">99.9%"
    return f"{probability:.0%}" if 0.01 <= probability <= 0.99 else f"{probability:.1%}"


def odds(log_factor: float) -> str:
    """A Bayes factor as odds, from its log, so that no size overflows."""
    digits = abs(log_factor) / math.log(10)
    size = f"10^{digits:.0f}" if digits >= 6 else f"{float(f'{10**digits:.2g}'):,g}"
    return "even" if size == "1" else f"{size} to 1" if log_factor > 0 else f"1 to {size}"


def _settled(probability: Mapping[str, float]) -> tuple[str, float, str | None]:
    """The most that can be said, its probability, and the question that it leaves open."""
    best = max(probability, key=lambda name: probability[name])
    if probability[best] > DECIDED:
        return MEANINGS[best], probability[best], None
    reverting, trending = (set(probability) & set(HOMES[x]) for x in ("level", "drift"))
    reverts, trends = (sum(probability[x] for x in group) for group in (reverting, trending))
    whether_reverts = f"it returns after a shock ({percent(reverts)})"
    whether_trends = f"it has a trend ({percent(trends)})"
    chance, statement, question = max(
        (reverts, "returns after a shock", whether_trends),
        (1 - reverts, "is a random walk", whether_trends),
        (trends, "has a trend", whether_reverts),
        (1 - trends, "has no trend", whether_reverts),
    )
    # Two models differ in one question only, and the other was never put to the data.
    if chance > DECIDED and len(probability) > 2:
        return statement, chance, question
    return MEANINGS[best], probability[best], None


def verdict(probability: Mapping[str, float]) -> str:
    statement, chance, question = _settled(probability)
    if chance <= DECIDED:
        return f"Undecided: the best guess is that the series {statement} ({percent(chance)})."
    rest = "" if question is None else f"; undecided whether {question}"
    return f"The series {statement} ({percent(chance)} probable){rest}."


def short_verdict(probability: Mapping[str, float]) -> str:
    statement, chance, question = _settled(probability)
    if chance <= DECIDED:
        return "undecided"
    return statement if question is None else f"{statement}; the rest undecided"


def model_table(probability: Mapping[str, float], log_factor: Mapping[str, float]) -> Table:
    rows = [
        [name, MEANINGS[name], percent(chance), odds(log_factor[name]), f"{log_factor[name]:.2f}"]
        for name, chance in probability.items()
    ]
    return Table(["model", "the series", "probability", "evidence", "log Bayes factor"], rows)


def rolling_table(windows: Any, models: tuple[str, ...]) -> Table:
    chances = windows[[f"probability_{name}" for name in models]].itertuples()
    rows = [[describe_time(time), *map(percent, rest)] for time, *rest in chances]
    return Table(["ending", *models], rows, f"Runs of {windows['points'].iloc[0]:,} values")


def estimate_table(estimates: Mapping[str, Interval], unit: str | None, duration: float) -> Table:
    one = unit.removesuffix("s") if unit else "time unit"
    rows = []
    for name, (*numbers, model) in estimates.items():
        labels = {
            "half_life": {"half-life of a shock": 1.0},
            "drift": {f"trend per {one}": 1.0},
            "level": {"level" if model == "stationary" else "trend line at the start": 1.0},
            "sigma": {f"typical shock in one {one} (sigma)": 1.0},
        }[name]
        if name == "drift" and unit == "days" and duration > 730:
            labels["trend per year"] = 365.25
        for label, factor in labels.items():
            if name == "half_life":
                median, lower, upper = (describe_duration(x, unit) for x in numbers)
                if lower.partition(" ")[2].rstrip("s") == upper.partition(" ")[2].rstrip("s"):
                    lower = lower.partition(" ")[0]
            else:
                median, lower, upper = _to_resolution([x * factor for x in numbers])
            given = numbers[1] == numbers[2]
            rows.append([label, median, "given" if given else f"{lower} to {upper}", model])
    return Table(["", "estimate", "95% interval", "if the model is"], rows)


def _to_resolution(numbers: list[float]) -> list[str]:
    """With as many digits as tell the ends of the interval apart, and one more."""
    width, size = numbers[2] - numbers[1], max(map(abs, numbers))
    if not width > 0:
        return [f"{x:.12g}" for x in numbers]
    places = 1 - math.floor(math.log10(width))
    if 1e-5 < size < 1e12:
        return [f"{round(x, places):,.{max(places, 0)}f}" for x in numbers]
    return [f"{x:.{places + math.floor(math.log10(size))}e}" for x in numbers]


def findings(result: Any, irregular: bool) -> str:
    """What the data say of the blemishes and the clock."""
    lines = []
    if result.assumptions.plain:
        lines.append(
            "This plain comparison assumes clean data: noise alone can look like a return."
        )
    else:
        chance = percent(result.blemish_probability[result.blemish])
        lines.append(f"The data favour {BLEMISH_WORDS[result.blemish]}: {chance} probable.")
        if result.far_start_probability > 0.5:
            chance = percent(result.far_start_probability)
            lines.append(f"The series starts far from where it settles: {chance} probable.")
    if irregular and result.clock == "observations":
        lines.append(
            "The times are uneven. Each observation counts as one step, however long the gap"
            + (": that fits better than elapsed time." if result.assumptions.clock is None else ".")
        )
    elif irregular:
        lines.append("The times are uneven. Change is counted by elapsed time, not by observation.")
    return "\n".join(lines)


def no_answer(status: str) -> str:
    causes = {
        STATUSES[1]: "the series has fewer than 4 points",
        STATUSES[2]: "the series is constant",
        STATUSES[3]: "the series is an exact line",
        STATUSES[4]: "the shortest half-life is not below the longest",
        STATUSES[5]: "the training fraction is above 1, or too small to learn sigma from",
        STATUSES[6]: "the computation overflowed; check the units of the options",
    }
    return f"No answer: {causes.get(status, f'the series has {status}')}."


def roughness(evidence: Evidence, is_single: bool) -> list[str]:
    """A warning, if an error is large beside the best model's lead over the next."""
    second, best = np.sort(list(evidence.log_bayes_factor.values()), axis=0)[-2:]
    rough = evidence.error > np.maximum(0.5, 0.1 * (best - second))
    if not rough.any():
        return []
    which = "" if is_single else f" for {rough.sum():,} series"
    size = f"{evidence.error[rough].max():.2g}"
    return [f"The integration was rough{which}: the log factors may be off by up to {size}."]


def overview(result: Any, counts: np.ndarray) -> Table:
    """A row for each of many series. Only the rows that a table shows are put into words."""
    models, half = result.assumptions.models, Table.max_rows // 2
    rows: list[Any] = [[]] * len(result)
    for place in range(len(result)) if len(result) <= 2 * half else range(-half, half):
        chances = {name: float(result.probability[name][place]) for name in models}
        status = result.status[place]
        words = short_verdict(chances) if status == "ok" else status
        percents = map(percent, chances.values())
        rows[place] = [str(result.names[place]), counts[place], *percents, words]
    return Table(["series", "values", *models, "verdict"], rows, "Probability of each model")
