"""A comparison in words, for a reader who has never met a Bayes factor."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from jdiff.diffusion.comparison.estimates import HOMES, Interval
from jdiff.diffusion.comparison.evidence import Evidence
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


def percent(probability: float) -> str:
    """Never 0% or 100%, which would claim certainty."""
    if math.isnan(probability):
        return "-"
    if not 0.001 <= probability <= 0.999:
        return "<0.1%" if probability < 0.5 else ">99.9%"
    return f"{probability:.0%}" if 0.01 <= probability <= 0.99 else f"{probability:.1%}"


def about(number: float) -> str:
    """To two significant digits."""
    return f"{float(f'{number:.2g}'):,.12g}"


def odds(log_factor: float) -> str:
    """A Bayes factor as odds, from its log, so that no size overflows."""
    digits = abs(log_factor) / math.log(10)
    size = f"10^{digits:.0f}" if digits >= 6 else f"{float(f'{10**digits:.2g}'):,g}"
    return "even" if size == "1" else f"{size} to 1" if log_factor > 0 else f"1 to {size}"


def _settled(probability: Mapping[str, float]) -> tuple[str, str, str | None]:
    """The most that can be said, how sure that is ("" if not enough), and what is left open."""
    best = max(probability, key=lambda name: probability[name])
    if probability[best] > DECIDED:
        return MEANINGS[best], f"{percent(probability[best])} probable", None
    reverting, trending = (set(probability) & set(HOMES[x]) for x in ("level", "drift"))
    reverts, trends = (sum(probability[x] for x in group) for group in (reverting, trending))
    whether_reverts = f"it returns after a shock ({percent(reverts)})"
    whether_trends = f"it has a trend ({percent(trends)})"
    answers = [
        (reverts, "returns after a shock", whether_trends),
        (1 - reverts, "is a random walk", whether_trends),
        (trends, "has a trend", whether_reverts),
        (1 - trends, "has no trend", whether_reverts),
    ]
    sure = [answer for answer in answers if answer[0] > DECIDED]
    # Two models differ in one question only, and the other was never put to the data.
    if not sure or len(probability) == 2:
        return MEANINGS[best], "", None
    if len(sure) == 1:
        return sure[0][1], f"{percent(sure[0][0])} probable", sure[0][2]
    both = [percent(sure[0][0]), sure[0][1], percent(sure[1][0]), sure[1][1]]
    return MEANINGS[best], "{} probable that it {}, {} that it {}".format(*both), None


def verdict(probability: Mapping[str, float], clause: str = "", doubt: str = "") -> str:
    """`clause` says more of the best model, and `doubt` why no verdict can be trusted."""
    statement, sureness, question = _settled(probability)
    if doubt:
        return f"Undecided: {doubt}. The best guess is that the series {statement}."
    if clause and question is None:
        clause = clause.replace(", which", ", whose level") if "walk" in statement else clause
        statement = statement.replace("fixed ", "") + clause
    if not sureness:
        chance = percent(max(probability.values()))
        return f"Undecided: the best guess is that the series {statement} ({chance})."
    rest = "" if question is None else f"; undecided whether {question}"
    return f"The series {statement} ({sureness}){rest}."


def short_verdicts(probability: Mapping[str, np.ndarray], status: Any, doubt: Any) -> list[str]:
    """A few words for each of many series."""

    def short(status: str, doubt: str, *chances: float) -> str:
        if status != "ok":
            return status
        statement, sureness, question = _settled(dict(zip(probability, chances, strict=True)))
        if doubt or not sureness:
            return "undecided"
        return statement if question is None else f"{statement}; the rest undecided"

    return list(map(short, *(x.tolist() for x in (status, doubt, *probability.values()))))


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


PLAIN = "This plain comparison assumes clean data: noise alone can look like a return."


def uneven_times(clock: str, is_chosen: bool) -> str:
    how = "Change is counted by elapsed time"
    if clock == "observations":
        how = "Each observation counts as one step, however long the gap"
    return f"There are gaps or uneven times. {how}{': that fits better' * is_chosen}."


def no_answer(status: str) -> str:
    causes = {
        "constant": "the series is constant",
        "an exact line": "the series is an exact line",
        "an exact season": "the series is a line and a season, with nothing random left",
        "no half-life in the range": "the shortest half-life is not below the longest",
        "training fraction out of range": (
            "the training fraction is above 1, or too small to learn sigma from"
        ),
        "a period out of range": "the period counts steps, and the series must cover it twice",
        "numerical failure": "the computation overflowed; check the units of the options",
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


def overview(result: Any, counts: np.ndarray, verdicts: list[str]) -> list[Table]:
    """How many series got each verdict, and a row for each that a table would show."""
    models, half = result.assumptions.models, Table.max_rows // 2
    rows: list[Any] = [[]] * len(result)
    for place in range(len(result)) if len(result) <= 2 * half else range(-half, half):
        percents = (percent(float(result.probability[name][place])) for name in models)
        rows[place] = [str(result.names[place]), counts[place], *percents, verdicts[place]]
    tally = [[words, n, f"{n / len(rows):.0%}"] for words, n in Counter(verdicts).most_common()]
    return [
        Table(["verdict", "series", "share"], tally, f"{len(rows):,} series"),
        Table(["series", "values", *models, "verdict"], rows, "Probability of each model"),
    ]
