"""Options as the named arguments of a Python function.

A model of options checks the values, and holds each default and explanation. Type checkers and editors cannot read
keywords off a model, so a TypedDict repeats the names, with the types that a caller may pass.
"""

import inspect
import os
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, get_args

import numpy as np
import pandas as pd
import shapely
from pydantic import BaseModel
from typing_extensions import TypeAliasType

Function = TypeVar("Function", bound=Callable[..., Any])
# Unlike plain aliases, these keep their short names in a signature.
Names = TypeAliasType("Names", str | Sequence[str])
Where = TypeAliasType("Where", Mapping[str, Any] | Names)
File = TypeAliasType("File", str | os.PathLike[str] | Mapping[str, Any])  # a mapping has `path` and how to read it
Shapes = TypeAliasType(
    "Shapes", File | pd.DataFrame | pd.Series | shapely.Geometry | Sequence[shapely.Geometry] | np.ndarray
)


def documented(model: type[BaseModel]) -> Callable[[Function], Function]:
    """Spell out `**options: Unpack[...]` for `help` and notebooks. The docstring must end in its section Args."""

    def document(function: Function) -> Function:
        signature, fields = inspect.signature(function), model.model_fields
        *named, options = signature.parameters.values()
        (keywords,) = get_args(options.annotation)
        named += [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=fields[name].default, annotation=kind)
            for name, kind in keywords.__annotations__.items()
        ]
        explained = [
            textwrap.fill(f"{one.name}: {fields[one.name].description}", 100, subsequent_indent="    ")
            for one in named
            if one.name in fields
        ]
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", textwrap.indent("\n".join(explained), "    ")])
        function.__signature__ = signature.replace(parameters=named)  # type: ignore[attr-defined]
        return function

    return document
