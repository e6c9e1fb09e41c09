"""Writes the files beside it. Run it with jdiff 0.1.0 (commit 9dc4e2c) first on the path."""

import json
from datetime import timedelta, timezone
from pathlib import Path

import numpy as np
import numpyro.distributions as dist
import pandas as pd

from jdiff import binary, studies
from jdiff.binary import AR1, LocalLevel, Model, Regression, Seasonal, StudentT

HERE, ROWS = Path(__file__).parent, 14
random = np.random.default_rng(0)
x = pd.DataFrame({"dose": random.normal(3, 2, ROWS), "age": random.normal(40, 5, ROWS)})
y = np.where(np.arange(ROWS) == 4, np.nan, random.binomial(5, 0.2 + 0.6 * (x["dose"] > 3)))
ahead = np.array([[0.0, 40.0], [6.0, 40.0]])

days = pd.date_range("2024-03-25", periods=ROWS)
level = Model(LocalLevel(dist.HalfNormal(0.5)))
FITS = {
    "covariates": (Model(LocalLevel() + Regression(x), StudentT()), days, ahead),
    "seasonal": (Model(AR1() + Seasonal(4, 1)), pd.period_range("1990Q1", periods=ROWS, freq="Q")),
    "year_1500": (level, pd.DatetimeIndex(np.arange("1500", "1514", dtype="M8[Y]"), dtype="M8[s]")),
    "dateutil_zone": (level, days.tz_localize("dateutil/Europe/Berlin")),
    "named_offset": (level, days.tz_localize(timezone(timedelta(hours=5.5), "IST"))),
}
STUDIES = {
    "diffusion": {"replicates": 6, "grid": {"T": [5, 10], "step": 0.1, "alpha": [0.2, 0.8]}},
    "binary": {"replicates": 2, "record": "fit", "grid": {"T": 20, "true_sd": [0.1, 0.3]}},
}

said = {}
for name, (model, times, *future) in FITS.items():
    draws = 64 if model is not level else 8
    fit = binary.fit(model, y, 5, times=times, key=1, chains=2, draws=draws, warmup=64)
    fit.save(HERE / f"{name}.nc")
    forecast = fit.forecast(2, x=future[0] if future else None, trials=5)
    said[name] = {
        "times": [str(time) for time in (*fit.time, *forecast.time)],
        "parameters": {key: each.mean for key, each in fit.parameters.items()},
        "probability": fit.probability.mean.tolist(),
        "forecast": forecast.probability.mean.tolist(),
        "printout": str(fit),
    }
    if model is not level:
        said[name]["sensitivity"] = str(fit.sensitivity())
for kind, config in STUDIES.items():
    result = studies.load({"kind": kind, "seed": 1} | config).run(out=HERE / kind)
    (HERE / kind / ".lock").unlink(missing_ok=True)
    said[kind] = {"config": {"kind": kind, "seed": 1} | config, "printout": str(result)}
(HERE / "said.json").write_text(json.dumps(said, indent=1, ensure_ascii=False) + "\n")
