"""What each device trick in `jdiff/runtime` gains, end to end, on every core.

    python experiments/benchmarks/runtime.py

With one trick switched off, it times `jdiff fit` on Seattle's rain with an empty cache and again,
and then `fit` for 4 chains of 10,000 draws on that series and 500 on 5,000 outcomes.
"""

import os
import subprocess
import sys
import tempfile
import time
from importlib.resources import files

WITHOUT = {
    "nothing": "",
    "wide vectors": "programs.WIDE_VECTORS.clear()",
    "one thread a program": "programs.ONE_THREAD.clear()",
    "lower optimisation": "programs.QUICK_COMPILE.clear(); programs.UNOPTIMISED.clear()",
    "stored programs": "programs.keep_programs = lambda: None",
    "threads": "from jdiff.runtime import threads; threads.usable_cores = lambda: 1",
    "fast normals": "import jax; from jdiff.runtime import noise; noise.standard_normal = "
    "lambda key, shape, stream=0: jax.random.normal(jax.random.fold_in(key, stream), shape)",
}
COMMAND = "from jdiff.__main__ import run; run()"
FITS = """
import time, numpy as np, jdiff
from jdiff.binary import LocalLevel, Model, fit
jdiff.cli.configure_jax()
rain = jdiff.datasets.seattle()
long = np.tile(rain["y"], 14)[:5000] > 0
for y, trials, draws in (rain["y"], rain["n"], 10_000), (long, None, 500):
    times = []
    for key in range(3):
        start = time.perf_counter()
        fit(Model(LocalLevel()), y, trials, key=key, draws=draws, progress=False)
        times.append(time.perf_counter() - start)
    print(f"{min(times):8.2f}", end="")
"""


def run(change: str, code: str, cache: str, *arguments: str) -> tuple[float, str]:
    start = time.perf_counter()
    script = f"import jdiff.cli\nfrom jdiff.runtime import programs\n{change}\n{code}"
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments],
        env=os.environ | {"JAX_COMPILATION_CACHE_DIR": cache},
        check=True,
        stdout=subprocess.PIPE,
        text=True,
    )
    return time.perf_counter() - start, done.stdout


if __name__ == "__main__":
    arguments = "fit", str(files("jdiff.datasets") / "seattle.csv"), "--y", "y", "--trials", "n"
    print(f"{'Seconds without':24}{'cold':>8}{'warm':>8}{'short':>8}{'long':>8}")
    for name, change in WITHOUT.items():
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (run(change, COMMAND, cache, *arguments)[0] for _ in range(2))
            print(f"{name:24}{cold:8.2f}{warm:8.2f}{run(change, FITS, cache)[1]}", flush=True)
