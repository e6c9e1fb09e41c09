import json
import os
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from jdiff.cli import main
from jdiff.cli.app import app
from jdiff.cli.flags import File, with_read_options
from jdiff.cli.output import print_json
from jdiff.errors import InputError
from jdiff.report.progress import progress
from jdiff.tables import ReadOptions


@pytest.fixture
def command(monkeypatch):
    """Register a command for one test."""
    monkeypatch.setattr(app, "registered_commands", [])
    return app.command("trial")


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (InputError("[red]no\x1b"), 2, "Error: [red]no\\x1b\n"),
        (PermissionError(13, "Permission denied", "out"), 2, "Error: out: Permission denied\n"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_how_a_command_ends(command, capsys, error, status, message):
    @command
    def fail():
        raise error

    assert main(["trial"]) == status
    assert capsys.readouterr() == ("", message)


def test_the_readers_flags_arrive_as_one_argument(command):
    seen = []

    @command
    @with_read_options
    def read(file: File, *, read_options: ReadOptions):
        seen.append((file, read_options))

    assert main(["trial", "-", "--sep", ";", "--missing", "x", "--missing", "-9"]) == 0
    assert seen == [("-", ReadOptions(sep=";", missing=("x", "-9")))]


def test_json_is_strict_and_alone(capsys):
    times = pd.period_range("2000Q1", periods=1, freq="Q")
    with progress("Working", 2) as update:
        update(1)
        print_json(
            {"a": np.array([1, np.nan]), "b": jnp.asarray(-np.inf), "c": np.int8(1), "t": times}
        )
    assert json.loads(capsys.readouterr().out) == {
        "a": [1, None],
        "b": None,
        "c": 1,
        "t": ["2000Q1"],
    }


def python(code, **options):
    return subprocess.run(
        [sys.executable, "-c", code], stderr=subprocess.PIPE, text=True, **options
    )


@pytest.mark.smoke
def test_help_and_refusals_import_nothing_heavy():
    done = python(
        "import sys; from jdiff.cli import main; from jdiff.cli.app import app\n"
        "assert (main(['--help']), main(['--version']), main(['--no'])) == (0, 0, 2)\n"
        "for each in app.registered_commands:\n"
        "    name = each.name or each.callback.__name__\n"
        "    assert (main([name, '--help']), main([name, '--no'])) == (0, 2)\n"
        "assert not {'jax', 'pandas', 'numpy'} & set(sys.modules)",
        stdout=subprocess.DEVNULL,
    )
    assert done.returncode == 0, done.stderr


def test_a_closed_pipe_is_quiet():
    reading, writing = os.pipe()
    os.close(reading)
    done = python("from jdiff.cli import main; main(['--version'])", stdout=writing)
    os.close(writing)
    assert done.stderr == ""


@pytest.mark.skipif(sys.platform != "linux", reason="moves the cache folder as Linux does")
def test_even_a_quick_compilation_is_cached(tmp_path):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("JAX_")}
    done = python(
        "from jdiff.runtime.settings import configure_jax; configure_jax(); import jax\n"
        "assert jax.jit(lambda x: x + 1)(1.0).dtype == 'float64'",
        env=environment | {"XDG_CACHE_HOME": str(tmp_path), "XLA_FLAGS": ""},
    )
    assert done.returncode == 0, done.stderr
    assert list((tmp_path / "jdiff" / "compiled").iterdir())
