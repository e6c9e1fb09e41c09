"""How a comparison depends on its assumptions and on its data."""

import functools
import math
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jdiff.diffusion.checks import require_choice
from jdiff.diffusion.comparison.assumptions import DEFAULT_WEIGHTS, Assumptions
from jdiff.diffusion.comparison.question import QUANTITIES, Question
from jdiff.errors import InputError
from jdiff.runtime.precision import in_float64
from jdiff.sensitivity import Influence, Local, VerdictSensitivity
from jdiff.sensitivity.objective import Numbers, position
from jdiff.sensitivity.search import Bounds
from jdiff.sensitivity.tipping import search
from jdiff.sensitivity.verdict import choose_pair, most_influential
from jdiff.timeaxis import describe_duration

if TYPE_CHECKING:
    from jdiff.diffusion.comparison.result import Comparison

DURATIONS = ("shortest_half_life", "longest_half_life", "training_time")
_FACTORS = {"alpha": 4, "sigma": 1.5, "prior.scale": 10, "shortest_half_life": 10}


@in_float64
def fragility(
    result: "Comparison",
    assumptions: Assumptions,
    model: str | None,
    against: str | None,
    quantity: str | None,
    bounds: Bounds | None,
    threshold: float | None,
) -> VerdictSensitivity:
    """See `Comparison.sensitivity`. `assumptions` have their defaults spelled out."""
    weights = assumptions.model_prior
    chances = {name: np.ravel(p)[0] for name, p in result.probability.items() if weights[name] > 0}
    factors = {name: np.ravel(result.log_bayes_factor[name])[0] for name in chances}
    varies_weights = any(name.startswith("model_prior") for name in bounds or ())
    even = len({weights[name] for name in chances}) == 1 and not varies_weights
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

    data = result.observations()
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
    influence = Influence(meaning, result.times(), by_value * typical_step)

    if bounds is None:
        bounds = most_influential(local, _default_bounds(assumptions, local.at))
    _check_bounds(assumptions, list(local.at), bounds)
    tipping, threshold = None, threshold or 0.0
    if bounds:
        words = dict.fromkeys(DURATIONS, functools.partial(describe_duration, unit=result.unit))
        label = f"{label} against the best other" if len(rivals) > 1 else local.quantity
        tipping = search(question.objective, bounds, threshold, label, words)
    return VerdictSensitivity.of(model, rivals, local, influence, tipping, threshold)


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
    weights = {name: at[name] for name in DEFAULT_WEIGHTS if at.get(name)}
    spare = 1 - sum(x for name, x in weights.items() if name != "far_start_weight")
    for name, weight in weights.items():
        room = (1 - weight) / 2 if name == "far_start_weight" else max(spare, 0) / 3
        bounds[name] = weight / 4, weight + room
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
