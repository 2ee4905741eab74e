"""`peoplegrid init`"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, nargs="?", default=Path(), metavar="DIR", help="by default, this folder")


def run(args: argparse.Namespace) -> int:
    from peoplegrid.config.template import write_template

    path = write_template(args.folder)
    print(f"Wrote {path}. Point it at your files, then try `peoplegrid check` and `peoplegrid run` on it.")
    return 0
