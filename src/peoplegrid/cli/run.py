"""`peoplegrid run`"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from peoplegrid.config.load import GivenConfig


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG", help="a YAML file, as `peoplegrid init` writes")
    parser.add_argument(
        "options",
        nargs=argparse.REMAINDER,
        metavar="...",
        help="options for Snakemake, such as --cores 4 (by default, all), --dry-run, --until fit or --profile slurm",
    )


def run(args: argparse.Namespace) -> int:
    results_of(args.config, args.options)
    return 0


def results_of(config: "GivenConfig", options: list[str]) -> Path:
    from peoplegrid.runner.launch import run_workflow

    return Path(run_workflow(config, options).output)
