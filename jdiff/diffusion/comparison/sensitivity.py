"""How a comparison depends on its assumptions and on its data."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jdiff.diffusion.checks import require_choice
from jdiff.diffusion.comparison.assumptions import DEFAULT_WEIGHTS, RIVAL_WEIGHTS, Assumptions
from jdiff.diffusion.comparison.batches import padded_size
from jdiff.diffusion.comparison.evidence import weigh
from jdiff.diffusion.comparison.series import BLOCK, Observations
from jdiff.errors import InputError
from jdiff.runtime.precision import in_float64
from jdiff.runtime.programs import QUICK_COMPILE, program
from jdiff.sensitivity import Influence, Local, VerdictSensitivity
from jdiff.sensitivity.objective import Numbers, Objective, position
from jdiff.sensitivity.search import Bounds
from jdiff.sensitivity.tipping import search
from jdiff.sensitivity.verdict import choose_pair, most_influential
from jdiff.timeaxis import describe_duration

DURATIONS = ("shortest_half_life", "longest_half_life", "training_time")
_FACTORS = {"alpha": 4, "sigma": 1.5, "prior.scale": 10, "shortest_half_life": 10}
# The default's answer steps by about this much where its quadrature takes another round. A search
# that looked any closer would grind against those steps.
_SEAMS = 0.005
QUANTITIES = {
    "log_bayes_factor": "log Bayes factor",
    "log_odds": "log posterior odds",
    "probability": "probability",
}


@functools.partial(program, compiler_options=QUICK_COMPILE)
def _slopes(
    data: Observations, assumptions: Assumptions, chosen: Array, rivals: Array, kind: Array
) -> tuple[Array, Array, Array]:
    """One of `QUANTITIES`, with its gradients in the assumptions and in the values."""

    def quantity(assumptions: Assumptions, values: Array) -> Array:
        evidence = weigh(data._replace(values=values), assumptions)
        factors, chances, weights = (
            jnp.stack([each[name] for name in assumptions.models])
            for each in (evidence.log_bayes_factor, evidence.probability, assumptions.model_prior)
        )
        scores = factors + jnp.log(jnp.where((kind == 1) & (weights > 0), weights, 1))
        lead = scores[chosen] - jnp.where(rivals, scores, -jnp.inf).max()
        return jnp.where(kind == 2, chances[chosen], lead)

    value, (slopes, by_value) = jax.value_and_grad(quantity, (0, 1))(assumptions, data.values)
    return value, jnp.stack(jax.tree.leaves(slopes)), by_value


class Question:
    """One quantity of one series, as a function of the assumptions."""

    def __init__(
        self, data: Observations, assumptions: Assumptions, model: str, rivals: list[str], kind: str
    ) -> None:
        # One program serves the series of a single block, and another all other ordinary ones.
        size = BLOCK if data.count <= BLOCK else padded_size(data.count, assumptions.plain)
        padding = int(size - data.count)
        pad = functools.partial(np.pad, pad_width=(0, padding), mode="edge")
        times = None if data.times is None else pad(data.times)
        self.data = data._replace(values=pad(data.values), times=times)
        models, self.structure = assumptions.models, jax.tree.structure(assumptions)
        self.choice = models.index(model), np.isin(models, rivals), list(QUANTITIES).index(kind)
        names, start, _ = Numbers.of(assumptions)
        noise = 0.0 if assumptions.plain else _SEAMS
        self.objective = Objective(names, start, lambda numbers: self.slopes(numbers)[:2], noise)

    def slopes(self, numbers: np.ndarray) -> Any:
        assumptions = jax.tree.unflatten(self.structure, numbers)
        value, slopes, by_value = jax.device_get(_slopes(self.data, assumptions, *self.choice))
        # The padding repeats the last value.
        count = int(self.data.count)
        return value, slopes, np.append(by_value[:count], by_value[count:].sum())


class Subject(NamedTuple):
    """One series, and what `compare` made of it."""

    data: Observations
    times: Any
    unit: str | None
    log_bayes_factor: dict[str, float]
    doubt: str


@in_float64
def analyse(
    subject: Subject,
    assumptions: Assumptions,
    model: str | None,
    against: str | None,
    quantity: str | None,
    bounds: Bounds | None,
    threshold: float | None,
) -> VerdictSensitivity:
    """See `Comparison.sensitivity`. `assumptions` have their defaults spelled out."""
    weights = assumptions.model_prior
    factors = {name: x for name, x in subject.log_bayes_factor.items() if weights[name] > 0}
    varies_weights = any(name.startswith("model_prior") for name in bounds or ())
    even = len({weights[name] for name in factors}) == 1 and not varies_weights
    kind = quantity or ("log_bayes_factor" if even else "log_odds")
    require_choice("quantity", kind, tuple(QUANTITIES))
    if kind != "log_bayes_factor":
        factors = {name: factor + math.log(weights[name]) for name, factor in factors.items()}
    model, rivals = choose_pair(factors, model, against)
    label = f"{QUANTITIES[kind]} of {model}"
    if kind == "probability":
        if against is not None:
            raise InputError(
                "A model's probability is against all the others: leave out `against`."
            )
        rivals, threshold = [], 0.5 if threshold is None else threshold

    data = subject.data
    question = Question(data, assumptions, model, rivals or [model], kind)
    names, start = question.objective.names, question.objective.start
    value, slopes, by_value = question.slopes(start)
    shown = [i for i, n in enumerate(names) if kind != "log_bayes_factor" or "model_prior" not in n]
    typical_step = float(np.diff(data.values).std())
    scales = {"level": float(np.std(data.values))}
    if assumptions.prior is not None:
        scales["prior.loc"] = float(assumptions.prior.scale)
    local = Local.of(
        label + (f" against {rivals[0]}" if rivals else ""),
        [names[i] for i in shown],
        start[shown],
        value,
        slopes[shown],
        is_log=kind != "probability",
        scales=scales,
    )
    meaning = (
        f"the change in the {QUANTITIES[kind]} as one rises by a typical step, {typical_step:.3g}"
    )
    influence = Influence(meaning, subject.times, by_value * typical_step)

    if bounds is None:
        bounds = most_influential(local, _default_bounds(assumptions, local.at))
    _check_bounds(assumptions, list(local.at), bounds)
    tipping, threshold = None, threshold or 0.0
    if bounds:
        words = dict.fromkeys(DURATIONS, functools.partial(describe_duration, unit=subject.unit))
        label = f"{label} against the best other" if len(rivals) > 1 else local.quantity
        tipping = search(question.objective, bounds, threshold, label, words)
        tipping = dataclasses.replace(tipping, noise=0.0)  # it is no Monte Carlo error
    found = VerdictSensitivity.of(model, rivals, local, influence, tipping, threshold)
    doubt = subject.doubt and f" (though {subject.doubt})"
    return dataclasses.replace(found, verdict=found.verdict + doubt)


def _default_bounds(assumptions: Assumptions, at: dict[str, float]) -> dict[str, Any]:
    bounds = {name: (at[name] / x, at[name] * x) for name, x in _FACTORS.items() if name in at}
    if assumptions.alpha is None:
        shortest, longest = at["shortest_half_life"], at["longest_half_life"]
        # The two ranges must not meet.
        reach = min((longest / shortest) ** 0.25, 10)
        bounds["shortest_half_life"] = shortest / 10, shortest * reach
        bounds["longest_half_life"] = longest / min(reach**2.8, 20), longest * 10
    for name in at.keys() & {"training_time", "b"}:
        lowest = at[name] * (0.75 if assumptions.method == "fractional" else 0.1)
        bounds[name] = lowest, min(10 * at[name], 1 if name == "b" else math.inf)
    for name in (name for name in DEFAULT_WEIGHTS if at.get(name)):
        rivals = next((group for group in RIVAL_WEIGHTS if name in group), (name,))
        spare = max(1 - sum(at[rival] for rival in rivals), 0)
        bounds[name] = at[name] / 4, at[name] + spare / max(len(rivals), 2)
    return bounds


def _check_bounds(assumptions: Assumptions, names: list[str], bounds: Bounds) -> None:
    """Each number at each of its ends, and all at their upper ends, must be valid assumptions."""
    all_names, start, _ = Numbers.of(assumptions)
    for name in bounds:
        position(names, name)
    ends = {name: x for name, x in bounds.items() if np.shape(x) == (2,)}
    cases = [{name: end} for name, both in ends.items() for end in both]
    for case in [*cases, {name: both[1] for name, both in ends.items()}]:
        numbers = (dict(zip(all_names, start, strict=True)) | case).values()
        try:
            jax.tree.unflatten(jax.tree.structure(assumptions), numbers).replace()
        except InputError as error:
            raise InputError(f"The bounds of {', '.join(case)} reach too far. {error}") from None
