"""`peoplegrid compare`"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from peoplegrid.cli.options import add_options
from peoplegrid.language import ENGLISH, LANGUAGES
from peoplegrid.planning.options import FILES, CatchmentZoning

if TYPE_CHECKING:
    from peoplegrid.comparison.result import Comparison

SHOWN = 5  # disagreements in the terminal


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
    parser.add_argument("--language", choices=LANGUAGES, default=ENGLISH, help="that of the notes and the page")
    add_options(parser, CatchmentZoning)
    add = parser.add_argument_group("reading OTHER", argument_default=argparse.SUPPRESS).add_argument
    add("--count", metavar="COLUMN", help="a table's column of people, if it is not called population")
    add("--other-id", metavar="COLUMN", nargs="+", help="a table's columns of ids, if not called as those of FEATURES")
    add("--other-where", metavar="CONDITION", action="append", help="keep a table's rows that pass, such as sex=all")
    add("--other-layer", metavar="LAYER", help="the layer or sheet of a file that has several")
    add("--other-encoding", metavar="ENCODING", help="that of a text table that is not UTF-8")
    add("--other-decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, where a table leaves it open")
    add("--other-crs", metavar="CRS", help="the coordinate system of a raster that states none")
    add("--other-band", metavar="N", type=int, help="the band of a raster that has several")
    add("--other-nodata", metavar="VALUE", type=float, help="a value that stands for no data, and is not tagged so")


def run(args: argparse.Namespace) -> int:
    from peoplegrid.comparison.compare import compare
    from peoplegrid.comparison.page import check_output, write_comparison
    from peoplegrid.query.inputs import refuse_to_overwrite

    for output in args.output:
        check_output(output)
    refuse_to_overwrite(args.output, [args.features, args.other, *map(vars(args).get, FILES)])
    given = ("results", "other", "features", "output", "run")
    options = {name: value for name, value in vars(args).items() if name not in given}
    comparison = compare(args.results, args.other, args.features, **options)
    for output in args.output:
        write_comparison(comparison, output)
    print(as_text(comparison), *(f"Wrote {output}" for output in args.output), sep="\n")
    return 0


def as_text(comparison: "Comparison") -> str:
    total, summary = comparison.total, comparison.summary
    lines = [
        f"{comparison.name} less {comparison.other_name}, in {summary['zones']:,} of {len(comparison.table):,} zones:",
        f"  total: {_difference(total.to_dict())}",
        f"  the 95% interval of the difference holds zero in {summary['coverage_95']:.1%} of them",
        f"  their absolute differences sum to {summary['absolute_difference']:.1%} of the other's total",
        "Largest disagreements:" if summary["coverage_95"] < 1 else "No zone disagrees.",
        *(f"  {row['id']}: {_difference(row)}" for row in comparison.largest(SHOWN).to_dict("records")),
    ]
    if comparison.settings is not None and len(comparison.settings):
        lines.append("Settings that differ:")
        lines += [f"  {setting}: {ours} against {theirs}" for setting, ours, theirs in comparison.settings.to_numpy()]
    return "\n".join("".join(filter(str.isprintable, line)) for line in lines)


def _difference(row: dict) -> str:
    interval = f"{row['difference_q025']:+z,.0f} to {row['difference_q975']:+z,.0f}"
    return f"{row['mean']:,.0f} against {row['other']:,.0f}, a difference of {row['difference']:+z,.0f} ({interval})"
