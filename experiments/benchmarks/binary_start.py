"""Wall time from a cold process to an ESS of 1,000 on the Tokyo data, beside expert NUTS."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from jdiff import datasets

REPEATS = 5


def seconds(*arguments: object, cache: Path | None = None) -> float:
    environment = {k: v for k, v in os.environ.items() if k != "JAX_COMPILATION_CACHE_DIR"}
    environment |= {"JAX_COMPILATION_CACHE_DIR": str(cache)} if cache else {}
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, *map(str, arguments)], env=environment, check=True, capture_output=True
    )
    return time.perf_counter() - start


with tempfile.TemporaryDirectory() as folder:
    file = Path(folder) / "tokyo.csv"
    datasets.tokyo()[["y", "n"]].to_csv(file)
    times: dict[str, list[float]] = {"NUTS": [], "jdiff, empty cache": [], "jdiff, warm cache": []}
    for repeat in range(REPEATS):
        times["NUTS"].append(seconds(Path(__file__).with_name("binary_cold_peer.py"), file))
        for name in list(times)[1:]:
            command = "-m", "jdiff", "fit", file, "--ess", 1000, "--seed", repeat
            times[name].append(seconds(*command, cache=Path(folder) / str(repeat)))
for name, values in times.items():
    print(f"{name:20} {median(values):.2f} s, {median(values) / median(times['NUTS']):.2f} of NUTS")
