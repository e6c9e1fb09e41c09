"""Real series to try jdiff on. All but the Tokyo data are in the public domain and embedded."""

import hashlib
from importlib.resources import files
from pathlib import Path

import pandas as pd

from jdiff.errors import InputError

__all__ = ["gdp", "macro", "nile", "seattle", "tokyo"]

TOKYO_URL = (
    "https://raw.githubusercontent.com/hrue/r-inla/3973ce5e00819e0f5ea1c09fb7c99c4b49b7b817"
    "/r-inla.org/examples/tokyo/Tokyo.txt"
)
TOKYO_SHA256 = "11223c711b137591b63f1338ce18b54f5343192c2f7b6bd4485c8e7ed2ce0274"


def _embedded(name: str) -> pd.DataFrame:
    with files(__name__).joinpath(name).open("rb") as file:
        return pd.read_csv(file, index_col=0)


def macro() -> pd.DataFrame:
    """Four US series by quarter, 1959Q1 to 2009Q3.

    `realgdp` is real GDP in billions of chained 2005 dollars, `unemp` the unemployment rate in
    percent, `pop` the population in millions and `realint` the real interest rate in percent.

    Source: FRED (Federal Reserve Bank of St. Louis) and the Bureau of Labor Statistics, as
    compiled by Skipper Seabold for statsmodels' `macrodata`. Public domain.
    """
    frame = _embedded("macro.csv")
    return frame.set_axis(pd.PeriodIndex(frame.index, freq="Q"))


def gdp() -> pd.Series:
    """US real GDP by quarter, 1959Q1 to 2009Q3: the `realgdp` column of `macro`."""
    return macro()["realgdp"]


def nile() -> pd.Series:
    """The Nile's yearly flow at Aswan, 1871 to 1970, in 10^8 cubic metres.

    Source: G. W. Cobb (1978), "The problem of the Nile", Biometrika 65, 243-251, by way of
    statsmodels' `nile`. Public domain.
    """
    return _embedded("nile.csv")["volume"].astype(float)


def seattle() -> pd.DataFrame:
    """Seattle's rain on each of the 366 calendar days: above 1 mm in `y` of `n` years, 2012-15.

    Source: NOAA's daily records, counted from `seattle-weather.csv` of vega_datasets.
    Public domain.
    """
    return _embedded("seattle.csv")


def tokyo(folder: str | Path | None = None) -> pd.DataFrame:
    """Tokyo's rain on each of the 366 calendar days: above 1 mm in `y` of `n` years, 1983-84.

    `Tokyo.txt` is downloaded once from the examples of R-INLA into `folder`, by default the
    user's cache folder, and its hash is checked. Offline, the error says where to put it.
    """
    if not folder:
        from platformdirs import user_cache_path

        folder = user_cache_path("jdiff", appauthor=False)
    path = Path(folder) / "Tokyo.txt"
    if not path.exists():
        _download_tokyo(path)
    # Pooch would overwrite a file that differs, and it may be the user's own.
    elif hashlib.sha256(path.read_bytes()).hexdigest() != TOKYO_SHA256:
        raise InputError(
            f"{path} is not the published file, whose SHA-256 is {TOKYO_SHA256}. "
            f"Remove it, or replace it with {TOKYO_URL}"
        )
    return pd.read_csv(path, sep=r"\s+", index_col="time").rename_axis("day")


def _download_tokyo(path: Path) -> None:
    import pooch

    try:
        pooch.retrieve(TOKYO_URL, f"sha256:{TOKYO_SHA256}", fname=path.name, path=path.parent)
    except (OSError, ValueError) as error:
        cause = "it failed" if isinstance(error, OSError) else "it gave a file with another hash"
        raise InputError(
            f"The Tokyo data need one download, and {cause} ({type(error).__name__}). "
            f"Fetch {TOKYO_URL} and save it as {path}"
        ) from error
