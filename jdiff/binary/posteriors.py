"""`posterior`: from a model and arrays to summaries, for one series or thousands."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from jdiff.binary.approximation.coordinates import take
from jdiff.binary.importance.summary import (
    Numbers,
    Quality,
    chunk_size,
    probability_names,
    summarise,
)
from jdiff.binary.keys import Keys
from jdiff.binary.model import Model
from jdiff.binary.observations import as_numbers, observe
from jdiff.binary.results.posterior import Posterior, Summary
from jdiff.binary.results.summaries import DEFAULT_MASS, entry_labels
from jdiff.binary.series import LaidOut, alike, lay_out
from jdiff.binary.target import Position, Target
from jdiff.errors import InputError
from jdiff.report.progress import progress as progress_bar
from jdiff.runtime.batches import in_turn, map_chunks
from jdiff.runtime.precision import in_float64, is_staged, is_traced
from jdiff.runtime.sealed import call_apart

MAX_ESS, MAX_VALUES = 100_000, 200_000_000
_KEY_STEP = np.array([0x9E3779B9, 0], np.uint32)


def posterior(
    model: Model,
    y: ArrayLike,
    trials: ArrayLike | None = None,
    *,
    offset: ArrayLike | None = None,
    times: Any = None,
    key: PRNGKeyArray | int | None = None,
    min_ess: float = 400,
    mass: float = DEFAULT_MASS,
    progress: bool = True,
) -> Posterior:
    """Posterior means, intervals and the evidence, exact up to their Monte Carlo error.

    It works under `jit`, `vmap` and `grad`, in the data and in every number of the model. Unlike
    `fit` it keeps no draws, so thousands of series take little memory.

    Args:
        model: One model for all the series. Each gets its own parameters and default priors.
        y: Counts or booleans, NaN where missing, of shape (time,) or (series, time). A DataFrame
            has a column for each series.
        trials: One number, one for each time, or one for each entry of `y`. 1 if left out.
        offset: A known part of the predictor, shaped like `trials`.
        times: Shared by all the series, as in `fit`. They cannot be traced.
        key: A JAX key or an integer. Left out, a fresh seed is drawn.
        min_ess: The effective number of draws to reach for each series.
        mass: That of the intervals.
        progress: Whether to show a bar in a terminal, for many series.

    Example:
        >>> def mean_sd(scale):
        ...     model = Model(LocalLevel(sd=dist.HalfNormal(scale)))
        ...     return posterior(model, y, key=0).parameters["level_sd"].mean
        >>> jax.grad(mean_sd)(0.5)
    """
    if not (1 <= min_ess <= MAX_ESS and 0 < mass < 1):
        raise InputError(f"min_ess must be from 1 to {MAX_ESS:,}, and mass between 0 and 1.")
    if isinstance(model, Model):
        model.check_aligned(y=y, trials=trials, offset=offset, times=times)
    if times is None and hasattr(y, "iloc"):
        times = y.index  # type: ignore[union-attr]
    data = _by_series(y, trials, offset)
    own: Any = key if is_traced(key) else Keys(key).own
    settings = {"min_ess": float(min_ess), "mass": float(mass)}
    if not (is_traced((own, model, data)) or is_staged()):
        return _on_host(own, model, data, times, settings, progress)

    def one(key: Array, *data: Array) -> Posterior:
        labels = []

        def compute(arguments: tuple) -> tuple[Numbers, Quality]:
            series = lay_out(*arguments[1:], times)  # type: ignore[call-arg]
            labels.append(_Labels.of(series))
            return summarise(arguments[0], series.target, **settings)

        found = call_apart(compute, (key, model, *data), jax.jacfwd)
        return labels[0].result(*found)

    if data[0].ndim == 1:
        return one(own, *data)
    return jax.vmap(one)(_keys(own, len(data[0])), *data)


def _by_series(y: Any, trials: Any, offset: Any) -> tuple[Any, Any, Any]:
    """The three arrays in one shape, checked where they are not traced."""
    given = {
        "y": y,
        "trials": 1.0 if trials is None else trials,
        "offset": 0.0 if offset is None else offset,
    }
    arrays = [
        as_numbers(v, name).T if hasattr(v, "columns") else as_numbers(v, name)
        for name, v in given.items()
    ]
    shape = arrays[0].shape
    if len(shape) not in (1, 2) or not 0 < math.prod(shape) <= MAX_VALUES:
        raise InputError(
            f"y must be (time,) or (series, time), with up to {MAX_VALUES:,} values, not {shape}."
        )
    for name, array in zip(given, arrays, strict=True):
        if array.shape not in ((), shape[-1:], shape, (*shape[:-1], 1)):
            raise InputError(f"{name} has shape {array.shape}, but y has {shape}.")
    y, counts, offset = ((jnp if is_traced(a) else np).broadcast_to(a, shape) for a in arrays)
    if not is_traced(arrays):
        for number, row in enumerate(zip(*map(np.atleast_2d, (y, counts, offset)), strict=True)):
            try:
                observe(row[0], None if trials is None else row[1], row[2])
            except InputError as error:
                raise InputError(f"Series {number}: " * (y.ndim - 1) + str(error)) from None
    return y, counts, offset


@dataclass(frozen=True, eq=False)
class _Labels:
    """Which columns are the rows' probabilities, and the shapes and names of the constants."""

    rows: np.ndarray
    first_constant: int
    shapes: dict[str, tuple[int, ...]]
    names: dict[str, tuple[str, ...]]

    @classmethod
    def of(cls, series: LaidOut) -> "_Labels":
        target = series.target
        shapes = {name: each.shape for name, each in _constants.eval_shape(target).items()}
        starts = target.data.steps * np.arange(len(probability_names(target)) + 1)
        return cls(
            series.timeline.places + starts[:-1, None],
            int(starts[-1]),
            shapes,
            target.model.labels(),
        )

    def result(self, numbers: Numbers, quality: Quality) -> Posterior:
        whole = Summary(
            numbers.mean, numbers.interval[..., 0, :], numbers.interval[..., 1, :], numbers.sd
        )
        vectors, entries, start = {}, [], self.first_constant
        for name, shape in sorted(self.shapes.items()):
            columns = np.arange(start, start + math.prod(shape)).reshape(shape)
            vectors[name], start = _columns(whole, columns), start + columns.size
            entries += [(label, name, at) for label, at in entry_labels(name, shape, self.names)]
        probabilities = _columns(whole, self.rows[0]), _columns(whole, self.rows[-1])
        return Posterior(*probabilities, vectors, numbers.log_evidence, *quality, tuple(entries))


