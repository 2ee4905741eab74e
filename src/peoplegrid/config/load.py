"""Reading a config file or mapping into the typed config, with messages that name the line and the remedy."""

import datetime
import difflib
import os
import re
import typing
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from peoplegrid.config.nested import merged
from peoplegrid.config.root import Config
from peoplegrid.config.sources import resolved
from peoplegrid.core.errors import ConfigError

MAX_BYTES = 2**20
MAX_VALUES = 100_000  # after aliases are written out
MAX_DEPTH = 30
_NULL = ("", "~", "null", "Null", "NULL")
Location = tuple[str | int, ...]
GivenConfig = str | os.PathLike[str] | Mapping[str, Any]


def load_config(given: GivenConfig, overrides: dict[str, Any] | None = None) -> Config:
    """Read and check a config, and make its paths absolute. `overrides` are merged over its values.

    Paths start at the config's file, or at the working directory if it is a mapping, such as Snakemake's.
    """
    lines: dict[Location, int] = {}  # of each key and value; 0 in a mapping
    if isinstance(given, str | os.PathLike):
        path = Path(given).expanduser().absolute()
        content, base, name = _read(path, lines), path.parent, str(path)
    else:
        content, base, name = as_plain(given), Path.cwd(), "peoplegrid's config"
        lines = dict.fromkeys(_locations(content), 0)
    return _validated(merged(content, overrides or {}), base, name, lines)


def as_plain(value: Any, at: Location = ()) -> Any:
    """A config from Python as a file would give it: dicts, lists and text. A path becomes text too."""
    if hasattr(value, "tolist"):  # NumPy's and pandas' numbers and arrays
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): as_plain(item, (*at, key)) for key, item in value.items()}
    if at and isinstance(value, list | tuple | range):
        return [as_plain(item, (*at, index)) for index, item in enumerate(value)]
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    if not at:
        raise ConfigError(f"A config is the path of a YAML file or a mapping, and not a {type(value).__name__}.")
    if isinstance(value, datetime.date):
        return f"{value:%Y-%m-%d}"
    if isinstance(value, int | float):
        return str(value)
    if value is not None:
        raise ConfigError(
            f"`{_dotted(at)}` cannot be a {type(value).__name__}. A config holds text, numbers, dates, paths, lists "
            "and mappings. Save any data to a file, and give its path."
        )
    return None


def _locations(value: Any, at: Location = ()) -> Iterator[Location]:
    yield at
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _locations(item, (*at, key))


def _validated(content: Mapping[str, Any], base: Path, name: str, lines: dict[Location, int]) -> Config:
    try:
        config = Config.model_validate(content)
    except ValidationError as error:
        problems = dict.fromkeys(_explain(problem, lines) for problem in error.errors())
        raise ConfigError("\n  ".join([f"{name} cannot be used:", *problems])) from None
    output = (base / Path(config.output).expanduser()).resolve()
    return resolved(config, base).model_copy(update={"output": str(output)})


def sections(annotation: Any) -> Iterator[type[BaseModel]]:
    """The config sections that a field's type holds, through unions, lists and mappings."""
    if typing.get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from sections(argument)


def _read(path: Path, lines: dict[Location, int]) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise ConfigError(f"{path} is larger than 1 MB, so it is not a config. Name a YAML file.")
        node = yaml.compose(raw, yaml.BaseLoader)
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}. `peoplegrid init` writes a config.") from None
    except yaml.MarkedYAMLError as error:
        # The text of the line is left out, as it may hold a password.
        mark = error.problem_mark or error.context_mark
        raise ConfigError(
            f"{path}, line {mark.line + 1 if mark else 1}, is not valid YAML: {error.problem}. Indent with spaces, put "
            "a space after each colon, and put 'single quotes' around text that holds : # * , { } [ ] or \\."
        ) from None
    except (yaml.YAMLError, RecursionError):
        raise ConfigError(f"{path} is not a YAML text. Save it as UTF-8.") from None
    if not isinstance(node, yaml.MappingNode):
        raise ConfigError(f"{path} holds no `key: value` lines. `peoplegrid init` writes a config to start from.")
    return _plain(node, (), lines, path)


def _plain(node: yaml.Node, at: Location, lines: dict[Location, int], path: Path) -> Any:
    """Every scalar stays text until its field gives it a type, since YAML would read NO as false and 010 as 8."""
    lines.setdefault(at, node.start_mark.line + 1)
    if len(lines) > MAX_VALUES or len(at) > MAX_DEPTH:
        raise ConfigError(f"{path} holds more than {MAX_VALUES:,} values or {MAX_DEPTH} levels. Check its aliases.")
    if isinstance(node, yaml.ScalarNode):
        return None if node.style is None and node.value in _NULL else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, (*at, index), lines, path) for index, item in enumerate(node.value)]
    mapping: dict[str, Any] = {}
    for key, value in node.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise ConfigError(f"{path}, line {line}: a key must be a name. Put 'single quotes' around text with {{ }}.")
        if key.value in mapping:
            raise ConfigError(
                f"{path}: `{_dotted((*at, key.value))}` is given twice, on lines {lines[*at, key.value]} and {line}. "
                "Join the two, or remove one."
            )
        lines[*at, key.value] = line
        mapping[key.value] = _plain(value, (*at, key.value), lines, path)
    merge = mapping.pop("<<", [])
    for inherited in merge if isinstance(merge, list) else [merge]:
        if not isinstance(inherited, dict):
            raise ConfigError(f"{path}, line {lines[*at, '<<']}: `<<` must be followed by the alias of a section.")
        mapping = mapping | {key: value for key, value in inherited.items() if key not in mapping}
    return mapping


def _dotted(at: Location) -> str:
    return ".".join(str(part) for part in at)


def _explain(problem: Any, lines: dict[Location, int]) -> str:
    # pydantic puts the names of a union's members among the keys.
    at: Location = ()
    for part in problem["loc"]:
        if (*at, part) in lines:
            at = (*at, part)
    line, kind = f"line {lines[at]}: " if at and lines[at] else "", problem["type"]
    if kind == "missing":
        return f"{line}`{_dotted((*at, problem['loc'][-1]))}` is missing."
    if kind == "extra_forbidden":
        *parent, key = problem["loc"]
        valid = _keys(tuple(parent))
        nearest = difflib.get_close_matches(key.lower(), valid, n=1, cutoff=0.5)
        advice = f"Did you mean `{nearest[0]}`?" if nearest else f"The keys there are: {', '.join(valid)}."
        return f"{line}`{_dotted(problem['loc'])}` is not a config key. {advice}"
    message = re.sub(r"^Input ", "it ", problem["msg"].removeprefix("Value error, ")).rstrip(".")
    if problem["input"] is None:
        message = "it is empty. Give it a value, or remove the line"
    elif kind == "model_type":
        keys = _keys(problem["loc"])
        message = f"it should hold keys, as in `{{{keys[0]}: ...}}`. The keys are: {', '.join(keys)}"
    name = _dotted(at if problem["loc"][:1] in lines else problem["loc"])
    return f"{line}`{name}`: {message}." if name else f"{message}."


def _keys(at: Location) -> list[str]:
    """The valid keys of the section at a location."""
    annotation: Any = Config
    for part in at:
        section = next(sections(annotation), Config)
        members = (annotation, *typing.get_args(annotation))
        if container := next((member for member in members if typing.get_origin(member) in (dict, list)), None):
            annotation = typing.get_args(container)[-1]
        elif part in section.model_fields:
            annotation = section.model_fields[str(part)].annotation
    return list(next(sections(annotation), Config).model_fields)
