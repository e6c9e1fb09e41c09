"""jdiff's answers to the cases, with default settings."""

import numpy as np
import numpyro.distributions as dist

from experiments.hunt.cases import Case
from experiments.hunt.grids import Answer
from jdiff import binary

WRONG = 0.3


def model_of(case: Case) -> binary.Model:
    link = binary.Probit() if case.nu is None else binary.StudentT(case.nu)
    if case.x is not None:
        x = np.column_stack([np.ones(len(case.x)), case.x])
        return binary.Model(binary.Regression(x, dist.Normal(np.zeros(2), case.prior_sd)), link)
    if np.ndim(case.sd_prior) == 0:
        sd = dist.HalfNormal(float(case.sd_prior))
    else:
        weights, medians, spreads = case.sd_prior
        sd = dist.MixtureSameFamily(
            dist.Categorical(weights), dist.LogNormal(np.log(medians), spreads)
        )
    return binary.Model(binary.LocalLevel(sd, dist.Normal(0.0, case.prior_sd[0])), link)


def _means(result: binary.Fit | binary.Posterior) -> np.ndarray:
    return np.append(result.probability.mean, [x.mean for x in result.parameters.values()])


def _posterior(case: Case, exact: Answer, key: int) -> tuple[Answer, bool]:
    found = binary.posterior(model_of(case), case.y, case.trials, key=key)
    return exact._replace(log_evidence=found.log_evidence, mean=_means(found)), found.reliable


def _fit(case: Case, exact: Answer, key: int) -> tuple[Answer, bool]:
    found = binary.fit(model_of(case), case.y, case.trials, key=key, progress=False)
    return exact._replace(mean=_means(found)), found.converged


def _evidence(case: Case, exact: Answer, key: int) -> tuple[Answer, bool]:
    found = binary.log_evidence(model_of(case), case.y, case.trials, key=key)
    return exact._replace(log_evidence=found.value), found.reliable


METHODS = {"posterior": _posterior, "fit": _fit, "evidence": _evidence}


def verdict(method: str, case: Case, exact: Answer, key: int) -> str:
    found, converged = METHODS[method](case, exact, key)
    if not converged:
        return "unconverged"
    return "right" if np.max(exact.distance(found)) < WRONG else "wrong"
