"""A fit in a netCDF file: ArviZ's groups, and under `jdiff/` whatever else it takes to be whole."""

import ast
import json
import re
import warnings
from contextlib import suppress
from datetime import UTC, timedelta, timezone, tzinfo
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from jdiff.binary.model import Model
from jdiff.binary.observations import Observations
from jdiff.binary.results.checks import Checks, Residuals
from jdiff.binary.results.migration import with_format_1_defaults
from jdiff.binary.results.model_text import model_from_text, model_to_text
from jdiff.binary.results.record import FitRecord
from jdiff.binary.results.tails import TailInformation
from jdiff.binary.sampling.convergence import Convergence
from jdiff.binary.sampling.diagnostics import Diagnostics
from jdiff.binary.sampling.run import Run
from jdiff.binary.sampling.store import Draws
from jdiff.binary.series import lay_out
from jdiff.binary.timeline import timeline_of
from jdiff.errors import InputError
from jdiff.runtime.atomic import write_netcdf
from jdiff.runtime.precision import in_float64

# Format 2 has other default priors, and holds the checks.
FORMAT_VERSION = 2
Record = TypeVar("Record", bound=FitRecord)


def save(fit: FitRecord, path: Path) -> None:
    """Write the file whole or not at all."""
    import xarray as xr

    from jdiff.binary.results.datatree import labelled, to_datatree

    run, rows = fit.run, fit.series.rows
    tree = to_datatree(fit).map_over_datasets(_with_plain_times)
    tree["jdiff/constants"] = xr.Dataset(labelled(fit, run.draws.constants))
    row_ticks, time_kind = _encode_times(rows.times)
    tree["jdiff/details"] = xr.Dataset(
        {
            "start": (("chain", "draw", "start_entry"), run.draws.start),
            "last_state": (("chain", "draw", "state"), run.draws.last_state),
            "ticks": ("time", _encode_times(fit.time)[0]),
            "successes": ("time", fit.data.successes),
            "outlier_weight": ("time", fit.outlier_weight),
            "surprise": ("time", fit.surprise),
            "diagnostics": (("diagnostic", "time"), np.array(run.convergence.probability)),
            "row_ticks": ("row", row_ticks),
            "rows": (("column", "row"), np.array([rows.y, rows.trials, rows.offset])),
            "model": np.array(model_to_text(rows.model) or "", object),
        }
    )
    about = {
        "time_kind": time_kind,
        "step": fit.step,
        "paths": list(run.draws.paths),
        "run": [run.stride, run.blocks, run.warmup, float(run.convergence.min_ess)],
        "fit": [fit.seed, fit.title, fit.contribution_names, fit.labels],
        "nu_information": fit.nu_information,
        "complete": run.convergence.complete,
        "checks": fit.checks,
    }
    tree.attrs = {"jdiff_fit_format": FORMAT_VERSION, "jdiff": json.dumps(about)}
    write_netcdf(path, tree)


@in_float64
def read(kind: type[Record], path: Path, model: Model | None) -> Record:
    """What `save` wrote, or an earlier format, as a `kind` of record."""
    tree = _read(path)
    about, details = json.loads(tree.attrs["jdiff"]), tree["jdiff/details"]
    stride, blocks, warmup, min_ess = about["run"]
    seed, title, names, labels = about["fit"]

    constants = {str(name): v.values for name, v in tree["jdiff/constants"].data_vars.items()}
    paths = {name: tree["posterior"][name].values for name in about["paths"]}
    draws = Draws(constants, paths, details["start"].values, details["last_state"].values)
    diagnostics = Diagnostics(*details["diagnostics"].values)
    convergence = Convergence(constants, lambda: diagnostics, min_ess, about.get("complete", True))
    run = Run(draws, stride, tuple(blocks), warmup, convergence)

    row_ticks = details["row_ticks"].values
    time_kind = about["time_kind"] | {"zone": _zone(about["time_kind"])}
    series, text = None, details["model"].item()
    if model is not None or text:
        times = _decode_times(row_ticks, time_kind)
        y, trials, offset = details["rows"].values
        if model is not None and tree.attrs["jdiff_fit_format"] == 1:
            model = with_format_1_defaults(model, len(timeline_of(times, about["step"]).row_at))
        series = lay_out(
            model or model_from_text(text), y, trials, offset, times, step=about["step"]
        )
        if series.target.model.describe() != title:
            raise InputError(f"This fit is of another model: {title}")
    successes, fixed = details["successes"].values, tree["constant_data"]
    data = Observations(successes, fixed["trials"].values - successes, fixed["offset"].values)
    time = _decode_times(details["ticks"].values, time_kind)
    labels = {name: tuple(entries) for name, entries in labels.items()}
    fit = kind(time, about["step"], data, run, seed, title, tuple(names), labels, series)

    log_likelihood = observed = tree["log_likelihood"]["y"].values
    if not data.trials.all():
        log_likelihood = np.zeros(paths["probability"].shape)
        log_likelihood[..., data.trials > 0] = observed
    tails = about["nu_information"]
    vars(fit).update(
        log_likelihood=log_likelihood,
        outlier_weight=details["outlier_weight"].values,
        nu_information=tails and TailInformation(tuple(tails[0]), tuple(tails[1]), tails[2]),
    )
    if "checks" in about:
        *factors, residuals = about["checks"]
        checks = Checks._make([*factors, Residuals(*residuals)])
        vars(fit).update(checks=checks, surprise=details["surprise"].values)
    return fit


