"""`compare` on scenarios that played no part in its design.

    python -m experiments.held_out a [--series 100]

Prints, for each scenario, the share of series that get a confident verdict on reversion which is
wrong, and which is right. Confident means over 90% probable; a doubted verdict counts all the same.
"""

import argparse
import importlib

import numpy as np

import jdiff


def table(name: str, series: int, seed: int) -> None:
    print("| Scenario | Points | Truth | Wrong | Right | Doubted |\n" + "|---" * 6 + "|")
    for words, reverts, make in importlib.import_module(f"experiments.scenarios.{name}").SCENARIOS:
        rng = np.random.default_rng(seed)
        values, times = zip(*(make(rng) for _ in range(series)), strict=True)
        result = jdiff.compare(values, None if times[0] is None else times)
        returns = result.probability["mean_reverting"] + result.probability["stationary"]
        truth = returns if reverts else 1 - returns
        shares = [f"{np.mean(x):.0%}" for x in (truth < 0.1, truth > 0.9, result.doubt != "")]
        cells = [words, f"{len(values[0]):,}", "reverts" if reverts else "walk", *shares]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=["a", "b"])
    parser.add_argument("--series", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    table(options.set, options.series, options.seed)
