"""How often the default is confidently right or wrong, and how often its intervals cover."""

import numpy as np
import pytest

from experiments import calibration

COUNT = 60
CELLS = [(row, 120) for row in calibration.FEATURES]
CELLS += [(row, 101) for row in calibration.BLEMISHES if "times" not in row.name]
CELLS += [(row, 600) for row in calibration.FEATURES if row.name.startswith(("Drift", "Summed"))]
CELLS += [(row, 30) for row in calibration.BLEMISHES if "first tenth" in row.name]


def allowance(share):
    return 2.5 * np.sqrt(share * (1 - share) / COUNT)


@pytest.mark.parametrize(("row", "points"), CELLS, ids=lambda x: getattr(x, "name", x))
def test_rates_on_a_few_series(row, points):
    values, required = row.make(calibration.Source(COUNT, points, seed=0)), row.required[points]
    share = calibration.confident_share(row, values, None, plain=False)
    assert (required - share if row.true else share - required) < allowance(required)


@pytest.mark.parametrize("case", calibration.HALF_LIVES, ids=lambda x: x.name)
def test_the_half_lifes_interval_covers(case):
    assert calibration.coverage(case, calibration.Source(COUNT, 400, seed=0))[0] > 0.85 - allowance(
        0.85
    )


@pytest.mark.slow
@pytest.mark.parametrize("rows", [calibration.FEATURES, calibration.BLEMISHES])
def test_every_required_rate(rows):
    assert calibration.table(rows, series=1000, classical=0, seed=0)
