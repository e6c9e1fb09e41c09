"""Install jdiff into a virtual environment beside this file, then run something in it.

python3 bootstrap.py demo              any jdiff command
python3 bootstrap.py test [OPTIONS]    pytest
python3 bootstrap.py lint              ruff and mypy
python3 bootstrap.py lowest [OPTIONS]  pytest's quick subset, at the lowest declared versions
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / f".venv{sys.version_info.major}{sys.version_info.minor}"
PYTHON = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin") / "python"
PYTEST = "pytest", "--numprocesses=2", "--dist=loadfile"


def run(*arguments: str, folder: Path | None = None, python: Path = PYTHON) -> None:
    status = subprocess.call([str(python), "-m", *arguments], cwd=folder)
    if status:
        sys.exit(status)


def install(extras: str) -> None:
    """Install once for each set of extras, and again when the dependencies may have changed."""
    stamp = ENVIRONMENT / f"installed{extras}"
    wanted = (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print(f"Installing jdiff into {ENVIRONMENT}", file=sys.stderr)
    venv.create(ENVIRONMENT, with_pip=True)
    run("pip", "install", "--quiet", "--editable", f".{extras}", folder=ROOT)
    stamp.write_bytes(wanted)


def test_lowest_versions(*options: str) -> None:
    lowest = ROOT / ".venv-lowest"
    python = lowest / PYTHON.relative_to(ENVIRONMENT)
    venv.create(lowest, clear=True)
    resolution = "--resolution", "lowest-direct", "--extra", "test", "--editable", "."
    run(
        "uv",
        "pip",
        "install",
        "--quiet",
        "--python",
        str(python),
        "-r",
        "pyproject.toml",
        *resolution,
        folder=ROOT,
    )
    run(*PYTEST, "-m", "smoke", *options, folder=ROOT, python=python)


def main(command: str = "--help", *options: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("jdiff needs Python 3.11 or newer.")
    install("[dev]" if command in ("test", "lint", "lowest") else "")
    if command == "test":
        run(*PYTEST, *options, folder=ROOT)
    elif command == "lowest":
        test_lowest_versions(*options)
    elif command == "lint":
        run("ruff", "check", folder=ROOT)
        run("ruff", "format", "--check", folder=ROOT)
        run("mypy", folder=ROOT)
    else:
        run("jdiff", command, *options)


if __name__ == "__main__":
    main(*sys.argv[1:])