def _read(path: Path) -> Any:
    import xarray as xr

    path.stat()
    try:
        # The times are read from their exact ticks, and xarray decodes only some centuries.
        tree = xr.load_datatree(path, engine="h5netcdf", decode_times=False, decode_timedelta=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not a whole netCDF file: {error}") from None
    version = tree.attrs.get("jdiff_fit_format")
    if version is None:
        raise InputError(f"{path} does not hold a fit that jdiff saved.")
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, which needs a newer jdiff.")
    return tree


def _with_plain_times(dataset: Any) -> Any:
    """netCDF knows neither periods nor time zones: write periods' starts, and times in UTC."""
    index = dataset.indexes.get("time")
    if hasattr(index, "to_timestamp"):
        return dataset.assign_coords(time=index.asfreq("us", "start").asi8.view("M8[us]"))
    if getattr(index, "tz", None) is not None:
        return dataset.assign_coords(time=index.tz_convert(None))
    return dataset


def _encode_times(times: Any) -> tuple[np.ndarray, dict[str, Any]]:
    """Exact numbers, and what it takes to make the same times of them again."""
    if isinstance(times, np.ndarray):
        return times, {}
    if times.dtype.kind not in "mM":
        return times.array.asi8, {"period": times.freqstr}
    zone = getattr(times, "tz", None)
    kind = {"dtype": f"{times.dtype.kind}8[{times.unit}]", "zone": zone and str(zone)}
    if isinstance(zone, timezone) and str(zone) != "UTC":
        kind["offset"] = zone.utcoffset(None).total_seconds()
    return times.array.asi8, kind


def _decode_times(ticks: np.ndarray, kind: dict[str, Any]) -> Any:
    import pandas as pd

    if "period" in kind:
        return pd.PeriodIndex.from_ordinals(ticks, freq=kind["period"])
    if "dtype" not in kind:
        return ticks
    times = pd.Index(ticks.view(kind["dtype"]))
    return times.tz_localize("UTC").tz_convert(kind["zone"]) if kind["zone"] else times


def _zone(kind: dict[str, Any]) -> tzinfo | None:
    """The zone of stored dates."""
    name = kind.get("zone")
    if not name:
        return None
    if "offset" in kind:
        zone = timezone(timedelta(seconds=kind["offset"]))
        return zone if str(zone) == name else timezone(zone.utcoffset(None), name)
    with suppress(KeyError, ValueError, OSError, SyntaxError):
        if named := _zone_named(name):
            return named
    # The first release kept only the name of an offset, such as "IST". The instants are exact.
    warnings.warn(f"The zone {name!r} is unknown, so the times are in UTC.", stacklevel=2)
    return UTC


def _zone_named(name: str) -> Any:
    """The inverse of `str`, for the zones of zoneinfo, dateutil and pytz."""
    import pandas as pd
    from dateutil import tz

    call = re.fullmatch(r"([\w.]+)\((.*)\)", name)
    match call and [call[1], *ast.literal_eval(f"[{call[2]}]")]:
        case ["tzutc"]:
            return tz.UTC
        case ["tzoffset", label, seconds]:
            return tz.tzoffset(label, seconds)
        case ["pytz.FixedOffset", minutes]:
            return timezone(timedelta(minutes=int(minutes)))
        case ["tzfile" | "tzstr", source]:
            # Another machine keeps its zones in another folder.
            return tz.gettz(source.rpartition("zoneinfo/")[2])
    return pd.Timestamp(0, tz=name).tz
