"""`peoplegrid areas`"""

import argparse
from pathlib import Path

import peoplegrid
from peoplegrid.cli.options import add_options, given_options
from peoplegrid.partition.options import AreaOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", metavar="RESULTS", help="the results folder of a run")
    formats = "write .gpkg, .kml, .geojson, .parquet, .csv or .xlsx"
    parser.add_argument("-o", "--output", metavar="FILE", type=Path, required=True, help=formats)
    add_options(parser, AreaOptions)


def run(args: argparse.Namespace) -> int:
    table = peoplegrid.areas(args.results, output=args.output, **given_options(args, AreaOptions))
    for kind, means in table.groupby("kind", sort=False)["mean"]:
        print(f"{kind}: {len(means):,}, holding {means.sum():,.0f}; median {means.median():,.0f}")
    print(f"Wrote {args.output}")
    return 0
