import re

import pytest

from jdiff.errors import InputError
from jdiff.studies import kinds, load, starter

CONFIG = """\
kind = "diffusion"
replicates = 10

[grid]
T = [10, 20]
step = 0.1
alpha = { from = 0.1, to = 0.5, count = 5 }
"""


@pytest.fixture
def write(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "study.toml").write_bytes(text.encode(encoding))
        return tmp_path / "study.toml"

    return write


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("alpha", "alpah", "line 7, grid.alpah: This key is unknown. Did you mean 'alpha'?"),
        ("T =", "t =", "line 5, grid.t: This key is unknown. Did you mean 'T'?"),
        ("[grid]", "[gird]", "line 4, gird: This key is unknown. Did you mean 'grid'?"),
        ("step = 0.1", "step = 0.1\nseed = 2", "line 7, grid.seed: This key belongs at the top"),
        ("replicates = 10", "replicates = 10\nsigma = 2", "sigma: This key belongs under [grid]"),
        ("step = 0.1", "", "line 4, grid.step: This key is missing"),
        ("count", "cuont", "line 7, grid.alpha: A range has no key 'cuont'. Did you mean 'count'?"),
        ("count = 5", "count = 1000000000000", "Too many values"),
        ("0.1\n", '"__import__(1)"\n', "grid.step: '__import__(1)' is not a number"),
        ("0.1\n", "nan\n", "grid.step: 'nan' is not a number"),
        ("0.1\n", "0,1\n", "is not valid TOML"),
        ("0.1\n", "-1\n", "grid.step: -1 must be above 0"),
        ("0.1\n", "5\n", "at least 3 steps"),
        ("0.1\n", "1e-20\n", "over the limit"),
        ("0.1\n", "0.1\nb = [0.5, 2]\n", "grid.b: 2 must be above 0 and at most 1"),
        ("0.1\n", '0.1\nmethod = "intrnsic"\n', "Did you mean 'intrinsic'?"),
        ("0.1\n", '0.1\nmethod = "intrinsic"\nb = 0.1\n', "`b` is used only by"),
        ("0.1\n", '0.1\nmethod = "conventional"\n', "`prior_sd`"),
        (
            '"diffusion"',
            '"difusion"',
            "line 1, kind: 'difusion' is unknown. Did you mean 'diffusion'?",
        ),
        ('"diffusion"', '"...os"', "is unknown"),
        ("= 10\n", "= 1e12\n", "line 2, replicates: Input should be less than or equal to"),
        ("= 10\n", "= true\n", "line 2, replicates"),
        ("= 10\n", '= 10\nmemory = "all"\n', "line 3, memory: 'all' is not an amount of memory"),
        ("= 10\n", '= 10\nzip = [["alpha", "step"]]\n', "zip: 'step' cannot be zipped"),
        ("= 10\n", '= 10\nfigure.x = "alhpa"\n', "Did you mean 'alpha'?"),
        ("= 10\n", "= 10\nsummary.quantiles = 1\n", "between 0 and 1"),
    ],
)
def test_a_mistake_is_named_with_its_place(write, old, new, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(write(CONFIG.replace(old, new))).build()


def test_a_config_saved_on_windows_is_the_same(write):
    expected = load(write(CONFIG))
    assert load(write(CONFIG.replace("\n", "\r\n"), "utf-8-sig")) == expected
    assert expected.grid.alpha == [0.1, 0.2, 0.3, 0.4, 0.5]
    with pytest.raises(InputError, match="Save it as UTF-8"):
        load(write(CONFIG, "utf-16"))


def test_overrides_are_toml_or_bare_words(write):
    changes = ["seed=4", "grid.alpha=[1, 2]", "grid.truth=[drift, brownian]", "summary.above=0"]
    study = load(write(CONFIG), changes)
    assert (study.seed, study.grid.alpha, study.summary.above) == (4, [1, 2], 0)
    assert study.grid.truth == ["drift", "brownian"]
    with pytest.raises(InputError, match=r"--set grid\.sigam: .* Did you mean 'sigma'"):
        load(write(CONFIG), ["grid.sigam=2"])
    with pytest.raises(InputError, match="should look like"):
        load(write(CONFIG), ["seed"])


@pytest.mark.parametrize("kind", kinds())
def test_every_starter_is_valid_and_its_resolved_config_loads_again(write, kind):
    study = load(write(starter(kind)))
    assert study.sweep.cells > 1 or kind == "sensitivity"
    assert load(study.model_dump(mode="json", exclude_none=True)).model_dump() == study.model_dump()
