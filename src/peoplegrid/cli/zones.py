"""Count the people in any zones, with intervals."""

import argparse
import atexit
import gc
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from peoplegrid.language import ENGLISH, LANGUAGES, current, retell, speaking, tr

if TYPE_CHECKING:
    import pandas as pd

SHOWN = 200  # rows of the terminal table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", metavar="RESULTS", help="the results folder of a run")
    parser.add_argument(
        "features", metavar="FEATURES", help="a vector file, a table with coordinates or a raster of ids"
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, help="write .csv, .xlsx, .gpkg, .geojson or .parquet"
    )
    parser.add_argument("--language", choices=LANGUAGES, default=ENGLISH, help="that of the notes and the workbook")
    parser.add_argument("--save-minutes", metavar="FILE", type=Path, help="write the travel times as a GeoTIFF")

    add_zone_options(parser)
    add = parser.add_argument_group("rasters", argument_default=argparse.SUPPRESS).add_argument
    add("--by", metavar="RASTER", type=file_or_keys, help="give a row for each class of this raster in each zone")
    add("--breaks", metavar="X", nargs="+", type=float, help="cut a continuous raster into classes at these values")
    add(
        "--weight",
        metavar="RASTER",
        type=file_or_keys,
        help="count each person by this raster's value, such as prevalence",
    )
    add = parser.add_argument_group("summaries", argument_default=argparse.SUPPRESS).add_argument
    add("--quantiles", metavar="P", nargs="+", type=float, help="the quantile columns, such as 0.1 0.5 0.9")
    add("--level", metavar="P", type=float, help="add an interval that holds this probability, such as 0.9")
    add("--interval", choices=["equal", "hdi", "at_least", "at_most"], help="equal tails, the shortest, or one-sided")
    add("--above", metavar="N", help="add the probability of more people than this number or column")
    add("--below", metavar="N", help="add the probability of fewer people than this number or column")
    add("--cost-too-many", metavar="COST", type=float, help="the cost of planning for one person too many")
    add("--cost-too-few", metavar="COST", type=float, help="that of one too few; the two add the number to plan for")
    add = parser.add_argument_group("campaigns", argument_default=argparse.SUPPRESS).add_argument
    add(
        "--subtotals",
        action=argparse.BooleanOptionalAction,
        help="add rows for the larger areas of several ids; by default only a workbook's Plan sheet has them",
    )
    add("--whole", action="store_true", help="give whole numbers that add up across subtotals, groups and classes")
    add("--supplies", metavar="ITEM=PEOPLE", nargs="+", action="extend", help="such as nets=1.8 or doses:under5=0.9")
    add_reading_options(parser)


def add_zone_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("zones", argument_default=argparse.SUPPRESS).add_argument
    add("--id", metavar="COLUMN", nargs="+", action="extend", help="features that agree in these columns form one zone")
    add("--buffer", metavar="METRES", help="grow each feature by this distance, or by that in this column")
    add("--nearest", action="store_true", help="give each point the area nearer to it than to any other")
    add("--max-distance", metavar="METRES", help="end those catchments at this distance")
    add("--within", metavar="FILE", type=file_or_keys, help="keep each of them inside the polygon that holds its point")
    add(
        "--friction",
        metavar="RASTER",
        type=file_or_keys,
        help="find the nearest by travel time, from minutes per metre",
    )
    add("--land-cover", metavar="RASTER", type=file_or_keys, help="or from these classes, with --speeds")
    add("--roads", metavar="FILE", type=file_or_keys, help="lines with a column `class`, laid over the land cover")
    add(
        "--speeds",
        metavar="TABLE",
        type=file_or_keys,
        help="each `class` of land cover and road, and its `speed` in km/h",
    )
    add("--max-minutes", metavar="N", help="end travel-time catchments at this time")
    add("--group", nargs="+", action="extend", help="count households, or age-sex groups such as under5 or f15_49")
    add("--year", nargs="+", action="extend", help="count at these dates, such as 2030 (1 January) or 2030-07-01")


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading FEATURES", argument_default=argparse.SUPPRESS).add_argument
    add("--layer", help="the layer or sheet of a file that has several")
    add("--crs", help="the coordinate system of a file that states none, such as EPSG:32633")
    add("--encoding", help="that of a text table or shapefile that is not UTF-8, such as cp1252")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, where a table leaves it open")
    add("--x", metavar="COLUMN", help="longitudes or eastings, if the name is unusual")
    add("--y", metavar="COLUMN", help="latitudes or northings, if the name is unusual")
    add("--wkt", metavar="COLUMN", help="shapes as well-known text, if the name is unusual")
    add(
        "--where",
        metavar="CONDITION",
        action="append",
        help="keep the rows that pass, such as type=clinic, status!=closed or beds>=10; may be repeated",
    )


def file_or_keys(given: str) -> Any:
    """A path, or keys as in a config, such as {path: districts.gpkg, layer: adm2}."""
    import yaml

    try:
        return yaml.safe_load(given) if re.fullmatch(r"\{.*\bpath *:.*\}", given) else given
    except yaml.YAMLError:
        raise argparse.ArgumentTypeError("write a path, or keys as in {path: FILE, band: 2}") from None


def run(args: argparse.Namespace) -> int:
    # Searching the imported libraries for garbage, as they load and at exit, would take a quarter of a short query.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)

    import peoplegrid
    from peoplegrid.query.options import READING, Question
    from peoplegrid.query.wording import IN_NO_CATCHMENT

    options = {name: value for name, value in vars(args).items() if name in (*Question.model_fields, *READING)}
    results = peoplegrid.open(args.results)
    table = results.aggregate(args.features, output=args.output, save_minutes=args.save_minutes, **options)
    with speaking(args.language, results.counted):
        text, in_no_catchment = "" if args.output else as_text(table), retell(IN_NO_CATCHMENT)
    if args.output:
        print(f"Wrote {len(table):,} {'row' if len(table) == 1 else 'rows'} to {args.output}")
    else:
        print(text)
    asked_for = table[~table["note"].str.contains(in_no_catchment) & table.geometry.notna()] if len(table) else table
    return int(len(table) > 0 and asked_for["mean"].isna().all())


def as_text(table: "pd.DataFrame") -> str:
    """Our own columns of the first rows, aligned."""
    shown = table.loc[: SHOWN - 1, :"note"]
    columns = []
    for name, values in shown.items():
        if values.dtype.kind not in "fiu" or name == "year":
            spaced = (str(value).replace("\xa0", " ").replace("\u202f", " ") for value in values)
            cells, align = ["".join(filter(str.isprintable, text)) for text in spaced], str.ljust
        else:
            form = _form(name, values)
            in_english = (format(value, form).replace("nan%", "-").replace("nan", "-") for value in values)
            cells, align = list(map(current().number, in_english)), str.rjust
        width = max(map(len, [name, *cells]))
        columns.append([align(cell, width) for cell in [name, *cells]])
    lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
    if len(table) > SHOWN:
        lines.append(
            tr(
                "... and {n:,} more row. Write them all with -o FILE.",
                "... and {n:,} more rows. Write them all with -o FILE.",
                n=len(table) - SHOWN,
            )
        )
    return "\n".join(lines)


def _form(name: str, values: "pd.Series") -> str:
    if name.startswith(("p_", "share")) or name.endswith("_share"):
        return ".1%"
    if name.startswith("per_person"):
        return ".4g"
    has_fractions = (values.dropna() % 1).any()
    return ",.1f" if has_fractions and (name in ("mean", "sd") or values.max() < 100) else ",.0f"
