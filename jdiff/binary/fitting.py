"""`fit` and `fit_many`: from a model and data to a result."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from jdiff.binary.keys import Keys
from jdiff.binary.model import Model
from jdiff.binary.results.batch import Fits
from jdiff.binary.results.fit import Fit
from jdiff.binary.sampling import batch
from jdiff.binary.sampling.run import Progress, sample
from jdiff.binary.sampling.settings import Sampler, Settings
from jdiff.binary.series import LaidOut, alike, lay_out
from jdiff.errors import InputError
from jdiff.report.progress import progress as progress_bar
from jdiff.runtime.precision import in_float64, is_traced


@in_float64
def fit(
    model: Model,
    y: Any,
    trials: Any = None,
    *,
    offset: Any = None,
    times: Any = None,
    key: Any = None,
    draws: int | None = None,
    chains: int = 4,
    warmup: int | None = None,
    sampler: Sampler = "auto",
    min_ess: float = 400,
    max_draws: int | None = None,
    progress: bool = True,
) -> Fit:
    """Sample the posterior of `model` given `y` successes out of `trials` at each time.

    Args:
        y: Counts or booleans; NaN where missing. A pandas Series brings its index as the times.
        trials: One number, or one a row. 1 if left out.
        offset: A known part of the predictor.
        times: Numbers or dates on a regular grid. A gap is missing time, not a shorter step.
        key: A JAX key or an integer. Left out, a fresh seed is drawn, and the result shows it.
        draws: Draws a chain. Left out, sampling goes on until every parameter and probability has
            R-hat < 1.01 and ESS ≥ `min_ess`, or `max_draws` is reached. By default that budget
            is 2^27 / steps draws a chain, but at least 2,048 and at most 65,536.
        warmup: Adaptation draws a chain. Left out, as many as help.
        sampler: "auto", which chooses between "joint" and "hamiltonian" in warm-up;
            "augmentation", the paper's Gibbs sweep; or a list of blocks.
        progress: Whether to show a bar in a terminal.
    """
    settings = Settings(draws, chains, warmup, sampler, min_ess, max_draws)
    if is_traced((model, y, trials, offset, key)):
        raise InputError("fit cannot be traced. Inside jit or vmap, run BinaryGibbs with MCMC.")
    series = lay_out(model, y, trials, offset, times)
    with progress_bar(f"Sampling, {type(model.link).__name__}", shown=progress) as update:
        return fit_series(series, settings, Keys(key), update)


def fit_series(series: LaidOut, settings: Settings, keys: Keys, progress: Progress) -> Fit:
    if not series.target.data.trials.any():
        raise InputError("Every outcome is missing, so there is nothing to fit.")
    return Fit.of(series, sample(series, settings, keys, progress), keys.seed)


@in_float64
def fit_many(
    model: Model | Mapping | Sequence[Model],
    y: Any,
    trials: Any = None,
    *,
    offset: Any = None,
    times: Any = None,
    key: Any = None,
    progress: bool = True,
    **settings: Any,
) -> Fits:
    """Fit many series, of any lengths, each with its own parameters and its own stopping point.

    `y` is a mapping, a DataFrame with a column a series, or a sequence. `model`, `trials`, `offset`
    and `times` are each either one for all, or a collection like `y`. Series are padded so that one
    compiled program serves all lengths within a factor of two. A series that is refused gets a
    message in the result's `failures`, and the rest go on. `settings` are those of `fit`.

    From 32 short series on, their draws come from the weighted runs of `posterior`, unless a
    setting asks for chains. Where means and intervals are enough, `posterior` is faster still.
    """
    options, keys = Settings(**settings), Keys(key)
    names = list(y.keys() if hasattr(y, "keys") else range(len(y)))
    columns = [_for_each(value, names) for value in (model, y, trials, offset, times)]
    laid_out = {}
    failures: dict[Any, str] = {}
    for name, *arguments in zip(names, *columns, strict=True):
        with _noting(failures, name):
            laid_out[name] = lay_out(*arguments)

    padded: dict[int, int] = {}
    for steps in sorted({series.steps for series in laid_out.values()}, reverse=True):
        padded[steps] = min((long for long in padded.values() if long <= 2 * steps), default=steps)
    for name, series in laid_out.items():
        if padded[series.steps] > series.target.data.steps:
            with _noting(failures, name):
                laid_out[name] = lay_out(*series.rows, padded_steps=padded[series.steps])
    seeds = dict(zip(names, map(Keys, keys(len(names))), strict=True))
    finished = itertools.count(1)
    with progress_bar("Fitting series", len(laid_out), shown=progress) as update:
        # The easy series are finished together, and the hard ones then get chains.
        fits = _fit_batches(laid_out, options, seeds, lambda: update(next(finished)))
        for name in [name for name in laid_out if name not in fits]:
            with _noting(failures, name):
                fits[name] = fit_series(laid_out[name], options, seeds[name], lambda *_: None)
            update(next(finished))
    return Fits(names, {name: fits[name] for name in names if name in fits}, failures)


def _fit_batches(
    laid_out: dict[Any, LaidOut],
    settings: Settings,
    keys: dict[Any, Keys],
    done: Callable[[], None],
) -> dict[Any, Fit]:
    """The fits that converge among series whose targets are alike enough to share a program."""
    fits = {}
    for group in alike({name: x for name, x in laid_out.items() if x.target.data.trials.any()}):
        members = list(group.values())
        if len(members) >= batch.LEAST_SERIES and batch.suits(members[0], settings):
            words = np.array([keys[name].own for name in group])
            runs = batch.sample_batch(members, settings, words, done)
            for (name, series), run in zip(group.items(), runs, strict=True):
                if run.convergence.reached:
                    fits[name] = Fit.of(series, run, keys[name].seed)
    return fits


def _for_each(value: Any, names: list) -> list:
    """One entry a series, from a collection of them or from one that all share."""
    if isinstance(value, Mapping) or hasattr(value, "columns"):
        if missing := [name for name in names if name not in value]:
            raise InputError(f"Nothing is given for the series {missing[0]!r}.")
        return [value[name] for name in names]
    listed = isinstance(value, list | tuple) and any(
        isinstance(entry, Model) or hasattr(entry, "__len__") for entry in value
    )
    if listed or getattr(value, "ndim", 0) == 2:
        if len(value) != len(names):
            raise InputError(f"There are {len(names)} series, but an argument has {len(value)}.")
        return list(value)
    return [value] * len(names)


@contextmanager
def _noting(failures: dict, name: Any) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        failures[name] = str(error)
