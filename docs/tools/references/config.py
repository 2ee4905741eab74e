"""The reference page of the config, from its Pydantic models."""

import json
import re
import types
import typing
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from docs.tools.references.markdown import code, item, items, one_line, page
from peoplegrid.config.base import Section
from peoplegrid.config.load import MAX_BYTES, sections
from peoplegrid.config.root import Config
from peoplegrid.config.sources import FileSource

_INTRODUCTION = f"""\
A config is one YAML file of at most {MAX_BYTES // 2**20} MB; `peoplegrid init` writes one to start from. Paths are
relative to that file. An unknown or repeated key is refused.

Each key is shown with its default, if it has one. It takes text unless its default or the brackets show otherwise, and
`NO` and `01` then stay text. A key that is a link takes the keys of the section that it leads to."""
_NAMES = {str: "text", int: "integer", float: "number", bool: "boolean"}
_BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}


def config_page() -> str:
    return page("Config", _INTRODUCTION, *(block for section in _reachable(Config, {}) for block in _section(section)))


def _reachable(section: type[BaseModel], found: dict[type[BaseModel], None]) -> dict[type[BaseModel], None]:
    if section not in found:
        found[section] = None
        for field in _own_fields(section).values():
            for inner in sections(field.annotation):
                _reachable(inner, found)
        if base := _base(section):
            _reachable(base, found)
    return found


def _base(section: type[BaseModel]) -> Any:
    return None if section.__base__ is Section else section.__base__


def _own_fields(section: type[BaseModel]) -> dict[str, FieldInfo]:
    inherited = _base(section).model_fields if _base(section) else {}
    return {name: field for name, field in section.model_fields.items() if name not in inherited}


def _title(section: type[BaseModel]) -> str:
    return {Config: "Top level", FileSource: "File"}.get(section, section.__name__.removesuffix("Config"))


def _link(section: type[BaseModel]) -> str:
    return f"[{_title(section)}](#{_title(section).lower()})"


def _section(section: type[BaseModel]) -> list[str]:
    about = one_line(section.__doc__)
    if base := _base(section):
        about += f" Takes the keys of {_link(base)}{', and needs a `path`' if section is FileSource else ''}."
    return [f"## {_title(section)}", about.strip(), items(_key(*field) for field in _own_fields(section).items())]


def _key(name: str, field: FieldInfo) -> str:
    kind, default, required = _type(field.annotation), _default(field), "required" * field.is_required()
    if is_section := re.fullmatch(r"\[\w+\](\(#\w+\))", kind):
        return item(name, field.description, required).replace(f"`{name}`", f"[`{name}`]{is_section[1]}", 1)
    is_evident = kind == "text" or (default and kind in _NAMES.values())
    notes = f"{'' if is_evident else kind}{_bounds(field)}".strip()
    return item(f"{name}: {default}" if default else name, field.description, notes, required)


def _type(annotation: Any) -> str:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return _type(arguments[0])
    if origin is typing.Literal:
        return f"{code(arguments[:-1])} or `{arguments[-1]}`".removeprefix(" or ")
    if origin in (typing.Union, types.UnionType):
        either = " or ".join(_type(member) for member in arguments if member is not types.NoneType)
        return either.replace("text or list of text", "text or list")
    if origin in (list, tuple, dict):
        return f"{'name →' if origin is dict else 'list of'} {_type(arguments[1 if origin is dict else 0])}"
    return _link(annotation) if any(sections(annotation)) else _NAMES.get(annotation, "anything")


def _bounds(field: FieldInfo) -> str:
    limits = {name: getattr(rule, name) for rule in field.metadata for name in _BOUNDS if hasattr(rule, name)}
    if limits.keys() == {"ge", "le"}:
        return " {ge} to {le}".format(**limits)
    return " and".join(f" {_BOUNDS[name]} {limit}" for name, limit in limits.items())


def _default(field: FieldInfo) -> str:
    if field.is_required() or field.default in (None, {}, []) or isinstance(field.default, BaseModel):
        return ""
    return field.default if isinstance(field.default, str) else json.dumps(field.default)
