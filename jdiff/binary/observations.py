"""Checked counts of successes and failures."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from jaxtyping import Array, Float

from jdiff.errors import InputError
from jdiff.runtime.precision import is_traced

# Beyond this a log likelihood's rounding error is no longer small against 1.
MAX_TRIALS = 10**10


class Observations(eqx.Module):
    """The data of one series. A missing time has no successes and no failures."""

    successes: Float[Array, " time"]
    failures: Float[Array, " time"]
    offset: Float[Array, " time"]

    @property
    def steps(self) -> int:
        return self.successes.shape[-1]

    @property
    def trials(self) -> Float[Array, " time"]:
        return self.successes + self.failures

    def log_binomial_coefficients(self) -> Float[Array, " time"]:
        return gammaln(self.trials + 1) - gammaln(self.successes + 1) - gammaln(self.failures + 1)


def observe(y: Any, trials: Any = None, offset: Any = None) -> Observations:
    """Check `y` successes out of `trials` (1 by default). NaN, None and NA mark a missing y."""
    y = as_numbers(y, "y")
    if y.ndim != 1 or not len(y):
        raise InputError(f"y must be one series with at least one row, not of shape {y.shape}.")
    given_trials = trials is not None
    trials, offset = per_row(trials, 1, "trials", len(y)), per_row(offset, 0, "offset", len(y))
    xp: Any = jnp if is_traced((y, trials)) else np
    seen = ~xp.isnan(y)
    y, trials = xp.where(seen, y, 0.0), xp.where(seen, trials, 0.0)
    if xp is np:
        check_counts(y, "y")
        check_counts(trials, "trials")
        advice = "" if given_trials else "; counts need their trials too"
        refuse_rows(y > trials, "y is {:g}, more than the {:g} trials" + advice, y, trials)
    if not is_traced(offset):
        refuse_rows(~np.isfinite(offset), "the offset is missing or infinite")
    return Observations(y, trials - y, offset)


def checked_trials(trials: Any, rows: int) -> Any:
    """The trials of rows that have no outcome yet."""
    trials = per_row(trials, 1, "trials", rows)
    if not is_traced(trials):
        check_counts(trials, "trials")
    return trials


def padded_length(steps: int) -> int:
    """The next of 16 lengths in each doubling, so that similar sizes share compiled programs."""
    unit = max(2 ** (steps.bit_length() - 5), 8)
    return -(-steps // unit) * unit


def check_counts(counts: np.ndarray, name: str) -> None:
    refuse_rows(np.isnan(counts), f"{name} is missing")
    refuse_rows(counts < 0, name + " is {:g}, and a count cannot be negative", counts)
    refuse_rows(counts > MAX_TRIALS, f"{name} is {{:g}}, past the limit of {MAX_TRIALS:,}", counts)
    refuse_rows(counts != np.round(counts), name + " is {}, not a whole number", counts)


def per_row(value: Any, default: float, name: str, rows: int) -> Any:
    """One number a row, from one number in all, one a row, or None for the default."""
    array = as_numbers(default if value is None else value, name)
    if array.shape not in ((), (rows,)):
        raise InputError(f"{name} has shape {array.shape}, but {rows} rows are needed.")
    return array + np.zeros(rows)


def as_numbers(value: Any, name: str) -> Any:
    """A float array. Host input stays on the host, in float64, so that it loses no digits."""
    if is_traced(value):
        return jnp.asarray(value, float)
    try:
        if hasattr(value, "iloc"):
            return value.to_numpy(float, na_value=np.nan)
        if isinstance(value, np.ma.MaskedArray):
            return np.ma.filled(value.astype(float), np.nan)
        return np.array(value, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold only numbers or booleans: {error}") from None


def refuse_rows(bad: np.ndarray, cause: str, *columns: np.ndarray) -> None:
    """Raise at the first bad row, with that row's entries of `columns` formatted into `cause`."""
    if bad.any():
        row = int(bad.argmax())
        cause = cause.format(*(c[row] for c in columns)) if columns else cause
        raise InputError(f"Row {row + 1} (position {row}): {cause}.")


def coded(
    labels: Any, name: str, missing: float | None = None
) -> tuple[np.ndarray, tuple[str, ...]]:
    """A number for each label, and the distinct labels as text. `missing` allows rows with none."""
    import pandas as pd

    if np.ndim(labels) != 1 or is_traced(labels):
        raise InputError(f"The labels of {name} must be one sequence, and cannot be traced.")
    codes, distinct = pd.factorize(pd.Series(labels), sort=True)
    if missing is None:
        refuse_rows(codes < 0, f"{name} is missing")
    return np.where(codes < 0, missing or 0.0, codes), tuple(map(str, distinct))
