import numpy as np
import pandas as pd
import pytest

from jdiff import InputError, compare
from jdiff.binary import LocalLevel, Model, Regression, fit, log_evidence, predict_one_step
from jdiff.binary.series import lay_out
from jdiff.diffusion import Path

DAYS = pd.date_range("2024-01-01", periods=12)
X = pd.Series(np.arange(12.0) ** 2, DAYS)
Y = X % 2


@pytest.mark.parametrize(
    "call",
    [
        lambda x: fit(Model(LocalLevel() + Regression(x)), Y),
        lambda x: log_evidence(Model(Regression(x.to_frame())), Y),
        lambda x: predict_one_step(Model(Regression(X) + Regression(x)), Y.to_numpy()),
        lambda x: Model(Regression(x))(Y),
        lambda x: fit(Model(LocalLevel()), Y, times=x),
        lambda x: fit(Model(LocalLevel()), Y.to_numpy(), trials=X + 1, offset=x),
        lambda x: compare(X, times=x),
        lambda x: compare({"a": X}, {"a": x}),
        lambda x: Path(x, X),
    ],
)
@pytest.mark.parametrize("other", [X[::-1], X.shift(5, freq="D")])
def test_rows_with_other_labels_are_not_paired(call, other):
    with pytest.raises(InputError, match="different indexes"):
        call(other)


def test_rows_with_the_same_labels_are_paired_in_any_order():
    series = lay_out(Model(Regression(X[::-1])), Y[::-1])
    np.testing.assert_array_equal(series.target.model.components[0].x[:12, 0], X)
    np.testing.assert_array_equal(series.data.successes, Y)


def test_plain_row_numbers_go_with_dates_but_not_with_reordered_numbers():
    numbered = X.reset_index(drop=True)
    assert lay_out(Model(Regression(numbered)), Y).steps == 12
    with pytest.raises(InputError, match="different indexes"):
        lay_out(Model(Regression(numbered)), numbered[::-1] % 2)
