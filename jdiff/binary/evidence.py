"""The marginal likelihood of a model, with its parameters and states integrated out."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray

from jdiff.binary.annealing import MAX_RUNS, sample_runs
from jdiff.binary.evidence_gradient import with_derivatives
from jdiff.binary.keys import Keys
from jdiff.binary.model import Model
from jdiff.binary.results.evidence import Evidence
from jdiff.binary.series import lay_out
from jdiff.binary.target import Target
from jdiff.errors import InputError
from jdiff.runtime.precision import is_traced
from jdiff.runtime.sealed import call_in_float64


def log_evidence(
    model: Model,
    y: Any,
    trials: Any = None,
    *,
    offset: Any = None,
    times: Any = None,
    key: Any = None,
    runs: int | None = None,
) -> Evidence:
    """The log marginal likelihood of `y`, with its standard error. Arguments are as in `fit`.

    `runs` is the number of independent weights, rounded up to a batch of at most 128. By default
    it is up to 16,384, and fewer on a long series or where annealing is needed.

    The value has derivatives of any order in every number of the model. They are posterior means
    over the same runs, or over as many as 128 MB holds, so they have a Monte Carlo error too.
    """

    def compute(arguments: tuple) -> tuple[ArrayLike, Evidence]:
        key, *rest = arguments
        evidence = estimate(key, lay_out(*rest, times).target, runs)  # type: ignore[call-arg]
        return evidence.value, evidence

    key = key if is_traced(key) else Keys(key).own
    value, evidence = call_in_float64(compute, (key, model, y, trials, offset))
    evidence = replace(evidence, value=value)
    return evidence if is_traced(evidence) else jax.tree.map(lambda a: np.asarray(a)[()], evidence)


def estimate(key: PRNGKeyArray, target: Target, runs: int | None = None) -> Evidence:
    """`log_evidence` for a target that is already laid out."""
    if runs is not None and not 2 <= runs <= MAX_RUNS:
        raise InputError(f"runs must be from 2 to {MAX_RUNS:,}, not {runs}.")
    if not is_traced(target):
        return sample_runs(key, target, runs, keep=False)[0]
    evidence, kept = sample_runs(key, jax.lax.stop_gradient(target), runs)
    return replace(evidence, value=with_derivatives(evidence.value, target, kept))
