"""Time and memory a draw as the series grows, and the gain from a second core."""

import time
import tracemalloc

import numpy as np
import numpyro.distributions as dist
from scipy.signal import lfilter
from scipy.special import ndtr

from jdiff.binary import AR1, Model, fit

DRAWS, CHAINS = 128, 4

for steps in (1_000, 10_000, 100_000):
    random = np.random.default_rng(0)
    y = random.random(steps) < ndtr(lfilter([0.3], [1, -0.95], random.normal(size=steps)))
    options = {"key": 0, "chains": CHAINS, "sampler": "hamiltonian"}
    fit(Model(AR1(dist.Uniform(-1, 1), dist.HalfNormal(1))), y, draws=1, warmup=1, **options)
    tracemalloc.start()
    fit(Model(AR1(dist.Uniform(-1, 1), dist.HalfNormal(1))), y, draws=DRAWS, warmup=1, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    cpu, wall = time.process_time(), time.perf_counter()
    result = fit(
        Model(AR1(dist.Uniform(-1, 1), dist.HalfNormal(1))), y, draws=DRAWS, warmup=DRAWS, **options
    )
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    print(
        f"{steps:7,} steps: {1e9 * cpu / (2 * DRAWS * CHAINS * steps):.0f} ns and "
        f"{peak / (DRAWS * CHAINS * steps):.1f} bytes a step and draw; "
        f"{cpu / wall:.1f} cores busy; "
        f"ESS of phi {result.parameters['ar_phi'].ess:.0f} of {DRAWS * CHAINS}"
    )
