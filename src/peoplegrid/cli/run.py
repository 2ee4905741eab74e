"""`peoplegrid run`"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG", help="a YAML file, as `peoplegrid init` writes")
    parser.add_argument(
        "options",
        nargs=argparse.REMAINDER,
        metavar="...",
        help="options for Snakemake, such as --cores 4 (by default, all), --dry-run, --until fit or --profile slurm",
    )


def run(args: argparse.Namespace) -> int:
    from peoplegrid.runner.launch import run_workflow

    run_workflow(args.config, args.options)
    return 0
