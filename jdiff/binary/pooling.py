"""`fit_pooled`: many subjects' curves, each drawn toward the group's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jdiff.binary.components import AbstractComponent, Category, Overdispersion, Regression, Sum
from jdiff.binary.components.pooled import Pooled
from jdiff.binary.dispersion import choose_overdispersion
from jdiff.binary.fitting import fit
from jdiff.binary.links import AbstractLink
from jdiff.binary.model import Model
from jdiff.binary.observations import coded
from jdiff.binary.priors import Parameter
from jdiff.binary.results.pooled import PooledFit
from jdiff.binary.timeline import timeline_of
from jdiff.errors import InputError
from jdiff.timeaxis.alignment import check_aligned


def fit_pooled(
    y: Any,
    subjects: Any,
    trials: Any = None,
    *,
    times: Any = None,
    offset: Any = None,
    link: AbstractLink | None = None,
    terms: AbstractComponent | Sum | None = None,
    priors: Mapping[str, Parameter] | None = None,
    choose_noise: bool = False,
    **settings: Any,
) -> PooledFit:
    """Fit a group's random walk and each subject's own walk around it, with shared parameters.

    Args:
        y, trials, offset: As in `fit`, with a row for each subject and time, in any order.
        subjects: Each row's subject.
        times: Each row's time. Left out, each subject's rows are numbered from 0.
        link: Probit if left out.
        terms: What else all subjects share: a fixed `Regression`, a `Category` or `Overdispersion`.
        priors: Other priors or fixed values, as in `Model.with_priors`, for "group_sd",
            "group_start", "subject_sd" and "subject_start_sd".
        choose_noise: Whether to add `Overdispersion` if the evidence is clear.
        settings: Those of `fit`, such as `key`.
    """
    check_aligned(y=y, subjects=subjects, times=times)
    codes, names = coded(subjects, "the subject")
    if times is None:
        order = np.argsort(codes, kind="stable")
        times = np.empty(len(codes), int)
        times[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    if not len(codes) == len(times) == np.size(y):
        raise InputError("y, the subjects and the times must have one entry for each row.")
    others = () if terms is None else terms.parts if isinstance(terms, Sum) else (terms,)
    for part in others:
        if not isinstance(part, Regression | Category | Overdispersion) or part.follows_sessions:
            raise InputError("Only fixed covariates and overdispersion can join pooled curves.")

    timeline = timeline_of(times)
    at = timeline.elapsed[timeline.places]
    pooled = Pooled(np.column_stack([codes, at]), float(at.max()))
    model = Model(Sum((pooled, *others)), link)
    model = model.with_priors(priors) if priors else model
    # As times, the rows' ranks put the subjects end to end.
    data = {"trials": trials, "offset": offset, "times": np.lexsort((at, codes)).argsort()}
    if choose_noise:
        model = choose_overdispersion(model, y, **data).model
    return PooledFit(fit(model, y, **data, **settings), names, timeline)
