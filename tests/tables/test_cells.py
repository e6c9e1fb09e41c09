"""Numbers and times in their many spellings."""

import numpy as np
import pandas as pd
import pytest

from jdiff.errors import InputError
from jdiff.tables import ReadOptions, read_values


@pytest.fixture
def times_of(saved):
    def read(cells, **options):
        path = saved("time,x\n" + "".join(f'"{cell}",{row}.5\n' for row, cell in enumerate(cells)))
        return read_values(path, options=ReadOptions(**options)).series[0].times

    return read


@pytest.fixture
def values_of(saved):
    def read(cells, separator=";", **options):
        rows = "".join(f'{row}{separator}"{cell}"\n' for row, cell in enumerate(cells))
        path = saved(f"t{separator}x\n{rows}")
        return list(read_values(path, options=ReadOptions(**options)).series[0].values)

    return read


@pytest.mark.parametrize(
    "form",
    [
        *["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y"],
        *["%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%A, %d %B %Y", "%Y-%m-%dT%H:%M:%S.%f"],
        *["%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%Y%m%d%H%M"],
    ],
)
def test_dates_in_any_usual_form(times_of, form):
    rng = np.random.default_rng(1)
    times = pd.Timestamp("1959-01-01") + pd.to_timedelta(rng.integers(1, 900, 50).cumsum(), "D")
    if "%M" in form:
        times += pd.to_timedelta(rng.integers(0, 1440, 50), "min")
    assert list(times_of(times.strftime(form))) == list(times)


@pytest.mark.parametrize(
    ("form", "frequency"),
    [(form, "Q") for form in ("%YQ%q", "%Y-Q%q", "Q%q %Y", "%Y:q%q", "%Y.%q")]
    + [(form, "M") for form in ("%Y-%m", "%YM%m", "%b %Y", "%m/%Y", "%m.%Y", "%Y%m", "%Y.%m")],
)
def test_quarters_and_months_are_periods(times_of, form, frequency):
    periods = pd.period_range("1999-07", periods=20, freq=frequency)
    assert list(times_of(periods.strftime(form))) == list(periods)


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M:%S%z", "%d %b %Y %H:%M %z"])
def test_mixed_offsets_keep_the_instant_and_the_local_date(times_of, form):
    local = pd.date_range("2024-03-29", periods=5, tz="Europe/London")
    times = times_of(local.strftime(form))
    assert list(times) == list(local)
    assert list(times.date) == list(local.date)


def test_weeks_durations_and_plain_numbers(times_of):
    assert list(times_of(["2020-W53", "2021-W01"])) == list(
        pd.to_datetime(["2020-12-28", "2021-01-04"])
    )
    assert list(times_of(["9:30", "09:30:01.5"]).total_seconds()) == [34200, 34201.5]
    assert list(times_of(["2011/12", "2012/13"])) == [2011, 2012]
    nanoseconds = [1_700_000_000_000_000_001, 1_700_000_000_000_000_002]
    assert list(times_of(nanoseconds)) == nanoseconds
    assert list(times_of([1959.0, 1959.25, 1960.5])) == [1959.0, 1959.25, 1960.5]
    assert list(times_of([20240131, 20240201], time_format="number")) == [20240131, 20240201]


def test_day_or_month_first_is_never_guessed(times_of):
    cells = ["01/01/2024", "01/02/2024", "01/03/2024"]
    with pytest.raises(InputError, match=r"row 3.*2024-02-01 or 2024-01-02.*--date-order"):
        times_of(cells)
    assert list(times_of(cells, date_order="dmy").month) == [1, 2, 3]
    assert list(times_of(cells, date_order="mdy").day) == [1, 2, 3]
    assert list(times_of(cells, time_format="%m/%d/%Y").day) == [1, 2, 3]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["13/01/2024", "14/01/2024", "01/15/2024"], "row 4.*day first"),
        (["2023-02-27", "2023-02-28", "2023-02-29"], "row 4"),
        (["2024-01-01 10:00+01:00", "2024-01-02 10:00"], "row 3.*no UTC offset"),
        (["2024-01-01 10:00", "2024-01-02 10:00 EST"], "row 3.*not a time"),
        (["2020Q3", "2020Q4", "2020Q5"], "row 4"),
        (["23:58", "23:59", "00:00"], "row 4.*another day"),
        (["24-01-13", "24-01-14"], "--date-order"),
    ],
)
def test_bad_times_are_refused_with_their_row(times_of, cells, message):
    with pytest.raises(InputError, match=message):
        times_of(cells)


@pytest.mark.parametrize(
    ("cells", "separator", "values"),
    [
        (["1,234", "0,5"], ";", [1.234, 0.5]),
        (["1,234", "2,345.5"], ",", [1234, 2345.5]),
        (["1.234", "1.234.567"], ";", [1234, 1234567]),
        (["1.234", "2.345"], ",", [1.234, 2.345]),
        (["1.234", "2.345"], "\t", [1.234, 2.345]),
        (["963", "1,120"], ",", [963, 1120]),
        (["963", "1.120"], ";", [963, 1120]),
        (["1'234.5", "12,34,567.5"], ",", [1234.5, 1234567.5]),
        (["4.5%", "5 %"], ",", [4.5, 5]),
        (["1,5E-3", "+2"], ";", [0.0015, 2]),
    ],
)
def test_decimal_and_thousands_marks(values_of, cells, separator, values):
    assert values_of(cells, separator) == values


@pytest.mark.parametrize("cells", [["1,234", "2,345"], ["1.234", "998"], ["1,5", "2,5", "3.5"]])
def test_a_doubtful_mark_is_refused(values_of, cells):
    with pytest.raises(InputError, match=r"row \d.*--decimal"):
        values_of(cells)


def test_the_flags_for_marks_and_missing_values(values_of):
    assert values_of(["1,234", "2,345"], decimal=",") == [1.234, 2.345]
    assert values_of(["1,234", "2,345"], decimal=".") == [1234, 2345]
    assert np.isnan(values_of(["1.5", "-999.0"], missing="-999")[1])


def test_a_percent_sign_on_some_numbers_is_no_unit(values_of):
    with pytest.raises(InputError, match="row 3"):
        values_of(["0.05", "5%", "0.06"])


def test_no_digit_is_lost(values_of):
    values = list(np.random.default_rng(2).normal(size=200) * 10.0 ** np.arange(-100, 100))
    assert values_of(values) == values
    assert values_of([str(value).replace(".", ",") for value in values]) == values
