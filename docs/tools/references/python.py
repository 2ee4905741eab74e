"""The reference page of the Python API, from its signatures and docstrings."""

import inspect
import re
import textwrap
from collections.abc import Callable, Collection, Container

import peoplegrid
from docs.tools.references.markdown import code, comment, item, items, one_line, page
from peoplegrid.comparison.options import CompareOptions
from peoplegrid.comparison.result import Comparison
from peoplegrid.interface import OpenResults
from peoplegrid.partition.options import AreaOptions
from peoplegrid.planning.options import CampaignQuestion
from peoplegrid.survey_design.options import DesignOptions
from peoplegrid.survey_design.sample import Sample

_INTRODUCTION = """\
Options are those of [the command](command.md), as keywords: `--max-distance` is `max_distance`. `help` describes every
argument, with its type."""
_ORDER = ["run", "check", "open", "export", "compare", "areas", "design"]
# What users are meant to call. The other members of these classes serve the command and the server.
_CLASSES = {
    OpenResults: "aggregate total draws posterior plot verdict grid rasters bands counted date",
    Comparison: "table total settings summary largest",
    Sample: "clusters reserves joined joined_reserves forecast probabilities cost plot",
}
_OUTPUTS = ("output", "save_minutes")  # options of the command that are in no model
_OPTIONS = {"zones": CampaignQuestion, "compare": CompareOptions, "areas": AreaOptions, "design": DesignOptions}


def python_page() -> str:
    functions = (getattr(peoplegrid, name) for name in sorted(peoplegrid.__all__, key=_ORDER.index))
    described: set[str] = set()
    blocks = [_INTRODUCTION, *_paragraphs(peoplegrid.__doc__)[1:], "## Functions"]
    blocks += [block for function in functions for block in _function(function, "peoplegrid.", described)]
    for owner, names in _CLASSES.items():
        members = {name: getattr(owner, name, None) for name in names.split()}
        with_arguments = {name: member for name, member in members.items() if _is_long(member)}
        others = items(_member(owner, name, member) for name, member in members.items() if name not in with_arguments)
        blocks += [f"## {_title(owner)}", one_line(owner.__doc__), others]
        blocks += [block for method in with_arguments.values() for block in _function(method, "results.", described)]
    return page("Python", *blocks)


def _title(owner: type) -> str:
    return owner.__name__.removeprefix("Open")


def _paragraphs(text: str) -> list[str]:
    return [one_line(paragraph) for paragraph in text.strip().split("\n\n")]


def _is_long(member: object) -> bool:
    """Whether it is a method that gets a heading of its own."""
    return inspect.isfunction(member) and member.__qualname__.startswith(OpenResults.__name__)


def _member(owner: type, name: str, member: object) -> str:
    if member is None:  # a field of a dataclass
        return item(name, comment(owner, f"{name}:"))
    return item(_call(member) if inspect.isfunction(member) else name, member.__doc__)


def _arguments(function: Callable) -> tuple[list[inspect.Parameter], list[str]]:
    """Those that the function declares, and the names of the options that `documented` has added to its signature."""
    declared = inspect.getargs(function.__code__).args
    given = [one for name, one in inspect.signature(function).parameters.items() if name != "self"]
    return [one for one in given if one.name in declared], [one.name for one in given if one.name not in declared]


def _call(function: Callable) -> str:
    declared, options = _arguments(function)
    rest = [inspect.Parameter("options", inspect.Parameter.VAR_KEYWORD)] if options else []
    return f"{function.__name__}{inspect.Signature([one.replace(annotation=one.empty) for one in declared] + rest)}"


def _function(function: Callable, prefix: str, described: set[str]) -> list[str]:
    """Without the arguments that the page has already `described`."""
    about, _, arguments = inspect.getdoc(function).partition("Args:\n")
    call = f"`{prefix}{_call(function)}`"
    if (returned := inspect.signature(function).return_annotation) in _CLASSES:
        call += f" → [{_title(returned)}](#{_title(returned).lower()})"
    explained = dict(re.findall(r"^(\w+): (.*(?:\n .*)*)", textwrap.dedent(arguments), re.MULTILINE))
    command = function.__name__ if function.__name__ in _OPTIONS else "zones"
    offered = _OPTIONS[command].model_fields if _arguments(function)[1] else {}
    entries = [item(name, meaning) for name, meaning in explained.items() if name not in {*offered, *_OUTPUTS}]
    entries = [entry for entry in entries if entry not in described and ": As for `" not in entry]
    described.update(entries)
    options = f" It takes {_options(command, explained, offered)}." if offered else ""
    return [f"### {function.__name__}", f"{call}: {one_line(about)}{options}", items(entries)]


def _options(command: str, taken: Container[str], offered: Collection[str]) -> str:
    """Names the options of a command that are `taken`, or those that are not if they are fewer."""
    link = f"[`{command}`](command.md#{command})"
    kept, left = [name for name in offered if name in taken], [name for name in offered if name not in taken]
    if len(kept) <= len(left):
        return f"these options of {link}: {code(kept)}"
    return f"the options of {link}" + (f", except {code(left)}" if left else "")
