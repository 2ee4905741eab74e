import ast
import os
import shutil
import subprocess
import sys

from peoplegrid.core.code import files_behind, imported_by
from peoplegrid.core.shipped import PACKAGE
from tests.test_imports import imported_modules, module_name

SOURCES = {module_name(path): path for path in PACKAGE.rglob("*.py")}
KERNEL = """
import numba

from peoplegrid.core.code import named_by_imports
from peoplegrid.middle import FACTOR


@numba.njit(cache=True)
@named_by_imports
def scaled(x):
    return FACTOR * x
"""


def test_the_imports_of_every_module_are_those_that_pythons_parser_finds():
    for path in SOURCES.values():
        assert imported_by(path.read_text("utf-8")) == set(imported_modules(path, SOURCES)) & set(SOURCES), path


def test_templates_and_catalogues_count_as_code():
    files = files_behind(["peoplegrid.report.page"])
    assert {PACKAGE / "report/templates/report.html", PACKAGE / "language/fr.po"} <= set(files)
    assert not [file for file in files if file.is_relative_to(PACKAGE / "web") or file.suffix in (".pyc", ".nbi")]


def test_numba_compiles_again_only_after_an_edit_to_an_imported_file(tmp_path):
    package = tmp_path / "peoplegrid"
    shutil.copytree(PACKAGE / "core", package / "core", ignore=shutil.ignore_patterns("__pycache__"))
    (package / "__init__.py").touch()
    (package / "kernel.py").write_text(KERNEL)
    (package / "middle.py").write_text("from peoplegrid.far import FACTOR")
    script = "from peoplegrid.kernel import scaled; print(scaled(1), len(scaled.stats.cache_hits))"

    def value_and_hits(factor):
        (package / "far.py").write_text(f"FACTOR = {factor}")
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-B", "-c", script], env=environment, text=True).split()

    assert [value_and_hits(factor) for factor in (2, 2, 3)] == [["2", "0"], ["2", "1"], ["3", "0"]]


def test_every_cached_function_that_uses_another_module_is_named_by_its_imports():
    relying = {}
    for module, path in SOURCES.items():
        if "cache=True" not in (source := path.read_text("utf-8")):
            continue
        foreign, uses, decorators = set(), {}, {}
        for node in ast.parse(source).body:
            names = {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}
            if isinstance(node, ast.ImportFrom) and node.module.startswith("peoplegrid"):
                foreign |= {alias.asname or alias.name for alias in node.names}
            elif isinstance(node, ast.Assign) and names & foreign:
                foreign |= {inner.id for target in node.targets for inner in ast.walk(target) if hasattr(inner, "id")}
            elif isinstance(node, ast.FunctionDef):
                uses[node.name], decorators[node.name] = names, " ".join(map(ast.unparse, node.decorator_list))
        while callers := {name for name, names in uses.items() if names & foreign} - foreign:
            foreign |= callers
        cached = {name for name, text in decorators.items() if "cache=True" in text or "_compiled" in text}
        relying |= {f"{module}.{name}": "named_by_imports" in decorators[name] for name in cached & foreign}
    assert "peoplegrid.draws.kernel.generate" in relying
    assert [name for name, is_named in relying.items() if not is_named] == []
