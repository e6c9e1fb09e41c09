"""The evidence as a function of named numbers: a ranking's fragility, and maximum likelihood."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jaxtyping import Array

from jdiff.binary.annealing import sample_runs
from jdiff.binary.evidence_gradient import KeptRuns, with_derivatives
from jdiff.binary.fragility.numbers import (
    Number,
    check_bounds,
    free_numbers,
    numbers_of,
    scales_of,
    with_numbers,
)
from jdiff.binary.keys import Keys
from jdiff.binary.model import Model
from jdiff.binary.series import lay_out
from jdiff.binary.target import Target
from jdiff.errors import InputError
from jdiff.precision import in_float64
from jdiff.programs import program
from jdiff.sensitivity import Fragility, Influence, Local, Maximum
from jdiff.sensitivity.fragility import choose_pair, most_influential
from jdiff.sensitivity.maximum import climb
from jdiff.sensitivity.objective import Names, Objective, select
from jdiff.sensitivity.posterior import batched, over_batches
from jdiff.sensitivity.search import Bounds
from jdiff.sensitivity.tipping import search

if TYPE_CHECKING:
    from jdiff.binary.ranking import Ranking

# A search makes many evaluations, each from a share of the usual runs: a larger one if the noise
# asks for it. The table pools as many independent shares as make a whole, which gives its errors.
SEARCH_SHARES, SEARCH_NOISE, FITTING_SHARES = 16, 0.015, 4
DEFAULT_FACTOR, FITTING_FACTOR = 4.0, 1000.0

_with_numbers = program(with_numbers)


@program
def _gradient(target: Target, numbers: Array, kept: KeptRuns) -> Array:
    return jax.grad(lambda x: with_derivatives(0.0, with_numbers(target, x), kept))(numbers)


def _evaluate(target: Target, numbers: np.ndarray, key: Any, shares: float) -> tuple[Any, ...]:
    """The log evidence, its gradient and its standard error. NaN where it is unreliable."""
    moved = _with_numbers(target, numbers)
    evidence, kept = sample_runs(key, moved, np.float64(1 / shares), runs=None)
    gradient, evidence = jax.device_get((_gradient(target, numbers, kept), evidence))
    return evidence.value if evidence.reliable else np.nan, gradient, evidence.standard_error


@in_float64
def maximise_evidence(
    model: Model,
    y: Any,
    trials: Any = None,
    *,
    wrt: Names = None,
    bounds: Bounds | None = None,
    offset: Any = None,
    times: Any = None,
    key: Any = None,
) -> Maximum:
    """Maximum marginal likelihood, starting from the numbers in `model`.

    The states, and any parameter that has a prior, are integrated out.

    Args:
        wrt: The numbers to fit, such as "level_sd", "nu" or a prior's "level_sd.scale". By
            default, every parameter that is given as a number, except a seasonal period.
        bounds: (low, high) by name. A positive number stays within a factor of 1,000 by default.
    """
    target, keys = lay_out(model, y, trials, offset, times).target, Keys(key)
    numbers, run_key = numbers_of(target), keys()
    fixed = [n for n in free_numbers(numbers) if not numbers[n].of_prior and n[:6] != "period"]
    if not (names := fixed if wrt is None else select(list(numbers), wrt)):
        raise InputError(
            "Give the parameters to fit as starting numbers, as in LocalLevel(sd=0.1)."
        )
    check_bounds(numbers, bounds or {})
    at = np.array([number.value for number in numbers.values()])
    noise = float(_evaluate(target, at, run_key, FITTING_SHARES)[2])
    objective = Objective(
        list(numbers), at, lambda x: _evaluate(target, x, run_key, FITTING_SHARES)[:2], noise
    )
    widest = {name: _widest_bounds(numbers[name]) for name in names}
    return climb(objective.only(names), widest | dict(bounds or {}), "log evidence")


def _widest_bounds(number: Number) -> tuple[float, float]:
    if number.is_size:
        return number.within_factor(FITTING_FACTOR)
    low, high = np.multiply(number.limits, 1 - 1e-4)
    return min(low, number.value), max(high, number.value)


@in_float64
def ranking_fragility(
    ranking: "Ranking",
    model: str | None,
    against: str | None,
    bounds: Bounds | None,
    threshold: float,
) -> Fragility:
    """See `Ranking.sensitivity`."""
    entries = ranking.entries
    model, rivals = choose_pair({n: e.probability for n, e in entries.items()}, model, against)
    targets = {name: entries[name].fit.series.target for name in (model, *rivals)}
    numbers, places = _pool({name: numbers_of(target) for name, target in targets.items()})
    at = np.array([number.value for number in numbers.values()])
    run_keys = Keys(entries[model].fit.seed)(SEARCH_SHARES)

    def factor(
        key: Any, others: list[str], shares: float
    ) -> Callable[[np.ndarray], tuple[float, np.ndarray]]:
        """The log Bayes factor against the strongest of `others`."""
        known: dict[Any, tuple[float, np.ndarray]] = {}

        def one(name: str, x: np.ndarray) -> tuple[float, np.ndarray]:
            if (own := (name, *x[places[name]])) not in known:
                value, slopes, _ = _evaluate(targets[name], x[places[name]], key, shares)
                known[own] = value, np.bincount(places[name], slopes, len(at))
            return known[own]

        def evaluate(x: np.ndarray) -> tuple[float, np.ndarray]:
            found = [one(name, x) for name in others]
            (value, slopes), rival = one(model, x), found[np.argmax([each[0] for each in found])]
            return value - rival[0], slopes - rival[1]

        return evaluate

    free = free_numbers(numbers)
    movable = {name: numbers[name] for name in free}
    check_bounds(movable, bounds or {})
    rows = np.array([np.append(*factor(key, rivals[:1], SEARCH_SHARES)(at)) for key in run_keys])
    if not np.isfinite(rows).all():
        raise InputError("The evidence is too unreliable for its derivatives to be estimated.")
    means, errors = over_batches(rows)
    pair: Any = entries[model].evidence, entries[rivals[0]].evidence
    value, columns = float(pair[0].value - pair[1].value), [list(numbers).index(n) for n in free]
    local = Local.of(
        f"log Bayes factor of {model} against {rivals[0]}",
        free,
        at[columns],
        value,
        means[1:][columns],
        scales=scales_of(numbers),
        errors=errors[1:][columns],
        value_error=float(np.hypot(pair[0].standard_error, pair[1].standard_error)),
    )
    if bounds is None:
        sizes = {n: x.within_factor(DEFAULT_FACTOR) for n, x in movable.items() if x.is_size}
        bounds = most_influential(local, {n: x for n, x in sizes.items() if n[:6] != "period"})

    tipping = None
    if bounds:
        # The search keeps one key, so it follows changes from the better known value at the start.
        spread = 2**0.5 * float(rows[:, 0].std(ddof=1))
        shares = float(np.clip(SEARCH_SHARES * (SEARCH_NOISE / spread) ** 2, 1, SEARCH_SHARES))
        rough, noise = factor(run_keys[0], rivals, shares), spread * (shares / SEARCH_SHARES) ** 0.5
        shift = value - rough(at)[0]
        objective = Objective(
            list(numbers), at, lambda x: (rough(x)[0] + shift, rough(x)[1]), noise
        )
        quantity = (
            local.quantity
            if len(rivals) == 1
            else f"log Bayes factor of {model} against the best other"
        )
        tipping = search(objective, bounds, threshold, quantity)
    fits = entries[model].fit, entries[rivals[0]].fit
    influence = _influence(*fits)
    return Fragility.of(model, rivals, local, influence, tipping, threshold)


def _influence(fit: Any, rival: Any) -> Influence:
    """The derivative of a log evidence in a time's weight is its posterior mean log likelihood."""
    own, other = (
        over_batches(batched(each.log_likelihood).mean(1)[:, each.data.trials > 0])
        for each in (fit, rival)
    )
    meaning = "the derivative of the log Bayes factor in one's weight"
    time = fit.time[fit.data.trials > 0]
    return Influence(meaning, time, own.value - other.value, np.hypot(own.error, other.error))


def _pool(each: Mapping[str, Mapping[str, Number]]) -> tuple[dict[str, Number], dict[str, Any]]:
    """One list of all the models' numbers, and each model's places in it.

    Models that agree on a number share it. Otherwise each has its own, as in "t:4.nu".
    """
    pooled: dict[str, Number] = {}
    places = {}
    for model, numbers in each.items():
        own = {}
        for name, number in numbers.items():
            agreed = all(other.get(name, number) == number for other in each.values())
            own[name if agreed else f"{model}.{name}"] = number
        pooled |= own
        places[model] = np.array([list(pooled).index(name) for name in own])
    return pooled, places
