"""A saved fit keeps any dates, in any zone."""

from datetime import timedelta, timezone
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dateutil import tz

from jdiff.binary import load
from jdiff.binary.results import storage
from jdiff.binary.results.fit import Fit
from jdiff.binary.series import lay_out

DAYS = pd.date_range("2024-03-25", periods=14)
ZONES = [
    tz.gettz("America/New_York"),
    tz.tzutc(),
    tz.tzlocal(),
    tz.tzoffset("X", 3600),
    tz.tzstr("UTC+3"),
    timezone(timedelta(hours=5.5), "IST"),
    timezone(timedelta(hours=1), "CET"),
    timezone(timedelta(hours=-5)),
]


def save_with(times, path):
    other = load(Path(__file__).parents[1] / "released" / "year_1500.nc")
    series = lay_out(*other.series.rows._replace(times=times))
    Fit.of(series, other.run, other.seed).save(path)
    return series


def years(first, unit):
    return pd.DatetimeIndex(
        (np.datetime64(first, "Y") + np.arange(14).astype("m8[Y]")).astype(f"M8[{unit}]")
    )


@pytest.mark.parametrize(
    "times",
    [
        years("1200", "s"),
        years("1670", "us"),
        years("2500", "ms"),
        pd.period_range("1400-01", periods=14, freq="M"),
        pd.to_timedelta(np.arange(14).astype("m8[s]") * 10**10),
        *ZONES,
    ],
    ids=lambda times: str(getattr(times, "dtype", times)),
)
def test_times_survive(times, tmp_path):
    times = times if isinstance(times, pd.Index) else DAYS.tz_localize(times)
    series = save_with(times, tmp_path / "fit.nc")
    loaded = load(tmp_path / "fit.nc")
    assert loaded.time.equals(times)
    assert xr.load_datatree(tmp_path / "fit.nc")["posterior"].sizes["time"] == len(times)
    assert list(map(str, loaded.time)) == list(map(str, times))
    assert loaded.series.timeline.future(200).equals(series.timeline.future(200))


def test_a_month_stays_a_step_where_the_zone_is_unknown(tmp_path, monkeypatch):
    times = pd.date_range("2020-01-01", periods=14, freq="BMS", tz=timezone(timedelta(hours=5.5)))
    encode = storage._encode_times
    as_released = {"dtype": f"M8[{times.unit}]", "zone": "IST"}
    monkeypatch.setattr(storage, "_encode_times", lambda times: (encode(times)[0], as_released))
    save_with(times, tmp_path / "fit.nc")
    with pytest.warns(UserWarning, match="'IST' is unknown"):
        loaded = load(tmp_path / "fit.nc")
    assert (loaded.time == times).all()
    assert (loaded.step, loaded.series.steps) == ("1 month", 14)
