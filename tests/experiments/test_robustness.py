import numpy as np
import pytest

from experiments import robustness
from jdiff.binary import Lapsing, Probit, StudentT


def test_flips_change_only_the_stated_outcomes():
    clean, flipped = (robustness.draw_series(0, share, 0.2) for share in (0.0, 0.03))
    changed = clean.y != flipped.y
    assert changed.sum() == 12
    assert np.abs(clean.predictor[changed]).min() >= np.quantile(np.abs(clean.predictor), 0.8)


@pytest.mark.slow
def test_a_heavy_tail_discounts_flips_where_the_outcome_was_surest():
    flips = robustness.FLIPS["3%, where surest"]
    probit, t = (robustness.measure(link, flips, 6).mean(0) for link in (Probit(), StudentT()))
    assert np.all(t[:2] < 0.8 * probit[:2])


@pytest.mark.slow
def test_a_learned_lapse_rate_takes_up_flips_that_fall_anywhere():
    flips = robustness.FLIPS["10%, anywhere"]
    probit, lapsing = (robustness.measure(link, flips, 6) for link in (Probit(), Lapsing()))
    assert np.all(lapsing[:, 0] < probit[:, 0])
