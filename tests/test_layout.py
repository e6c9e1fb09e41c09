"""Imports point down the table in the manual's page on the code."""

import ast
from pathlib import Path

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


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("jdiff"):
            for alias in node.names:
                yield f"{node.module}.{alias.name}".split(".")[1]


def test_no_part_imports_one_above_it_or_beside_it():
    imports = {
        (path.relative_to(ROOT).parts[0].removesuffix(".py"), part)
        for path in ROOT.rglob("*.py")
        if path != ROOT / "__init__.py"
        for part in imported_parts(path)
    }
    assert ("cli", "studies") in imports
    wrong = [(a, b) for a, b in imports if a != b and depth(b) <= depth(a)]
    assert wrong == []


def test_every_public_name_is_there_after_a_plain_import():
    assert all(callable(x) or x.__all__ for x in map(jdiff.__getattr__, jdiff.__all__))
    assert "tables" in jdiff.__all__
