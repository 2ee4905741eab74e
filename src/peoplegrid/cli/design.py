"""`peoplegrid design`"""

import argparse
from pathlib import Path

import peoplegrid
from peoplegrid.cli.options import add_options, given_options
from peoplegrid.survey_design.options import DesignOptions

SHOWN = 8  # zones in the terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG", help="a YAML file; its `survey` need not exist yet")
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, help="write a .gpkg, and the KML, reserves and forecast beside it"
    )
    add_options(parser, DesignOptions)


def run(args: argparse.Namespace) -> int:
    sample = peoplegrid.design(args.config, output=args.output, **given_options(args, DesignOptions))
    widths = sample.widths(SHOWN).rename(index=lambda name: "".join(filter(str.isprintable, name)))
    print(f"Drew {len(sample.clusters):,} clusters and {len(sample.reserves):,} reserves, by {sample.basis}.")
    if "strata" in args:
        sizes = sample.clusters["stratum"].value_counts()
        print(f"The {len(sizes):,} strata have from {sizes.min():,} to {sizes.max():,} clusters each.")
    print(f"Expected cost of the clusters: {sample.cost:,.2f}")
    if sample.joined is not None and (again := sample.clusters["counted_before"].sum()):
        print(f"That includes {again:,} that were counted before, and need no second visit.")
    print("Expected width of 95% intervals, as a share of the estimate, by the number of new clusters:")
    print(widths.rename_axis(index=None, columns=None).to_string(float_format="{:.0%}".format))
    if args.output:
        print(f"Wrote {', '.join(map(str, sample.files(args.output).values()))}")
    return 0
