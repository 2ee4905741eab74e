"""The reference page of the command, from its argparse parser. The other pages link to its options."""

from argparse import Action, ArgumentParser

from docs.tools.references.markdown import code, item, items, page
from peoplegrid.cli import make_parser
from peoplegrid.config.layers import Layer

_INTRODUCTION = """\
`RESULTS` is the results folder of a run, and `CONFIG` is a [config file](config.md). `...` marks an option that takes
several values. An option that names an input file also takes the keys of a config's [Source](config.md#source), as in
`--within '{path: admin.gpkg, layer: districts}'`."""
_INTRODUCED = {"help", "results", "config"}
_AS_IN_A_CONFIG = Layer.model_fields.keys() - {"where"}  # on the command line, conditions have a syntax of their own


def command_page() -> str:
    (commands,) = (action.choices for action in make_parser()._actions if isinstance(action.choices, dict))
    described: dict[str, str] = {}
    return page("Command", _INTRODUCTION, *(block for one in commands.items() for block in _command(*one, described)))


def _command(name: str, parser: ArgumentParser, described: dict[str, str]) -> list[str]:
    """`described` has the command under which each group of options first stood, and gains this command's groups."""
    positional, general, *groups = parser._action_groups
    usage = " ".join([parser.prog, *map(_usage, positional._group_actions)])
    blocks = [f"## {name}", f"`{usage}`: {parser.description}"]
    arguments = positional._group_actions + general._group_actions
    entries = {group.title.capitalize(): _entries(group._group_actions) for group in groups}
    own = {title: text for title, text in entries.items() if described.setdefault(text, name) == name}
    if len(own) == 1:
        blocks.append(items([_entries(arguments), *own.values()]))
    else:
        blocks += [_entries(arguments), *(f"**{title}**\n\n{text}" for title, text in own.items())]
    for first in sorted({described[text] for text in entries.values()} - {name}):
        titles = ", ".join(f"“{title}”" for title, text in entries.items() if described[text] == first)
        blocks.append(f"It also takes these options of [`{first}`](#{first}): {titles}.")
    return blocks


def _usage(action: Action) -> str:
    return f"[{action.metavar}]" if action.nargs == "?" else action.metavar


def _entries(actions: list[Action]) -> str:
    reading = [action for action in actions if action.dest.removeprefix("other_") in _AS_IN_A_CONFIG]
    entries = [_entry(action) for action in actions if action not in reading and action.dest not in _INTRODUCED]
    if reading:
        entries.append(f"- {code(one.option_strings[0] for one in reading)}: As in a [config](config.md).")
    return items(entries)


def _entry(action: Action) -> str:
    value = "" if action.nargs == 0 else (action.metavar or action.dest.upper()) + "..." * (action.nargs == "+")
    return item(f"{', '.join(action.option_strings)} {value}".strip(), action.help)
