"""The flags of a command, from the model of options that Python and HTTP take. The model checks their values."""

import argparse
import inspect
import re
from typing import Any, get_args, get_origin

import yaml
from pydantic import BaseModel

PLACEHOLDERS = {  # what the help shows for a flag's value, if not N or FILE
    "COLUMN": ("id", "name", "x", "y", "wkt", "strata", "zone_id", "count"),
    "NAME": ("layer", "crs", "encoding", "group", "interval", "language", "aim"),
    "METRES": ("buffer", "max_distance", "distance"),
    "P": ("quantiles", "level"),
    "MARK": ("decimal",),
    "VALUE": ("nodata",),
    "DATE": ("year",),
    "ITEM=PEOPLE": ("supplies",),
}


def add_options(parser: argparse.ArgumentParser, model: type[BaseModel]) -> None:
    """A group of flags for each class that the model is made of. Flags that are not given are left out of `args`."""
    for part in reversed(model.__mro__):
        if names := [name for name in inspect.get_annotations(part) if name in model.model_fields]:
            title = str(part.__doc__).splitlines()[0].rstrip(".").lower()
            group = parser.add_argument_group(title, argument_default=argparse.SUPPRESS)
            for name in names:
                field = model.model_fields[name]
                group.add_argument(
                    f"--{name.replace('_', '-')}", help=field.description, **_kind(name, field.annotation)
                )


def given_options(args: argparse.Namespace, model: type[BaseModel]) -> dict[str, Any]:
    return {name: value for name, value in vars(args).items() if name in model.model_fields}


def _kind(name: str, annotation: Any) -> dict[str, Any]:
    if annotation is bool:
        return {"action": "store_true"}
    if annotation == bool | None:
        return {"action": argparse.BooleanOptionalAction}
    if annotation is Any:
        return {"metavar": "FILE", "type": _file_or_keys}
    name = name.removeprefix("other_")
    if name == "where":  # one at a time, so that it may stand before the paths
        return {"metavar": "CONDITION", "action": "append"}
    shown = {"metavar": next((word for word, names in PLACEHOLDERS.items() if name in names), "N")}
    return shown | {"nargs": "+", "action": "extend"} if _takes_a_list(annotation) else shown


def _takes_a_list(annotation: Any) -> bool:
    return get_origin(annotation) is list or any(map(_takes_a_list, get_args(annotation)))


def _file_or_keys(given: str) -> Any:
    """A path, or keys as in a config, such as {path: districts.gpkg, layer: adm2}."""
    try:
        return yaml.safe_load(given) if re.fullmatch(r"\{.*\bpath *:.*\}", given) else given
    except yaml.YAMLError:
        raise argparse.ArgumentTypeError("write a path, or keys as in {path: FILE, band: 2}") from None