def _columns(whole: Any, columns: np.ndarray) -> Summary:
    return Summary(*(part[..., columns][()] for part in whole))


@jax.jit
def _constants(target: Target) -> dict[str, Array]:
    parameters = jnp.zeros(target.parameter_count)
    system = target.system(target.constrain(parameters)[0])
    return target.report(Position(parameters, system.trajectory(jnp.zeros(system.noise_size))))[0]


def _keys(key: Any, count: int) -> Any:
    """Each series' key. The first has the key itself, so that it gets the same alone."""
    steps = np.outer(np.arange(count, dtype=np.uint32), _KEY_STEP)
    return (jax.random.key_data(key) if is_traced(key) else key) + steps


@in_float64
def _on_host(
    key: Any, model: Model, data: tuple, times: Any, settings: dict[str, float], progress: bool
) -> Posterior:
    y, trials, offset = map(np.atleast_2d, data)
    done: list[int] = []

    def series(at: int) -> LaidOut:
        return lay_out(model, y[at], trials[at], offset[at], times)

    first, keys = series(0), _keys(key, len(y))

    def work(indices: np.ndarray) -> tuple[Numbers, Quality]:
        found = _summarise_all([(keys[at], series(at).target) for at in indices], size, **settings)
        done.append(len(indices))
        update(sum(done))
        return found

    size = chunk_size(first.target)
    with progress_bar("Fitting series", len(keys), shown=progress and len(keys) > 1) as update:
        chunks = map_chunks(work, len(keys), size)
    found = jax.tree.map(lambda *parts: np.concatenate(parts), *chunks)
    return _Labels.of(first).result(*(found if data[0].ndim == 2 else take(found, 0)))


@in_float64
def posteriors_of(series: Sequence[LaidOut], keys: np.ndarray, min_ess: float) -> list[Posterior]:
    """`posterior` for series that are laid out, each with its own model and key, on one core."""
    found = {}
    for group in alike(dict(enumerate(series))):
        places, size = list(group), chunk_size(series[min(group)].target)
        for some in (places[first : first + size] for first in range(0, len(places), size)):
            problems = [(keys[at], series[at].target) for at in some]
            stacked = _summarise_all(problems, size, min_ess=float(min_ess), mass=DEFAULT_MASS)
            for number, at in enumerate(some):
                found[at] = _Labels.of(series[at]).result(*take(stacked, number))
    return [found[at] for at in range(len(series))]


_summarise_all = in_turn(summarise, ("min_ess", "mass"))
