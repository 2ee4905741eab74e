"""`peoplegrid init`"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, nargs="?", default=Path(), metavar="DIR", help="by default, this folder")
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--country", metavar="CODE", help="use the open data of this country, such as MWI for Malawi")
    kind.add_argument("--stan", type=Path, metavar="FILE", help="write a Stan program to edit, in place of a config")


def run(args: argparse.Namespace) -> int:
    from peoplegrid.config.template import write_template
    from peoplegrid.model.stan.toolchain import write_plain_program

    if args.stan:
        write_plain_program(path := args.folder / args.stan)
        print(f"Wrote {path}. Edit it, and name it in the config as `model: {{program: {args.stan.name}}}`.")
    elif args.country is not None:
        from peoplegrid.prepare.country.config import country_config

        path = write_template(args.folder, country_config(args.country))
        print(f"Wrote {path}. Draw a survey with `peoplegrid design`, or point it at yours and try `peoplegrid check`.")
    else:
        path = write_template(args.folder)
        print(f"Wrote {path}. Point it at your files, then try `peoplegrid check` and `peoplegrid run` on it.")
    return 0
