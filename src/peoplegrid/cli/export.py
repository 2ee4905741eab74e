"""`peoplegrid export`"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", metavar="RESULTS", type=Path, help="the results folder of a finished run")
    parser.add_argument("copy", metavar="COPY", type=Path, help="a new folder, or a new file that ends in .zip")


def run(args: argparse.Namespace) -> int:
    write_copy(args.results, args.copy)
    return 0


def write_copy(results: Path, copy: Path) -> None:
    from peoplegrid.public_copy.export import export

    export(results, copy)
    print(
        f"Wrote {copy}. It lists no cluster's location, id or count. Like any map that was fitted to a survey, it "
        "carries traces of it: before you publish, read 'What can still be inferred' in docs/guide/publishing.md."
    )
