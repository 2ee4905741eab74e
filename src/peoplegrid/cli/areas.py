"""`peoplegrid areas`"""

import argparse
from pathlib import Path

from peoplegrid.cli.zones import file_or_keys


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", metavar="RESULTS", help="the results folder of a run")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        type=Path,
        required=True,
        help="write .gpkg, .kml, .geojson, .parquet, .csv or .xlsx",
    )
    add = parser.add_argument_group("areas", argument_default=argparse.SUPPRESS).add_argument
    add("--people", metavar="N", help="cut areas of about this many people, instead of settlements")
    add("--distance", metavar="METRES", help="settled cells this near to each other are one settlement (default 200)")
    add("--within", metavar="FILE", type=file_or_keys, help="polygons whose boundaries no area crosses")
    add("--id", metavar="COLUMN", nargs="+", action="extend", help="the column of their names, which start the areas'")


def run(args: argparse.Namespace) -> int:
    from peoplegrid.partition.areas import AreaOptions, areas

    options = {name: value for name, value in vars(args).items() if name in AreaOptions.model_fields}
    table = areas(args.results, args.output, **options)
    for kind, means in table.groupby("kind", sort=False)["mean"]:
        print(f"{kind}: {len(means):,}, holding {means.sum():,.0f}; median {means.median():,.0f}")
    print(f"Wrote {args.output}")
    return 0
