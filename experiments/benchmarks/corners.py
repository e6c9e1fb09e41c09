"""Wall time and peak memory of each command and function, at three sizes, each in a new process.

    python experiments/benchmarks/corners.py [NAME ...]

Imports and compiling count, and nothing is cached between sizes.
"""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd

SIZES = (50, 1_000, 10_000)
SET_UP = """
import jdiff, pandas as pd
from jdiff.binary import *
from jdiff.diffusion import *
table = pd.read_csv("data.csv")
model = jdiff.binary.Model(LocalLevel() + Regression(table["x"]))
"""
PYTHON = {
    "paper's factors": """
path, models = Path(table["t"].to_numpy(), table["value"].to_numpy()), (MeanReverting(0.1), Drift())
print(log_ibf(*models, path, sigma=1.0), log_fbf(*models, path, sigma=1.0))""",
    "compare, rolling": "print(compare(table['value']).rolling(40, stride=10))",
    "fit, save, load": "fit(model, table['y'], key=0).save('fit.nc'); print(load('fit.nc'))",
    "fit, loo": "print(fit(model, table['y'], key=0).loo())",
    "log_evidence": "print(log_evidence(model, table['y'], key=0))",
    "predict_one_step": "print(predict_one_step(model, table['y'], key=0))",
}
COMMANDS = {
    "jdiff compare --plot": "compare data.csv --time t --value value --plot out.png",
    "jdiff fit": "fit data.csv --time t --y y --forecast 10",
    "jdiff fit --sensitivity": "fit data.csv --time t --y y --sensitivity",
}


def measure(arguments: list[str], rows: int) -> str:
    random = np.random.default_rng(rows)
    x, value = random.normal(size=rows), random.normal(size=rows).cumsum()
    y = 0.5 * x + np.sin(np.arange(rows) / 70) + random.logistic(size=rows) > 0
    with tempfile.TemporaryDirectory() as folder:
        columns = {"t": np.arange(rows), "value": value, "x": x, "y": y}
        pd.DataFrame(columns).to_csv(f"{folder}/data.csv", index=False)
        environment, start = os.environ | {"XDG_CACHE_HOME": folder}, time.perf_counter()
        child = subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, env=environment, stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(child.pid, 0)
    failed = " FAILED" if status else ""
    return f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 2**20:.1f} GB{failed}"


cases = {name: ["-m", "jdiff", *command.split()] for name, command in COMMANDS.items()}
cases |= {name: ["-c", SET_UP + code] for name, code in PYTHON.items()}
for name in sys.argv[1:] or cases:
    print(f"| {name} |", " | ".join(measure(cases[name], rows) for rows in SIZES), "|", flush=True)
