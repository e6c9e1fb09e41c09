"""The marginal likelihood of a model, with its parameters and states integrated out."""

import math
from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray

from jdiff.binary.approximation.tuning import lanes_for
from jdiff.binary.importance.derivatives import KeepPoints, KeptRuns, with_derivatives
from jdiff.binary.importance.runs import MAX_RUNS, PILOT_RUNS, Goal, sample_runs
from jdiff.binary.keys import Keys
from jdiff.binary.model import Model
from jdiff.binary.results.evidence import Evidence
from jdiff.binary.series import lay_out
from jdiff.binary.target import Target
from jdiff.errors import InputError
from jdiff.runtime.precision import is_traced
from jdiff.runtime.sealed import call_apart

LEAST_RUNS, USUAL_RUNS, USUAL_WORK = 512, 16384, 2**26
LEAST_KEPT_RUNS, MOST_KEPT_VALUES = 64, 2**24
# Weights that are only fairly even have a tail that their standard error does not show.
EVENNESS, ESS = 0.7, 100


def log_evidence(
    model: Model,
    y: Any,
    trials: Any = None,
    *,
    offset: Any = None,
    times: Any = None,
    key: Any = None,
    runs: int | None = None,
    b: ArrayLike | None = None,
) -> Evidence:
    """The log marginal likelihood of `y`, with its standard error.

    The value has derivatives of any order in every number of the model, and in `b`. They are
    posterior means over the same runs, or over as many as 128 MB holds, so they have a Monte Carlo
    error too.

    Args:
        model, y, trials, offset, times, key: As in `fit`.
        runs: The number of independent weights, at least 256 and rounded up to a batch of at most
            128. By default it is up to 16,384, and fewer on a long series or with annealing.
        b: A fraction between 0 and 1, for O'Hagan's fractional evidence: the marginal likelihood
            over that of the likelihood to the power `b`. Differences of it between models are
            fractional Bayes factors, from which a vague prior's width cancels.
    """
    check_fraction(b)

    def compute(arguments: tuple) -> tuple[ArrayLike, Evidence]:
        key, b, *rest = arguments
        target = lay_out(*rest, times).target  # type: ignore[call-arg]
        evidence = estimate(key, target, runs)
        if b is not None:
            training = estimate(key, fraction_of(target, b), runs)
            evidence = _given(evidence, training, target, b)
        return evidence.value, evidence

    key = key if is_traced(key) else Keys(key).own
    value, evidence = call_apart(compute, (key, b, model, y, trials, offset))
    evidence = replace(evidence, value=value)
    return evidence if is_traced(evidence) else jax.tree.map(lambda a: np.asarray(a)[()], evidence)


def check_fraction(b: Any) -> None:
    if not (b is None or is_traced(b) or (np.ndim(b) == 0 and 0 < float(b) < 1)):
        raise InputError(f"b must be one number between 0 and 1, not {b}.")


def estimate(key: PRNGKeyArray, target: Target, runs: int | None = None) -> Evidence:
    """`log_evidence` for a target that is already laid out."""
    if runs is not None and not 2 <= runs <= MAX_RUNS:
        raise InputError(f"runs must be from 2 to {MAX_RUNS:,}, not {runs}.")
    if not is_traced((key, target)):
        return weigh(key, target, runs, keep=False)[0]
    evidence, kept = _weigh_traced(key, jax.lax.stop_gradient(target), runs)
    return replace(evidence, value=with_derivatives(evidence.value, target, kept))


def weigh(
    key: PRNGKeyArray, target: Target, runs: int | None, share: float = 1.0, keep: bool = True
) -> tuple[Evidence, KeptRuns]:
    """The evidence and, with `keep`, runs for its derivatives. `share` cuts the default number."""
    outline = target.outline()
    most = runs or int(np.clip(USUAL_WORK // outline.pass_size, LEAST_RUNS, USUAL_RUNS))
    kept = min(most, max(MOST_KEPT_VALUES // outline.noise_size, LEAST_KEPT_RUNS)) if keep else 1
    # On a short series, a wider batch than the vector units need repays the cost of a call.
    fitting = 2 ** (19 - math.ceil(math.log2(outline.pass_size)))
    width = int(np.clip(fitting, lanes_for(target), 128))
    budget = max(runs, PILOT_RUNS) if runs else max(most, 4 * LEAST_RUNS)
    goal = Goal(width, runs or LEAST_RUNS, int(share * most), budget, kept, ESS, EVENNESS)
    found = sample_runs(key, jax.device_put(target), goal, (KeepPoints(),))
    return Evidence.of(found), KeptRuns(found.plan.approximation, found.weights, *found.records)


_weigh_traced = jax.jit(weigh, static_argnums=2)


def fraction_of(target: Target, b: Any) -> Target:
    """The target whose likelihood is raised to the power `b`, but for the binomial coefficients."""
    counts = b * target.data.successes, b * target.data.failures
    return eqx.tree_at(lambda t: (t.data.successes, t.data.failures), target, counts)


def _given(whole: Evidence, training: Evidence, target: Target, b: Any) -> Evidence:
    """The evidence that is left after a training fraction."""
    counted, wanted = (
        jnp.sum(each.data.log_binomial_coefficients()) for each in (fraction_of(target, b), target)
    )
    value = whole.value - (training.value - counted + b * wanted)
    valid = (b > 0) & (b < 1)
    return Evidence(
        jnp.where(valid, value, jnp.nan),
        # Both come from one key, so their errors may be correlated either way.
        jnp.add(whole.standard_error, training.standard_error),
        jnp.minimum(whole.efficiency, training.efficiency),
        jnp.add(whole.runs, training.runs),
        jnp.maximum(whole.temperatures, training.temperatures),
        valid & jnp.logical_and(whole.reliable, training.reliable),
    )
