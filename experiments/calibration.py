"""How often `compare` is confidently right or wrong, beside ADF and DF-GLS.

    python experiments/calibration.py [--series 1000] [--points 101 30 1000]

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

VERDICTS = {"reverts": ("mean_reverting", "stationary"), "trends": ("drift", "mean_reverting")}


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
    required: float | None = None  # at 101 points: at least this if true, at most this if not


HALF_LIFE_3 = 0.5 ** (1 / 3)
ROWS = [
    Row("Random walk", Source.walk, required=0.02),
    Row("Walk + noise of sd 1", lambda s: s.walk() + s.shocks(), required=0.05),
    Row("Walk + noise of sd 2", lambda s: s.walk() + 2 * s.shocks(), required=0.05),
    Row("Walk rounded to ticks of 5", lambda s: 5 * np.round(s.walk() / 5), required=0.05),
    Row(
        "Walk with one value off by 20",
        lambda s: s.walk() + 20 * (s.somewhere() == 0),
        required=0.05,
    ),
    Row("Walk with drift 100 a step", lambda s: s.walk() + 100 * s.index, required=0.02),
    Row("Increments correlated 0.8", lambda s: s.ar1(0.8).cumsum(axis=1), "trends", required=0.05),
    Row("Drift 0.5 a step", lambda s: s.walk() + 0.5 * s.index, "trends", True, 0.9),
    Row("Half-life 3", lambda s: s.ar1(HALF_LIFE_3), "reverts", True, 0.45),
    Row("Half-life 1", lambda s: s.ar1(0.5), "reverts", True, 0.9),
    Row("White noise", Source.shocks, "reverts", True, 0.9),
    Row("Half-life 3, from 10 sd away", lambda s: s.ar1(HALF_LIFE_3, 10), "reverts", True, 0.9),
    Row("Walk with t(3) steps", lambda s: s.rng.standard_t(3, s.shape).cumsum(axis=1)),
    Row("Walk with Cauchy steps", lambda s: s.rng.standard_cauchy(s.shape).cumsum(axis=1)),
    Row("Walk whose sd falls 5-fold halfway", lambda s: s.walk(s.halves(5, 1))),
    Row("Walk whose sd rises 5-fold halfway", lambda s: s.walk(s.halves(1, 5))),
    Row("Walk whose first tenth has sd 5", lambda s: s.walk(1 + 4 * (s.index < s.shape[1] / 10))),
    Row("Walk with clustered volatility", lambda s: s.walk(np.exp(0.2 * s.ar1(0.95)))),
    Row("Walk with a level shift of 20", lambda s: s.walk() + 20 * (s.somewhere() >= 0)),
    Row(
        "Half-life 3 with a level shift of 10",
        lambda s: s.ar1(HALF_LIFE_3) + 10 * (s.somewhere() >= 0),
        "trends",
    ),
    Row("Bursty times, variance by time", lambda s: s.at_gaps(s.bursts(), elapsed=True)),
    Row("Bursty times, variance by observation", lambda s: s.at_gaps(s.bursts(), elapsed=False)),
    Row(
        "Poisson times, variance by observation",
        lambda s: s.at_gaps(s.rng.exponential(size=s.shape), elapsed=False),
    ),
    Row("Walk whose first step has sd 10", lambda s: s.walk(1 + 9 * (s.index == 1))),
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


def table(points: int, series: int, classical: int, seed: int) -> bool:
    """Print one table, and say whether its requirements hold."""
    print(f"\n{points} points, {series} series a row ({classical} for the classical tests)\n")
    print("| Series | Verdict | ADF | DF-GLS | Plain | Default | Required |\n" + "|---" * 7 + "|")
    holds = True
    for number, row in enumerate(ROWS):
        source = Source(series, points, 1000 * seed + number)
        values = row.make(source)
        tests = (
            rejections(values[:classical]) if classical and row.verdict == "reverts" else [""] * 2
        )
        plain, default = (confident_share(row, values, source.times, x) for x in (True, False))
        required = ""
        if row.required is not None and points == 101:
            met = default >= row.required if row.true else default <= row.required
            required = f"{'≥' if row.true else '≤'} {row.required:.0%}{'' if met else ' FAILS'}"
            holds &= met
        verdict = f"{row.verdict} ({'true' if row.true else 'false'})"
        cells = [row.name, verdict, *tests, f"{plain:.1%}", f"{default:.1%}", required]
        print(f"| {' | '.join(cells)} |", flush=True)
    return holds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, nargs="+", default=[101, 30, 1000])
    parser.add_argument("--series", type=int, default=1000)
    parser.add_argument("--classical", type=int, default=200, help="series given to ADF and DF-GLS")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    held = [table(n, options.series, options.classical, options.seed) for n in options.points]
    sys.exit(not all(held))
