"""The `peoplegrid` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import importlib
import io
import logging
import os
import sys
from collections.abc import Container, Iterator
from contextlib import contextmanager
from importlib.metadata import version

from peoplegrid.core.console import show_messages
from peoplegrid.core.errors import PeoplegridError
from peoplegrid.core.threads import ONE_BLAS_THREAD

log = logging.getLogger(__name__)

COMMANDS = {
    "demo": "generate a small country and map it",
    "init": "write a commented config",
    "check": "check every input, without fitting",
    "run": "fit, validate, map and report",
    "zones": "count the people in any shapes",
    "areas": "cut the map into settlements, or into areas of about so many people",
    "design": "choose the clusters of a survey, and forecast its intervals",
    "compare": "compare a run with another run, a raster or a census",
    "serve": "serve a map and a JSON API",
    "export": "copy the results for publication, without the survey",
}


def make_parser(with_arguments: Container[str] = COMMANDS) -> argparse.ArgumentParser:
    """Only the commands in `with_arguments` get their arguments, since each imports its libraries for them."""
    parser = argparse.ArgumentParser("peoplegrid", description="Bottom-up population maps with intervals.")
    parser.add_argument("--version", action="version", version=f"peoplegrid {version('peoplegrid')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name in with_arguments:
            module = importlib.import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    os.environ.update(ONE_BLAS_THREAD | os.environ)  # before a command imports NumPy, and unless the user has chosen
    args = make_parser(argv[:1]).parse_args(argv or ["--help"])
    show_messages()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack the letters of a name
    try:
        with explained():
            status: int = args.run(args)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # the reader has stopped, as `head` does; Python would flush again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except PeoplegridError as error:
        log.error("%s", error)
    except KeyboardInterrupt:
        return 130
    return 1


@contextmanager
def explained() -> Iterator[None]:
    """A file that the system refuses is for the user to mend."""
    try:
        yield
    except OSError as error:
        if not error.filename:
            raise
        raise PeoplegridError(f"{error.filename} cannot be used: {error.strerror}.") from error
