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
    "report",
    "planning",
    "interface",
    "partition",
    "survey_design",
    "comparison",
    "public_copy",
    "web",
    "demo",
    "runner",
    "cli",
]
APPLICATIONS = {"planning", "interface", "partition", "survey_design", "comparison", "public_copy", "web"}
BUILT_ON = {("interface", "planning"), ("comparison", "planning"), ("web", "planning"), ("survey_design", "partition")}
# What any application may import: whole packages, and single modules.
PUBLIC = {"core", "language", "geo", "config", "io"}
PUBLIC |= {f"query.{name}" for name in ("results", "options", "zones", "summaries", "verdict", "formats")}
PUBLIC |= {f"query.{name}" for name in ("features", "inputs", "ids", "keywords")}
PUBLIC |= {f"population.{name}" for name in ("zones", "plan", "predicted", "asked", "classes")}
PUBLIC |= {"draws.summaries", "predict.palettes"}
# What some need besides: a design comes before a fit, from the layers and the priors; an export remakes files;
# results plot the report's maps.
FURTHER = {
    "interface": {"report"},
    "comparison": {"report", "age_sex.wording"},
    "survey_design": {"prepare", "model", "draws", "report.figures"},
    "public_copy": {"prepare", "model", "draws", "predict", "query.stage", "report"},
}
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


def test_each_application_can_be_removed_without_touching_the_core(imports):
    package = {name: name.split(".")[1] for name in imports if name not in ENTRIES}
    edges = {(package[name], package[other]) for name in package for other in imports[name] if other in package}
    assert {(user, used) for user, used in edges if used in APPLICATIONS - {user} and user != "cli"} == BUILT_ON


@pytest.mark.parametrize("application", sorted(APPLICATIONS))
def test_an_application_uses_only_the_public_modules_of_the_core(imports, application):
    own = [name for name in imports if name.split(".")[1:2] == [application]]
    used = {other.removeprefix("peoplegrid.") for name in own for other in imports[name]}
    allowed = PUBLIC | APPLICATIONS | FURTHER.get(application, set())
    assert not {name for name in used if not {name, name.split(".")[0]} & allowed}


def test_no_module_imports_a_private_name():
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in PACKAGE.rglob("*.py"))
    statements = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    ours = [alias.name for node in statements if node.module.startswith("peoplegrid") for alias in node.names]
    assert not [name for name in ours if name.startswith("_")]


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in PACKAGE.rglob("*.py"))
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert not [name for name, n in names.items() if n > 1]


def test_no_modules_import_each_other(imports):
    assert "peoplegrid.demo.country" in imports["peoplegrid.demo.recipe"]  # imported inside a function
    assert set(graphlib.TopologicalSorter(imports).static_order()) == set(imports)  # a cycle raises, and is named
