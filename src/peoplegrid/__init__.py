"""Bottom-up population maps with intervals.

`run`, `check` and `export` work in a child process, which prints its progress to `sys.stderr`. A script therefore needs
no `__main__` guard, and keeps its working directory, logging and signal handlers. An interrupt stops a run and its
jobs, as does the end of the calling process. The same call then resumes it.

A mistake in a config or an input raises `peoplegrid.core.errors.PeoplegridError`, whose message gives the remedy.
"""

import importlib
from typing import TYPE_CHECKING

from peoplegrid.core.cache import place_library_caches

__all__ = ["areas", "check", "compare", "design", "export", "open", "run"]

if TYPE_CHECKING:
    from peoplegrid.cli.functions import check, export, run
    from peoplegrid.comparison.compare import compare
    from peoplegrid.interface import open
    from peoplegrid.partition.areas import areas
    from peoplegrid.survey_design.design import design
else:
    # Every command and job imports this package, so a function's libraries are loaded only when it is asked for.
    _MODULES = {
        "areas": "partition.areas",
        "check": "cli.functions",
        "compare": "comparison.compare",
        "design": "survey_design.design",
        "export": "cli.functions",
        "open": "interface",
        "run": "cli.functions",
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"peoplegrid has no attribute {name!r}")
        return getattr(importlib.import_module(f"peoplegrid.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__


place_library_caches()
