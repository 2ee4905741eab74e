"""`peoplegrid demo`"""

import argparse
import shlex
from dataclasses import asdict
from pathlib import Path

from peoplegrid.demo.recipe import Island, generate, true_total

_HELP = {
    "size": "cells along each side of the grid",
    "clusters": "clusters in the survey",
    "covariates": "up to 10",
    "seed": "another seed gives another country",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, nargs="?", default=Path("demo"), metavar="DIR", help="by default, demo")
    for name, default in asdict(Island()).items():
        parser.add_argument(
            f"--{name}", type=int, default=default, metavar="N", help=f"{_HELP[name]}; by default {default}"
        )
    parser.add_argument("--inputs-only", action="store_true", help="only write the inputs and the config")


def run(args: argparse.Namespace) -> int:
    path = generate(args.folder, Island(**{name: getattr(args, name) for name in _HELP}))
    if args.inputs_only:
        print(f"Wrote {args.folder / 'inputs'} and {path}.")
        return 0
    from peoplegrid.runner.launch import run_workflow

    results = Path(run_workflow(path, []).output)
    print(
        f"True total  {true_total(args.folder):,}\n\n"
        f"Report   {results / 'report.html'}\nRasters  {results / 'rasters'}\nZones    {results / 'zones'}\n"
        f"Config   {path.absolute()}\nMap      peoplegrid serve {shlex.quote(str(results))}"
    )
    return 0
