"""Imports point down the table in the manual's page on the code."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jdiff

ROOT = Path(jdiff.__file__).parent
LAYERS = [
    {"__main__"},
    {"cli"},
    {"studies"},
    {"tables", "datasets"},
    {"diffusion", "binary"},
    {"statespace"},
    {"sweep", "sensitivity"},
    {"report"},
    {"runtime"},
    {"timeaxis"},
    {"errors"},
]


def depth(name):
    return next((index for index, layer in enumerate(LAYERS) if name in layer))


def module_name(path):
    parts = path.relative_to(ROOT.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


MODULES = {module_name(path): path for path in ROOT.rglob("*.py")}


def imported(path):
    """Every module of jdiff that a file imports: at its top, in a function or for types only."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in MODULES)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            for alias in node.names if node.module in MODULES else ():
                inner = f"{node.module}.{alias.name}"
                yield inner if inner in MODULES else node.module


IMPORTS = {name: set(imported(path)) - {name} for name, path in MODULES.items()}


def test_no_part_imports_one_above_it_or_beside_it():
    imports = {
        (name.split(".")[1], other.split(".")[1])
        for name, others in IMPORTS.items()
        for other in others
        if "jdiff" not in (name, other)
    }
    assert ("cli", "studies") in imports
    wrong = [(a, b) for a, b in imports if a != b and depth(b) <= depth(a)]
    assert wrong == []


def test_no_files_import_each_other_in_a_circle():
    try:
        graphlib.TopologicalSorter(IMPORTS).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))


def test_every_public_name_is_there_after_a_plain_import():
    assert all(callable(x) or x.__all__ for x in map(jdiff.__getattr__, jdiff.__all__))
    assert "tables" in jdiff.__all__


@pytest.mark.smoke
def test_the_families_the_data_and_sweeps_need_no_optional_library():
    script = """
import sys
lacking = "pydantic arviz arviz_base arviz_stats h5netcdf h5py platformdirs pooch openpyxl cftime"
sys.modules |= dict.fromkeys(lacking.split())

import importlib, pkgutil
import jax, jdiff
from jdiff.cli import configure_jax

configure_jax()
for part in (jdiff.binary, jdiff.diffusion, jdiff.datasets, jdiff.sensitivity):
    for module in pkgutil.walk_packages(part.__path__, f"{part.__name__}."):
        importlib.import_module(module.name)
print(jdiff.compare(jdiff.datasets.nile(), plain=True))
model = jdiff.binary.Model(jdiff.binary.LocalLevel())
print(jdiff.fit(model, jdiff.datasets.seattle()["y"][:40], 4, key=0).to_frame())
draw = lambda key, x: x * jax.random.normal(key)
print(jdiff.sweep(draw, {"x": [1.0]}, replicates=9, reduce=jdiff.sweep.Mean(), progress=True))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "value_mean" in done.stdout


def test_a_wrong_shape_is_caught_while_the_tests_run():
    from jdiff.statespace.algebra import matrix_root

    with pytest.raises(TypeError, match="Type-check error"):
        matrix_root(np.ones((2, 3)))
