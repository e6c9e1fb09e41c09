"""Hunt for posteriors that are wrong and say that they converged.

    python -m experiments.hunt [--cases 1000] [--first 0] [--method posterior fit evidence]

A result is wrong if a probability's or a parameter's mean is over 0.3 posterior sd from the grid's,
which is 6 Monte Carlo errors at an ESS of 400, or if the log evidence is over 0.3 from it. A case
is passed over if two grids of different fineness disagree about it.
"""

import argparse
import collections
import itertools

from experiments.hunt.cases import generate
from experiments.hunt.grids import solve
from experiments.hunt.methods import METHODS, verdict
from jdiff.cli import configure_jax

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--cases", type=int, default=1000)
parser.add_argument("--first", type=int, default=0, help="the first seed")
parser.add_argument("--method", nargs="+", choices=METHODS, default=list(METHODS))
options = parser.parse_args()
configure_jax()

counts = {method: collections.Counter() for method in options.method}
cases = ((seed, generate(seed)) for seed in itertools.count(options.first))
solved = ((seed, case, exact) for seed, case in cases if (exact := solve(case)))
for seed, case, exact in itertools.islice(solved, options.cases):
    for method, tally in counts.items():
        tally[outcome := verdict(method, case, exact, seed)] += 1
        if outcome != "right":
            print(f"seed {seed}: {method} is {outcome}", flush=True)
print(f"{seed + 1 - options.first - options.cases} cases were beyond the grids.")
for method, tally in counts.items():
    print(method, dict(tally))
