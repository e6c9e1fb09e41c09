import numpy as np
import pytest

from experiments import design_figure, paper_figures
from jdiff.studies import load


@pytest.mark.parametrize("name", paper_figures.CONFIGS)
def test_the_simulation_reaches_the_theory(name, tmp_path):
    result = load(paper_figures.CONFIGS[name], ["replicates=1000"]).run()
    assert result.failures[0] == 0
    for claim in paper_figures.claims(name, result):
        gap, error = np.broadcast_arrays(claim.simulated - np.asarray(claim.limit), claim.error)
        gap = np.minimum(gap, 0) if claim.is_floor else gap
        assert abs(gap[-1]) <= 4 * error[-1] + claim.bias, claim.panel
        if claim.spread is not None:
            assert claim.spread[-1] < claim.spread[0] / 10, claim.panel
    paper_figures.draw(name, result).savefig(tmp_path / "figure.png", dpi=30)


def test_the_design_study_finds_the_cost_of_a_wrong_alpha(tmp_path):
    results = load(design_figure.CONFIG, ["replicates=500"]).run().dataset.squeeze()
    reverting = results.sel(truth="mean_reverting")
    # In continuous time the log factor grows by a/2 − a²/4α a unit of time, at an assumed rate a.
    a, late = reverting["assumed_alpha"], reverting.isel(T=[-10, -1])
    growth = (late["log_bayes_factor_mean"].diff("T") / late["T"].diff("T")).squeeze()
    np.testing.assert_allclose(growth, a / 2 - a**2 / 0.8, rtol=0.05, atol=0.002)

    needed = design_figure.time_needed(reverting["log_bayes_factor_rate"]).isel(above=1)
    assert 0.14 <= needed.idxmin() <= 0.2
    assert needed.sel(assumed_alpha=[0.4, 0.8]).isnull().all()
    design_figure.draw(results["log_bayes_factor_rate"]).savefig(tmp_path / "figure.png", dpi=30)
