"""How often `compare` is confidently right or wrong, beside ADF and DF-GLS.

    python experiments/calibration.py {features,blemishes,half-lives} [--series 400]

Prints Markdown tables: the share of series whose verdict has a probability above 0.9, or in which
a classical test (arch's defaults, with a trend) rejects a unit root at 5%. It exits with 1 if a
requirement fails. The classical tests need the `benchmarks` extra.
"""

import argparse
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

import jdiff

VERDICTS = {
    "reverts": ("mean_reverting", "stationary"),
    "trends": ("drift", "mean_reverting"),
    "no trend": ("brownian", "stationary"),
}


class Source:
    """Many series of one length, whose steps have sd 1 unless said otherwise."""

    def __init__(self, series: int, points: int, seed: int) -> None:
        self.rng, self.shape = np.random.default_rng(seed), (series, points)
        self.index = np.arange(points)
        self.times: np.ndarray | None = None

    def shocks(self) -> np.ndarray:
        return self.rng.normal(size=self.shape)

    def walk(self, scale: np.ndarray | float = 1.0) -> np.ndarray:
        return np.cumsum(scale * self.shocks(), axis=1)

    def ar1(self, rho: float, start: float | None = None) -> np.ndarray:
        """From its stationary law, or from `start` stationary sds away."""
        shocks = self.shocks()
        shocks[:, 0] = (shocks[:, 0] if start is None else start) / np.sqrt(1 - rho**2)
        return lfilter([1], [1, -rho], shocks)

    def somewhere(self) -> np.ndarray:
        """Each point's distance after one random point of each series."""
        return self.index - self.rng.integers(1, self.shape[1] - 1, (self.shape[0], 1))

    def halves(self, first: float, second: float) -> np.ndarray:
        return np.where(self.index < self.shape[1] / 2, first, second)

    def after_event(self) -> np.ndarray:
        """Each point's distance after one random point in the middle three fifths."""
        series, points = self.shape
        return self.index - self.rng.integers(points // 5, 4 * points // 5, (series, 1))

    def sine(self, amplitude: float, period: float = 12) -> np.ndarray:
        phase = self.rng.uniform(size=(self.shape[0], 1))
        return amplitude * np.sin(2 * np.pi * (self.index / period + phase))

    def ar2(self, first: float, second: float) -> np.ndarray:
        shocks = self.rng.normal(size=(self.shape[0], self.shape[1] + 200))
        return lfilter([1], [1, -first, -second], shocks)[:, 200:]

    def at_gaps(self, gaps: np.ndarray, elapsed: bool) -> np.ndarray:
        """A walk at uneven times, with a variance for each unit of time or each observation."""
        self.times = np.cumsum(gaps, axis=1)
        return self.walk(np.sqrt(gaps) if elapsed else 1.0)

    def bursts(self) -> np.ndarray:
        return np.exp(2 * self.shocks())


class Row(NamedTuple):
    name: str
    make: Callable[[Source], np.ndarray]
    verdict: str = "reverts"
    true: bool = False
    required: dict[int, float] = {}  # noqa: RUF012  By length: at least if true, at most if not.


def walks(name: str, make: Callable, short: float = 0.05, long: float = 0.05) -> Row:
    return Row(name, make, required={120: short, 600: long})


def reverts(name: str, make: Callable, short: float, long: float = 0.95) -> Row:
    return Row(name, make, "reverts", True, {120: short, 600: long})


def false(name: str, make: Callable, verdict: str = "reverts", most: float = 0.05) -> Row:
    return Row(name, make, verdict, required={30: 0.05, 101: most, 1000: 0.05})


HALF_LIFE_3 = 0.5 ** (1 / 3)
FEATURES = [
    walks("Random walk", Source.walk, 0.02, 0.02),
    walks("Walk with a jump of 20", lambda s: s.walk() + 20 * (s.after_event() >= 0), 0.02, 0.02),
    walks("Walk + a sine of amplitude 5, period 12", lambda s: s.walk() + s.sine(5)),
    walks("Walk + drift 0.3 + a sine of 10", lambda s: s.walk() + 0.3 * s.index + s.sine(10)),
    Row(
        "Walk + drift 0.3 + a sine of 10",
        lambda s: s.walk() + 0.3 * s.index + s.sine(10),
        "no trend",
        required={120: 0.05, 600: 0.05},
    ),
    walks(
        "Drift falling steadily from 1.5 to 0.5",
        lambda s: s.walk() + np.linspace(1.5, 0.5, s.shape[1]).cumsum(),
    ),
    walks(
        "Drift 1.5, then 0.75",
        lambda s: s.walk() + 1.5 * s.index - 0.75 * s.after_event().clip(0),
    ),
    walks("Summed twice", lambda s: s.walk().cumsum(axis=1)),
    walks("Walk with one value off by 1,000", lambda s: s.walk() + 1000 * (s.after_event() == 0)),
    walks("Walk + noise of sd 5", lambda s: s.walk() + 5 * s.shocks(), 0.07),
    walks("Walk + noise of sd 10", lambda s: s.walk() + 10 * s.shocks(), 0.2),
    walks("Walk + AR(1) noise, root 0.7, sd 3", lambda s: s.walk() + 3 * s.ar1(0.7), 0.25, 0.1),
    reverts("Half-life 3", lambda s: s.ar1(HALF_LIFE_3), 0.4),
    reverts("Half-life 1", lambda s: s.ar1(0.5), 0.9),
    reverts("White noise", Source.shocks, 0.75),
    reverts("Half-life 1 + a shift of 5", lambda s: s.ar1(0.5) + 5 * (s.after_event() >= 0), 0.7),
    reverts(
        "Half-life 3 + a shift of 10",
        lambda s: s.ar1(HALF_LIFE_3) + 10 * (s.after_event() >= 0),
        0.3,
    ),
    reverts(
        "Half-life 1, slope 0.3 then 0.05",
        lambda s: s.ar1(0.5) + 0.3 * s.index - 0.25 * s.after_event().clip(0),
        0.05,
        0.9,
    ),
]
BLEMISHES = [
    false("Random walk", Source.walk, most=0.02),
    false("Walk + noise of sd 1", lambda s: s.walk() + s.shocks()),
    false("Walk + noise of sd 2", lambda s: s.walk() + 2 * s.shocks()),
    false("Walk rounded to ticks of 5", lambda s: 5 * np.round(s.walk() / 5)),
    false("Walk with one value off by 20", lambda s: s.walk() + 20 * (s.somewhere() == 0)),
    false("Walk with drift 100 a step", lambda s: s.walk() + 100 * s.index, most=0.02),
    false("Increments correlated 0.8", lambda s: s.ar1(0.8).cumsum(axis=1), "trends"),
    Row("Drift 0.5 a step", lambda s: s.walk() + 0.5 * s.index, "trends", True, {101: 0.9}),
    Row("Half-life 3", lambda s: s.ar1(HALF_LIFE_3), "reverts", True, {101: 0.3}),
    Row("Half-life 1", lambda s: s.ar1(0.5), "reverts", True, {101: 0.85}),
    Row("White noise", Source.shocks, "reverts", True, {101: 0.65}),
    Row(
        "Half-life 3, from 10 sd away",
        lambda s: s.ar1(HALF_LIFE_3, 10),
        "reverts",
        True,
        {101: 0.9},
    ),
    false("Walk with t(3) steps", lambda s: s.rng.standard_t(3, s.shape).cumsum(axis=1)),
    false("Walk with Cauchy steps", lambda s: s.rng.standard_cauchy(s.shape).cumsum(axis=1)),
    false("Walk whose sd falls 5-fold halfway", lambda s: s.walk(s.halves(5, 1))),
    false("Walk whose sd rises 5-fold halfway", lambda s: s.walk(s.halves(1, 5))),
    false("Walk whose first tenth has sd 5", lambda s: s.walk(1 + 4 * (s.index < s.shape[1] / 10))),
    false("Walk with clustered volatility", lambda s: s.walk(np.exp(0.2 * s.ar1(0.95)))),
    false("Walk with a level shift of 20", lambda s: s.walk() + 20 * (s.somewhere() >= 0)),
    false(
        "Half-life 3 with a level shift of 10",
        lambda s: s.ar1(HALF_LIFE_3) + 10 * (s.somewhere() >= 0),
        "trends",
    ),
    false("Bursty times, variance by time", lambda s: s.at_gaps(s.bursts(), elapsed=True)),
    false("Bursty times, variance by observation", lambda s: s.at_gaps(s.bursts(), elapsed=False)),
    false(
        "Poisson times, variance by observation",
        lambda s: s.at_gaps(s.rng.exponential(size=s.shape), elapsed=False),
    ),
    false("Walk whose first step has sd 10", lambda s: s.walk(1 + 9 * (s.index == 1))),
]


def confident_share(row: Row, values: np.ndarray, times: np.ndarray | None, plain: bool) -> float:
    """Of the series that have an answer: rounding can leave a short walk constant."""
    result = jdiff.compare(values, times, plain=plain)
    chance = sum(result.probability[name] for name in VERDICTS[row.verdict])
    return float(np.mean(chance[result.status == "ok"] > 0.9))


def rejections(values: np.ndarray) -> list[str]:
    from arch.unitroot import ADF, DFGLS
    from arch.utility.exceptions import InfeasibleTestException

    def rejects(test: type, series: np.ndarray) -> float:
        try:
            with np.errstate(all="ignore"):
                return test(series, trend="ct").pvalue < 0.05
        except (InfeasibleTestException, np.linalg.LinAlgError):
            return np.nan

    return [f"{np.nanmean([rejects(test, x) for x in values]):.0%}" for test in (ADF, DFGLS)]


def table(rows: list[Row], series: int, classical: int, seed: int) -> bool:
    """Print one table, and say whether its requirements hold. The rivals get one length."""
    lengths = sorted({points for row in rows for points in row.required})
    rivals = lengths[-2]
    header = [f"{x}, {rivals}" for x in ("ADF", "DF-GLS", "Plain")] + [
        f"Default, {n}" for n in lengths
    ]
    print(f"\n| Series | Verdict | {' | '.join(header)} |\n{'|---' * (len(header) + 2)}|")
    holds = True
    for number, row in enumerate(rows):
        cells, others = [], [""] * 3
        for points in lengths:
            source = Source(series, points, 1000 * seed + number)
            values = row.make(source)
            share = confident_share(row, values, source.times, plain=False)
            cells.append(f"{share:.1%}")
            if (required := row.required.get(points)) is not None:
                met = share >= required if row.true else share <= required
                cells[-1] += (
                    f" ({'≥' if row.true else '≤'} {100 * required:.0f}){' FAILS' * (not met)}"
                )
                holds &= met
            if points == rivals:
                others[2] = f"{confident_share(row, values, source.times, plain=True):.1%}"
                if classical and row.verdict == "reverts":
                    others[:2] = rejections(values[:classical])
        verdict = f"{row.verdict} ({'true' if row.true else 'false'})"
        print(f"| {' | '.join([row.name, verdict, *others, *cells])} |", flush=True)
    return holds


class HalfLife(NamedTuple):
    name: str
    make: Callable[[Source], np.ndarray]
    truth: float


def _bars(source: Source) -> np.ndarray:
    """Minutes from 9:30 to 16:00 on weekdays, in bars of five."""
    days, bars = np.divmod(source.index, 78)
    source.times = 1440.0 * (days + 2 * (days // 5)) + 5 * bars
    return source.ar1(0.5 ** (1 / 6))


HALF_LIVES = [
    HalfLife("AR(1)", lambda s: s.ar1(0.5**0.2), 5),
    HalfLife("AR(2): 1.3, −0.4", lambda s: s.ar2(1.3, -0.4), 7.41),
    HalfLife("AR(2) that cycles: 1.2, −0.5", lambda s: s.ar2(1.2, -0.5), 3.05),
    HalfLife("AR(2): 0.6, 0.25", lambda s: s.ar2(0.6, 0.25), 3.26),
    HalfLife("AR(1) + noise of sd 1", lambda s: s.ar1(0.5**0.2) + s.shocks(), 5),
    HalfLife(
        "AR(1) with t(3) shocks",
        lambda s: lfilter([1], [1, -(0.5**0.2)], s.rng.standard_t(3, s.shape)),
        5,
    ),
    HalfLife("AR(1) + a season", lambda s: s.ar1(0.5**0.2) + s.sine(5), 5),
    HalfLife("5-minute bars, in minutes", _bars, 30),
]


def coverage(case: HalfLife, source: Source) -> tuple[float, float]:
    """The share of 95% intervals that hold the true half-life, and the median estimate."""
    values = case.make(source)
    median, lower, upper, _ = jdiff.compare(values, source.times).estimates()["half_life"]
    return np.mean((lower <= case.truth) & (case.truth <= upper)), np.median(median)


def half_life_table(series: int, seed: int) -> bool:
    print(
        "\n| Series | Half-life | Median and coverage, 200 points | 1,000 points |\n"
        + "|---" * 4
        + "|"
    )
    holds = True
    for case in HALF_LIVES:
        found = [coverage(case, Source(series, points, seed)) for points in (200, 1000)]
        holds &= all(share >= 0.85 for share, _ in found)
        cells = (f"{median:.3g}; {share:.0%}" for share, median in found)
        print(f"| {case.name} | {case.truth} | {' | '.join(cells)} |", flush=True)
    return holds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["features", "blemishes", "half-lives"])
    parser.add_argument("--series", type=int, default=400)
    parser.add_argument("--classical", type=int, default=200, help="series given to ADF and DF-GLS")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.table == "half-lives":
        sys.exit(not half_life_table(options.series, options.seed))
    rows = FEATURES if options.table == "features" else BLEMISHES
    sys.exit(not table(rows, options.series, options.classical, options.seed))
