"""`peoplegrid init`"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, nargs="?", default=Path(), metavar="DIR", help="by default, this folder")
    parser.add_argument("--stan", type=Path, metavar="FILE", help="write a Stan program to edit, in place of a config")


def run(args: argparse.Namespace) -> int:
    from peoplegrid.config.template import write_template
    from peoplegrid.model.stan.toolchain import write_plain_program

    if args.stan:
        write_plain_program(path := args.folder / args.stan)
        print(f"Wrote {path}. Edit it, and name it in the config as `model: {{program: {args.stan.name}}}`.")
    else:
        path = write_template(args.folder)
        print(f"Wrote {path}. Point it at your files, then try `peoplegrid check` and `peoplegrid run` on it.")
    return 0
