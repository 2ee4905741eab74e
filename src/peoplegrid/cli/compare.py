"""`peoplegrid compare`"""

import argparse
from pathlib import Path

from peoplegrid.cli.options import add_options, given_options
from peoplegrid.comparison.options import CompareOptions
from peoplegrid.planning.options import FILES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", metavar="RESULTS", help="the results folder of a run")
    parser.add_argument("other", metavar="OTHER", help="another results folder, a raster of people, or a census table")
    parser.add_argument("features", metavar="FEATURES", help="the zones, as for `peoplegrid zones`")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        type=Path,
        action="append",
        default=[],
        help="write the page as .html, or the table as .csv, .xlsx, .gpkg, .geojson or .parquet; may be repeated",
    )
    add_options(parser, CompareOptions)


def run(args: argparse.Namespace) -> int:
    from peoplegrid.comparison.compare import compare
    from peoplegrid.comparison.page import check_output, write_comparison
    from peoplegrid.query.inputs import refuse_to_overwrite

    for output in args.output:
        check_output(output)
    refuse_to_overwrite(args.output, [args.features, args.other, *map(vars(args).get, FILES)])
    comparison = compare(args.results, args.other, args.features, **given_options(args, CompareOptions))
    for output in args.output:
        write_comparison(comparison, output)
    print(comparison, *(f"Wrote {output}" for output in args.output), sep="\n")
    return 0
