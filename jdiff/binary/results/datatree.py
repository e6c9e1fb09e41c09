"""A fit in ArviZ's layout."""

import numpy as np
import xarray as xr

from jdiff.binary.results.record import FitRecord
from jdiff.runtime.version import VERSION


def to_datatree(fit: FitRecord) -> xr.DataTree:
    """The groups `posterior`, `log_likelihood`, `observed_data` and `constant_data`.

    Missing times are left out of the likelihood and the observations, since LOO cannot use them.
    """
    seen = np.flatnonzero(fit.data.trials > 0)
    time, observed = {"time": fit.time}, {"time": fit.time[seen]}
    posterior = labelled(fit, fit.run.draws.paths, "time") | labelled(fit, fit.kept_constants())
    chains, draws = fit.log_likelihood.shape[:2]
    axes = {"chain": np.arange(chains), "draw": np.arange(draws)}
    pointwise = fit.log_likelihood if len(seen) == len(fit.time) else fit.log_likelihood[..., seen]
    constants = {"trials": ("time", fit.data.trials), "offset": ("time", fit.data.offset)}
    about = {"inference_library": "jdiff", "inference_library_version": VERSION}
    return xr.DataTree.from_dict(
        {
            "posterior": xr.Dataset(posterior, axes | time, about),
            "log_likelihood": xr.Dataset({"y": ((*axes, "time"), pointwise)}, axes | observed),
            "observed_data": xr.Dataset({"y": ("time", fit.data.successes[seen])}, observed),
            "constant_data": xr.Dataset(constants, time),
        }
    )


def labelled(
    fit: FitRecord, draws: dict[str, np.ndarray], *leading: str
) -> dict[str, xr.DataArray]:
    """Draws as arrays whose every axis has a name. `leading` follow the chain and the draw."""
    covariate_sets = list(dict.fromkeys(fit.labels.values()))

    def label(name: str, values: np.ndarray) -> xr.DataArray:
        known = ["chain", "draw", *leading]
        if name not in fit.labels:
            rest = [f"{name}_dim_{axis}" for axis in range(values.ndim - len(known))]
            return xr.DataArray(values, dims=known + rest)
        number = covariate_sets.index(fit.labels[name])
        axis = f"covariate_{number + 1}" if number else "covariate"
        return xr.DataArray(values, {axis: list(fit.labels[name])}, [*known, axis])

    return {name: label(name, values) for name, values in draws.items()}
