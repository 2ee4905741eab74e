"""Digests of peoplegrid's own code, by which a stored result or a compiled function is known to be out of date.

Installs from git share one version number, so the source itself is compared. What counts follows from the imports.
"""

import functools
import hashlib
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from peoplegrid.core.shipped import PACKAGE

Function = TypeVar("Function", bound=Callable[..., Any])
# Every run reads most of the source, and parsing it would take far longer. A test compares this with Python's parser.
_IMPORT = re.compile(r"^ *(?:from|import) (peoplegrid[\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE)


def imported_by(source: str) -> set[str]:
    """The modules of peoplegrid that some source code imports, also inside its functions."""
    found = set()
    for module, names in _IMPORT.findall(source):
        for name in re.findall(r"(\w+)(?: as \w+)?", names) or [""]:
            found.add(f"{module}.{name}" if name and _file(f"{module}.{name}") else module)
    return found


def files_behind(modules: Iterable[str]) -> list[Path]:
    """The files of some modules and of all that they import in turn, with the templates and catalogues beside them."""
    files: set[Path] = set()
    waiting = set(modules)
    while waiting:
        if (file := _file(waiting.pop())) and file not in files:
            files.add(file)
            waiting |= _imports(file)
    beside = (other for folder in {file.parent for file in files} for other in _data_files(folder))
    return sorted(files.union(beside))


def code_digest(modules: Iterable[str], source: str = "") -> str:
    """Changes with any edit to `source` or to the files behind the modules."""
    contents = [source.encode(), *(file.read_bytes() for file in files_behind(modules))]
    return hashlib.sha256(b"".join(contents)).hexdigest()[:16]


def named_by_imports(function: Function) -> Function:
    """Goes beneath `numba.njit(cache=True)`, where the function uses code or constants of another module.

    Numba notices edits only to the function's own file, but it names the cached code after the function.
    """
    function.__qualname__ += f"_{code_digest([function.__module__])}"
    return function


@functools.cache
def _file(module: str) -> Path | None:
    """None for any name that is not that of a module of peoplegrid."""
    top, *names = module.split(".")
    path = PACKAGE.joinpath(*names)
    candidates = [path / "__init__.py", path.with_suffix(".py")] if top == "peoplegrid" else []
    # Where the file system ignores case, the class `Recipe` must not be taken for the module `recipe`.
    return next((file for file in candidates if module.islower() and file.is_file()), None)


@functools.cache
def _imports(file: Path) -> set[str]:
    return imported_by(file.read_text(encoding="utf-8"))


@functools.cache
def _data_files(folder: Path) -> list[Path]:
    found = (file for file in folder.rglob("[!.]*") if file.suffix != ".py" and "__pycache__" not in file.parts)
    return [file for file in found if file.is_file()]
