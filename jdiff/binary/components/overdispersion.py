"""Counts that vary more than the binomial allows."""

from typing import Self

from jdiff.binary.components.base import AbstractComponent, Scales
from jdiff.binary.components.steps import Steps
from jdiff.binary.distributions import HalfStudentT
from jdiff.binary.priors import Parameter, Values, check_parameter, or_default
from jdiff.statespace.system import System, make_system

# In probit units. It moves a probability of a half by about 0.1.
NOISE_SD = 0.25


class Overdispersion(AbstractComponent):
    """Independent normal noise in each row's predictor.

    Results give the probability without it as `underlying`. With one trial a row, it cannot be told
    from the link's own scale.

    Args:
        sd: The noise's standard deviation.
    """

    name = "noise"
    follows_time = is_noise = True
    sd: Parameter | None = None

    def __check_init__(self) -> None:
        check_parameter("sd", self.sd, low=0)

    def with_defaults(self, scales: Scales) -> Self:
        return self.replace(sd=or_default(self.sd, HalfStudentT(NOISE_SD)))

    def parameters(self) -> dict[str, Parameter]:
        return {"noise_sd": self.sd}

    def system(self, values: Values, time: Steps) -> System:
        sd = values["noise_sd"]
        return make_system(len(time), [1], [[0]], [[sd]], start_sd=sd)
