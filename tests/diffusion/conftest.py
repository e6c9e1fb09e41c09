import numpy as np
import pytest


@pytest.fixture
def irregular():
    """Twelve times with steps from 0.5 to 1.5, and values that start away from 0."""
    rng = np.random.default_rng(0)
    times = 3 + np.cumsum(rng.uniform(0.5, 1.5, 12))
    return times, 0.7 + 0.3 * times + np.cumsum(rng.normal(size=12))
