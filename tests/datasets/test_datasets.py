import hashlib

import pooch
import pytest

from jdiff import datasets
from jdiff.errors import InputError

STAND_IN = b'"y" "n" "time"\n0 2 1\n2 2 2\n'


def test_the_embedded_series():
    gdp, nile, seattle = datasets.gdp(), datasets.nile(), datasets.seattle()
    assert (len(gdp), gdp["1959Q1"], gdp["2009Q3"]) == (203, 2710.349, 12990.341)
    assert list(datasets.macro()) == ["realgdp", "unemp", "pop", "realint"]
    assert (nile.index[0], len(nile), nile.mean()) == (1871, 100, 919.35)
    assert (len(seattle), seattle.y.sum(), seattle.n.sum(), seattle.n[60]) == (366, 480, 1461, 1)


@pytest.fixture
def downloads(monkeypatch):
    """Replace the network by a list of answers, and the published file by a stand-in."""
    answers = []

    def download(url, output_file, _):
        if not answers:
            raise ConnectionError
        with open(output_file, "wb") as file:
            file.write(answers.pop())

    monkeypatch.setattr(pooch.core, "choose_downloader", lambda *_, **__: download)
    monkeypatch.setattr(datasets, "TOKYO_SHA256", hashlib.sha256(STAND_IN).hexdigest())
    return answers


def test_tokyo_is_downloaded_once(tmp_path, downloads):
    downloads.append(STAND_IN)
    for _ in range(2):
        frame = datasets.tokyo(tmp_path / "new")
        assert frame.to_dict() == {"y": {1: 0, 2: 2}, "n": {1: 2, 2: 2}}


@pytest.mark.parametrize("answers", [[], [b"something else"]])
def test_a_failed_download_says_where_to_put_the_file(tmp_path, downloads, answers):
    downloads.extend(answers)
    with pytest.raises(InputError, match=r"save it as .*Tokyo.txt"):
        datasets.tokyo(tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_different_file_is_refused_and_kept(tmp_path, downloads):
    (tmp_path / "Tokyo.txt").write_text("mine")
    with pytest.raises(InputError, match="not the published file"):
        datasets.tokyo(tmp_path)
    assert (tmp_path / "Tokyo.txt").read_text() == "mine"
