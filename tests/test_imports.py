import ast
import graphlib
from collections import Counter

import pytest

from peoplegrid.core.shipped import PACKAGE

ORDER = [
    "core",
    "language",
    "geo",
    "config",
    "io",
    "prepare",
    "model",
    "age_sex",
    "households",
    "forecast",
    "draws",
    "population",
    "predict",
    "validate",
    "query",
    "partition",
    "report",
    "survey_design",
    "comparison",
    "public_copy",
    "web",
    "demo",
    "runner",
    "cli",
]
APPLICATIONS = {"partition", "survey_design", "comparison", "public_copy", "web"}
ENTRIES = ("peoplegrid", "peoplegrid.__main__")


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


def imported_modules(path, modules):
    """Also those that are imported inside functions, or only for type checking."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in modules else node.module for name in names)


@pytest.fixture(scope="module")
def imports():
    """For each of peoplegrid's modules, the others that it imports."""
    paths = {module_name(path): path for path in PACKAGE.rglob("*.py")}
    return {name: set(imported_modules(path, paths)) & set(paths) for name, path in paths.items()}


def test_imports_flow_one_way(imports):
    package = {name: name.split(".")[1] for name in imports if name not in ENTRIES}
    edges = {(package[name], package[other]) for name in package for other in imports[name] if other in package}
    assert set(package.values()) == set(ORDER)
    assert ("predict", "model") in edges
    assert not {(owner, part) for owner, part in edges if ORDER.index(part) > ORDER.index(owner)}


def test_applications_stand_apart_and_use_only_the_face_of_the_population(imports):
    package = {name: name.split(".")[1] for name in imports if name not in ENTRIES}
    edges = {(package[name], other) for name in package for other in imports[name] if other in package}
    users = {(user, package[other]) for user, other in edges if package[other] in APPLICATIONS - {user}}
    assert {pair for pair in users if pair[0] != "cli"} == {("survey_design", "partition")}
    used = {other for user, other in edges if user in APPLICATIONS and package[other] == "population"}
    assert used == {f"peoplegrid.population.{name}" for name in ("zones", "plan", "classes")}


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in PACKAGE.rglob("*.py"))
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert not [name for name, n in names.items() if n > 1]


def test_no_modules_import_each_other(imports):
    assert "peoplegrid.demo.country" in imports["peoplegrid.demo.recipe"]  # imported inside a function
    assert set(graphlib.TopologicalSorter(imports).static_order()) == set(imports)  # a cycle raises, and is named
