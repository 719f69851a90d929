"""Imports point down the list of packages in docs/architecture.md."""

import ast
from pathlib import Path

import kglib

PACKAGE = Path(kglib.__file__).parent
LAYERS = [
    {"__init__", "__main__", "cli", "deploy", "nightly", "pipelines", "api"},
    *({name} for name in ["workflows", "settings", "report", "kgipsl", "schema", "ranking", "signals", "hiri"]),
    *({name} for name in ["psl", "decisions", "attributes", "graph", "store", "io", "spark"]),
    {"arrays", "cache", "columns", "config", "errors", "example", "failures", "jit"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}


def imported_packages(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        yield from (module.split(".")[1] for module in modules if module.startswith("kglib."))


def package_of(file):
    return file.relative_to(PACKAGE).parts[0].removesuffix(".py")


def test_no_import_points_upward():
    pairs = {(file, target) for file in PACKAGE.rglob("*.py") for target in imported_packages(file)}
    assert len(pairs) > 300
    assert [(file, target) for file, target in pairs if DEPTH[target] < DEPTH[package_of(file)]] == []


def test_the_psl_engine_knows_nothing_of_knowledge_graphs():
    assert [file for file in (PACKAGE / "psl").rglob("*.py") if "graph" in imported_packages(file)] == []


def test_each_public_class_and_function_has_a_docstring():
    missing = [
        f"{file.relative_to(PACKAGE)}: {node.name}"
        for file in PACKAGE.rglob("*.py")
        for node in ast.parse(file.read_text()).body
        if isinstance(node, ast.FunctionDef | ast.ClassDef)
        and not node.name.startswith("_")
        and not ast.get_docstring(node)
    ]
    assert missing == []
