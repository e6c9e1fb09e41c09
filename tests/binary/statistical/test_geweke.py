"""Every list of blocks keeps the joint distribution, for every link, with ν learned."""

import pytest

from jdiff.binary.blocks import (
    CollapsedParameters,
    ConditionalParameters,
    HamiltonianStates,
    JointProposals,
    LatentVariables,
    LinkParameters,
    SimulationSmoother,
    WhitenedParameters,
)
from tests.binary.statistical import geweke

LATENT = LatentVariables(int(geweke.TRIALS.sum()) + 2)
BLOCKS = {
    "augmentation": (LATENT, CollapsedParameters(), SimulationSmoother(), LinkParameters()),
    "paper": (LATENT, SimulationSmoother(), ConditionalParameters(), LinkParameters()),
    "joint": (JointProposals(16),),
    "hamiltonian": (HamiltonianStates(), WhitenedParameters()),
    "mixed": (
        JointProposals(2),
        LATENT,
        SimulationSmoother(),
        WhitenedParameters(),
        HamiltonianStates(),
    ),
}
EVERY_CASE = [
    *((link, name) for link in ("probit", *geweke.PRECISIONS) for name in BLOCKS),
    ("logit", "joint"),
    ("logit", "hamiltonian"),
]
QUICK_CASES = [
    ("t", "augmentation"),
    ("slash", "paper"),
    ("variance-gamma", "mixed"),
]
CHAINS = 2000
# Each of about 90 statistics passes this by chance once in 150,000 runs.
LIMIT = 4.5


class KeepsStaleLatents(WhitenedParameters):
    """Moves the parameters with z and λ integrated out, then goes on with their old values."""

    def __call__(self, key, context, chain, memory):
        moved, memory = super().__call__(key, context, chain, memory)
        return moved._replace(latent=chain.latent), memory


@pytest.mark.parametrize(("link", "name"), QUICK_CASES)
def test_the_joint_distribution_is_kept(link, name):
    outcome = geweke.run(link, BLOCKS[name], chains=CHAINS, rounds=10)
    assert outcome.worst < LIMIT
    assert outcome.memory < 0.9


@pytest.mark.slow
@pytest.mark.parametrize("nu_rate", [0.7, 0.1])
@pytest.mark.parametrize(("link", "name"), EVERY_CASE)
def test_the_joint_distribution_is_kept_over_many_rounds(link, name, nu_rate):
    outcome = geweke.run(link, BLOCKS[name], chains=2 * CHAINS, rounds=60, nu_rate=nu_rate)
    assert outcome.worst < LIMIT
    assert outcome.memory < 0.9


@pytest.mark.parametrize(("link", "name"), QUICK_CASES)
def test_a_dropped_jacobian_is_caught(link, name):
    outcome = geweke.run(link, BLOCKS[name], chains=CHAINS, rounds=3, dropped_jacobian=1.0)
    assert outcome.worst > LIMIT


@pytest.mark.parametrize(
    ("link", "name"),
    [
        ("variance-gamma", "mixed"),
        pytest.param("slash", "joint", marks=pytest.mark.slow),
        pytest.param("t", "hamiltonian", marks=pytest.mark.slow),
    ],
)
def test_a_correction_that_lacks_a_tenth_of_the_likelihood_is_caught(link, name):
    outcome = geweke.run(link, BLOCKS[name], chains=CHAINS, rounds=10, dropped_likelihood=0.1)
    assert outcome.worst > LIMIT


def test_stale_latent_variables_are_caught():
    blocks = LATENT, KeepsStaleLatents(), SimulationSmoother()
    assert geweke.run("t", blocks, chains=CHAINS, rounds=10).worst > LIMIT
